// SPDX-License-Identifier: GPL-2.0-only
/*
 * For a test that it cannot fold, the recorder takes a snapshot and then emits a guard. The
 * snapshot has the position that the trace does not go to (rec_comp_fixup() in lj_record.c), so
 * that is how a replay learns the way: the test ends its stretch, owns the guard that opens the
 * next, and goes to its other target. Only for tables, userdata and some cdata is the snapshot at
 * the test itself.
 */
#include "runtime/luajit/recorder/rules.h"

#define TESTS_TRIED_MAX 4

/* The offsets of a numeric loop's slots, from FORL_IDX and so on in lj_bc.h. */
enum {
	LOOP_INDEX,
	LOOP_STOP,
	LOOP_STEP,
	LOOP_VARIABLE
};

#define LOOP_SETUP                                                                                 \
	(IR_COMPARISONS | IR_SET(IR_SLOAD) | IR_SET(IR_CONV) | IR_SET(IR_STRTO) |                  \
	 IR_SET(IR_ADDOV) | IR_SET(IR_USE))

struct targets {
	uint64_t next, jump;
};

static struct targets targets_of(struct replay *replay, uint64_t pc)
{
	uint32_t instruction = replay_instruction(replay, pc);

	/* Other than in a loop, the jump is an instruction of its own. */
	if (LJ_OPCODE(instruction) <= LJ_OP_ISF) {
		pc += 4;
		instruction = replay_instruction(replay, pc);
	}
	return (struct targets){ pc + 4, replay_jump_target(pc, instruction) };
}

static uint64_t other_target(struct targets targets, uint64_t pc)
{
	return pc == targets.next ? targets.jump : targets.next;
}

/* The last guard of the test that a stretch opens with, or 0 if it opens with something else. */
static uint32_t opening_guard(struct replay *replay, unsigned int stretch)
{
	/* Strings are compared by a call, or byte by byte, and cdata by their contents. */
	const ir_set operands = IR_SET(IR_NOP) | IR_SET(IR_CARG) | IR_SET(IR_CALLN) |
				IR_SET(IR_CONV) | IR_SET(IR_FLOAD) | IR_SET(IR_XLOAD) |
				IR_SET(IR_STRREF) | IR_SET(IR_ADD) | IR_SET(IR_BAND);
	const struct ir *ir = replay->ir;
	uint32_t guard = 0;

	for (uint32_t ref = ir->snapshots[stretch].ref;
	     ref < ir->loop && ir_at(ir, ref)->snapshot == stretch && replay_work(replay); ref++) {
		if (IR_IN(ir_at(ir, ref)->opcode, IR_COMPARISONS))
			guard = ref;
		else if (!IR_IN(ir_at(ir, ref)->opcode, operands))
			break;
	}
	return guard;
}

/* The guard of the present test, if the next snapshot can be its own. */
static uint32_t guard_ahead(struct replay *replay, bool is_loop)
{
	const struct ir *ir = replay->ir;
	const struct ir_snapshot *goal = replay_goal(replay);
	const struct state *now = replay->now;
	struct targets targets = targets_of(replay, now->at.pc);
	uint32_t guard;

	if (ir_frames_hash(goal->position.frames) != ir_frames_hash(now->at.frames) ||
	    (goal->position.pc != targets.next && goal->position.pc != targets.jump))
		return 0;
	guard = opening_guard(replay, now->stretch + 1);
	if (!is_loop)
		return guard;
	/*
	 * If a loop's guard was folded and the trace ends there, only conversions follow its
	 * snapshot.
	 */
	if (!guard && goal + 2 == ir->snapshots + ir->snapshot_count &&
	    ir_at(ir, goal->ref)->opcode == IR_CONV)
		return goal->ref - 1;
	/* rec_for_iter() compares by order, so an equality belongs to the code after the loop's. */
	return IR_IN(ir_at(ir, guard)->opcode, IR_RANGE(IR_EQ, IR_NE)) ? 0 : guard;
}

