// SPDX-License-Identifier: GPL-2.0-only
/* Finds the rule for a builtin. The rules follow the functions of lj_ffrecord.c. */
#include "runtime/luajit/recorder/rules.h"
#include "runtime/luajit/stack/stack.h"

#include <string.h>

/*
 * Every build gives the first functions of lib_base.c the same ids. Going by the id finds
 * ipairs_aux, which is in no table, and those that a host has replaced by wrappers of its own.
 */
static const char *const first_names[] = {
	[2] = "_G.assert", "_G.type",	      "_G.next",	 "_G.pairs",   "ipairs_aux",
	"_G.ipairs",	   "_G.getmetatable", "_G.setmetatable", "_G.getfenv", "_G.setfenv",
	"_G.rawget",	   "_G.rawset",	      "_G.rawequal",
};

static const struct builtin *find_builtin(struct replay *replay, uint8_t id)
{
	const struct builtin *const libraries[] = { base_builtins, math_builtins, string_builtins,
						    ffi_builtins, buffer_builtins };
	const struct ir *ir = replay->ir;
	const char *name = id < G_N_ELEMENTS(first_names) ?
				   first_names[id] :
				   lj_builtin_full_name(ir->lua, ir->vm, id);

	for (size_t i = 0; name && i < G_N_ELEMENTS(libraries); i++)
		for (const struct builtin *builtin = libraries[i]; builtin->name; builtin++)
			if (!strcmp(builtin->name, name))
				return builtin;
	return NULL;
}

void replay_any_builtin(struct replay *replay, struct arguments arguments)
{
	const ir_set keys = IR_HELPER_CALLS | IR_SET(IR_XSNEW) | IR_SET(IR_TNEW) | IR_SET(IR_USE);
	const ir_set checks =
		IR_COMPARISONS | IR_SET(IR_FLOAD) | IR_SET(IR_FREF) | IR_SET(IR_FSTORE);
	const ir_set companions =
		IR_RANGE(IR_BUFHDR, IR_BUFPUT) | IR_SET(IR_TOSTR) | IR_SET(IR_MIN);
	struct wanted wanted = { keys, misfit_of_arguments, companions, .arguments = arguments,
				 .may_vanish = true };
	uint32_t ref = replay_find_likely(replay, &wanted);
	value_t result = replay_result(replay, ref);
	unsigned int type = replay_type(replay, result);

	if (!ref)
		replay->now->cost += COST_DEAD;
	replay_take_related(replay, checks,
			    ref ? ARGUMENTS(result, argument(arguments, 0)) : arguments);
	/* A helper's own result is the builtin's only if it is an object. */
	if (type != LJ_STRING && type != LJ_TABLE)
		result = VALUE_UNKNOWN;
	replay_return_one(replay, result);
}

void replay_builtin(struct replay *replay)
{
	struct state *now = replay->now;
	value_t values[TRACE_SLOTS], callee = replay_function(replay);
	struct arguments arguments = { values };
	struct value *function = replay_value(replay, callee);

	while (now->base + arguments.count < MIN(now->top, TRACE_SLOTS)) {
		values[arguments.count] = replay_get(replay, arguments.count);
		arguments.count++;
	}
	if (function->type == LJ_CDATA)
		return replay_cdata_call(replay, callee, arguments);
	now->origin.builtin = replay_read_function(replay, callee)->builtin;
	replay->builtin = find_builtin(replay, now->origin.builtin);
	if (replay->builtin)
		replay->builtin->rule(replay, arguments);
	else
		replay_any_builtin(replay, arguments);
}
