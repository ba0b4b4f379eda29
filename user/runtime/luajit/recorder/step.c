// SPDX-License-Identifier: GPL-2.0-only
/* Replays one bytecode. This follows lj_record_ins() in lj_record.c. */
#include "runtime/luajit/recorder/rules.h"

/*
 * For reading a slot that the trace has no SLOAD of. That is possible for a loop's control
 * variables, whose loads have no guard and so may be dead. Other loads check a type, and always
 * stay.
 */
#define COST_NEVER_LOADED 30

value_t replay_read(struct replay *replay, unsigned int slot)
{
	const struct facts *facts = &replay->facts;
	struct state *now = replay->now;
	uint32_t load = 0;

	if (slot >= TRACE_SLOTS)
		return VALUE_UNKNOWN;
	if (now->slots[slot]) {
		/* The recorder forgets slots above those in use, and may then load one again. */
		if (ir_at(replay->ir, now->cursor)->left == slot)
			replay_take_next(replay, IR_SET(IR_SLOAD), VALUE_NONE);
		return now->slots[slot];
	}
	for (uint32_t ref = facts->first_load[slot]; ref && replay_work(replay);
	     ref = fact_at(facts, ref)->next) {
		if (fact_at(facts, ref)->returns != fact_at(facts, now->cursor)->returns ||
		    ir_at(replay->ir, ref)->right & IR_SLOAD_FRAME)
			continue;
		if (!load || ref < replay_stop(replay))
			load = ref;
		if (ref >= now->cursor)
			break;
	}
	if (load)
		replay_take_needed(replay, load);
	else if (slot >= replay->ir->header)
		now->cost += COST_NEVER_LOADED;
	now->slots[slot] = replay_result(replay, load);
	return now->slots[slot];
}

void replay_write(struct replay *replay, unsigned int slot, value_t value)
{
	if (slot < TRACE_SLOTS)
		replay->now->slots[slot] = value;
}

static value_t object_constant(struct replay *replay, enum lj_type type, uint32_t index)
{
	return value_object(replay->values, type,
			    lj_proto_object(replay->ir->lua->layout, replay->proto, index));
}

static value_t number_constant(struct replay *replay, uint32_t index)
{
	return value_of_slot(replay->values, lj_proto_number(replay->proto, index));
}

/* Comparisons (ISEQV, ISEQS, ISEQN, ISEQP) and USETV to USETP come in this order in lj_bc.h. */
enum variant {
	OF_SLOT,
	OF_STRING,
	OF_NUMBER,
	OF_PRIMITIVE
};

static value_t operand_value(struct replay *replay, enum variant variant, uint32_t operand)
{
	switch (variant) {
	case OF_SLOT:
		return replay_get(replay, operand);
	case OF_STRING:
		return object_constant(replay, LJ_STRING, operand);
	case OF_NUMBER:
		return number_constant(replay, operand);
	default:
		return VALUE_NIL + MIN(operand, LJ_TRUE);
	}
}

static void compare(struct replay *replay, uint32_t instruction)
{
	enum lj_opcode opcode = LJ_OPCODE(instruction);
	enum variant variant = opcode < LJ_OP_ISEQV ? OF_SLOT : (opcode - LJ_OP_ISEQV) / 2;
	value_t left = replay_get(replay, LJ_OPERAND_A(instruction));

	replay_comparison(replay, instruction, left,
			  operand_value(replay, variant, LJ_OPERAND_D(instruction)));
}

/* ADD, SUB, MUL, DIV and MOD come three times in lj_bc.h, as VN, NV and VV, in the IR's order. */
static void calculate(struct replay *replay, uint32_t instruction)
{
	const unsigned int operators = LJ_OP_ADDNV - LJ_OP_ADDVN;
	enum lj_opcode opcode = LJ_OPCODE(instruction);
	enum ir_opcode operation = IR_ADD + (opcode - LJ_OP_ADDVN) % operators;
	value_t b = replay_get(replay, LJ_OPERAND_B(instruction));
	value_t c = operand_value(replay, opcode < LJ_OP_ADDVV ? OF_NUMBER : OF_SLOT,
				  LJ_OPERAND_C(instruction));

	if (opcode == LJ_OP_POW)
		replay_operator(replay, IR_POW, b, c);
	else if (opcode >= LJ_OP_ADDNV && opcode <= LJ_OP_MODNV)
		replay_operator(replay, operation, c, b);
	else
		replay_operator(replay, operation, b, c);
}

