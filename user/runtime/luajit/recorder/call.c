// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls and returns. Frames are laid out as lj_record.c lays them out, so that the replay's slots
 * have the same numbers as those of the snapshots and the SLOADs.
 */
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/recorder/rules.h"

#include <string.h>

#define DEPTH_MAX 120
#define COST_OF_ANY_FUNCTION 60

struct list {
	value_t values[TRACE_SLOTS + 1];
	unsigned int count;
};

static struct arguments items(const struct list *list)
{
	return (struct arguments){ list->values, list->count };
}

static void copy_list(struct list *list, struct arguments from)
{
	list->count = MIN(from.count, TRACE_SLOTS);
	if (list->count)
		memmove(list->values, from.values, list->count * sizeof(value_t));
}

static void prepend(struct list *list, value_t value)
{
	list->count = MIN(list->count, TRACE_SLOTS);
	memmove(list->values + 1, list->values, list->count++ * sizeof(value_t));
	list->values[0] = value;
}

static void read_slots(struct replay *replay, struct list *list, unsigned int first,
		       unsigned int end)
{
	list->count = 0;
	for (unsigned int slot = first; slot < MIN(end, TRACE_SLOTS); slot++)
		list->values[list->count++] = replay_read(replay, slot);
}

value_t replay_function(struct replay *replay)
{
	unsigned int slot = replay->now->base - replay->ir->header;
	value_t function = replay_read(replay, slot);

	/* Its load may be dead now, and be made again when the function is needed next. */
	if (function == VALUE_UNKNOWN && !slot)
		replay_write(replay, slot, VALUE_NONE);
	return function;
}

static bool is_identified(const struct value *function)
{
	return function->type == LJ_FUNCTION && (function->form == FORM_OBJECT || function->guard);
}

/*
 * The replay has lost track of the callee, but the trace must have a guard or a constant for it.
 * This forks once for each function that is known by now. One whose guard comes next is the
 * likeliest.
 */
static value_t guess_callee(struct replay *replay)
{
	const struct ir *ir = replay->ir;
	uint32_t cursor = replay->now->cursor, stop = replay_stop(replay);

	for (uint32_t ref = stop - 1; ref >= ir->first && replay_work(replay); ref--) {
		value_t value = replay_result(replay, ref);
		const struct value *function = replay_value(replay, value);
		bool is_next = function->guard >= cursor && function->guard < stop;

		if (function->ref != ref || !is_identified(function) || function->guard >= stop)
			continue;
		/* One that equals a constant is met again as that constant. */
		if (function->constant && !is_next)
			continue;
		if (is_next && replay_cost_of_passing(replay, function->guard, 0) > PASS_KEY * 2)
			continue;
		if (replay_choose(replay)) {
			replay->now->cost += is_next ? COST_GUESS : COST_OF_ANY_FUNCTION;
			return value;
		}
	}
	replay->now->cost += COST_GUESS;
	return VALUE_UNKNOWN;
}

const struct value *replay_read_function(struct replay *replay, value_t value)
{
	struct value *function = replay_value(replay, value);

	if (function->form == FORM_OBJECT && !function->entry && !function->builtin) {
		struct lj_frame closure = lj_closure(replay->ir->lua, function->bits);

		function->builtin = closure.id;
		function->entry = closure.proto ? closure.entry : 0;
	}
	return function;
}

/* This follows rec_call_setup() and rec_call_specialize() in lj_record.c. */
static value_t identify(struct replay *replay, value_t callee, struct list *arguments)
{
	unsigned int type = replay_type(replay, callee);

	if (type == LJ_TABLE || type == LJ_USERDATA) {
		prepend(arguments, callee);
		callee = replay_metamethod(replay, callee, "__call");
		type = replay_type(replay, callee);
	}
	if (type == LJ_CDATA)
		return callee;
	if (type != LJ_FUNCTION && type != VALUE_TYPE_UNKNOWN)
		replay->now->cost += COST_ASTRAY;
	if (!is_identified(replay_value(replay, callee)))
		callee = guess_callee(replay);
	replay_take_needed(replay, replay_value(replay, callee)->guard);
	callee = value_pinned(replay->values, callee);
	replay_read_function(replay, callee);
	return callee;
}

static void enter(struct replay *replay, value_t function, const struct list *arguments)
{
	struct state *now = replay->now;

	if (now->base + arguments->count >= TRACE_SLOTS ||
	    (now->at.frames && now->at.frames->depth > DEPTH_MAX))
		return replay_fail(replay);
	replay_write(replay, now->base - replay->ir->header, function);
	memcpy(now->slots + now->base, arguments->values, arguments->count * sizeof(value_t));
	now->top = now->base + arguments->count;
	now->at.pc = replay_value(replay, function)->entry ?: IR_BUILTIN_PC;
}

void replay_call(struct replay *replay, enum ir_link link, unsigned int operand, value_t function,
		 struct arguments arguments)
{
	struct state *now = replay->now;
	struct list list;

