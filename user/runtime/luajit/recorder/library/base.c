// SPDX-License-Identifier: GPL-2.0-only
/* The builtins of the base library and the table library. */
#include "runtime/luajit/recorder/rules.h"

/* Some builtins return their own upvalues: type() its strings, and pairs() its iterator. */
static value_t own_upvalue(struct replay *replay, unsigned int index)
{
	const struct value *function = replay_value(replay, replay_function(replay));
	const struct lj_view *lua = replay->ir->lua;
	uint64_t address = function->bits + LJ_FUNCTION_C_UPVALUES(lua->layout) + 8ULL * index;

	if (function->form != FORM_OBJECT)
		return VALUE_UNKNOWN;
	return value_of_slot(replay->values, memory_number(lua->memory, address, 8));
}

static void builtin_type(struct replay *replay, struct arguments arguments)
{
	unsigned int type = replay_type(replay, argument(arguments, 0));

	replay_return_one(replay,
			  type > LJ_NUMBER ? VALUE_UNKNOWN_STRING : own_upvalue(replay, type));
}

static void builtin_next(struct replay *replay, struct arguments arguments)
{
	value_t pair[2];

	replay_traverse(replay, argument(arguments, 0), pair);
	replay_return(replay, ARGUMENTS(pair[0], pair[1]));
}

/* True if the builtin has handed over to the object's metamethod. */
static bool try_metamethod(struct replay *replay, value_t object, const char *name)
{
	value_t metamethod = replay_operator_metamethod(replay, name, object, VALUE_NIL);

	if (metamethod != VALUE_NIL)
		replay_tail_call(replay, metamethod, ARGUMENTS(object));
	return metamethod != VALUE_NIL;
}

static void start_iteration(struct replay *replay, value_t table, const char *name, value_t key)
{
	if (!try_metamethod(replay, table, name))
		replay_return(replay, ARGUMENTS(own_upvalue(replay, 0), table, key));
}

static void builtin_pairs(struct replay *replay, struct arguments arguments)
{
	start_iteration(replay, argument(arguments, 0), "__pairs", VALUE_NIL);
}

static void builtin_ipairs(struct replay *replay, struct arguments arguments)
{
	start_iteration(replay, argument(arguments, 0), "__ipairs",
			value_number(replay->values, 0));
}

static void ipairs_step(struct replay *replay, struct arguments arguments)
{
	value_t index = value_plus(replay->values, argument(arguments, 1), 1);
	value_t value = replay_raw_get(replay, argument(arguments, 0), index);

	if (value == VALUE_NIL || (value == VALUE_UNKNOWN && replay_choose(replay)))
		replay_return(replay, (struct arguments){});
	else
		replay_return(replay, ARGUMENTS(index, value));
}

static void builtin_getmetatable(struct replay *replay, struct arguments arguments)
{
	value_t shown = replay_metamethod(replay, argument(arguments, 0), "__metatable");

	replay_return_one(replay, shown != VALUE_NIL ?
					  shown :
					  replay_metatable(replay, argument(arguments, 0)));
}

static void builtin_setmetatable(struct replay *replay, struct arguments arguments)
{
	replay_set_metatable(replay, argument(arguments, 0), argument(arguments, 1));
	replay_return_one(replay, argument(arguments, 0));
}

static void builtin_rawget(struct replay *replay, struct arguments arguments)
{
	replay_return_one(replay,
			  replay_raw_get(replay, argument(arguments, 0), argument(arguments, 1)));
}

static void builtin_rawset(struct replay *replay, struct arguments arguments)
{
	replay_raw_set(replay, argument(arguments, 0), argument(arguments, 1),
		       argument(arguments, 2));
	replay_return_one(replay, argument(arguments, 0));
}

static void builtin_rawequal(struct replay *replay, struct arguments arguments)
{
	replay_return_one(replay,
			  replay_raw_equal(replay, argument(arguments, 0), argument(arguments, 1)));
}

static void builtin_rawlen(struct replay *replay, struct arguments arguments)
{
	value_t object = argument(arguments, 0);

	if (replay_type(replay, object) == LJ_STRING)
		replay_return_one(replay, facts_length(&replay->facts, object));
	else
		replay_return_one(replay, replay_table_length(replay, object));
}

static int misfit_of_pin(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct ir_instruction *guard = ir_at(replay->ir, ref);

	if (guard->type != IR_INT || !ir_is_constant(replay->ir, guard->right))
		return NO_FIT;
	return misfit_of_operand(wanted->value, replay_result(replay, guard->left));
}

