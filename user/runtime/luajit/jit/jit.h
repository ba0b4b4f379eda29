/* SPDX-License-Identifier: GPL-2.0-only */
/* Gathers a process's JIT facts, led by its samples, and keeps them when its VMs have gone. */
#ifndef RUNTIME_LUAJIT_JIT_JIT_H
#define RUNTIME_LUAJIT_JIT_JIT_H

#include "runtime/luajit/stack/stack.h"

struct lj_jit *lj_jit_new(void);
void lj_jit_free(struct lj_jit *jit);

/*
 * Notes what a sample was running, and turns its trace's number into an id. Now and then it looks
 * at the compilers, and at the functions noted since.
 */
void lj_jit_note_sample(struct lj_jit *jit, const struct lj_stack *stack, struct labels *labels);

json_t *luajit_jit_facts(struct process *process, bool is_last);

#endif