static void calculate_bits(struct replay *replay, uint32_t instruction)
{
	value_t b = replay_get(replay, LJ_OPERAND_B(instruction));
	value_t c = replay_get(replay, LJ_OPERAND_C(instruction));

	replay_operator(replay, IR_BAND + (LJ_OPCODE(instruction) - LJ_OP_BAND), b, c);
}

static value_t key_of(struct replay *replay, uint32_t instruction)
{
	uint32_t operand = LJ_OPERAND_C(instruction);

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_TGETS:
	case LJ_OP_TSETS:
		return object_constant(replay, LJ_STRING, operand);
	case LJ_OP_TGETB:
	case LJ_OP_TSETB:
		return value_number(replay->values, operand);
	default:
		return replay_get(replay, operand);
	}
}

static void index_table(struct replay *replay, uint32_t instruction)
{
	enum lj_opcode opcode = LJ_OPCODE(instruction);
	bool is_store = opcode == LJ_OP_GSET || opcode >= LJ_OP_TSETV;
	value_t value = is_store ? replay_get(replay, LJ_OPERAND_A(instruction)) : VALUE_NONE;
	value_t table, key;

	if (opcode <= LJ_OP_GSET) {
		table = facts_environment(&replay->facts, replay_function(replay));
		key = object_constant(replay, LJ_STRING, LJ_OPERAND_D(instruction));
	} else {
		table = replay_get(replay, LJ_OPERAND_B(instruction));
		key = key_of(replay, instruction);
	}
	if (opcode == LJ_OP_TGETR) {
		replay_deliver(replay, ARGUMENTS(replay_raw_get(replay, table, key)));
	} else if (opcode == LJ_OP_TSETR) {
		replay_raw_set(replay, table, key, value);
		replay->now->at.pc += 4;
	} else {
		replay_index(replay, table, key, value);
	}
}

/* TSETM, as rec_tsetm() records it. The first index is the low half of a number constant. */
static void store_results(struct replay *replay, uint32_t instruction)
{
	uint32_t index = lj_proto_number(replay->proto, LJ_OPERAND_D(instruction));
	unsigned int first = replay->now->base + LJ_OPERAND_A(instruction);
	value_t table = replay_read(replay, first - 1);

	for (unsigned int slot = first; slot < replay->now->top; slot++)
		replay_raw_set(replay, table, value_number(replay->values, index++),
			       replay_read(replay, slot));
}

static value_t negation(struct replay *replay, value_t value)
{
	unsigned int type = replay_type(replay, value);

	if (type == VALUE_TYPE_UNKNOWN)
		return VALUE_UNKNOWN;
	return type <= LJ_FALSE ? VALUE_TRUE : VALUE_FALSE;
}

/* The result of an instruction that only sets its slot A, or VALUE_NONE for any other. */
static value_t simple_result(struct replay *replay, uint32_t instruction)
{
	uint32_t d = LJ_OPERAND_D(instruction);

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_MOV:
		return replay_get(replay, d);
	case LJ_OP_NOT:
		return negation(replay, replay_get(replay, d));
	case LJ_OP_KSTR:
		return operand_value(replay, OF_STRING, d);
	case LJ_OP_KCDATA:
		return object_constant(replay, LJ_CDATA, d);
	case LJ_OP_KSHORT:
		return value_number(replay->values, (int16_t)d);
	case LJ_OP_KNUM:
		return operand_value(replay, OF_NUMBER, d);
	case LJ_OP_KPRI:
		return operand_value(replay, OF_PRIMITIVE, d);
	case LJ_OP_UGET:
		return replay_get_upvalue(replay, d);
	case LJ_OP_TNEW:
		return replay_new_table(replay, VALUE_NONE);
	case LJ_OP_TDUP:
		return replay_new_table(replay, object_constant(replay, LJ_TABLE, d));
	case LJ_OP_ISTYPE:
	case LJ_OP_ISNUM:
		return replay_get(replay, LJ_OPERAND_A(instruction));
	default:
		return VALUE_NONE;
	}
}

