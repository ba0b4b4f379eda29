// SPDX-License-Identifier: GPL-2.0-only
/*
 * Hashes a prototype's bytecode so that one source gives one hash. Two things stand in the way.
 *
 * The VM rewrites instructions as it runs: to enter a trace (trace_stop() in lj_trace.c), to
 * blacklist a loop (blacklist_pc()), to give up on next() (BC_ISNEXT in vm_x64.dasc) and, in some
 * builds, to size a new table (rec_idx_bump() in lj_record.c). So each of those is hashed in a form
 * that keeps only what no rewriting touches.
 *
 * With GC64 a call takes one slot more (LJ_FR2), which moves the temporaries above it. Local
 * variables stay where they are. So the slot of a temporary is left out: it follows from the order
 * of the instructions. Stripped code does not say which slots are variables, so it keeps them all;
 * it can be loaded by only one of the two kinds of build anyway.
 */
#include "runtime/luajit/identity/identity.h"

#include "profile/identity.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/trace/trace.h"

#include <string.h>

#define TEMPORARY 0x100 /* in place of a slot, which is below this */

#define INSTRUCTION(opcode, a, d) ((opcode) | (a) << 8 | (uint32_t)(d) << 16)

/* Which operands are slots: those of the modes dst, base, var and rbase in BCDEF (lj_bc.h). */
enum {
	SLOT_A = 1 << 0,
	SLOT_B = 1 << 1,
	SLOT_C = 1 << 2, /* or D, whose high byte is then 0 */
};

static unsigned int slot_operands(uint32_t opcode)
{
	switch (opcode) {
	case LJ_OP_USETS ... LJ_OP_USETP:
		return 0;
	case LJ_OP_IST:
	case LJ_OP_ISF:
	case LJ_OP_USETV:
		return SLOT_C;
	case LJ_OP_ISLT ... LJ_OP_ISNEV:
	case LJ_OP_ISTC:
	case LJ_OP_ISFC:
	case LJ_OP_MOV ... LJ_OP_LEN:
	case LJ_OP_KNIL:
	case LJ_OP_BNOT:
		return SLOT_A | SLOT_C;
	case LJ_OP_ADDVN ... LJ_OP_MODNV:
	case LJ_OP_TGETS:
	case LJ_OP_TGETB:
	case LJ_OP_TSETS:
	case LJ_OP_TSETB:
		return SLOT_A | SLOT_B;
	case LJ_OP_ADDVV ... LJ_OP_CAT:
	case LJ_OP_TGETV:
	case LJ_OP_TGETR:
	case LJ_OP_TSETV:
	case LJ_OP_TSETR:
	case LJ_OP_BAND ... LJ_OP_BSAR:
		return SLOT_A | SLOT_B | SLOT_C;
	default:
		return SLOT_A;
	}
}

/*
 * BC_JLOOP stands for a loop or, in a recursion, for a return, and only its trace knows which. If
 * the trace has been flushed since the copy was made, the process has the old instruction back.
 */
static uint32_t replaced_by_trace(const struct lj_view *lua, uint64_t pc, uint32_t instruction)
{
	const struct lj_view *live = LJ_VIEW(MEMORY_LIVE(lua->process, NULL));
	struct lj_trace trace;

	for_each_pointer(struct lj_vm, vm, lua->state->vms)
		if (lj_trace_read(lua, vm->traces, LJ_OPERAND_D(instruction), &trace) &&
		    trace.start_pc == pc)
			return trace.start_instruction;
	return memory_number(live->memory, pc, LJ_INSTRUCTION_SIZE);
}

static bool ends_generic_loop(uint32_t instruction)
{
	return LJ_OPCODE(instruction) >= LJ_OP_ITERL && LJ_OPCODE(instruction) <= LJ_OP_JITERL;
}

