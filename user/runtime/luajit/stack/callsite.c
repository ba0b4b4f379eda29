// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a call instruction calls: the name of the variable or field, as in a Lua traceback, and what
 * that holds. A function takes this name only if it has no other: see ../names/names.c.
 *
 * The name is found as lj_debug_funcname() and lj_debug_slotname() in lj_debug.c find it. Operand A
 * of the call instruction is the slot of the function. If a local variable has that slot, that is
 * the name. If not, the bytecode is searched backwards for the instruction that wrote the slot,
 * which names a global, a field or an upvalue, or copies another slot. A frame that any other
 * instruction made is a metamethod.
 *
 * That name is wrong after a tail call, which replaces the function and keeps the frame. So the
 * search also works out what the variable holds now.
 */
#include "runtime/luajit/stack/stack.h"

#include "base/text.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/luajit.h"

#include <string.h>

#define EXPRESSION_DEPTH_MAX 8 /* steps in an expression such as a.b.c */

/* Where the value in a slot came from, and what is there now, or LJ_NIL_VALUE. */
struct origin {
	char *name;
	bool is_parameter;
	uint64_t value;
};

/*
 * GCproto.varinfo is a list that ends with a zero byte: see debug_varname() in lj_debug.c. An entry
 * is a name, the start of its scope relative to the previous entry's, and the length of the scope.
 */
struct lj_locals lj_locals_begin(const struct lj_proto *proto)
{
	size_t size = 0;
	const uint8_t *at = lj_proto_bytes(proto, proto->is.local_names, &size);

	return (struct lj_locals){ .at = at, .end = at ? at + size : NULL };
}

bool lj_locals_next(struct lj_locals *locals)
{
	const uint8_t *at = locals->at;

	if (at == locals->end || !*at)
		return false;
	locals->name = *at < FIRST_NAME_BYTE ? "" : (const char *)at;
	if (*locals->name)
		at = memchr(at, '\0', locals->end - at);
	if (!at)
		return false;
	locals->at = at + 1;
	locals->start += lj_read_uleb128(&locals->at, locals->end);
	locals->length = lj_read_uleb128(&locals->at, locals->end);
	return true;
}

/* Of the variables in scope at a position, the n-th has slot n. */
const char *lj_local_name(const struct lj_proto *proto, uint32_t position, uint32_t slot)
{
	struct lj_locals locals = lj_locals_begin(proto);

	while (lj_locals_next(&locals) && locals.start <= position)
		if (position - locals.start < locals.length && !slot--)
			return locals.name;
	return NULL;
}

/* GCproto.uvinfo is a C string for each upvalue: see lj_debug_uvname() in lj_debug.c. */
const char *lj_upvalue_name(const struct lj_proto *proto, uint32_t index)
{
	size_t size = 0;
	const char *name = (const char *)lj_proto_bytes(proto, proto->is.upvalue_names, &size);

	/* GCproto.varinfo comes next. */
	size = MIN(size, proto->is.local_names - proto->is.upvalue_names);
	while (name && memchr(name, '\0', size)) {
		if (!index--)
			return name;
		size -= strlen(name) + 1;
		name += strlen(name) + 1;
	}
	return NULL;
}

/* A failed read gives 0, which is taken for nil. The number 0 is no function or table either. */
static uint64_t value_at(const struct lj_view *lua, uint64_t address)
{
	return memory_number(lua->memory, address, LJ_SLOT_SIZE) ?: LJ_NIL_VALUE;
}

/* By the mode of operand A in BCDEF (lj_bc.h): "dst" is one slot, and "base" all from A up. */
bool lj_writes_slot(uint32_t instruction, uint32_t slot)
{
	uint32_t a = LJ_OPERAND_A(instruction);

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_ISTC ... LJ_OP_ISFC:
	case LJ_OP_MOV ... LJ_OP_KPRI:
	case LJ_OP_UGET:
	case LJ_OP_FNEW ... LJ_OP_GGET:
	case LJ_OP_TGETV ... LJ_OP_TGETR:
	/* In builds without bit operators these are headers, which are never asked about. */
	case LJ_OP_BNOT ... LJ_OP_BSAR:
		return slot == a;
	case LJ_OP_KNIL:
		return slot >= a && slot <= LJ_OPERAND_D(instruction);
	case LJ_OP_TSETM:
	case LJ_OP_CALLM ... LJ_OP_RETM:
	case LJ_OP_FORI ... LJ_OP_JITERL:
		return slot >= a;
	default:
		return false;
	}
}