/* rec_isnext() checks the three values of a loop over pairs(). ISNEXT then jumps to the ITERN. */
static void check_iterator(struct replay *replay, uint32_t a)
{
	replay_take_needed(replay, replay_value(replay, replay_get(replay, a - 3))->guard);
	replay_get(replay, a - 2);
	replay_get(replay, a - 1);
}

/* For the instructions that call nothing and go one way. False if it is none of them. */
static bool step_straight(struct replay *replay, uint32_t instruction)
{
	uint32_t opcode = LJ_OPCODE(instruction);
	uint32_t a = LJ_OPERAND_A(instruction), d = LJ_OPERAND_D(instruction);
	value_t result = simple_result(replay, instruction);
	uint64_t next = replay->now->at.pc + 4;

	if (result) {
		replay_set(replay, a, result);
	} else if (opcode == LJ_OP_KNIL) {
		while (a <= MIN(d, TRACE_SLOTS))
			replay_set(replay, a++, VALUE_NIL);
	} else if (opcode >= LJ_OP_USETV && opcode <= LJ_OP_USETP) {
		replay_set_upvalue(replay, a, operand_value(replay, opcode - LJ_OP_USETV, d));
	} else if (opcode == LJ_OP_TSETM) {
		store_results(replay, instruction);
	} else if (opcode == LJ_OP_JMP || opcode == LJ_OP_ISNEXT) {
		if (opcode == LJ_OP_ISNEXT)
			check_iterator(replay, a);
		next = replay_jump_target(replay->now->at.pc, instruction);
	} else if (opcode != LJ_OP_LOOP) {
		return false;
	}
	replay->now->at.pc = next;
	return true;
}

static void step_instruction(struct replay *replay, uint32_t instruction)
{
	uint32_t d = LJ_OPERAND_D(instruction);

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_ISLT ... LJ_OP_ISNEP:
		return compare(replay, instruction);
	case LJ_OP_ISTC ... LJ_OP_ISF:
		return replay_truth_test(replay, instruction);
	case LJ_OP_UNM:
		return replay_operator(replay, IR_NEG, replay_get(replay, d), VALUE_NONE);
	case LJ_OP_LEN:
		return replay_length(replay, replay_get(replay, d));
	case LJ_OP_ADDVN ... LJ_OP_POW:
		return calculate(replay, instruction);
	case LJ_OP_BNOT:
		return replay_operator(replay, IR_BNOT, replay_get(replay, d), VALUE_NONE);
	case LJ_OP_BAND ... LJ_OP_BSAR:
		return calculate_bits(replay, instruction);
	case LJ_OP_CAT:
		return replay_concatenation(replay, instruction);
	case LJ_OP_GGET ... LJ_OP_TSETB:
	case LJ_OP_TSETR:
		return index_table(replay, instruction);
	case LJ_OP_CALLM ... LJ_OP_ITERC:
		return replay_call_instruction(replay, instruction);
	case LJ_OP_VARG:
		return replay_varargs(replay, instruction);
	case LJ_OP_RETM ... LJ_OP_RET1:
		return replay_return_instruction(replay, instruction);
	case LJ_OP_FORI:
	case LJ_OP_FORL:
		return replay_for_loop(replay, instruction);
	case LJ_OP_ITERN:
	case LJ_OP_ITERL:
		return replay_iterator_loop(replay, instruction);
	default:
		/* The recorder aborts at any other bytecode, so this replay took a wrong turn. */
		if (!step_straight(replay, instruction))
			replay_fail(replay);
	}
}

void replay_step(struct replay *replay)
{
	struct state *now = replay->now;
	uint32_t instruction;

	now->origin = (struct origin){ now->at };
	if (now->at.pc == IR_BUILTIN_PC)
		return replay_builtin(replay);
	replay->proto = replay_proto(replay, now->at.pc);
	if (!replay->proto)
		return replay_fail(replay);
	instruction = replay_instruction(replay, now->at.pc);
	now->last = now->origin;
	if (LJ_OPCODE(instruction) >= LJ_OP_FUNCF(replay->ir->lua->build))
		replay_function_header(replay, instruction);
	else
		step_instruction(replay, instruction);
}
