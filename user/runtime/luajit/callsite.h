/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Lua functions have no names of their own: a name is that of the variable or field through
 * which a function was called.
 */
#ifndef LUAJIT_CALLSITE_H
#define LUAJIT_CALLSITE_H

#include "runtime/luajit/proto.h"

enum lua_name_rank {
	LUA_UNNAMED,
	LUA_NAME_GUESSED, /* a parameter's, or one that a tail call may have made wrong */
	LUA_NAME_CHECKED, /* the variable was seen to hold this function */
};

struct lua_callsite {
	const struct lua_proto *caller;
	uint32_t position;	/* of the instruction that called */
	uint64_t closure, base; /* the caller's, where known */
};

/* A variable's name, in the prototype's own bytes; "" for a loop's hidden one; or NULL. */
const char *lua_local_name(const struct lua_proto *proto, uint32_t position, uint32_t slot);
const char *lua_upvalue_name(const struct lua_proto *proto, uint32_t index);

/* What a call instruction calls. */
struct lua_callee {
	char *name; /* or NULL; the caller frees it */
	bool is_parameter;
	uint64_t closure; /* what that variable holds now, or 0 if that is not known */
	uint64_t cdata;	  /* likewise */
};

struct lua_callee lua_callsite_callee(struct luajit *lua, const struct lua_callsite *site);

/* The closure of @callee that this site calls, or 0. An inlined frame has no other. */
uint64_t lua_callsite_closure(struct luajit *lua, const struct lua_callsite *site,
			      const struct lua_proto *callee);

/* Gives @callee a name, or a better one, if this call site has one for it. */
void lua_callsite_name(struct luajit *lua, const struct lua_callsite *site,
		       struct lua_proto *callee);

#endif
