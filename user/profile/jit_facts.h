/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a runtime tells of its compiler: one document for each process. Recordings hold these, so
 * add keys and never change one. A key is left out where its value is not known.
 *
 * "compilers": { any name for a VM: { on, traces, peak_traces, max_traces, code, peak_code,
 *     max_code, flushes, flushed_by ("traces" or "code"), flushing, starved } }
 * "functions": [ { file, line, name (only if line is 0), obstacles: [ { cause, from, to, line,
 *     loop, abort, bytecode, callee, at, inner } ] } ]
 * "traces": [ { id, file, line, at, root (an id), parent, exit, link, target, size } ]
 *
 * "file" and "line" are a function's, as in the profile. An obstacle keeps the lines "from" to
 * "to" of its function in the interpreter; its own "line" is where traces start or stop, "at" is
 * where they fail, and "inner" is a blacklisted loop inside it. "abort" is LuaJIT's number.
 */
#ifndef PROFILE_JIT_FACTS_H
#define PROFILE_JIT_FACTS_H

#include <stdint.h>

#define JIT_TOPIC "jit"

/* An obstacle's "cause". */
#define JIT_VM_OFF "vm_off"
#define JIT_NO_MEMORY "no_memory"
#define JIT_OFF "jit_off"
#define JIT_BLACKLISTED "blacklisted"
#define JIT_ABORTED "aborted"
#define JIT_PAIRS "pairs"
#define JIT_FALLBACK "fallback"
#define JIT_TOO_MANY_SIDES "too_many_sides"
#define JIT_STITCHED "stitched"
#define JIT_UNSTITCHED "unstitched"

/*
 * The values of TraceError (lj_trace.h, listed in lj_traceerr.h) that are treated specially. They
 * are the same in every LuaJIT 2.1.
 */
enum jit_abort {
	JIT_ABORT_BLACKLISTED = 5, /* LJ_TRERR_BLACKL */
	JIT_ABORT_BYTECODE = 7,	   /* LJ_TRERR_NYIBC */
	JIT_ABORT_LEFT_LOOP = 8,   /* LJ_TRERR_LLEAVE */
	JIT_ABORT_INNER_LOOP = 9,  /* LJ_TRERR_LINNER */
	JIT_ABORT_CALLEE_OFF = 12, /* LJ_TRERR_CJITOFF */
	JIT_ABORT_BUILTIN = 15,	   /* LJ_TRERR_NYIFFU */
	JIT_ABORTS = 35,	   /* LJ_TRERR__MAX */
};

/*
 * A VM reuses the number of a trace that has gone, so a sample's label holds an id: the number in
 * the low 16 bits, and above it a tag that tells apart the traces that have had that number. Tag 0
 * means that the trace could not be read in time.
 */
static inline uint32_t trace_id(uint16_t number, uint16_t tag)
{
	return (uint32_t)tag << 16 | number;
}

static inline uint16_t trace_number(uint32_t id)
{
	return (uint16_t)id;
}

#endif
