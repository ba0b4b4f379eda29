/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The traces that end by handing hot code to the interpreter. Little time is spent in them, so
 * samples do not lead to them: they are found by reading each new trace once.
 */
#ifndef RUNTIME_LUAJIT_JIT_DEAD_ENDS_H
#define RUNTIME_LUAJIT_JIT_DEAD_ENDS_H

#include "runtime/luajit/proto.h"
#include "runtime/luajit/trace/trace.h"

struct lj_dead_end {
	uint64_t pc; /* the call of a builtin, or the first instruction of a branch */
	enum lj_trace_link link_type;
	uint16_t siblings; /* side traces of its root, when it was read */
};

struct lj_dead_ends *lj_dead_ends_new(void);
void lj_dead_ends_free(struct lj_dead_ends *ends);

/* Catches up with the VM's traces, or some way towards that. */
void lj_dead_ends_update(struct lj_dead_ends *ends, const struct lj_view *lua,
			 const struct lj_vm *vm);

/* An array of those in one function, which the caller frees. */
GArray *lj_dead_ends_in(const struct lj_dead_ends *ends, const struct lj_proto *proto);

#endif