	copy_list(&list, arguments);
	function = identify(replay, function, &list);
	/* What a builtin calls in turn has the frames that it would have under the interpreter. */
	if (now->at.frames && now->at.frames->link == IR_LINK_TAIL)
		now->at.frames = now->at.frames->outer;
	now->at.frames = ir_push_frame(replay->ir, now->at.frames, link,
				       link <= IR_LINK_METAMETHOD ? now->at.pc : 0, now->base);
	now->base += operand + replay->ir->header;
	enter(replay, function, &list);
}

/* The frame lies above the caller's whole frame and a continuation: see rec_mm_prep(). */
void replay_call_metamethod(struct replay *replay, value_t function, struct arguments arguments)
{
	const struct lj_proto *proto = replay_proto(replay, replay->now->at.pc);
	uint32_t instruction = replay_instruction(replay, replay->now->at.pc);
	unsigned int top;

	if (!proto)
		return replay_fail(replay);
	top = LJ_OPCODE(instruction) == LJ_OP_CAT ? LJ_OPERAND_C(instruction) - 1 :
						    proto->is.frame_size;
	replay_call(replay, IR_LINK_METAMETHOD, top + replay->ir->header, function, arguments);
}

static bool is_builtin(struct replay *replay, uint64_t pc)
{
	const struct lj_proto *proto = replay_proto(replay, pc);

	return !proto || proto->function.kind == FUNCTION_BUILTIN;
}

/* A builtin's work is shown under the line that called it, even if that frame has gone. */
void replay_tail_call(struct replay *replay, value_t function, struct arguments arguments)
{
	struct state *now = replay->now;
	uint64_t caller = now->at.pc;
	struct list list;

	copy_list(&list, arguments);
	function = identify(replay, function, &list);
	if (now->at.frames && now->at.frames->link >= IR_LINK_TAIL) {
		caller = now->at.frames->pc ?: caller;
		now->base = now->at.frames->caller_base;
		now->at.frames = now->at.frames->outer;
	}
	now->at.replaces_frame |= !now->at.frames;
	enter(replay, function, &list);
	if (caller != IR_BUILTIN_PC && is_builtin(replay, now->at.pc))
		now->at.frames =
			ir_push_frame(replay->ir, now->at.frames, IR_LINK_TAIL, caller, now->base);
}

void replay_call_instruction(struct replay *replay, uint32_t instruction)
{
	enum lj_opcode opcode = LJ_OPCODE(instruction);
	unsigned int a = LJ_OPERAND_A(instruction), slot = replay->now->base + a;
	unsigned int first = slot + replay->ir->header, end = first + LJ_OPERAND_C(instruction) - 1;
	struct list arguments;
	value_t function;

	/* An iterator and its two arguments are copied from the three slots below. */
	if (opcode == LJ_OP_ITERC) {
		end = slot;
		first = slot - 2;
		slot -= 3;
	} else if (opcode == LJ_OP_CALLM || opcode == LJ_OP_CALLMT) {
		end = replay->now->top;
	}
	function = replay_read(replay, slot);
	read_slots(replay, &arguments, first, end);
	if (opcode == LJ_OP_CALLT || opcode == LJ_OP_CALLMT)
		replay_tail_call(replay, function, items(&arguments));
	else
		replay_call(replay, IR_LINK_CALL, a, function, items(&arguments));
}

/*
 * rec_func_vararg() in lj_record.c leaves a vararg function's extra arguments where they are, and
 * makes a second frame above them.
 */
void replay_function_header(struct replay *replay, uint32_t instruction)
{
	unsigned int parameters = replay->proto->is.parameters, header = replay->ir->header;
	struct state *now = replay->now;
	unsigned int given = now->top > now->base ? now->top - now->base : 0;

	if (LJ_OPCODE(instruction) >= LJ_OP_FUNCV(replay->ir->lua->build)) {
		value_t function = replay_function(replay);
		struct list fixed;

		read_slots(replay, &fixed, now->base, now->base + MIN(given, parameters));
		now->at.frames =
			ir_push_frame(replay->ir, now->at.frames, IR_LINK_VARARG, 0, now->base);
		now->base += given + header;
		if (now->base >= TRACE_SLOTS)
			return replay_fail(replay);
		replay_write(replay, now->base - header, function);
		for (unsigned int i = 0; i < fixed.count; i++)
			replay_set(replay, i, fixed.values[i]);
	}
	for (unsigned int i = given; i < parameters; i++)
		replay_set(replay, i, VALUE_NIL);
	now->at.pc += 4;
}

static void deliver_list(struct replay *replay, uint32_t instruction, struct arguments results)
{
	unsigned int a = LJ_OPERAND_A(instruction), b = LJ_OPERAND_B(instruction);
	unsigned int count = b ? b - 1 : results.count;
	bool is_open = results.count && results.values[results.count - 1] == VALUE_UNKNOWN;

	for (unsigned int i = 0; i < count; i++)
		replay_set(replay, a + i,
			   i >= results.count && is_open ? VALUE_UNKNOWN : argument(results, i));
	replay->now->top = replay->now->base + a + count;
}