static void pass_guard(struct replay *replay, uint32_t guard, ir_set companions)
{
	struct state *now = replay->now;
	int passed = replay_cost_of_passing(replay, replay_stop(replay), companions);

	now->cost += passed;
	replay_take(replay, replay_stop(replay),
		    passed < PASS_DECISION ? ORIGIN_MATCHED : ORIGIN_BY_ORDER);
	replay_take(replay, guard + 1, ORIGIN_MATCHED);
	now->at.pc = other_target(targets_of(replay, now->at.pc), replay_goal(replay)->position.pc);
	replay_pass_snapshot(replay);
}

static void go(struct replay *replay, bool jumps)
{
	struct targets targets = targets_of(replay, replay->now->at.pc);

	replay->now->at.pc = jumps ? targets.jump : targets.next;
}

static bool is_true(struct replay *replay, value_t value)
{
	unsigned int type = replay_type(replay, value);

	if (type != VALUE_TYPE_UNKNOWN)
		return type > LJ_FALSE;
	return replay_choose(replay);
}

/* Tests come in pairs in lj_bc.h, such as ISLT and ISGE. The odd one jumps if the test fails. */
void replay_test_result(struct replay *replay, value_t result)
{
	uint32_t opcode = LJ_OPCODE(replay_instruction(replay, replay->now->at.pc));

	go(replay, is_true(replay, result) != (opcode & 1));
}

void replay_truth_test(struct replay *replay, uint32_t instruction)
{
	enum lj_opcode opcode = LJ_OPCODE(instruction);
	value_t value = replay_get(replay, LJ_OPERAND_D(instruction));
	bool jumps = is_true(replay, value) != (opcode & 1);

	if (jumps && opcode <= LJ_OP_ISFC)
		replay_set(replay, LJ_OPERAND_A(instruction), value);
	go(replay, jumps);
}

static value_t boolean(bool truth)
{
	return truth ? VALUE_TRUE : VALUE_FALSE;
}

static int misfit_of_operand_pair(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct ir_instruction *guard = ir_at(replay->ir, ref);
	value_t x = wanted->arguments.values[0], y = wanted->arguments.values[1];
	value_t left = replay_result(replay, guard->left),
		right = replay_result(replay, guard->right);

	if (!VALUE_IS_UNKNOWN(x) && ((x == left && y == right) || (x == right && y == left)))
		return 0;
	return NO_FIT;
}

static int misfit_of_guard(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	if (!misfit_of_operand_pair(replay, wanted, ref))
		return 0;
	return COST_DEAD + misfit_of_arguments(replay, wanted, ref);
}

/* For a test whose snapshot has been passed already. */
static value_t find_guard(struct replay *replay, ir_set opcodes, value_t left, value_t right)
{
	struct wanted wanted = { opcodes, misfit_of_guard, .shared = opcodes,
				 .arguments = ARGUMENTS(left, right) };
	enum ir_opcode opcode = ir_at(replay->ir, replay_find(replay, &wanted))->opcode;

	return opcode == IR_EQ || opcode == IR_NE ? boolean(opcode == IR_EQ) : VALUE_UNKNOWN;
}

/* What the recorder knows of an equality with no guard, or else VALUE_UNKNOWN. */
static value_t fold_equality(struct replay *replay, value_t left, value_t right)
{
	unsigned int type = replay_type(replay, left), other = replay_type(replay, right);

	if (type == VALUE_TYPE_UNKNOWN || other == VALUE_TYPE_UNKNOWN || type == LJ_CDATA ||
	    other == LJ_CDATA)
		return VALUE_UNKNOWN;
	if (type != other || type <= LJ_TRUE)
		return boolean(type == other);
	if (value_is_constant(replay->values, left) && value_is_constant(replay->values, right))
		return boolean(left == right);
	return left == right && !VALUE_IS_UNKNOWN(left) ? VALUE_TRUE : VALUE_UNKNOWN;
}

