// SPDX-License-Identifier: GPL-2.0-only
/* Concatenation, and the builtins that read or make strings. */
#include "runtime/luajit/recorder/rules.h"

/* What brings a position within a string's length. */
#define RANGE_CHECKS                                                                               \
	(IR_COMPARISONS | IR_RANGE(IR_ADD, IR_SUB) | IR_RANGE(IR_ADDOV, IR_SUBOV) |                \
	 IR_SET(IR_CONV) | IR_SET(IR_FLOAD) | IR_SET(IR_STRREF))

/*
 * The optimiser joins and drops the pieces of buffers, but each use of one keeps its own BUFHDR. If
 * the string only goes into the next buffer, the BUFSTR that would have made it is dead.
 */
value_t replay_buffer(struct replay *replay, struct arguments pieces)
{
	const ir_set companions = IR_SET(IR_TOSTR) | IR_SET(IR_CONV) | IR_SET(IR_ULE) |
				  IR_SET(IR_ALEN) | IR_SET(IR_CALLL);
	struct wanted wanted = { IR_SET(IR_BUFHDR), misfit_of_arguments, companions,
				 IR_SET(IR_BUFHDR), .arguments = pieces };
	uint32_t cursor = replay->now->cursor, header = replay_find(replay, &wanted);
	uint32_t last = fact_at(&replay->facts, header)->next;

	if (header >= cursor)
		replay_take(replay, MIN(last + 1, replay_stop(replay)),
			    replay->now->claims->origin.certainty);
	if (ir_at(replay->ir, last)->opcode != IR_BUFSTR)
		return VALUE_UNKNOWN_STRING;
	return replay_result(replay, last);
}

void replay_concatenation(struct replay *replay, uint32_t instruction)
{
	value_t values[TRACE_SLOTS], metamethod = VALUE_NIL;
	struct arguments pieces = { values }, last_two;

	for (uint32_t slot = LJ_OPERAND_B(instruction); slot <= LJ_OPERAND_C(instruction); slot++)
		values[pieces.count++] = replay_get(replay, slot);
	if (pieces.count < 2)
		return replay_fail(replay);
	/* Lua joins from the right. */
	for (unsigned int end = pieces.count; end >= 2 && metamethod == VALUE_NIL; end--) {
		last_two = (struct arguments){ values + end - 2, 2 };
		metamethod = replay_operator_metamethod(replay, "__concat", last_two.values[0],
							last_two.values[1]);
	}
	if (metamethod != VALUE_NIL)
		replay_call_metamethod(replay, metamethod, last_two);
	else
		replay_deliver(replay, ARGUMENTS(replay_buffer(replay, pieces)));
}

static void through_buffer(struct replay *replay, struct arguments arguments)
{
	replay_return_one(replay, replay_buffer(replay, arguments));
}

/* The format string is only compared by a guard, and is not put in the buffer. */
static void string_format(struct replay *replay, struct arguments arguments)
{
	through_buffer(replay, arguments_after(arguments, 1));
}

value_t replay_to_string(struct replay *replay, value_t number)
{
	struct wanted wanted = { IR_SET(IR_TOSTR), misfit_of_arguments, .shared = IR_SET(IR_TOSTR),
				 .arguments = ARGUMENTS(number) };
	uint32_t ref = value_is_constant(replay->values, number) ? 0 : replay_find(replay, &wanted);

	return replay_result_or(replay, ref, VALUE_UNKNOWN_STRING);
}

static void string_char(struct replay *replay, struct arguments arguments)
{
	if (arguments.count != 1)
		return through_buffer(replay, arguments);
	replay_return_one(replay, replay_to_string(replay, arguments.values[0]));
}

/* Turns a constant negative position, which counts from the end, into one from the start. */
static value_t from_start(struct replay *replay, value_t string, value_t position)
{
	double number;

	if (!value_is_number(replay->values, position, &number) || number >= 0)
		return position;
	return value_plus(replay->values, facts_length(&replay->facts, string), number + 1);
}

/* The optimiser looks through a substring to the string that it was cut from. */
static value_t address_in(struct replay *replay, value_t string, value_t position)
{
	const struct value *is = replay_value(replay, string);

	return value_compute(replay->values, IR_ADD, is->form == IR_SNEW ? is->left : string,
			     value_plus(replay->values, position, -1));
}

static int misfit_of_range(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct fact *fact = fact_at(&replay->facts, ref);

	if (fact->location != wanted->location ||
	    VALUE_IS_UNKNOWN(replay_value(replay, fact->location)->left))
		return COST_DEAD + misfit_of_arguments(replay, wanted, ref);
	return !wanted->value || wanted->value == fact->value ? 0 : 1;
}

