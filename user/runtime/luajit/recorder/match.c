// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/recorder/match.h"

/*
 * The greatest cost of passing over other instructions on the way to the wanted one. Within NEAR an
 * exact fit is taken with no fork, and beyond FAR the search stops.
 */
#define NEAR (PASS_SLOT - 1)
#define FAR (2 * PASS_KEY + 10)

#define CANDIDATES_MAX 6
#define OPERAND_DEPTH 7
#define ARGUMENT_DEPTH 3
#define ARGUMENTS_TRACKED 32

static int cost_of(const struct replay *replay, uint32_t ref, ir_set companions, value_t location)
{
	const struct fact *fact = fact_at(&replay->facts, ref);

	/* A store may first look at what is in its location. */
	if (IR_IN(ir_at(replay->ir, ref)->opcode, companions) ||
	    (location && fact->location == location))
		return 0;
	return fact->cost;
}

int replay_cost_of_passing(struct replay *replay, uint32_t end, ir_set companions)
{
	int cost = 0;

	for (uint32_t ref = replay->now->cursor; ref < end && replay_work(replay); ref++)
		cost += cost_of(replay, ref, companions, VALUE_NONE);
	return cost;
}

void replay_take(struct replay *replay, uint32_t end, enum certainty certainty)
{
	struct state *now = replay->now;
	struct claim *claim;

	if (end <= now->cursor)
		return;
	claim = ir_allocate(replay->ir, sizeof(*claim));
	*claim = (struct claim){ now->claims, now->origin, now->cursor, end };
	claim->origin.certainty = certainty;
	now->claims = claim;
	now->cursor = end;
	now->idle = 0;
}

static uint32_t take_key(struct replay *replay, uint32_t ref, int passed, int misfit)
{
	replay->now->cost += passed + misfit;
	replay_take(replay, ref + 1, misfit || passed > NEAR ? ORIGIN_BY_ORDER : ORIGIN_MATCHED);
	return ref;
}

void replay_take_needed(struct replay *replay, uint32_t ref)
{
	if (ref >= replay_stop(replay) && ref >= replay->now->cursor)
		replay->now->cost += COST_ASTRAY;
	else if (ref >= replay->now->cursor)
		take_key(replay, ref, replay_cost_of_passing(replay, ref, 0), 0);
}

void replay_take_value(struct replay *replay, value_t value)
{
	uint32_t ref = replay_value(replay, value)->ref;

	if (ref < replay_stop(replay) && replay_cost_of_passing(replay, ref, 0) < PASS_DECISION)
		replay_take_needed(replay, ref);
}

uint32_t replay_next(struct replay *replay)
{
	return replay_find_ahead(replay, ~IR_SET(IR_NOP));
}

uint32_t replay_find_ahead(struct replay *replay, ir_set opcodes)
{
	uint32_t stop = replay_stop(replay);

	for (uint32_t ref = replay->now->cursor; ref < stop && replay_work(replay); ref++)
		if (IR_IN(ir_at(replay->ir, ref)->opcode, opcodes))
			return ref;
	return 0;
}

uint32_t replay_take_next(struct replay *replay, ir_set opcodes, value_t operand)
{
	uint32_t ref = replay_next(replay);
	const struct ir_instruction *next = ir_at(replay->ir, ref);

	if (!ref || !IR_IN(next->opcode, opcodes) ||
	    (operand && replay_result(replay, next->left) != operand))
		return 0;
	return take_key(replay, ref, 0, 0);
}

static int misfit_at(struct replay *replay, const struct wanted *wanted, ir_set opcodes,
		     uint32_t ref)
{
	if (!IR_IN(ir_at(replay->ir, ref)->opcode, opcodes))
		return NO_FIT;
	return wanted->misfit ? wanted->misfit(replay, wanted, ref) : 0;
}

uint32_t replay_find_near(struct replay *replay, const struct wanted *wanted)
{
	uint32_t stop = replay_stop(replay);
	int passed = 0;

	for (uint32_t ref = replay->now->cursor;
	     ref < stop && passed <= NEAR && replay_work(replay); ref++) {
		if (!misfit_at(replay, wanted, wanted->opcodes, ref))
			return take_key(replay, ref, passed, 0);
		passed += cost_of(replay, ref, wanted->companions, wanted->location);
	}
	return 0;
}

uint32_t replay_find_shared(struct replay *replay, const struct wanted *wanted)
{
	for (uint32_t ref = replay->now->cursor - 1;
	     wanted->shared && ref > IR_FIRST && replay_work(replay); ref--)
		if (!misfit_at(replay, wanted, wanted->shared, ref))
			return ref;
	return 0;
}

uint32_t replay_find_likely(struct replay *replay, const struct wanted *wanted)
{
	uint32_t stop = replay_stop(replay), cursor = replay->now->cursor;
	int passed = 0, candidates = 0;

	for (uint32_t ref = cursor; ref < stop && passed <= FAR && replay_work(replay); ref++) {
		int misfit = misfit_at(replay, wanted, wanted->opcodes, ref);

		if (misfit != NO_FIT && candidates++ < CANDIDATES_MAX && replay_choose(replay))
			return take_key(replay, ref, passed, misfit);
		passed += cost_of(replay, ref, wanted->companions, wanted->location);
	}
	/* A NOP here may be the instruction, which lj_opt_dce() found to be dead. */
	if (!wanted->may_vanish)
		replay->now->cost +=
			ir_at(replay->ir, cursor)->opcode == IR_NOP ? COST_DEAD : COST_VANISHED;
	return 0;
}