/* The constant that a number is, or that a guard pins it to. */
static bool is_fixed(struct replay *replay, value_t value, double *number)
{
	struct wanted wanted = { IR_SET(IR_EQ), misfit_of_pin, .shared = IR_SET(IR_EQ),
				 .value = value };

	if (!value_is_constant(replay->values, value))
		value = replay_result(replay,
				      ir_at(replay->ir, replay_find(replay, &wanted))->right);
	return value_is_number(replay->values, value, number);
}

static void builtin_unpack(struct replay *replay, struct arguments arguments)
{
	value_t table = argument(arguments, 0), end = argument(arguments, 2), results[TRACE_SLOTS];
	unsigned int count = 0;
	double first = 1, last;

	if (argument(arguments, 1) != VALUE_NIL &&
	    !is_fixed(replay, argument(arguments, 1), &first))
		return replay_return_one(replay, VALUE_UNKNOWN);
	if (!is_fixed(replay, end == VALUE_NIL ? replay_table_length(replay, table) : end, &last))
		return replay_return_one(replay, VALUE_UNKNOWN);
	for (; first + count <= last && count < TRACE_SLOTS; count++)
		results[count] =
			replay_raw_get(replay, table, value_number(replay->values, first + count));
	replay_return(replay, (struct arguments){ results, count });
}

static void builtin_select(struct replay *replay, struct arguments arguments)
{
	double index;

	if (replay_type(replay, argument(arguments, 0)) == LJ_STRING)
		return replay_return_one(replay, value_number(replay->values, arguments.count - 1));
	if (!value_is_number(replay->values, argument(arguments, 0), &index))
		return replay_return_one(replay, VALUE_UNKNOWN);
	if (index < 0)
		index += arguments.count;
	replay_return(replay, arguments_after(arguments, index >= 1 ? MIN(index, TRACE_SLOTS) : 1));
}

static void builtin_tonumber(struct replay *replay, struct arguments arguments)
{
	value_t value = argument(arguments, 0);

	switch (replay_type(replay, value)) {
	case LJ_CDATA:
		value = replay_inspect(replay, value).content;
		replay_take_value(replay, value);
		replay_take_next(replay, IR_SET(IR_CONV), value);
		return replay_return_one(replay, value);
	case LJ_NUMBER:
	case LJ_STRING:
	case VALUE_TYPE_UNKNOWN:
		return replay_return_one(replay, replay_to_number(replay, value));
	default:
		return replay_return_one(replay, VALUE_NIL);
	}
}

static void builtin_tostring(struct replay *replay, struct arguments arguments)
{
	value_t value = argument(arguments, 0);
	unsigned int type = replay_type(replay, value);

	if (type == LJ_STRING)
		replay_return_one(replay, value);
	else if (try_metamethod(replay, value, "__tostring"))
		return;
	else if (type <= LJ_TRUE)
		replay_return_one(replay, VALUE_UNKNOWN_STRING);
	else
		replay_return_one(replay, replay_to_string(replay, value));
}

/* The handler of xpcall() is its second argument, and stays in the first slot. */
static void builtin_pcall(struct replay *replay, struct arguments arguments)
{
	enum ir_link link = replay->builtin->operation;
	unsigned int handlers = link == IR_LINK_XPCALL;

	replay_call(replay, link, handlers, argument(arguments, 0),
		    arguments_after(arguments, 1 + handlers));
}

/* Only an append is compiled. */
static void table_insert(struct replay *replay, struct arguments arguments)
{
	value_t table = argument(arguments, 0);

	if (arguments.count != 2)
		return replay_fail(replay);
	replay_raw_set(replay, table,
		       value_plus(replay->values, replay_table_length(replay, table), 1),
		       argument(arguments, 1));
	replay_return(replay, (struct arguments){});
}

const struct builtin base_builtins[] = {
	{ "_G.assert", replay_return },
	{ "_G.type", builtin_type },
	{ "_G.next", builtin_next },
	{ "_G.pairs", builtin_pairs },
	{ "_G.ipairs", builtin_ipairs },
	{ "ipairs_aux", ipairs_step },
	{ "_G.getmetatable", builtin_getmetatable },
	{ "_G.setmetatable", builtin_setmetatable },
	{ "_G.rawget", builtin_rawget },
	{ "_G.rawset", builtin_rawset },
	{ "_G.rawequal", builtin_rawequal },
	{ "_G.rawlen", builtin_rawlen },
	{ "_G.unpack", builtin_unpack },
	{ "table.unpack", builtin_unpack },
	{ "_G.select", builtin_select },
	{ "_G.tonumber", builtin_tonumber },
	{ "_G.tostring", builtin_tostring },
	{ "_G.pcall", builtin_pcall, IR_LINK_PCALL },
	{ "_G.xpcall", builtin_pcall, IR_LINK_XPCALL },
	{ "table.insert", table_insert },
	{},
};
