/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a runtime tells of its compiler: one document for each process. Recordings hold these, so
 * add keys and never change one. A key is left out where its value is not known.
 *
 * "compilers": { any name for a VM: { on, traces, peak_traces, max_traces, code, peak_code,
 *     max_code, flushes, flushed_by ("traces" or "code"), flushing, starved } }
 * "functions": [ { file, line, variant, name (only if line is 0), obstacles: [ { cause, from, to,
 *     loops, line, loop, abort, bytecode, callee, at, inner } ] } ]
 * "traces": [ { id, file, line, variant, at, root (an id), parent, exit, link, target, size } ]
 *
 * "file", "line" and "variant" are a function's, as in the profile. An obstacle keeps the lines
 * "from" to "to" of its function in the interpreter, but for "loops" ([ { from, to } ]); its own
 * "line" is where traces start or stop, "at" is where they fail, and "inner" is a blacklisted loop
 * inside it. "abort" is LuaJIT's number.
 *
 * All of that is inferred from the compiler's state. What a watchpoint has seen happen is in a
 * second document, under ABORTS_TOPIC, which counts only what happened during its own profile:
 *
 * "watched": whether a watchpoint was in place. If not, there is only "why_not", a JIT_GAP_*.
 * "since_ms": from when, in the profile's time
 * "from_start": true if no VM of the process had tried to compile anything before that
 * "at_least": a JIT_GAP_*, only if some aborts or flushes since then may have been missed
 * "flushes": { call (jit.flush), traces (maxtrace was reached), code (no room for machine code) }
 * "aborts": [ { count, reason, detail, file, line, variant, at, start: { kind, file, line, variant,
 *     at } } ]
 *
 * "reason" is LuaJIT's number, or JIT_ABORT_ERROR if a Lua error ended the recording. "detail" is
 * the bytecode, such as "FNEW", for JIT_ABORT_BYTECODE, and the builtin for JIT_ABORT_BUILTIN. "at"
 * is the line that jit.attach() reports, in the innermost Lua function. "kind" is "root", "side" or
 * "stitch". The "variant" is left out if the function was freed before it could be read.
 */
#ifndef PROFILE_JIT_FACTS_H
#define PROFILE_JIT_FACTS_H

#include <stdint.h>

#define JIT_TOPIC "jit"
#define ABORTS_TOPIC "aborts"

/* Why aborts and flushes were not watched, or not all of them. */
#define JIT_GAP_POLL "poll"		  /* the back end only looks from outside */
#define JIT_GAP_UNAVAILABLE "unavailable" /* no permission, no BPF or no watchpoints */
#define JIT_GAP_LAYOUT "layout"		  /* the compiler's state has an unknown shape */
#define JIT_GAP_RATE "rate"		  /* they came faster than the cap allows */
#define JIT_GAP_SWITCHES "switches"	  /* the thread switches too often to keep a watchpoint */
#define JIT_GAP_REGISTERS "registers"	  /* too few debug registers, or descriptors */
#define JIT_GAP_LATE "late"		  /* a process, thread or VM compiled before it was found */
#define JIT_GAP_ROOM "room"		  /* vmtop had no room for some */
#define JIT_GAP_MERGED "merged"		  /* a part of a merged profile was not watched */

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
#define JIT_VARARG "vararg"
#define JIT_UNRESUMED "unresumed"

/*
 * The values of TraceError (lj_trace.h, listed in lj_traceerr.h) that are treated specially. They
 * have not changed since 2.1.0-beta1, in LuaJIT or in the forks of OpenResty and Tarantool.
 */
enum jit_abort {
	JIT_ABORT_ERROR = 0,	       /* LJ_TRERR_RECERR */
	JIT_ABORT_BLACKLISTED = 5,     /* LJ_TRERR_BLACKL */
	JIT_ABORT_RETRY = 6,	       /* LJ_TRERR_RETRY */
	JIT_ABORT_BYTECODE = 7,	       /* LJ_TRERR_NYIBC */
	JIT_ABORT_LEFT_LOOP = 8,       /* LJ_TRERR_LLEAVE */
	JIT_ABORT_INNER_LOOP = 9,      /* LJ_TRERR_LINNER */
	JIT_ABORT_UNROLLED = 10,       /* LJ_TRERR_LUNROLL */
	JIT_ABORT_CALLEE_OFF = 12,     /* LJ_TRERR_CJITOFF */
	JIT_ABORT_DOWN_RECURSION = 14, /* LJ_TRERR_DOWNREC */
	JIT_ABORT_BUILTIN = 15,	       /* LJ_TRERR_NYIFFU */
	JIT_ABORT_MIXED_TABLE = 20,    /* LJ_TRERR_NYITMIX */
	JIT_ABORT_NEW_SYMBOL = 21,     /* LJ_TRERR_NOCACHE */
	JIT_ABORT_C_CONVERSION = 22,   /* LJ_TRERR_NYICONV */
	JIT_ABORT_C_CALL = 23,	       /* LJ_TRERR_NYICALL */
	JIT_ABORT_NO_MEMORY = 27,      /* LJ_TRERR_MCODEAL */
	JIT_ABORTS = 35,	       /* LJ_TRERR__MAX */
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
