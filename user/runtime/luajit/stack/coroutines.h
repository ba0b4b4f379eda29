/* SPDX-License-Identifier: GPL-2.0-only */
/* The stacks of Lua threads that are not running. */
#ifndef RUNTIME_LUAJIT_STACK_COROUTINES_H
#define RUNTIME_LUAJIT_STACK_COROUTINES_H

#include "runtime/inspector.h"

bool luajit_each_coroutine(struct process *process, const GPtrArray *records,
			   coroutine_visitor *visit, void *client);

#endif
