// SPDX-License-Identifier: GPL-2.0-only
/* The bytecode, as the recorder saw it. */
#include "runtime/luajit/replay/state.h"

/* Finding a prototype from one of its instructions may mean searching the target's memory. */
#define WORK_OF_SEARCH 20000

const struct lua_proto *replay_proto(struct replay *replay, uint64_t pc)
{
	struct lua_proto *proto;

	if (lua_proto_has_instruction(replay->proto, pc))
		return replay->proto;
	for (guint i = replay->protos->len; i--;)
		if (lua_proto_has_instruction(replay->protos->pdata[i], pc))
			return replay->protos->pdata[i];
	if (pc <= IR_BUILTIN_PC || replay->work_left <= 0)
		return NULL;
	replay->work_left -= WORK_OF_SEARCH;
	proto = lua_proto_around(replay->ir->lua->protos, pc);
	if (!proto || !proto->bytes) {
		/* A live trace keeps its prototypes alive, so this one has gone, or is no trace. */
		replay->work_left = 0;
		return NULL;
	}
	g_ptr_array_add(replay->protos, proto);
	return proto;
}

static bool starts_trace(uint32_t instruction)
{
	enum lua_opcode opcode = LUA_OPCODE(instruction);

	return opcode == LUA_OP_JFORL || opcode == LUA_OP_JITERL || opcode == LUA_OP_JLOOP;
}

/* trace_stop() in lj_trace.c puts a trace's number in the instruction, and keeps the old one. */
static uint32_t restore(const struct ir *ir, uint64_t pc)
{
	uint32_t instruction = memory_number(ir->lua->memory, pc, 4);
	struct lua_trace trace;

	if (starts_trace(instruction) &&
	    lua_trace_read(ir->vm->traces, LUA_OPERAND_D(instruction), &trace))
		return trace.start_instruction;
	return instruction;
}

uint32_t replay_instruction(struct replay *replay, uint64_t pc)
{
	const struct lua_proto *proto = replay_proto(replay, pc);
	uint32_t instruction;

	if (!proto)
		return LUA_OP_FNEW;
	instruction = lua_proto_instruction(proto, lua_proto_position(proto, pc));
	if (starts_trace(instruction))
		instruction = restore(replay->ir, pc);
	switch (LUA_OPCODE(instruction)) {
	case LUA_OP_JFORI:
	case LUA_OP_IFORL:
	case LUA_OP_IITERL:
	case LUA_OP_ILOOP:
		return instruction - 1;
	default:
		return instruction;
	}
}
