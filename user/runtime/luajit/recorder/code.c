// SPDX-License-Identifier: GPL-2.0-only
/* The bytecode, as the recorder saw it. */
#include "runtime/luajit/recorder/state.h"

/* Finding a prototype from one of its instructions may mean searching the target's memory. */
#define WORK_OF_SEARCH 20000

const struct lj_proto *replay_proto(struct replay *replay, uint64_t pc)
{
	struct lj_proto *proto;

	if (lj_proto_has_instruction(replay->proto, pc))
		return replay->proto;
	for (guint i = replay->protos->len; i--;)
		if (lj_proto_has_instruction(replay->protos->pdata[i], pc))
			return replay->protos->pdata[i];
	if (pc <= IR_BUILTIN_PC || replay->work_left <= 0)
		return NULL;
	replay->work_left -= WORK_OF_SEARCH;
	proto = lj_proto_around(replay->ir->lua, pc);
	if (!proto || !proto->bytes) {
		/* A live trace keeps its prototypes alive, so the trace has been freed: give up. */
		replay->work_left = 0;
		return NULL;
	}
	g_ptr_array_add(replay->protos, proto);
	return proto;
}

static bool starts_trace(uint32_t instruction)
{
	enum lj_opcode opcode = LJ_OPCODE(instruction);

	return opcode == LJ_OP_JFORL || opcode == LJ_OP_JITERL || opcode == LJ_OP_JLOOP;
}

/* trace_stop() in lj_trace.c puts a trace's number in the instruction, and keeps the old one. */
static uint32_t restore(const struct ir *ir, uint64_t pc)
{
	uint32_t instruction = memory_number(ir->lua->memory, pc, 4);
	struct lj_trace trace;

	if (starts_trace(instruction) &&
	    lj_trace_read(ir->lua, ir->vm->traces, LJ_OPERAND_D(instruction), &trace))
		return trace.start_instruction;
	return instruction;
}

uint32_t replay_instruction(struct replay *replay, uint64_t pc)
{
	const struct lj_proto *proto = replay_proto(replay, pc);
	uint32_t instruction;

	if (!proto)
		/* No rule accepts this opcode, so the replay fails. */
		return LJ_OP_FNEW;
	instruction = lj_proto_instruction(proto, lj_proto_position(proto, pc));
	if (starts_trace(instruction))
		instruction = restore(replay->ir, pc);
	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_JFORI:
	case LJ_OP_IFORL:
	case LJ_OP_IITERL:
	case LJ_OP_ILOOP:
		/* In lj_bc.h, each of these comes right after the opcode that it replaces. */
		return instruction - 1;
	default:
		return instruction;
	}
}