static value_t fold_order(struct replay *replay, enum lj_opcode opcode, value_t left, value_t right)
{
	double x, y;

	if (!value_is_number(replay->values, left, &x) ||
	    !value_is_number(replay->values, right, &y))
		return VALUE_UNKNOWN;
	return boolean(opcode < LJ_OP_ISLE ? x < y : x <= y);
}

/* A test that an earlier guard has settled gets none of its own. */
static value_t recall_test(struct replay *replay, enum lj_opcode opcode, value_t left,
			   value_t right)
{
	struct wanted wanted = { .misfit = misfit_of_operand_pair,
				 .shared = IR_COMPARISONS,
				 .arguments = ARGUMENTS(left, right) };
	uint32_t ref = replay_find_shared(replay, &wanted);
	const struct ir_instruction *guard = ir_at(replay->ir, ref);
	/* ULT, UGE, ULE and UGT follow LT, GE, LE and GT, and are taken for them. */
	enum ir_opcode order = guard->opcode % IR_ULT;

	if (!ref || (opcode >= LJ_OP_ISEQV) != (guard->opcode >= IR_EQ))
		return VALUE_UNKNOWN;
	if (opcode >= LJ_OP_ISEQV)
		return boolean(guard->opcode == IR_EQ);
	if (replay_result(replay, guard->left) != left)
		order = IR_MIRRORED(order);
	if (order == IR_LT || order == IR_GT)
		return boolean(order == IR_LT);
	if (opcode < LJ_OP_ISLE)
		return order == IR_GE ? VALUE_FALSE : VALUE_UNKNOWN;
	return order == IR_LE ? VALUE_TRUE : VALUE_UNKNOWN;
}

value_t replay_raw_equal(struct replay *replay, value_t left, value_t right)
{
	value_t folded = fold_equality(replay, left, right);

	return folded != VALUE_UNKNOWN ? folded :
					 find_guard(replay, IR_RANGE(IR_EQ, IR_NE), left, right);
}

static bool has_identity(const struct replay *replay, value_t value)
{
	return replay_type(replay, value) == LJ_TABLE || replay_type(replay, value) == LJ_USERDATA;
}

static void compare_objects(struct replay *replay, enum lj_opcode opcode, value_t left,
			    value_t right)
{
	value_t result = VALUE_UNKNOWN, metamethod = VALUE_NIL;

	if (opcode >= LJ_OP_ISEQV) {
		result = replay_raw_equal(replay, left, right);
		if (result != VALUE_TRUE && replay_type(replay, left) == replay_type(replay, right))
			metamethod = replay_metamethod(replay, left, "__eq");
	} else if (opcode >= LJ_OP_ISLE) {
		metamethod = replay_operator_metamethod(replay, "__le", left, right);
	}
	if (metamethod != VALUE_NIL)
		return replay_call_metamethod(replay, metamethod, ARGUMENTS(left, right));
	if (opcode < LJ_OP_ISEQV)
		metamethod = replay_operator_metamethod(replay, "__lt", left, right);
	if (metamethod == VALUE_NIL)
		replay_test_result(replay, result);
	else if (opcode >= LJ_OP_ISLE)
		replay_call_metamethod(replay, metamethod, ARGUMENTS(right, left));
	else
		replay_call_metamethod(replay, metamethod, ARGUMENTS(left, right));
}

/*
 * True if the test has taken its guard from the next stretch. @is_settled says that its outcome is
 * known already, in which case only an exact fit is believed.
 */
static bool try_guard(struct replay *replay, value_t left, value_t right, bool is_settled)
{
	struct wanted wanted = { .arguments = ARGUMENTS(left, right) };
	uint32_t guard = guard_ahead(replay, false);
	bool is_sure;
	int misfit;

	if (!guard)
		return false;
	misfit = misfit_of_guard(replay, &wanted, guard);
	if (misfit && is_settled)
		return false;
	is_sure = !misfit && replay_cost_of_passing(replay, replay_stop(replay), 0) < PASS_DECISION;
	if (!is_sure && replay_choose(replay))
		return false;
	replay->now->cost += MIN(misfit, COST_DIFFERENT) / 2;
	pass_guard(replay, guard, 0);
	return true;
}