/* The jumps that are dropped here are implied by those at the loops' other ends. */
static uint32_t lasting_form(const struct lj_view *lua, const struct lj_proto *proto,
			     uint32_t position)
{
	uint32_t instruction = lj_proto_instruction(proto, position), original;
	uint32_t a = LJ_OPERAND_A(instruction), d = LJ_OPERAND_D(instruction);

	/* This is BC_ITERC, BC_ITERN, or BC_JLOOP in place of BC_ITERN. */
	if (ends_generic_loop(lj_proto_instruction(proto, position + 1)))
		return LJ_OP_ITERC;
	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_TNEW:
		return INSTRUCTION(LJ_OP_TNEW, a, 0);
	case LJ_OP_ISNEXT:
	case LJ_OP_JMP:
		return INSTRUCTION(LJ_OP_JMP, 0, d);
	case LJ_OP_JFORI:
		return INSTRUCTION(LJ_OP_FORI, a, d);
	case LJ_OP_FORL ... LJ_OP_JFORL:
		return INSTRUCTION(LJ_OP_FORL, a, 0);
	case LJ_OP_ITERL ... LJ_OP_JITERL:
		return INSTRUCTION(LJ_OP_ITERL, a, 0);
	case LJ_OP_LOOP:
	case LJ_OP_ILOOP:
		return LJ_OP_LOOP;
	case LJ_OP_JLOOP:
		original = replaced_by_trace(lua, proto->entry + LJ_INSTRUCTION_SIZE * position,
					     instruction);
		if (LJ_OPCODE(original) >= LJ_OP_RET && LJ_OPCODE(original) <= LJ_OP_RET1)
			return original;
		return LJ_OP_LOOP;
	default:
		return instruction;
	}
}

/* @variables is the number of slots that are hashed as they are. */
static uint64_t hash_instruction(uint64_t hash, uint32_t instruction, uint32_t variables)
{
	uint32_t a = LJ_OPERAND_A(instruction), b = LJ_OPERAND_B(instruction);
	uint32_t c = LJ_OPERAND_C(instruction), opcode = LJ_OPCODE(instruction);
	unsigned int slots = slot_operands(opcode);

	/* "f() < g()" and "f() > g()" differ only in the order of two temporaries. */
	if (opcode <= LJ_OP_ISGT)
		hash = row_id(hash, a < c);
	if (slots & SLOT_A && a >= variables)
		a = TEMPORARY;
	if (slots & SLOT_B && b >= variables)
		b = TEMPORARY;
	if (slots & SLOT_C && c >= variables)
		c = TEMPORARY;
	return row_id(hash, opcode | a << 16 | (uint64_t)b << 32 | (uint64_t)c << 48);
}

/*
 * Hashes the names of the local variables, and notes in @changes how many more are in scope at each
 * position than at the one before. An entry of GCproto.varinfo is a name, the start of its scope
 * relative to the previous entry's, and its length: see debug_varname() in lj_debug.c.
 */
static uint64_t hash_variables(const struct lj_proto *proto, int32_t *changes)
{
	size_t size = 0;
	const uint8_t *at = lj_proto_bytes(proto, proto->is.local_names, &size);
	const uint8_t *end = at ? at + size : NULL;
	uint64_t hash = 0, start = 0, last = proto->is.instructions;

	while (at && at < end && *at) {
		const uint8_t *name_end = *at < FIRST_NAME_BYTE ? at : memchr(at, '\0', end - at);
		uint32_t length;

		if (!name_end)
			break;
		while (at <= name_end)
			hash = row_id(hash, *at++);
		start += lj_read_uleb128(&at, end);
		length = lj_read_uleb128(&at, end);
		changes[MIN(start, last)]++;
		changes[MIN(start + length, last)]--;
		hash = row_id(hash, start);
	}
	return hash;
}

uint64_t lj_hash_instructions(const struct lj_view *lua, const struct lj_proto *proto)
{
	g_autofree int32_t *changes = g_new0(int32_t, proto->is.instructions + 1);
	uint32_t header = LJ_OPCODE(lj_proto_instruction(proto, 0));
	uint64_t hash = hash_variables(proto, changes);
	uint32_t variables = proto->is.lines ? changes[0] : TEMPORARY;

	hash = row_id(hash, proto->is.parameters);
	hash = row_id(hash, header >= LJ_OP_FUNCV(lua->build));
	for (uint32_t position = 1; position < proto->is.instructions; position++) {
		variables += changes[position];
		hash = hash_instruction(hash, lasting_form(lua, proto, position), variables);
	}
	return hash;
}
