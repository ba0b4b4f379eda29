// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/stack/callsite.h"

#include "base/text.h"
#include "runtime/luajit/object.h"

#include <string.h>

#define TRIES_MAX 64
#define EXPRESSION_DEPTH_MAX 8
#define INHERITANCE_MAX 8
#define TAIL_CALLS_MAX 16

/* Names below this byte stand for a loop's hidden variables. */
#define FIRST_NAME_BYTE 7

/* A register, traced back to where its value came from. */
struct origin {
	char *name;
	bool is_parameter;
	uint64_t value;
};

static uint32_t read_uleb128(const uint8_t **at, const uint8_t *end)
{
	uint32_t number = 0;

	for (unsigned int shift = 0; *at < end && shift < 32; shift += 7) {
		uint8_t byte = *(*at)++;

		number |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return number;
}

/* Each entry is a name, a start and a length; the n-th that is in scope has slot n. */
const char *lj_local_name(const struct lj_proto *proto, uint32_t position, uint32_t slot)
{
	size_t size = 0;
	const uint8_t *at = lj_proto_bytes(proto, proto->is.local_names, &size);
	const uint8_t *end = at ? at + size : NULL;
	uint32_t start = 0;

	while (at && at < end && *at) {
		const char *name = *at < FIRST_NAME_BYTE ? "" : (const char *)at;
		uint32_t length;

		at = *name ? memchr(at, '\0', end - at) : at;
		if (!at++)
			break;
		start += read_uleb128(&at, end);
		length = read_uleb128(&at, end);
		if (start > position)
			break;
		if (position - start < length && !slot--)
			return name;
	}
	return NULL;
}

const char *lj_upvalue_name(const struct lj_proto *proto, uint32_t index)
{
	size_t size = 0;
	const uint8_t *at = lj_proto_bytes(proto, proto->is.upvalue_names, &size);

	for (const uint8_t *end = at ? at + size : NULL, *zero;
	     at && (zero = memchr(at, '\0', end - at)); at = zero + 1)
		if (!index--)
			return (const char *)at;
	return NULL;
}

static uint64_t value_at(const struct lj_view *lua, uint64_t address)
{
	return memory_number(lua->memory, address, 8) ?: LJ_NIL_VALUE;
}

static uint64_t upvalue(const struct lj_view *lua, uint64_t closure, uint32_t index)
{
	const struct lj_layout *layout = lua->layout;
	uint64_t object = lj_read_ref(lua, closure + LJ_FUNCTION_UPVALUES(layout) +
						   (uint64_t)LJ_REF_SIZE(layout) * index);

	if (!lj_is(lua, closure, LJ_FUNCTION) || !lj_is(lua, object, LJ_UPVALUE))
		return LJ_NIL_VALUE;
	return value_at(lua, lj_read_ref(lua, object + LJ_UPVALUE_POINTER(layout)));
}

/* table[key], through __index where that is a table. */
static uint64_t inherited_field(const struct lj_view *lua, uint64_t table, uint64_t key)
{
	for (int depth = 0; table && depth < INHERITANCE_MAX; depth++) {
		uint64_t value = lj_table_get(lua, table, key);
		uint64_t metatable = lj_read_ref(lua, table + LJ_TABLE_METATABLE(lua->layout));

		if (lj_value_type(lua->layout, value) != LJ_NIL)
			return value;
		table = lj_value_as(lua->layout, lj_table_field(lua, metatable, "__index"),
				    LJ_TABLE);
	}
	return LJ_NIL_VALUE;
}

static bool writes_slot(uint32_t instruction, uint32_t slot)
{
	uint32_t a = LJ_OPERAND_A(instruction);

	switch (LJ_OPCODE(instruction)) {
	case 12 ... 13: /* tests that copy */
	case 18 ... 43: /* moves, arithmetic, constants */
	case LJ_OP_UGET:
	case 51 ... 54: /* new objects, globals */
	case 56 ... 59: /* fields */
	case 89 ... 95: /* bit operators, in builds that have them */
		return slot == a;
	case LJ_OP_KNIL:
		return slot >= a && slot <= LJ_OPERAND_D(instruction);
	case 63:
	case LJ_OP_CALLM ... 73:
	case 77 ... 84: /* these and the calls use every slot from A up */
		return slot >= a;
	default:
		return false;
	}
}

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
		origin.value = site->base ? value_at(lua, site->base + 8ULL * slot) : LJ_NIL_VALUE;
		return origin;
	}
	while (position > 1 && !writes_slot(instruction, slot))
		instruction = lj_proto_instruction(proto, --position);
	if (!writes_slot(instruction, slot) || depth == EXPRESSION_DEPTH_MAX)
		return origin;

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_MOV:
		return trace_back(lua, site, position, LJ_OPERAND_D(instruction), depth + 1);
	case LJ_OP_UGET:
		origin.name = g_strdup(lj_upvalue_name(proto, LJ_OPERAND_D(instruction)));
		origin.value = upvalue(lua, site->closure, LJ_OPERAND_D(instruction));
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
	origin.value = inherited_field(lua, holder, key);
	return origin;
}