static void compare_cdata(struct replay *replay, enum lj_opcode opcode, value_t left, value_t right)
{
	static const char *const names[] = { "__lt", "__le", "__eq" };
	value_t metamethod =
		replay_cdata_operator_metamethod(replay, names[MIN(opcode / 2, 2)], left, right);

	if (metamethod != VALUE_NIL)
		return replay_call_metamethod(replay, metamethod, ARGUMENTS(left, right));
	left = replay_inspect(replay, left).content;
	right = replay_inspect(replay, right).content;
	if (!try_guard(replay, left, right, false))
		replay_test_result(replay, find_guard(replay, IR_COMPARISONS, left, right));
}

void replay_comparison(struct replay *replay, uint32_t instruction, value_t left, value_t right)
{
	enum lj_opcode opcode = LJ_OPCODE(instruction);
	unsigned int type = replay_type(replay, left), other = replay_type(replay, right);
	value_t result = opcode >= LJ_OP_ISEQV ? fold_equality(replay, left, right) :
						 fold_order(replay, opcode, left, right);

	if (type == LJ_CDATA || other == LJ_CDATA)
		return compare_cdata(replay, opcode, left, right);
	if (has_identity(replay, left) || has_identity(replay, right))
		return compare_objects(replay, opcode, left, right);
	if (result == VALUE_UNKNOWN)
		result = recall_test(replay, opcode, left, right);
	/* The replay may know more than the recorder did, so a guard is looked for all the same. */
	if (try_guard(replay, left, right, result != VALUE_UNKNOWN))
		return;
	if (result == VALUE_UNKNOWN)
		replay->now->cost += COST_GUESS;
	replay_test_result(replay, result);
}

/*
 * A loop's limit or step. If it is a constant, find_kinit() in lj_record.c takes it from the
 * bytecode before the loop, and the trace never loads the slot.
 */
static value_t loop_control(struct replay *replay, uint64_t start, unsigned int offset)
{
	uint32_t operand = LJ_OPERAND_A(replay_instruction(replay, start)) + offset;
	int cost = replay->now->cost;
	value_t value = replay_get(replay, operand);

	if (value != VALUE_UNKNOWN)
		return value;
	replay->now->cost = cost;
	for (uint64_t pc = start - 4; pc >= start - 8 && pc > replay->proto->entry; pc -= 4) {
		uint32_t instruction = replay_instruction(replay, pc);

		if (LJ_OPCODE(instruction) == LJ_OP_KSHORT && LJ_OPERAND_A(instruction) == operand)
			value = value_number(replay->values, (int16_t)LJ_OPERAND_D(instruction));
	}
	replay_set(replay, operand, value);
	return value;
}

static void set_index(struct replay *replay, uint32_t instruction, value_t index)
{
	replay_set(replay, LJ_OPERAND_A(instruction) + LOOP_INDEX, index);
	replay_set(replay, LJ_OPERAND_A(instruction) + LOOP_VARIABLE, index);
}

static value_t goes_round(struct replay *replay, value_t index, value_t stop, value_t step)
{
	double i, last, stride;

	if (value_is_number(replay->values, index, &i) &&
	    value_is_number(replay->values, stop, &last) &&
	    value_is_number(replay->values, step, &stride))
		return boolean(stride >= 0 ? i <= last : i >= last);
	replay->now->cost += COST_GUESS;
	return VALUE_UNKNOWN;
}