uint32_t replay_find(struct replay *replay, const struct wanted *wanted)
{
	uint32_t ref = replay_find_near(replay, wanted);

	if (!ref)
		ref = replay_find_shared(replay, wanted);
	return ref ?: replay_find_likely(replay, wanted);
}

value_t replay_find_result(struct replay *replay, const struct wanted *wanted, value_t otherwise)
{
	return replay_result_or(replay, replay_find(replay, wanted), otherwise);
}

int misfit_of_operand(value_t ours, value_t theirs)
{
	if (VALUE_IS_UNKNOWN(ours))
		return COST_UNKNOWN;
	return ours == theirs ? 0 : COST_DIFFERENT;
}

/* A walk over an instruction's operands, down to the values that it was made from. */
struct operand_walk {
	struct replay *replay;
	struct arguments arguments;
	uint32_t used;	 /* one bit for each argument that has been met */
	int unrelated;	 /* values that come from no argument */
	uint32_t oldest; /* instructions from here on are the bytecode's own */
};

/* The optimiser sees through sums, substrings and boxes, so an argument's parts count too. */
static bool is_part_of(const struct replay *replay, value_t part, value_t whole, int depth)
{
	const struct value *is = replay_value(replay, whole);

	if (part == whole)
		return true;
	return depth && is->left &&
	       (is_part_of(replay, part, is->left, depth - 1) ||
		is_part_of(replay, part, is->right, depth - 1));
}

static bool meets_argument(struct operand_walk *walk, value_t value)
{
	unsigned int count = MIN(walk->arguments.count, ARGUMENTS_TRACKED);
	bool is_met = false;

	walk->replay->work_left -= (int)count;
	for (unsigned int i = 0; i < count; i++) {
		if (is_part_of(walk->replay, value, walk->arguments.values[i], ARGUMENT_DEPTH)) {
			walk->used |= 1U << i;
			is_met = true;
		}
	}
	return is_met;
}

static void walk_operand(struct operand_walk *walk, uint32_t ref, int depth)
{
	/* What a builtin works out from its arguments may be shared with an earlier use of them. */
	const ir_set derived = IR_CONVERSIONS | IR_RANGE(IR_ADD, IR_MUL) | IR_SET(IR_BSHL) |
			       IR_RANGE(IR_ADDOV, IR_MULOV) | IR_SET(IR_FLOAD) | IR_SET(IR_STRREF) |
			       IR_SET(IR_TOSTR) | IR_SET(IR_STRTO) | IR_SET(IR_CARG) |
			       IR_SET(IR_TMPREF) | IR_SET(IR_FREF) | IR_SET(IR_ALEN);
	const struct ir_instruction *instruction = ir_at(walk->replay->ir, ref);

	if (ref <= IR_FIRST || !replay_work(walk->replay) ||
	    meets_argument(walk, replay_result(walk->replay, ref)))
		return;
	if (instruction->opcode == IR_SLOAD || !depth ||
	    (ref < walk->oldest && !IR_IN(instruction->opcode, derived))) {
		walk->unrelated++;
		return;
	}
	/* A list of arguments is as long as it needs to be. */
	walk_operand(walk, instruction->left, depth - (instruction->opcode != IR_CARG));
	walk_operand(walk, instruction->right, depth - 1);
}

static void walk_instruction(struct operand_walk *walk, uint32_t ref)
{
	struct replay *replay = walk->replay;
	const struct ir_instruction *instruction = ir_at(replay->ir, ref);

	if (instruction->opcode != IR_BUFHDR) {
		walk_operand(walk, instruction->left, OPERAND_DEPTH);
		walk_operand(walk, instruction->right, OPERAND_DEPTH);
		return;
	}
	/* A buffer stands for all that is put in it. It may go on from the string before. */
	if (fact_at(&replay->facts, instruction->left)->header)
		walk->used |= 1;
	else
		walk_operand(walk, instruction->left, OPERAND_DEPTH);
	for (uint32_t put = ref + 1;
	     put <= fact_at(&replay->facts, ref)->next && replay_work(replay); put++)
		if (fact_at(&replay->facts, put)->header == ref)
			walk_operand(walk, ir_at(replay->ir, put)->right, OPERAND_DEPTH);
}

int misfit_of_arguments(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	struct operand_walk walk = { replay, wanted->arguments, .oldest = replay->now->cursor };
	int unknown = 0, unused = 0;

	walk_instruction(&walk, ref);
	for (unsigned int i = 0; i < MIN(walk.arguments.count, ARGUMENTS_TRACKED); i++) {
		value_t value = walk.arguments.values[i];

		if (walk.used >> i & 1)
			continue;
		if (VALUE_IS_UNKNOWN(value))
			unknown++;
		else if (value >= VALUE_FIRST_MADE && !value_is_constant(replay->values, value))
			unused++;
	}
	if (unknown || walk.arguments.count > ARGUMENTS_TRACKED)
		return COST_UNKNOWN + MIN(unused, 2) * COST_GUESS;
	return MIN(walk.unrelated, 2) * COST_VANISHED + MIN(unused, 2) * COST_GUESS;
}

void replay_take_related(struct replay *replay, ir_set opcodes, struct arguments arguments)
{
	uint32_t oldest = replay->now->cursor, ref;

	while ((ref = replay_next(replay)) && IR_IN(ir_at(replay->ir, ref)->opcode, opcodes)) {
		struct operand_walk walk = { replay, arguments, .oldest = oldest };

		walk_instruction(&walk, ref);
		if (walk.unrelated)
			return;
		take_key(replay, ref, 0, 0);
	}
}
