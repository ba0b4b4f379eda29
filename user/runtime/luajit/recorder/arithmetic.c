// SPDX-License-Identifier: GPL-2.0-only
/* Arithmetic and the length operator, after rec_mm_arith() and rec_mm_len() in lj_record.c. */
#include "runtime/luajit/recorder/rules.h"

#define ARITHMETIC IR_RANGE(IR_BNOT, IR_MULOV)
#define SUMS (IR_RANGE(IR_ADD, IR_SUB) | IR_RANGE(IR_ADDOV, IR_SUBOV))

/* What lj_opt_fold.c and lj_opt_narrow.c may turn an opcode into, with one operand kept. */
static const ir_set rewritten_as[IR_OPCODES] = {
	[IR_ADD] = SUMS | IR_SET(IR_NEG),
	[IR_SUB] = SUMS | IR_SET(IR_NEG),
	[IR_NEG] = SUMS | IR_SET(IR_NEG),
	[IR_MUL] = IR_SET(IR_ADD) | IR_SET(IR_NEG) | IR_SET(IR_BSHL) | IR_SET(IR_MULOV),
	[IR_BSHL] = IR_SET(IR_ADD) | IR_SET(IR_NEG) | IR_SET(IR_BSHL) | IR_SET(IR_MULOV),
	[IR_DIV] = IR_SET(IR_MUL),
	[IR_MOD] = IR_SET(IR_SUB) | IR_SET(IR_BAND),
	[IR_POW] = IR_SET(IR_MUL) | IR_SET(IR_DIV) | IR_SET(IR_FPMATH) | IR_SET(IR_LDEXP),
	[IR_BROR] = IR_SET(IR_BROL),
};

struct wanted_result {
	struct wanted wanted;
	enum ir_opcode opcode;
};

static int misfit_of_operands(value_t x, value_t y, value_t left, value_t right)
{
	if (!y)
		return misfit_of_operand(x, left);
	return MIN(misfit_of_operand(x, left) + misfit_of_operand(y, right),
		   misfit_of_operand(x, right) + misfit_of_operand(y, left));
}

static int misfit_of_result(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	enum ir_opcode opcode = ((const struct wanted_result *)wanted)->opcode;
	const struct ir_instruction *instruction = ir_at(replay->ir, ref);
	value_t x = wanted->arguments.values[0], y = wanted->arguments.values[1];
	value_t left = replay_result(replay, instruction->left);
	enum ir_opcode plain = instruction->opcode;

	/*
	 * A bytecode's own sum of integers checks for overflow. One with no check was made by
	 * lj_opt_narrow.c for a later user, such as an index, and belongs to that.
	 */
	if (IR_IN(opcode, SUMS) && IR_IN(plain, IR_RANGE(IR_ADD, IR_SUB)) &&
	    instruction->type == IR_INT)
		return NO_FIT;
	if (replay_result(replay, ref) == wanted->value && !VALUE_IS_UNKNOWN(wanted->value))
		return 0;
	if (plain >= IR_ADDOV)
		plain += IR_ADD - IR_ADDOV;
	if (plain == opcode)
		return 1 + misfit_of_operands(x, opcode == IR_FPMATH ? VALUE_NONE : y, left,
					      replay_result(replay, instruction->right));
	if (IR_IN(instruction->opcode, rewritten_as[opcode]))
		return COST_GUESS +
		       MIN(misfit_of_operand(x, left), misfit_of_operand(y ?: x, left));
	return NO_FIT;
}

/* Whether the recorder knew a number to be whole, so that rounding it takes no instruction. */
static bool is_integer(const struct replay *replay, value_t value)
{
	uint32_t ref = replay_value(replay, value)->ref;

	return ref && ir_at(replay->ir, ref)->type > IR_NUM;
}

