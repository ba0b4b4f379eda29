/* SPDX-License-Identifier: GPL-2.0-only */
/* Names the closures of a lua_CFunction. */
#ifndef RUNTIME_LUAJIT_BUILTINS_C_FUNCTION_H
#define RUNTIME_LUAJIT_BUILTINS_C_FUNCTION_H

#include "runtime/luajit/luajit.h"

/* What more there is to know of a C function than its name. */
enum lj_c_role {
	LJ_C_PLAIN,
	LJ_C_NAMELESS, /* it is shown by its symbol or its address */
	LJ_C_LOADER,   /* one of LuaJIT's own package.loaders */
	LJ_C_GLUE,     /* it calls the host's function that its first argument names */
};

struct lj_c_function {
	struct function function;
	enum lj_c_role role;
};

struct lj_c_functions *lj_c_functions_new(void);
void lj_c_functions_free(struct lj_c_functions *functions);

/* Call it before the text that lj_builtins_keep() has kept is dropped. */
void lj_c_functions_forget(struct lj_c_functions *functions);

struct lj_callsite;

/* @vm and @site may be NULL. */
struct lj_c_function lj_c_function(const struct lj_view *lua, const struct lj_vm *vm,
				   const struct lj_frame *frame, const struct lj_callsite *site);

/* Whether a C closure has another among its upvalues. */
bool lj_c_closure_wraps(const struct lj_view *lua, uint64_t closure, uint64_t wrapped);

#endif
