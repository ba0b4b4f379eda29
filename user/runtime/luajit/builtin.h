/* SPDX-License-Identifier: GPL-2.0-only */
/* Names for functions that are not Lua: the VM's builtins, and the host's C functions. */
#ifndef LUAJIT_BUILTIN_H
#define LUAJIT_BUILTIN_H

#include "runtime/luajit/callsite.h"

struct lua_builtins *lua_builtins_new(struct luajit *lua);
void lua_builtins_free(struct lua_builtins *builtins);

/* The library's name for a builtin's id, or NULL: methods and iterators have none. */
const char *lua_builtin_name(struct lua_builtins *builtins, const struct lua_vm *vm, uint8_t id);

/* The same with its library's name, as in "string.sub", "_G.select" and "buffer:put". */
const char *lua_builtin_full_name(struct lua_builtins *builtins, const struct lua_vm *vm,
				  uint8_t id);

/* The id of the builtin through which the interpreter calls foreign functions, or 0. */
uint8_t lua_builtin_ffi_call(struct lua_builtins *builtins, const struct lua_vm *vm);
bool lua_builtin_calls_ffi(const struct lua_builtins *builtins, uint8_t id);

/*
 * @vm and @site may be NULL, and @foreign, a foreign function's C type, may be 0. The text lasts
 * until the next sample.
 */
struct function lua_builtin_function(struct lua_builtins *builtins, const struct lua_vm *vm,
				     const struct vmtop_frame *frame, uint16_t foreign,
				     const struct lua_callsite *site);

/* Forgets names that only earlier samples needed, once there are many. */
void lua_builtins_trim(struct lua_builtins *builtins);

#endif
