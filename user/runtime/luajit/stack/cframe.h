/* SPDX-License-Identifier: GPL-2.0-only */
/* The VM's frames on the C stack: one for each time that it was entered. */
#ifndef RUNTIME_LUAJIT_STACK_CFRAME_H
#define RUNTIME_LUAJIT_STACK_CFRAME_H

#include "runtime/luajit/stack/stack.h"

/* Steps over the interpreter and traces. */
unwind_hook luajit_unwind;

/* Tells each of the stack's frames, as named, which C frame runs it. */
void lj_stack_place(const struct lj_stack *stack, struct sample_frame *named);

#endif