value_t replay_compute(struct replay *replay, enum ir_opcode opcode, value_t left, value_t right)
{
	value_t value = value_compute(replay->values, opcode, left, right);
	uint32_t first = replay_value(replay, value)->ref, ref;
	struct wanted_result result = { { ARITHMETIC, misfit_of_result, .value = value,
					  .arguments = ARGUMENTS(left, right) },
					opcode };
	bool rounds = opcode == IR_FPMATH && right != value_number(replay->values, IR_SQRT);

	if (value_is_constant(replay->values, value))
		return value;
	if (opcode == IR_MOD)
		result.wanted.companions = IR_RANGE(IR_ADD, IR_DIV) | IR_SET(IR_FPMATH);
	else if (opcode == IR_POW)
		result.wanted.companions = IR_SET(IR_MUL) | IR_SET(IR_FPMATH);
	else if (opcode < IR_ADD)
		result.wanted.companions = SUMS;
	if (replay_find_near(replay, &result.wanted))
		return value;
	if (!VALUE_IS_UNKNOWN(value) &&
	    (value == left || value == right || (first && first < replay->now->cursor)))
		return value;
	if (rounds && !first && is_integer(replay, left))
		return left;
	ref = replay_find_likely(replay, &result.wanted);
	return replay_result_or(replay, ref, rounds && !first ? left : value);
}

static int misfit_of_first_operand(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	return misfit_of_operand(wanted->value,
				 replay_result(replay, ir_at(replay->ir, ref)->left));
}

static value_t number_made_from(struct replay *replay, ir_set opcodes, value_t operand)
{
	struct wanted wanted = { opcodes, misfit_of_first_operand, .shared = opcodes,
				 .value = operand };

	return replay_find_result(replay, &wanted, VALUE_UNKNOWN_NUMBER);
}

value_t replay_to_number(struct replay *replay, value_t value)
{
	if (replay_type(replay, value) != LJ_STRING)
		return value;
	return number_made_from(replay, IR_SET(IR_STRTO), value);
}

/* Builds with no ALEN call lj_tab_len(). */
value_t replay_table_length(struct replay *replay, value_t table)
{
	ir_set opcodes = IR_SET(IR_ALEN) | IR_SET(IR_CALLL);

	if (table == VALUE_UNKNOWN)
		opcodes |= IR_SET(IR_FLOAD);
	return number_made_from(replay, opcodes, table);
}

value_t replay_arithmetic(struct replay *replay, enum ir_opcode opcode, value_t left, value_t right)
{
	if (replay_type(replay, left) == LJ_CDATA || replay_type(replay, right) == LJ_CDATA)
		return replay_cdata_compute(replay, opcode, left, right);
	left = replay_to_number(replay, left);
	return replay_compute(replay, opcode, left, replay_to_number(replay, right));
}

void replay_operator(struct replay *replay, enum ir_opcode opcode, value_t left, value_t right)
{
	static const char *const names[IR_OPCODES] = {
		[IR_ADD] = "__add", [IR_SUB] = "__sub", [IR_MUL] = "__mul", [IR_DIV] = "__div",
		[IR_MOD] = "__mod", [IR_POW] = "__pow", [IR_NEG] = "__unm",
	};
	value_t metamethod = VALUE_NIL;

	if (names[opcode])
		metamethod = replay_operator_metamethod(replay, names[opcode], left, right ?: left);
	if (metamethod != VALUE_NIL)
		return replay_call_metamethod(replay, metamethod, ARGUMENTS(left, right ?: left));
	replay_deliver(replay, ARGUMENTS(replay_arithmetic(replay, opcode, left, right)));
}

void replay_length(struct replay *replay, value_t value)
{
	value_t metamethod, length;

	if (replay_type(replay, value) == LJ_STRING) {
		length = facts_length(&replay->facts, value);
		replay_take_value(replay, length);
		return replay_deliver(replay, ARGUMENTS(length));
	}
	metamethod = replay_operator_metamethod(replay, "__len", value, VALUE_NIL);
	if (metamethod != VALUE_NIL)
		return replay_call_metamethod(replay, metamethod, ARGUMENTS(value, VALUE_NIL));
	replay_deliver(replay, ARGUMENTS(replay_table_length(replay, value)));
}