/* The origin of what @slot holds at @position. The caller frees the name. */
static struct origin trace_back(const struct lj_view *lua, const struct lj_callsite *site,
				uint32_t position, uint32_t slot, int depth)
{
	const struct lj_proto *proto = site->caller;
	const char *local = lj_local_name(proto, position, slot);
	struct origin origin = { .value = LJ_NIL_VALUE }, table;
	uint32_t instruction = 0;
	uint64_t key, holder;

	if (local) {
		origin.name = g_strdup(local);
		origin.is_parameter = slot < proto->is.parameters;
		origin.value =
			site->base ? value_at(lua, site->base + LJ_SLOT_SIZE * slot) : LJ_NIL_VALUE;
		return origin;
	}
	while (position > 1 && !lj_writes_slot(instruction, slot))
		instruction = lj_proto_instruction(proto, --position);
	if (!lj_writes_slot(instruction, slot) || depth == EXPRESSION_DEPTH_MAX)
		return origin;

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_MOV:
		return trace_back(lua, site, position, LJ_OPERAND_D(instruction), depth + 1);
	case LJ_OP_UGET:
		origin.name = g_strdup(lj_upvalue_name(proto, LJ_OPERAND_D(instruction)));
		origin.value = lj_upvalue(lua, site->closure, LJ_OPERAND_D(instruction));
		return origin;
	case LJ_OP_GGET:
		key = lj_proto_object(lua->layout, proto, LJ_OPERAND_D(instruction));
		holder = lj_read_ref(lua, site->closure + LJ_FUNCTION_ENVIRONMENT(lua->layout));
		break;
	case LJ_OP_TGETS:
		key = lj_proto_object(lua->layout, proto, LJ_OPERAND_C(instruction));
		table = trace_back(lua, site, position, LJ_OPERAND_B(instruction), depth + 1);
		holder = lj_value_as(lua->layout, table.value, LJ_TABLE);
		g_free(table.name);
		break;
	default:
		return origin;
	}
	origin.name = lj_string(lua, key, TEXT_NAME_MAX);
	origin.value = lj_table_index(lua, holder, key);
	return origin;
}

/* The last column of BCDEF in lj_bc.h. */
static const char *metamethod_name(uint32_t opcode)
{
	static const char *const arithmetic[] = { "__add", "__sub", "__mul", "__div", "__mod" };
	static const char *const others[] = {
		[LJ_OP_ISLT... LJ_OP_ISGE] = "__lt",
		[LJ_OP_ISLE... LJ_OP_ISGT] = "__le",
		[LJ_OP_ISEQV... LJ_OP_ISNEP] = "__eq",
		[LJ_OP_UNM] = "__unm",
		[LJ_OP_LEN] = "__len",
		[LJ_OP_POW] = "__pow",
		[LJ_OP_CAT] = "__concat",
		[LJ_OP_GGET] = "__index",
		[LJ_OP_GSET] = "__newindex",
		[LJ_OP_TGETV... LJ_OP_TGETR] = "__index",
		[LJ_OP_TSETV... LJ_OP_TSETR] = "__newindex",
	};

	if (opcode >= LJ_OP_ADDVN && opcode <= LJ_OP_MODVV)
		return arithmetic[(opcode - LJ_OP_ADDVN) % G_N_ELEMENTS(arithmetic)];
	return opcode < G_N_ELEMENTS(others) ? others[opcode] : NULL;
}

struct lj_callee lj_callsite_callee(const struct lj_view *lua, const struct lj_callsite *site)
{
	uint32_t call = lj_proto_instruction(site->caller, site->position);
	struct origin origin;

	if (!site->position || !site->caller->bytes)
		return (struct lj_callee){};
	if (!LJ_IS_CALL(call))
		return (struct lj_callee){ g_strdup(metamethod_name(LJ_OPCODE(call))) };
	/* ITERC and ITERN call a for loop's iterator, which is in a hidden variable. */
	if (LJ_OPCODE(call) >= LJ_OP_ITERC)
		return (struct lj_callee){};
	origin = trace_back(lua, site, site->position, LJ_OPERAND_A(call), 0);
	if (origin.name && !*origin.name)
		g_clear_pointer(&origin.name, g_free);
	return (struct lj_callee){ origin.name, origin.is_parameter,
				   lj_value_as(lua->layout, origin.value, LJ_FUNCTION),
				   lj_value_as(lua->layout, origin.value, LJ_CDATA) };
}

/* A parameter's name says what the caller does with any function, so it names none. */
void lj_callsite_name(const struct lj_view *lua, const struct lj_callsite *site,
		      struct lj_proto *callee)
{
	struct lj_callee called = lj_callsite_callee(lua, site);
	g_autofree char *name = called.name;
	uint64_t held = lj_closure(lua, called.closure).proto;

	if (name && !called.is_parameter && (!held || held == callee->address))
		lj_proto_set_name(callee, name, held ? LJ_NAME_CALLED : LJ_NAME_GUESSED);
}
