// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names a function from the bytecode of the one that encloses it.
 *
 * FNEW makes a closure of the prototype in a slot (parse_body() in lj_parse.c). The code after it is
 * followed until that slot turns out to be a local variable, is stored under a name, or is used up
 * in any other way, which makes the function anonymous. The results are those that
 * profile/source/outline.c gets from the text, but stripped code has no names for variables.
 */
#include "runtime/luajit/names/names.h"

#include "runtime/luajit/bytecode.h"

/* The other values of a multiple assignment, or the other arguments of a call, come in between. */
#define STEPS_MAX 256

uint64_t lj_proto_created_at(const struct lj_view *lua, const struct lj_proto *parent,
			     uint32_t position)
{
	uint32_t instruction = lj_proto_instruction(parent, position);

	if (LJ_OPCODE(instruction) != LJ_OP_FNEW)
		return 0;
	return lj_proto_object(lua->layout, parent, LJ_OPERAND_D(instruction));
}

static uint32_t find_creation(const struct lj_view *lua, const struct lj_proto *parent,
			      const struct lj_proto *child)
{
	for (uint32_t at = 1; parent->bytes && at < parent->is.instructions; at++)
		if (lj_proto_created_at(lua, parent, at) == child->address)
			return at;
	return 0;
}

/* Where the code is, and which slot has the closure. */
struct trail {
	const struct lj_view *lua;
	const struct lj_proto *parent;
	uint32_t position, slot;
	char *name; /* NULL if it is anonymous */
};

enum outcome {
	GOES_ON,
	SETTLED,
	LOST,
};

static enum outcome settle_on_text(struct trail *trail, const char *name)
{
	trail->name = g_strdup(name);
	return name ? SETTLED : LOST;
}

static enum outcome settle_on_constant(struct trail *trail, uint32_t index)
{
	uint64_t string = lj_proto_object(trail->lua->layout, trail->parent, index);

	trail->name = lj_string(trail->lua, string, TEXT_NAME_MAX);
	return trail->name ? SETTLED : LOST;
}

/*
 * TSETS has room for the first 256 constants only. For a later one, expr_index() in lj_parse.c loads
 * the key into a slot. A variable that holds a string is a computed key.
 */
static enum outcome settle_on_key(struct trail *trail, uint32_t key)
{
	uint32_t position = trail->position;

	if (lj_local_name(trail->parent, position, key))
		return SETTLED;
	for (int steps = 0; steps < STEPS_MAX && position > 1; steps++) {
		uint32_t instruction = lj_proto_instruction(trail->parent, --position);

		if (!lj_writes_slot(instruction, key))
			continue;
		if (LJ_OPCODE(instruction) != LJ_OP_KSTR || LJ_OPERAND_D(instruction) <= UINT8_MAX)
			break;
		return settle_on_constant(trail, LJ_OPERAND_D(instruction));
	}
	return SETTLED;
}

/* Takes an instruction whose operand A is the closure's slot. */
static enum outcome follow_operand_a(struct trail *trail, uint32_t instruction)
{
	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_GSET:
		return settle_on_constant(trail, LJ_OPERAND_D(instruction));
	case LJ_OP_TSETS:
		return settle_on_constant(trail, LJ_OPERAND_C(instruction));
	case LJ_OP_TSETV:
		return settle_on_key(trail, LJ_OPERAND_C(instruction));
	case LJ_OP_TSETB:
	case LJ_OP_RET1:
		return SETTLED;
	default:
		return GOES_ON;
	}
}

/* Takes an instruction whose operand D is the closure's slot, if it is a slot at all. */
static enum outcome follow_operand_d(struct trail *trail, uint32_t instruction)
{
	uint32_t a = LJ_OPERAND_A(instruction);

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_USETV:
		return settle_on_text(trail, lj_upvalue_name(trail->parent, a));
	case LJ_OP_MOV:
		/* Stripped code may be passing on a local variable that it does not show. */
		if (trail->parent->is.lines)
			trail->slot = a;
		return GOES_ON;
	case LJ_OP_ISTC:
		trail->slot = a;
		return GOES_ON;
	default:
		return GOES_ON;
	}
}

/*
 * A function is true, so in "a and function() end or b" the jump after its test is taken. Other
 * jumps belong to other expressions, all of which end further on.
 */
static bool takes_jump(const struct trail *trail, uint32_t instruction)
{
	return (LJ_OPCODE(instruction) == LJ_OP_IST || LJ_OPCODE(instruction) == LJ_OP_ISTC) &&
	       LJ_OPERAND_D(instruction) == trail->slot;
}

static enum outcome follow(struct trail *trail)
{
	uint32_t instruction = lj_proto_instruction(trail->parent, trail->position);
	const char *local = lj_local_name(trail->parent, trail->position, trail->slot);
	bool jumps = takes_jump(trail, instruction);
	enum outcome outcome = GOES_ON;

	/* A for loop's hidden variable has an empty name. */
	if (local)
		return *local ? settle_on_text(trail, local) : SETTLED;
	if (LJ_OPERAND_A(instruction) == trail->slot)
		outcome = follow_operand_a(trail, instruction);
	if (outcome != GOES_ON)
		return outcome;
	if (lj_writes_slot(instruction, trail->slot))
		return SETTLED;
	if (LJ_OPCODE(instruction) == LJ_OP_RET && LJ_OPERAND_A(instruction) <= trail->slot)
		return SETTLED;
	if (LJ_OPERAND_D(instruction) == trail->slot)
		outcome = follow_operand_d(trail, instruction);
	trail->position++;
	instruction = lj_proto_instruction(trail->parent, trail->position);
	if (jumps)
		trail->position = LJ_JUMP_TARGET(trail->position, instruction);
	return outcome;
}

void lj_name_from_parent(const struct lj_view *lua, struct lj_proto *proto,
			 const struct lj_proto *parent)
{
	uint32_t creation = find_creation(lua, parent, proto);
	struct trail trail = { lua, parent, creation + 1,
			       LJ_OPERAND_A(lj_proto_instruction(parent, creation)) };
	enum outcome outcome = GOES_ON;

	if (!creation)
		return;
	for (int steps = 0; steps < STEPS_MAX && outcome == GOES_ON; steps++)
		outcome = trail.position < parent->is.instructions ? follow(&trail) : LOST;
	if (outcome == SETTLED)
		lj_proto_set_name(proto, trail.name, LJ_NAME_DEFINED);
	g_free(trail.name);
}
