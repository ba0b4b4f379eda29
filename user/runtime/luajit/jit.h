/* SPDX-License-Identifier: GPL-2.0-only */
/* Gathers a process's JIT facts, led by its samples, and keeps them when its VMs have gone. */
#ifndef LUAJIT_JIT_H
#define LUAJIT_JIT_H

#include "runtime/luajit/stack.h"

struct lua_jit *lua_jit_new(struct luajit *lua);
void lua_jit_free(struct lua_jit *jit);

/*
 * Notes what a sample was running, and turns its trace's number into an id. Now and then it looks
 * at the compilers, and at the functions noted since.
 */
void lua_jit_note_sample(struct lua_jit *jit, const struct lua_stack *stack, struct labels *labels);

json_t *luajit_jit_facts(struct process *process, bool is_last);

#endif