/* If the range is empty or the result is dead, the checks are all that is left. */
static uint32_t find_in_range(struct replay *replay, struct wanted wanted)
{
	uint32_t cursor = replay->now->cursor, ref;

	wanted.misfit = misfit_of_range;
	wanted.companions = RANGE_CHECKS;
	wanted.shared = wanted.opcodes;
	wanted.may_vanish = true;
	ref = replay_find(replay, &wanted);
	if (ref)
		return ref;
	replay_take_related(replay, RANGE_CHECKS & ~IR_SET(IR_STRREF), wanted.arguments);
	replay_take_next(replay, IR_SET(IR_STRREF), VALUE_NONE);
	replay->now->cost += replay->now->cursor > cursor ? COST_DEAD : COST_GUESS;
	return 0;
}

static void string_byte(struct replay *replay, struct arguments arguments)
{
	value_t string = argument(arguments, 0), first = argument(arguments, 1), bytes[TRACE_SLOTS];
	struct wanted wanted = { IR_SET(IR_XLOAD), misfit_of_range, RANGE_CHECKS, IR_SET(IR_XLOAD),
				 .arguments = arguments };
	double more = 0;
	unsigned int count;

	first = first == VALUE_NIL ? value_number(replay->values, 1) :
				     from_start(replay, string, first);
	if (argument(arguments, 2) != VALUE_NIL) {
		value_t last = from_start(replay, string, arguments.values[2]);

		if (!value_is_number(replay->values,
				     value_compute(replay->values, IR_SUB, last, first), &more))
			more = TRACE_SLOTS;
	}
	/* A range of any other length has as many bytes as the trace goes on to load. */
	for (count = 0; count < TRACE_SLOTS && (!count || count <= more); count++) {
		value_t address =
			address_in(replay, string, value_plus(replay->values, first, count));
		uint32_t ref;

		wanted.location = facts_memory(&replay->facts, address);
		if (!count || more < TRACE_SLOTS) {
			ref = find_in_range(replay, wanted);
		} else {
			ref = replay_find_near(replay, &wanted);
			if (!ref)
				ref = replay_find_shared(replay, &wanted);
			if (!ref)
				break;
		}
		bytes[count] = replay_result(replay, ref);
	}
	replay_return(replay, (struct arguments){ bytes, count });
}

static void string_sub(struct replay *replay, struct arguments arguments)
{
	value_t string = argument(arguments, 0), last = argument(arguments, 2);
	value_t first = from_start(replay, string, argument(arguments, 1)), length;
	value_t address = address_in(replay, string, first);
	struct wanted wanted = { IR_SET(IR_SNEW), .arguments = arguments,
				 .location = facts_memory(&replay->facts, address) };
	uint32_t ref;

	last = last == VALUE_NIL ? facts_length(&replay->facts, string) :
				   from_start(replay, string, last);
	length = value_plus(replay->values, value_compute(replay->values, IR_SUB, last, first), 1);
	wanted.value = value_make(replay->values, IR_SNEW, LJ_STRING, address, length, 0);
	ref = find_in_range(replay, wanted);
	if (ref)
		replay_return_one(replay, replay_result(replay, ref));
	else if (VALUE_IS_UNKNOWN(address) || value_is_constant(replay->values, string))
		replay_return_one(replay, VALUE_UNKNOWN_STRING);
	else
		replay_return_one(replay, wanted.value);
}

/* Only a search for fixed text is compiled. It calls lj_str_find(), which gives an address or 0. */
static void string_find(struct replay *replay, struct arguments arguments)
{
	struct wanted wanted = { IR_SET(IR_CALLN), misfit_of_arguments, RANGE_CHECKS,
				 IR_SET(IR_CALLN), .arguments = arguments };
	value_t found = replay_find_result(replay, &wanted, VALUE_UNKNOWN), position;
	uint32_t guard = replay_take_next(replay, IR_RANGE(IR_EQ, IR_NE), found), difference;

	if (ir_at(replay->ir, guard)->opcode != IR_NE)
		return replay_return_one(replay, guard ? VALUE_NIL : VALUE_UNKNOWN);
	replay_take_next(replay, IR_SET(IR_STRREF), VALUE_NONE);
	difference = replay_take_next(replay, IR_SET(IR_SUB), found);
	position = replay_result(replay, difference);
	/* Later builds measure from where the search began, and add that on. */
	if (argument(arguments, 2) != VALUE_NIL &&
	    replay_result(replay, ir_at(replay->ir, difference)->right) != argument(arguments, 0))
		position = value_compute(replay->values, IR_ADD, position,
					 value_plus(replay->values, arguments.values[2], -1));
	found = value_compute(replay->values, IR_ADD, position,
			      facts_length(&replay->facts, argument(arguments, 1)));
	position = value_plus(replay->values, position, 1);
	replay_take_value(replay, position);
	replay_take_value(replay, found);
	replay_return(replay, ARGUMENTS(position, found));
}

const struct builtin string_builtins[] = {
	{ "string.byte", string_byte },	      { "string.sub", string_sub },
	{ "string.find", string_find },	      { "string.char", string_char },
	{ "string.format", string_format },   { "string.rep", through_buffer },
	{ "string.lower", through_buffer },   { "string.upper", through_buffer },
	{ "string.reverse", through_buffer }, { "table.concat", through_buffer },
	{ "bit.tohex", through_buffer },      {},
};