static const char *metamethod_name(uint32_t opcode)
{
	static const char *const arithmetic[] = { "__add", "__sub", "__mul", "__div", "__mod" };

	switch (opcode) {
	case 0 ... 1:
		return "__lt";
	case 2 ... 3:
		return "__le";
	case 4 ... 11:
		return "__eq";
	case 20:
		return "__unm";
	case 21:
		return "__len";
	case 22 ... 36:
		return arithmetic[(opcode - 22) % G_N_ELEMENTS(arithmetic)];
	case 37:
		return "__pow";
	case 38:
		return "__concat";
	case LJ_OP_GGET:
	case 56 ... 59:
		return "__index";
	case 55:
	case 60 ... 64:
		return "__newindex";
	default:
		return NULL;
	}
}

struct lj_callee lj_callsite_callee(const struct lj_view *lua, const struct lj_callsite *site)
{
	uint32_t call = lj_proto_instruction(site->caller, site->position);
	struct origin origin;

	if (!site->position || !site->caller->bytes)
		return (struct lj_callee){};
	if (!LJ_IS_CALL(call))
		return (struct lj_callee){ g_strdup(metamethod_name(LJ_OPCODE(call))) };
	/* An iterator is called through a hidden variable. */
	if (LJ_OPCODE(call) >= LJ_OP_ITERC)
		return (struct lj_callee){};
	origin = trace_back(lua, site, site->position, LJ_OPERAND_A(call), 0);
	if (origin.name && !*origin.name)
		g_clear_pointer(&origin.name, g_free);
	return (struct lj_callee){ origin.name, origin.is_parameter,
				   lj_value_as(lua->layout, origin.value, LJ_FUNCTION),
				   lj_value_as(lua->layout, origin.value, LJ_CDATA) };
}

uint64_t lj_callsite_closure(const struct lj_view *lua, const struct lj_callsite *site,
			     const struct lj_proto *callee)
{
	struct lj_callee called = lj_callsite_callee(lua, site);
	struct lj_frame held = { .function = called.closure };

	g_free(called.name);
	lj_read_function(lua->memory, lua->layout, &held);
	return held.proto == callee->address ? called.closure : 0;
}

static bool is_tail_call(uint32_t instruction)
{
	return LJ_OPCODE(instruction) == LJ_OP_CALLT || LJ_OPCODE(instruction) == LJ_OP_CALLMT;
}

enum verdict {
	UNKNOWN,
	CONFIRMED,
	REFUTED
};

/*
 * Names @callee if the site's variable holds it. A tail call leaves no frame, so the variable may
 * hold the function that was replaced: the true name is then at that function's own tail call.
 */
static enum verdict name_from(const struct lj_view *lua, const struct lj_callsite *site,
			      struct lj_proto *callee, int *tail_calls)
{
	struct lj_callee called = lj_callsite_callee(lua, site);
	g_autofree char *name = called.name;
	struct lj_frame function = { .function = called.closure };
	struct lj_callsite next = { .closure = called.closure };

	if (!lj_read_function(lua->memory, lua->layout, &function) || !function.proto)
		return UNKNOWN;
	if (function.proto == callee->address) {
		if (name)
			lj_proto_set_name(callee, name,
					  called.is_parameter ? LJ_NAME_GUESSED : LJ_NAME_CHECKED);
		return CONFIRMED;
	}
	next.caller = lj_proto_at(lua, function.proto);
	for (; next.caller && next.caller->bytes && next.position < next.caller->is.instructions;
	     next.position++)
		if (is_tail_call(lj_proto_instruction(next.caller, next.position)) &&
		    ++*tail_calls <= TAIL_CALLS_MAX)
			name_from(lua, &next, callee, tail_calls);
	return REFUTED;
}

void lj_callsite_name(const struct lj_view *lua, const struct lj_callsite *site,
		      struct lj_proto *callee)
{
	uint64_t key = site->caller->entry + 4ULL * site->position + !site->closure;
	/* With no first line the name is the identity, so it must not change. A main chunk has none. */
	bool is_settled = !callee->is.first_line && (callee->is.lines || callee->tries);
	enum verdict verdict;
	int tail_calls = 0;

	if (is_settled || callee->function.kind != FUNCTION_SOURCE ||
	    callee->function.name_rank == LJ_NAME_CHECKED || callee->tries == TRIES_MAX)
		return;
	for (int i = 0; i < LJ_SITES_REMEMBERED; i++)
		if (callee->sites_tried[i] == key)
			return;
	verdict = name_from(lua, site, callee, &tail_calls);
	/* The variable may only have moved on since the sample, so a refusal is not remembered. */
	callee->sites_tried[callee->tries++ % LJ_SITES_REMEMBERED] = verdict == REFUTED ? 0 : key;
	if (verdict == UNKNOWN) {
		g_autofree char *name = lj_callsite_callee(lua, site).name;

		if (name)
			lj_proto_set_name(callee, name, LJ_NAME_GUESSED);
	}
}
