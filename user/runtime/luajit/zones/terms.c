// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the expressions of a call back from its bytecode: the function, and the name of a zone.
 *
 * Each is in a slot, which the last instruction that wrote it explains. The result is a term, which
 * is worked out only for a given frame, so one reading serves every call of a function. Nothing here
 * needs debug information, which stripped bytecode lacks.
 */
#include "runtime/luajit/zones/plan.h"

#include "runtime/luajit/stack/stack.h"

#include <string.h>

#define DEPTH_MAX 8
#define SEARCH_BACK_MAX 4096 /* instructions */

/* The last instruction before a place that wrote a slot. */
struct writer {
	uint32_t position; /* 0 if there is none, as for a parameter */
	uint32_t instruction;
	bool is_only; /* no other way leads to that place */
};

static struct writer find_writer(const struct lj_zone_code *code, uint32_t position, uint32_t slot)
{
	bool is_only = true;

	for (uint32_t at = position; at > 1 && position - at < SEARCH_BACK_MAX; at--) {
		uint32_t instruction = lj_proto_instruction(code->frame.proto, at - 1);

		is_only &= !code->is_join[at];
		if (lj_writes_slot(instruction, slot))
			return (struct writer){ at - 1, instruction, is_only };
	}
	return (struct writer){};
}

/* The inverse of lj_value_as(). */
static struct lj_term object_term(const struct lj_layout *layout, uint64_t object,
				  enum lj_type type)
{
	uint64_t tag = ~(uint64_t)type << LJ_BY_MODE(layout, 47, 32);

	return (struct lj_term){ LJ_TERM_CONSTANT, .value = tag | object };
}

static struct lj_term field_term(struct lj_term table, uint64_t key)
{
	if (table.key_count == LJ_TERM_KEYS_MAX)
		return (struct lj_term){};
	table.keys[table.key_count++] = key;
	return table;
}

static struct lj_term constant_term(const struct lj_zone_frame *frame, uint32_t instruction)
{
	const struct lj_layout *layout = frame->lua->layout;
	uint32_t operand = LJ_OPERAND_D(instruction);
	double number = (int16_t)operand;

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_KSTR:
		return object_term(layout, lj_proto_object(layout, frame->proto, operand),
				   LJ_STRING);
	case LJ_OP_KSHORT:
		return (struct lj_term){ LJ_TERM_CONSTANT, .value = lj_load(&number) };
	case LJ_OP_KNUM:
		return (struct lj_term){ LJ_TERM_CONSTANT,
					 .value = lj_proto_number(frame->proto, operand) };
	case LJ_OP_KPRI:
		return object_term(layout, 0, operand);
	default:
		return (struct lj_term){};
	}
}

/* A call with one constant string is taken for require(), if a module has that name. */
static struct lj_term module_term(const struct lj_zone_frame *frame, struct writer call)
{
	const struct lj_layout *layout = frame->lua->layout;
	uint32_t argument = lj_proto_instruction(frame->proto, call.position - 1);

	if (LJ_OPERAND_C(call.instruction) != 2 || LJ_OPCODE(argument) != LJ_OP_KSTR)
		return (struct lj_term){};
	return field_term(object_term(layout, frame->vm->modules, LJ_TABLE),
			  lj_proto_object(layout, frame->proto, LJ_OPERAND_D(argument)));
}

/*
 * A function is looked for where its local variable was last set, as that seldom changes, and the
 * variable may be out of scope in the frame at hand. A name is better read from the variable.
 */
static struct lj_term read_term(const struct lj_zone_code *code, uint32_t position, uint32_t slot,
				bool is_callee, int depth)
{
	const struct lj_zone_frame *frame = &code->frame;
	const struct lj_layout *layout = frame->lua->layout;
	const struct lj_term variable = { LJ_TERM_SLOT, .value = slot };
	struct writer writer = find_writer(code, position, slot);
	uint32_t instruction = writer.instruction, operand = LJ_OPERAND_D(instruction);
	uint32_t target = LJ_OPERAND_A(lj_proto_instruction(frame->proto, position));
	struct lj_term term = constant_term(frame, instruction);

	if (!writer.position || (!writer.is_only && !is_callee))
		return variable;
	if (term.kind || depth == DEPTH_MAX)
		return term;
	/* An instruction's temporaries lie at its target or above, and local variables below. */
	if (slot < target && !is_callee)
		return variable;
	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_MOV:
		return read_term(code, writer.position, operand, is_callee, depth + 1);
	case LJ_OP_UGET:
		return (struct lj_term){ LJ_TERM_UPVALUE, .value = operand };
	case LJ_OP_GGET:
		term = object_term(
			layout,
			lj_read_ref(frame->lua, frame->closure + LJ_FUNCTION_ENVIRONMENT(layout)),
			LJ_TABLE);
		return field_term(term, lj_proto_object(layout, frame->proto, operand));
	case LJ_OP_TGETS:
		term = read_term(code, writer.position, LJ_OPERAND_B(instruction), is_callee,
				 depth + 1);
		return field_term(term,
				  lj_proto_object(layout, frame->proto, LJ_OPERAND_C(instruction)));
	case LJ_OP_CALL:
		return is_callee ? module_term(frame, writer) : term;
	default:
		return term;
	}
}

struct lj_term lj_callee_term(const struct lj_zone_code *code, uint32_t position, uint32_t slot)
{
	return read_term(code, position, slot, true, 0);
}

void lj_name_append(struct lj_zone_name *name, const struct lj_term *term)
{
	if (name->count == LJ_NAME_TERMS_MAX)
		name->terms[name->count - 1] = (struct lj_term){};
	else
		name->terms[name->count++] = *term;
}

struct lj_zone_name lj_name_terms(const struct lj_zone_code *code, uint32_t position, uint32_t slot)
{
	struct writer writer = find_writer(code, position, slot);
	uint32_t first = slot, last = slot;
	struct lj_zone_name name = {};

	/* BC_CAT joins the slots from B to C. */
	if (writer.is_only && LJ_OPCODE(writer.instruction) == LJ_OP_CAT) {
		position = writer.position;
		first = LJ_OPERAND_B(writer.instruction);
		last = LJ_OPERAND_C(writer.instruction);
	}
	for (slot = first; slot <= last; slot++) {
		struct lj_term term = read_term(code, position, slot, false, 0);

		/* The call overwrites its arguments. */
		if (term.kind == LJ_TERM_SLOT && term.value >= first)
			term = (struct lj_term){};
		lj_name_append(&name, &term);
	}
	return name;
}

/* A slot is read from the record alone, as the stack has changed since. */
static uint64_t variable_value(const struct lj_zone_frame *frame, const struct lj_term *term)
{
	const void *copy = NULL;

	if (term->kind == LJ_TERM_CONSTANT)
		return term->value;
	if (term->kind == LJ_TERM_UPVALUE && frame->closure)
		return lj_upvalue(frame->lua, frame->closure, term->value);
	if (term->kind == LJ_TERM_SLOT && frame->base)
		copy = vmtop_copied(frame->record, frame->base + LJ_SLOT_SIZE * term->value,
				    LJ_SLOT_SIZE);
	return copy ? lj_load(copy) : LJ_NIL_VALUE;
}

uint64_t lj_term_value(const struct lj_zone_frame *frame, const struct lj_term *term)
{
	const struct lj_view *lua = frame->lua;
	uint64_t value = variable_value(frame, term);

	for (unsigned int i = 0; i < term->key_count; i++)
		value = lj_table_index(lua, lj_value_as(lua->layout, value, LJ_TABLE),
				       term->keys[i]);
	return value;
}
