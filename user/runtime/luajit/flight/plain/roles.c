// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tells two kinds of coroutine that are suspended, and yet keep nobody waiting.
 *
 * A generator gives values to a for loop, and its time is that of whoever runs the loop. It is
 * known by the function that it began with, once a loop has been seen to hold one such. That also
 * covers those that a loop has left unfinished.
 *
 * A member of a pool has finished its job, and yields for the next. It is known by its bytecode,
 * which goes on to call what the yield returns.
 */
#include "runtime/luajit/flight/plain/plain.h"

#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/stack/stack.h"

#include <string.h>

#define GENERATORS_MAX 4096
#define UPVALUES_SEARCHED 8

/* A generic for loop has three hidden variables: the iterator, its state and the control value. */
#define HIDDEN_VARIABLES 3

#define LOOKAHEAD 32 /* instructions within which the job is called */

/* The prototype of the function at the bottom of a stack, or 0. */
static uint64_t body_at(const struct lj_view *lua, uint64_t bottom)
{
	uint64_t slot = memory_number(lua->memory, bottom, LJ_SLOT_SIZE);

	return lj_closure(lua, lj_value_object(lua->layout, slot)).proto;
}

bool lj_is_generator(const struct lj_view *lua, GHashTable *generators,
		     const struct lj_thread *thread)
{
	return g_hash_table_size(generators) &&
	       g_hash_table_contains(generators, GSIZE_TO_POINTER(body_at(lua, thread->bottom)));
}

/* coroutine.wrap returns a builtin whose one upvalue is the thread: see lib_base.c. */
static uint64_t wrapped_thread(const struct lj_view *lua, const struct lj_frame *closure)
{
	if (closure->id <= LJ_ID_C)
		return 0;
	return lj_c_upvalue(lua->memory, lua->layout, closure->function, 0, LJ_THREAD);
}

static bool has_upvalue(const struct lj_view *lua, const struct lj_frame *closure, uint64_t thread)
{
	uint64_t at = closure->function + LJ_FUNCTION_UPVALUE_COUNT(lua->layout);
	uint64_t count = closure->proto ? memory_number(lua->memory, at, 1) : 0;

	for (uint32_t i = 0; i < MIN(count, UPVALUES_SEARCHED); i++)
		if (lj_value_as(lua->layout, lj_upvalue(lua, closure->function, i), LJ_THREAD) ==
		    thread)
			return true;
	return false;
}

/*
 * An iterator in Lua may hold a thread for any reason, so that counts only while it is running the
 * thread, which is then @resumed.
 */
static void learn_iterator(const struct lj_view *lua, GHashTable *generators, uint64_t slot,
			   const struct lj_thread *resumed)
{
	const struct lj_layout *layout = lua->layout;
	uint64_t value = memory_number(lua->memory, slot, LJ_SLOT_SIZE);
	uint64_t function = lj_value_as(layout, value, LJ_FUNCTION), body = 0, thread;
	struct lj_frame closure;

	if (!function)
		return;
	closure = lj_closure(lua, function);
	thread = wrapped_thread(lua, &closure);
	if (thread)
		body = body_at(lua, lj_read_ref(lua, thread + LJ_THREAD_STACK(layout)) +
					    LJ_FRAME_HEADER(layout));
	else if (resumed && has_upvalue(lua, &closure, resumed->address))
		body = body_at(lua, resumed->bottom);
	if (body && g_hash_table_size(generators) < GENERATORS_MAX)
		g_hash_table_add(generators, GSIZE_TO_POINTER(body));
}

/* A numeric loop has three hidden variables too, but its first is no function. */
static void learn_frame(const struct lj_view *lua, GHashTable *generators,
			const struct lj_frame *frame, const struct lj_thread *resumed)
{
	const struct lj_proto *proto = lj_proto_at(lua, frame->proto);
	unsigned int hidden = 0;
	struct lj_locals locals;
	uint64_t slot = frame->base;
	uint32_t position;

	if (!proto)
		return;
	position = lj_proto_position(proto, frame->pc - LJ_INSTRUCTION_SIZE);
	locals = lj_locals_begin(proto);
	while (lj_locals_next(&locals) && locals.start <= position) {
		if (position - locals.start >= locals.length)
			continue;
		if (!*locals.name && hidden++ % HIDDEN_VARIABLES == 0)
			learn_iterator(lua, generators, slot, resumed);
		slot += LJ_SLOT_SIZE;
	}
}

