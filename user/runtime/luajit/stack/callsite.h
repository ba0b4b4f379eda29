/* SPDX-License-Identifier: GPL-2.0-only */
/* Names Lua functions after the variables and fields through which they are called. */
#ifndef RUNTIME_LUAJIT_STACK_CALLSITE_H
#define RUNTIME_LUAJIT_STACK_CALLSITE_H

#include "runtime/luajit/proto.h"

enum lj_name_rank {
	LJ_UNNAMED,
	LJ_NAME_GUESSED, /* a parameter's, or one that a tail call may have made wrong */
	LJ_NAME_CHECKED, /* the variable was seen to hold this function */
};

struct lj_callsite {
	const struct lj_proto *caller;
	uint32_t position;	/* of the instruction that called */
	uint64_t closure, base; /* the caller's, where known */
};

/*
 * The name of the local variable in a slot, or of an upvalue; or NULL. The text is in the
 * prototype's copy. A for loop's hidden variables are named "".
 */
const char *lj_local_name(const struct lj_proto *proto, uint32_t position, uint32_t slot);
const char *lj_upvalue_name(const struct lj_proto *proto, uint32_t index);

/* What a call instruction calls. */
struct lj_callee {
	char *name; /* or NULL; the caller frees it */
	bool is_parameter;
	uint64_t closure; /* what that variable holds now, or 0 if that is not known */
	uint64_t cdata;	  /* the same, if it holds a cdata object */
};

struct lj_callee lj_callsite_callee(const struct lj_view *lua, const struct lj_callsite *site);

/* The closure that this site calls, if it is one of @callee; or 0. */
uint64_t lj_callsite_closure(const struct lj_view *lua, const struct lj_callsite *site,
			     const struct lj_proto *callee);

/* Gives @callee a name, or a better one, if this call site has one for it. */
void lj_callsite_name(const struct lj_view *lua, const struct lj_callsite *site,
		      struct lj_proto *callee);

#endif
