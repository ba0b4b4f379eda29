// SPDX-License-Identifier: GPL-2.0-only
/* The builtins that read and write a string.buffer, and that write to a file. */
#include "runtime/luajit/recorder/rules.h"

#define WRITING (IR_RANGE(IR_BUFHDR, IR_BUFPUT) | IR_SET(IR_TOSTR) | IR_HELPER_CALLS)
#define MEASURING (IR_SET(IR_MIN) | IR_SET(IR_BAND) | IR_SET(IR_BXOR))

/* These work on one object in turn, so the next instruction of the right kind is their own. */
static uint32_t find_next(struct replay *replay, ir_set opcodes, ir_set companions)
{
	return replay_find(replay, &(struct wanted){ opcodes, .companions = companions });
}

/* A buffer's pointers are fields of its userdata. A store that a later one repeats is dropped. */
static void take_pointer_stores(struct replay *replay)
{
	while (replay_take_next(replay, IR_SET(IR_FREF) | IR_SET(IR_FSTORE), VALUE_NONE))
		;
}

static void buffer_put(struct replay *replay, struct arguments arguments)
{
	find_next(replay, IR_SET(IR_USE), WRITING);
	replay_return_one(replay, argument(arguments, 0));
}

static void buffer_set(struct replay *replay, struct arguments arguments)
{
	find_next(replay, IR_HELPER_CALLS, IR_SET(IR_BUFHDR));
	replay_take_next(replay, IR_SET(IR_USE), VALUE_NONE);
	replay_return_one(replay, argument(arguments, 0));
}

static void buffer_move(struct replay *replay, struct arguments arguments)
{
	if (replay->builtin->operation == IR_MIN)
		replay_take_next(replay, IR_SET(IR_ADD),
				 replay_result(replay, find_next(replay, IR_SET(IR_MIN), 0)));
	else
		find_next(replay, IR_SET(IR_FREF) | IR_SET(IR_FSTORE), MEASURING);
	take_pointer_stores(replay);
	replay_return_one(replay, argument(arguments, 0));
}

/* There is a string for each length that is asked for. */
static void buffer_get(struct replay *replay, struct arguments arguments)
{
	value_t strings[TRACE_SLOTS];
	unsigned int count = 0;

	do {
		uint32_t ref = find_next(replay, IR_SET(IR_XSNEW), MEASURING);

		strings[count] = replay_result_or(replay, ref, VALUE_UNKNOWN_STRING);
		take_pointer_stores(replay);
	} while (++count + 1 < arguments.count);
	replay_return(replay, (struct arguments){ strings, count });
}

static void serialize(struct replay *replay, struct arguments arguments)
{
	uint32_t ref = find_next(replay, IR_HELPER_CALLS, IR_SET(IR_BUFHDR));

	replay_take_next(replay, IR_SET(IR_USE), VALUE_NONE);
	if (replay->builtin->operation == IR_VLOAD)
		ref = replay_take_next(replay, IR_SET(IR_VLOAD), VALUE_NONE);
	replay_return_one(replay, replay_result(replay, ref));
}

/* Each piece takes one call of libc. The method has its file as an argument before them. */
static void file_write(struct replay *replay, struct arguments arguments)
{
	for (unsigned int i = 0; i < arguments.count; i++)
		if (replay_type(replay, arguments.values[i]) != LJ_USERDATA)
			find_next(replay, IR_SET(IR_CALLS), IR_SET(IR_TOSTR) | IR_SET(IR_XLOAD));
	replay_take_next(replay, IR_RANGE(IR_EQ, IR_NE),
			 replay_result(replay, replay->now->cursor - 1));
	replay_return_one(replay, VALUE_UNKNOWN);
}

const struct builtin buffer_builtins[] = {
	{ "buffer:put", buffer_put },
	{ "buffer:putf", buffer_put },
	{ "buffer:putcdata", buffer_put },
	{ "buffer:set", buffer_set },
	{ "buffer:encode", buffer_set },
	{ "buffer:skip", buffer_move, IR_MIN },
	{ "buffer:reset", buffer_move },
	{ "buffer:commit", buffer_move },
	{ "buffer:get", buffer_get },
	{ "buffer:tostring", buffer_get },
	{ "buffer:__tostring", buffer_get },
	{ "buffer:decode", serialize, IR_VLOAD },
	{ "string.buffer.decode", serialize, IR_VLOAD },
	{ "string.buffer.encode", serialize },
	{ "io.write", file_write },
	{},
};