void lj_learn_generators(const struct lj_view *lua, GHashTable *generators,
			 const struct vmtop_record *record)
{
	struct lj_frame frame;
	struct lj_walk walk;

	lj_walk_begin(&walk, lua->memory, lua->layout, record);
	while (lj_walk_next(&walk, &frame) == LJ_WALK_FRAME)
		if (frame.proto && frame.pc)
			learn_frame(lua, generators, &frame,
				    walk.thread ? &record->lua.threads[walk.thread - 1] : NULL);
}

static bool is_protected_call(const struct lj_view *lua, const struct lj_callsite *site)
{
	g_autofree char *name = lj_callsite_callee(lua, site).name;

	return name && (!strcmp(name, "pcall") || !strcmp(name, "xpcall"));
}

/* The slots that hold a result, as a bit each. A job in a higher slot is missed. */
static uint64_t slot_bit(uint32_t slot)
{
	return slot < 64 ? 1ULL << slot : 0;
}

/* Whether the next call after @site, on any branch, is of a value that is in @slots now. */
static bool calls_next(const struct lj_view *lua, struct lj_callsite site, uint64_t slots,
		       unsigned int *steps)
{
	while (slots && ++*steps <= LOOKAHEAD) {
		uint32_t last = lj_proto_instruction(site.caller, site.position);
		uint32_t next = lj_proto_instruction(site.caller, ++site.position);
		uint32_t a = LJ_OPERAND_A(next), d = LJ_OPERAND_D(next), opcode = LJ_OPCODE(next);
		uint32_t argument = a + LJ_FRAME_HEADER(lua->layout) / LJ_SLOT_SIZE;

		if (LJ_IS_CALL(next))
			return slots & slot_bit(a) ||
			       (slots & slot_bit(argument) && is_protected_call(lua, &site));
		if (opcode >= LJ_OP_RETM && opcode <= LJ_OP_RET1)
			return false;
		/* A jump is conditional if a test comes before it. */
		if (opcode == LJ_OP_JMP && LJ_OPCODE(last) <= LJ_OP_ISF &&
		    calls_next(lua, site, slots, steps))
			return true;
		if (opcode == LJ_OP_JMP)
			site.position = LJ_JUMP_TARGET(site.position, next) - 1;
		else if (opcode == LJ_OP_MOV && slots & slot_bit(d))
			slots |= slot_bit(a);
		else if (lj_writes_slot(next, a))
			slots &= ~slot_bit(a);
	}
	return false;
}

/* Only the function that the coroutine began with counts, as a job may not be over otherwise. */
bool lj_awaits_job(const struct lj_view *lua, const struct vmtop_record *record)
{
	struct lj_frame yield, body, beyond;
	const struct lj_proto *proto;
	struct lj_callsite site;
	unsigned int steps = 0;
	uint32_t call;
	struct lj_walk walk;

	lj_walk_begin(&walk, lua->memory, lua->layout, record);
	if (lj_walk_next(&walk, &yield) != LJ_WALK_FRAME ||
	    lj_walk_next(&walk, &body) != LJ_WALK_FRAME ||
	    lj_walk_next(&walk, &beyond) != LJ_WALK_DONE || !body.pc)
		return false;
	proto = lj_proto_at(lua, body.proto);
	if (!proto)
		return false;
	site = (struct lj_callsite){ proto, lj_proto_position(proto, body.pc - LJ_INSTRUCTION_SIZE),
				     body.function, body.base };
	call = lj_proto_instruction(proto, site.position);
	/* Operand B is the number of results that are wanted, plus 1. */
	return LJ_OPERAND_B(call) != 1 &&
	       calls_next(lua, site, slot_bit(LJ_OPERAND_A(call)), &steps);
}
