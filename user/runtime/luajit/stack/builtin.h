/* SPDX-License-Identifier: GPL-2.0-only */
/* Names for functions that are not Lua: the VM's builtins, and the host's C functions. */
#ifndef RUNTIME_LUAJIT_STACK_BUILTIN_H
#define RUNTIME_LUAJIT_STACK_BUILTIN_H

#include "runtime/luajit/stack/callsite.h"

struct lj_builtins *lj_builtins_new(void);
void lj_builtins_free(struct lj_builtins *builtins);

/* The name in its library of the builtin with this GCfuncC.ffid; NULL for methods and iterators. */
const char *lj_builtin_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id);

/* The same with its library's name, as in "string.sub", "_G.select" and "buffer:put". */
const char *lj_builtin_full_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id);

/* The id of the builtin through which the interpreter calls foreign functions, or 0. */
uint8_t lj_builtin_ffi_call(const struct lj_view *lua, const struct lj_vm *vm);
bool lj_builtin_calls_ffi(const struct lj_view *lua, uint8_t id);

/*
 * Names a frame that is not a Lua function's. @vm and @site may be NULL. @foreign is the CTypeID of
 * the foreign function that is being called, or 0. The text lasts until the next sample.
 */
struct function lj_builtin_function(const struct lj_view *lua, const struct lj_vm *vm,
				    const struct lj_frame *frame, uint16_t foreign,
				    const struct lj_callsite *site);

/* Forgets names that only earlier samples needed, once there are many. */
void lj_builtins_trim(struct lj_builtins *builtins);

#endif