void replay_deliver(struct replay *replay, struct arguments results)
{
	uint32_t instruction = replay_instruction(replay, replay->now->at.pc);

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_ISLE:
	case LJ_OP_ISGT:
		/* The result may be that of __lt, with the operands swapped. */
		return replay_test_result(replay, VALUE_UNKNOWN);
	case LJ_OP_ISLT:
	case LJ_OP_ISGE:
	case LJ_OP_ISEQV ... LJ_OP_ISNEP:
		return replay_test_result(replay, argument(results, 0));
	case LJ_OP_GSET:
	case LJ_OP_TSETV ... LJ_OP_TSETR:
		break;
	case LJ_OP_CALLM ... LJ_OP_VARG:
		deliver_list(replay, instruction, results);
		break;
	default:
		replay_set(replay, LJ_OPERAND_A(instruction), argument(results, 0));
	}
	replay->now->at.pc += 4;
}

/*
 * To return below its first frame, a trace has a RETF, which guards the return address and moves
 * the base: see lj_record_ret() in lj_record.c.
 */
static bool return_below(struct replay *replay)
{
	struct state *now = replay->now;
	uint32_t ref = replay_find_ahead(replay, IR_SET(IR_RETF));

	if (!ref)
		return false;
	replay_take_needed(replay, ref);
	memset(now->slots, 0, sizeof(now->slots));
	now->at =
		(struct ir_position){ ir_constant(replay->ir, ir_at(replay->ir, ref)->right) - 4 };
	return true;
}

void replay_return(struct replay *replay, struct arguments results)
{
	struct state *now = replay->now;
	const struct ir_frame *frame;
	struct list list;

	copy_list(&list, results);
	while ((frame = now->at.frames)) {
		now->base = frame->caller_base;
		now->at.frames = frame->outer;
		now->at.pc = frame->pc;
		if (frame->link <= IR_LINK_METAMETHOD)
			break;
		if (frame->link < IR_LINK_TAIL)
			prepend(&list, VALUE_TRUE);
	}
	if (frame || return_below(replay))
		replay_deliver(replay, items(&list));
	else
		replay_fail(replay);
}

void replay_return_instruction(struct replay *replay, uint32_t instruction)
{
	unsigned int first = replay->now->base + LJ_OPERAND_A(instruction);
	bool is_open = LJ_OPCODE(instruction) == LJ_OP_RETM;
	struct list results;

	read_slots(replay, &results, first,
		   is_open ? replay->now->top : first + LJ_OPERAND_D(instruction) - 1);
	replay_return(replay, items(&results));
}

/* The SLOAD of the first frame's link, from which the trace works out where its varargs are. */
static value_t frame_link(struct replay *replay)
{
	const struct facts *facts = &replay->facts;
	uint32_t ref = facts->first_load[replay->ir->header - 1];

	while (ref && !(ir_at(replay->ir, ref)->right & IR_SLOAD_FRAME) && replay_work(replay))
		ref = fact_at(facts, ref)->next;
	replay_take_needed(replay, ref);
	return replay_result(replay, ref);
}

/*
 * In the first frame, rec_varg() in lj_record.c checks how many there are and loads them. It allows
 * an open count only in select(n, ...), and then stands in for that call too.
 */
static void load_varargs(struct replay *replay, uint32_t instruction)
{
	const ir_set checks = IR_COMPARISONS | IR_SET(IR_ABC) | IR_RANGE(IR_ADD, IR_SUB) |
			      IR_RANGE(IR_BSHL, IR_BSHR) | IR_SET(IR_CONV) | IR_SET(IR_AREF);
	unsigned int a = LJ_OPERAND_A(instruction), wanted = LJ_OPERAND_B(instruction);
	value_t link = frame_link(replay), index = VALUE_NIL;
	struct list results = {};
	uint32_t ref;

	if (!wanted) {
		value_t select = replay_get(replay, a - 1 - replay->ir->header);

		replay_take_needed(replay, replay_value(replay, select)->guard);
		index = replay_get(replay, a - 1);
		replay->now->at.pc += 4;
	}
	replay_take_related(replay, checks, ARGUMENTS(link, index));
	while (results.count + 1 < (wanted ?: 2) &&
	       (ref = replay_take_next(replay, IR_SET(IR_VLOAD), VALUE_NONE)))
		results.values[results.count++] = replay_result(replay, ref);
	results.values[results.count++] = VALUE_UNKNOWN;
	replay_deliver(replay, items(&results));
}

void replay_varargs(struct replay *replay, uint32_t instruction)
{
	const struct ir_frame *frame = replay->now->at.frames;
	unsigned int wanted = LJ_OPERAND_B(instruction), first, end;
	struct list results;

	if (!frame || frame->link != IR_LINK_VARARG)
		return load_varargs(replay, instruction);
	first = frame->caller_base + replay->proto->is.parameters;
	end = replay->now->base - replay->ir->header;
	read_slots(replay, &results, first, wanted ? MIN(end, first + wanted - 1) : end);
	replay_deliver(replay, items(&results));
}