/* This follows rec_for() in lj_record.c. FORL is at a loop's end, and FORI at its start. */
void replay_for_loop(struct replay *replay, uint32_t instruction)
{
	bool is_end = LJ_OPCODE(instruction) == LJ_OP_FORL;
	uint64_t pc = replay->now->at.pc;
	uint64_t start = is_end ? replay_jump_target(pc, instruction) - 4 : pc;
	value_t index = is_end ? VALUE_NONE : replay_get(replay, LJ_OPERAND_A(instruction));
	value_t stop = loop_control(replay, start, LOOP_STOP);
	value_t step = loop_control(replay, start, LOOP_STEP);
	uint32_t guard = guard_ahead(replay, true), sum = replay_stop(replay) - 1;

	if (is_end)
		index = value_compute(replay->values, IR_ADD,
				      replay_get(replay, LJ_OPERAND_A(instruction)), step);
	if (guard && !replay_choose(replay)) {
		if (is_end && sum >= replay->now->cursor &&
		    ir_at(replay->ir, sum)->opcode == IR_ADD) {
			index = replay_result(replay, sum);
			replay->now->cost -= fact_at(&replay->facts, sum)->cost;
		}
		pass_guard(replay, guard, LOOP_SETUP);
		return set_index(replay, instruction, index);
	}
	set_index(replay, instruction, index);
	replay_take_value(replay, index);
	go(replay, is_true(replay, goes_round(replay, index, stop, step)) == is_end);
}

/* ITERN is recorded together with the ITERL that follows it. */
void replay_iterator_loop(struct replay *replay, uint32_t instruction)
{
	uint32_t a = LJ_OPERAND_A(instruction);
	value_t pair[2];

	if (LJ_OPCODE(instruction) == LJ_OP_ITERN) {
		replay_traverse(replay, replay_get(replay, a - 2), pair);
		replay_set(replay, a, pair[0]);
		replay_set(replay, a + 1, pair[1]);
		replay->now->at.pc += 4;
	} else {
		pair[0] = replay_get(replay, a);
	}
	replay_set(replay, a - 1, pair[0]);
	go(replay, pair[0] == VALUE_UNKNOWN ? replay_choose(replay) : pair[0] != VALUE_NIL);
}

/* rec_for_loop() in lj_record.c loads the limit and the step, checks them, and loads the index. */
void replay_loop_entry(struct replay *replay)
{
	struct state *now = replay->now;
	const struct lj_proto *proto = replay_proto(replay, now->at.pc);
	uint32_t instruction =
		proto ? lj_proto_instruction(proto, lj_proto_position(proto, now->at.pc) - 1) : 0;

	if (LJ_OPCODE(instruction) != LJ_OP_FORI && LJ_OPCODE(instruction) != LJ_OP_JFORI)
		return;
	for (uint32_t ref = now->cursor; ref < replay_stop(replay); ref++) {
		const struct ir_instruction *next = ir_at(replay->ir, ref);

		if (!IR_IN(next->opcode, LOOP_SETUP | IR_SET(IR_NOP)))
			return;
		if (next->opcode == IR_SLOAD &&
		    next->left == now->base + LJ_OPERAND_A(instruction)) {
			now->origin.position.pc -= 4;
			replay_take(replay, ref + 1, ORIGIN_MATCHED);
			return set_index(replay, instruction, replay_result(replay, ref));
		}
	}
}

bool replay_resume_after_test(struct replay *replay, unsigned int nth)
{
	struct state *now = replay->now;
	const struct lj_proto *proto = replay_proto(replay, now->at.pc);
	uint32_t guard = opening_guard(replay, now->stretch);

	if (!proto || !guard || nth == TESTS_TRIED_MAX)
		return false;
	for (uint32_t position = 1; position + 1 < proto->is.instructions; position++) {
		uint64_t pc = proto->entry + 4ULL * position;
		uint32_t opcode = LJ_OPCODE(lj_proto_instruction(proto, position));
		struct targets targets;

		if (!replay_work(replay))
			return false;
		if (opcode > LJ_OP_ISNEP && (opcode < LJ_OP_FORI || opcode > LJ_OP_JFORL))
			continue;
		targets = targets_of(replay, pc);
		if ((targets.next != now->at.pc && targets.jump != now->at.pc) || nth--)
			continue;
		now->origin.position.pc = pc;
		now->last = now->origin;
		replay_take(replay, guard + 1, ORIGIN_BY_ORDER);
		now->at.pc = other_target(targets, now->at.pc);
		return true;
	}
	return false;
}
