// SPDX-License-Identifier: GPL-2.0-only
/* What a prototype's bytecode shows of its source: the words on certain lines, and its loops. */
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/proto.h"

#include <string.h>

#define WORD_MAX 64
#define INSTRUCTIONS_SEARCHED 4096

/* parse_for_num() in lj_parse.c gives the loop's last instruction the line of its keyword. */
static void add_instruction(const struct lj_view *lua, struct lj_proto *proto, uint32_t position)
{
	uint32_t instruction = lj_proto_instruction(proto, position);
	uint32_t opcode = LJ_OPCODE(instruction), line = lj_proto_line(proto, position), constant;
	g_autofree char *word = NULL;

	if (opcode >= LJ_OP_FORL && opcode <= LJ_OP_JFORL)
		return landmarks_add_word(&proto->landmarks, line, "for");
	if (opcode != LJ_OP_GGET && opcode != LJ_OP_TGETS)
		return;
	constant = opcode == LJ_OP_GGET ? LJ_OPERAND_D(instruction) : LJ_OPERAND_C(instruction);
	word = lj_string(lua, lj_proto_object(lua->layout, proto, constant), WORD_MAX);
	if (word && strlen(word) < WORD_MAX)
		landmarks_add_word(&proto->landmarks, line, word);
}

/*
 * A for loop ends in instructions that have the line of its keyword (parse_for_num() and
 * parse_for_iter() in lj_parse.c). Their jumps are not read, as the JIT puts trace numbers there.
 */
static bool ends_for_loop(const struct lj_proto *proto, uint32_t position)
{
	uint32_t opcode = LJ_OPCODE(lj_proto_instruction(proto, position));
	uint32_t next = LJ_OPCODE(lj_proto_instruction(proto, position + 1));

	return (opcode >= LJ_OP_FORL && opcode <= LJ_OP_JFORL) ||
	       (next >= LJ_OP_ITERL && next <= LJ_OP_JITERL);
}

/* The loop of a while, a repeat or a goto has every line between its jump and the target. */
static struct line_range lines_between(const struct lj_proto *proto, uint32_t from, uint32_t to)
{
	struct line_range range = { UINT32_MAX, 0, true };

	for (uint32_t at = from; at <= to; at++) {
		range.first = MIN(range.first, lj_proto_line(proto, at));
		range.last = MAX(range.last, lj_proto_line(proto, at));
	}
	return range;
}

static void find_loops(const struct lj_proto *proto, struct loops *loops)
{
	loops->is_known = proto->is.instructions <= INSTRUCTIONS_SEARCHED;
	for (uint32_t at = 2; loops->is_known && at < proto->is.instructions; at++) {
		uint32_t instruction = lj_proto_instruction(proto, at);
		uint32_t opcode = LJ_OPCODE(instruction), target = LJ_JUMP_TARGET(at, instruction);
		uint32_t line = lj_proto_line(proto, at), before = lj_proto_line(proto, at - 1);
		bool is_loop = ends_for_loop(proto, at);

		if (line < before || is_loop)
			loops_add(loops, (struct line_range){ line, MAX(line, before), is_loop });
		if ((opcode == LJ_OP_JMP || opcode == LJ_OP_UCLO) && target <= at)
			loops_add(loops, lines_between(proto, MAX(target, 1), at));
	}
}

void lj_proto_find_landmarks(const struct lj_view *lua, struct lj_proto *proto)
{
	const struct lj_proto_identity *is = &proto->is;
	uint32_t last_line = is->first_line + is->line_count, next_line = 0;
	uint32_t step = is->line_count / (LANDMARKS_MAX - 2) + 1;

	if (!proto->bytes || !is->lines)
		return;
	proto->function.landmarks = &proto->landmarks;
	find_loops(proto, &proto->landmarks.loops);
	/* A function of the first line alone is usually a string that only claims to be a file. */
	if (last_line <= 1)
		return;
	/*
	 * parse_body() in lj_parse.c takes the last line from the keyword "end". A main chunk has
	 * none, nor has a file that its host wraps in a function from line 1 on, as nginx does.
	 */
	if (is->first_line > 1) {
		landmarks_add_word(&proto->landmarks, is->first_line, "function");
		landmarks_add_word(&proto->landmarks, last_line, "end");
	}
	for (uint32_t at = 1; at < MIN(is->instructions, INSTRUCTIONS_SEARCHED); at++) {
		uint64_t before = proto->landmarks.count;
		uint32_t line = lj_proto_line(proto, at);

		if (line >= next_line && before < LANDMARKS_MAX)
			add_instruction(lua, proto, at);
		if (proto->landmarks.count > before)
			next_line = line + step;
	}
}
