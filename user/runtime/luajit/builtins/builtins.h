/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the files of this folder share. They name all that is not an ordinary Lua function:
 * libraries.c the VM's builtins, c_function.c the host's C functions, with the help of holders.c,
 * and arguments.c the frames that mean little without their argument, such as require's.
 */
#ifndef RUNTIME_LUAJIT_BUILTINS_BUILTINS_H
#define RUNTIME_LUAJIT_BUILTINS_BUILTINS_H

#include "runtime/luajit/builtins/c_function.h"
#include "runtime/luajit/builtins/holders.h"
#include "runtime/luajit/builtins/libraries.h"
#include "runtime/luajit/stack/stack.h"

/* The frames that are kept of the outer end of a stack that is too deep. */
#define LJ_OUTERMOST_KEPT 8

struct lj_builtins {
	struct lj_libraries libraries;
	uint8_t ffi_call, dofile, loadfile, load, loadstring, wrapped; /* their ids, or 0 */
	struct lj_holders *holders;
	struct lj_c_functions *c_functions;
	GHashTable *texts; /* a set */
};

/* Reads the builtins' names, unless they are known. That cannot be done once the process has ended. */
void lj_builtins_learn(const struct lj_view *lua, const struct lj_vm *vm);

/* A copy of the text that lasts until lj_builtins_trim() drops it. */
const char *lj_builtins_keep(const struct lj_view *lua, const char *text);

/*
 * The call site's name for a function that is not Lua, or NULL. If the variable holds a Lua
 * function, that has made a tail call, and the name is not the callee's.
 */
const char *lj_called_name(const struct lj_view *lua, const struct lj_callsite *site,
			   bool allow_parameter);

/* arguments.c: revises the stack's frames, which lj_stack_name() has just added to the sample. */
void lj_stack_name_by_arguments(const struct lj_stack *stack, struct sample *sample);

/* arguments.c: whether the frame at this index is that of require(), in a call of its own. */
bool lj_is_requiring(const struct lj_stack *stack, unsigned int index);

#endif
