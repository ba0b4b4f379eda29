/* SPDX-License-Identifier: GPL-2.0-only */
/* A VM's trace compiler: its limits, how full it is, and what it has failed to compile. */
#ifndef RUNTIME_LUAJIT_JIT_COMPILER_H
#define RUNTIME_LUAJIT_JIT_COMPILER_H

#include "runtime/luajit/luajit.h"

#define LJ_JIT_FLAGS(layout) LJ_BY_MODE(layout, 168, 144)
#define LJ_JIT_IS_ON 1
#define LJ_FLUSHES_TIMED 3

/* The last failure of a trace that started at one instruction. */
struct lj_abort {
	uint16_t penalty; /* doubles with each failure */
	uint16_t reason;
	bool is_cached; /* the VM itself still has it on record */
	/* Where recording stopped. The VM keeps that for its latest attempt only, so mostly 0. */
	uint64_t pc, function;
};

struct lj_code_areas {
	uint64_t start, top, bottom, size; /* of the newest, which is filled from the top down */
	uint64_t total;
};

struct lj_compiler {
	uint64_t global;
	/* From jit_State. Each is 0 until it has been found in this VM. */
	uint16_t parameters_at, penalties_at, areas_at;

	bool is_on;
	bool lacks_pairs; /* the build is known not to compile loops over pairs() */
	bool has_checked_pairs;
	uint32_t max_traces, max_sides, max_code_kib; /* 0 if unknown */
	uint32_t traces, peak_traces, capacity;
	uint64_t code, peak_code;

	struct lj_code_areas areas; /* as last seen with any code */
	uint64_t first_trace;	    /* ...and the object that was trace 1 then */
	bool was_emptied;
	unsigned int flushes, failed_allocations;
	uint64_t flushed_ns[LJ_FLUSHES_TIMED];
	bool is_flushing;

	GHashTable *aborts; /* by the address of the instruction */
};

struct lj_compiler *lj_compiler_new(uint64_t global);
void lj_compiler_free(struct lj_compiler *compiler);

/* Looks at the VM again. False if it is gone. */
bool lj_compiler_inspect(const struct lj_view *lua, struct lj_compiler *compiler,
			 struct lj_traces *traces);

/* Whether it has been seen, more than once, to get no memory at all for machine code. */
bool lj_compiler_is_starved(const struct lj_compiler *compiler);

const struct lj_abort *lj_compiler_abort(const struct lj_compiler *compiler, uint64_t start);

/* An entry of "compilers" in profile/jit_facts.h. */
json_t *lj_compiler_facts(const struct lj_compiler *compiler);

#endif
