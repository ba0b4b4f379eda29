// SPDX-License-Identifier: GPL-2.0-only
/* The references that the collector follows, for each type of object. */
#include "runtime/luajit/heap_stack.h"
#include "runtime/luajit/trace_shape.h"

#include <string.h>

#define SLOTS_AT_ONCE (WINDOW_PEEK_MAX / 8)
#define NODES_AT_ONCE (WINDOW_PEEK_MAX / sizeof(struct lua_node))
#define WEAKNESSES_REMEMBERED 65536
#define MODE_LENGTH_MAX 64

#define IR_PRIMITIVES 3 /* the constants nil, false and true, which end the constants */
enum ir_constant {
	IR_OBJECT = 24,
	IR_POINTER,
	IR_FIXED_POINTER,
	IR_NUMBER = 28,
	IR_INTEGER64,
};

enum weakness {
	WEAK_KEYS = 1 << 0,
	WEAK_VALUES = 1 << 1,
	WEAKNESS_KNOWN = 1 << 2,
};

/* A part of an array, from item @first on. It is NULL if that cannot be read. */
static const uint8_t *peek_items(struct lua_heap *heap, uint64_t array, uint64_t first,
				 uint64_t count, size_t item_size)
{
	heap->slots_read += count;
	return window_peek(heap->window, array + first * item_size, count * item_size);
}

static uint64_t mode_of(struct lua_heap *heap, const struct lua_object *metatable)
{
	const struct vmtop_layout *layout = heap->layout;
	uint64_t nodes = lua_object_ref(heap, metatable, LUA_TABLE_NODES(layout));
	uint64_t count = lua_object_number(metatable, LUA_TABLE_HASH_MASK(layout)) + 1ULL;

	for (uint64_t i = 0; i < count; i++) {
		const uint8_t *node = peek_items(heap, nodes, i, 1, sizeof(struct lua_node));

		if (!node)
			break;
		if (lua_value_as(layout, vmtop_load(node + 8), LUA_STRING) == heap->mode_name)
			return lua_value_as(layout, vmtop_load(node), LUA_STRING);
	}
	return 0;
}

/* The table's own marks will not do: it has them only once the collector has been by. */
static unsigned int read_weakness(struct lua_heap *heap, uint64_t address)
{
	unsigned int weakness = WEAKNESS_KNOWN;
	struct lua_object metatable;
	uint64_t mode, letter;

	if (!lua_object_read(heap, address, LUA_TABLE, &metatable) ||
	    metatable.header[LUA_TABLE_ABSENT(heap->layout)] & LUA_ABSENT_MODE)
		return weakness;
	mode = mode_of(heap, &metatable);
	for (int i = 0; mode && i < MODE_LENGTH_MAX; i++) {
		letter = window_number(heap->window, mode + heap->layout->string_data + i, 1);
		if (!letter)
			break;
		weakness |= letter == 'k' ? WEAK_KEYS : letter == 'v' ? WEAK_VALUES : 0;
	}
	return weakness;
}

static unsigned int weakness_of(struct lua_heap *heap, uint64_t metatable)
{
	void *key = GSIZE_TO_POINTER(metatable);
	unsigned int weakness = GPOINTER_TO_UINT(g_hash_table_lookup(heap->weaknesses, key));

	if (!weakness) {
		if (g_hash_table_size(heap->weaknesses) == WEAKNESSES_REMEMBERED)
			g_hash_table_remove_all(heap->weaknesses);
		weakness = read_weakness(heap, metatable);
		g_hash_table_insert(heap->weaknesses, key, GUINT_TO_POINTER(weakness));
	}
	return weakness;
}

static bool visit_values(struct lua_heap *heap, uint64_t array, uint64_t count,
			 enum lua_edge_kind kind, const struct lua_edge_visitor *visitor)
{
	for (uint64_t first = 0; first < count; first += SLOTS_AT_ONCE) {
		uint64_t part = MIN(count - first, SLOTS_AT_ONCE);
		const uint8_t *slots = peek_items(heap, array, first, part, 8);

		if (!slots)
			return false;
		for (uint64_t i = 0; i < part; i++)
			lua_visit_value(heap, visitor, vmtop_load(slots + 8 * i), kind, first + i);
	}
	return true;
}

static bool visit_nodes(struct lua_heap *heap, uint64_t array, uint64_t count,
			unsigned int weakness, const struct lua_edge_visitor *visitor)
{
	for (uint64_t first = 0; first < count; first += NODES_AT_ONCE) {
		uint64_t part = MIN(count - first, NODES_AT_ONCE);
		const uint8_t *nodes =
			peek_items(heap, array, first, part, sizeof(struct lua_node));

		if (!nodes)
			return false;
		for (uint64_t i = 0; i < part; i++) {
			struct lua_node node;

			memcpy(&node, nodes + i * sizeof(node), sizeof(node));
			if (lua_value_type(heap->layout, node.value) == LUA_NIL)
				continue;
			if (!(weakness & WEAK_VALUES))
				lua_visit_value(heap, visitor, node.value, LUA_EDGE_FIELD,
						node.key);
			if (!(weakness & WEAK_KEYS))
				lua_visit_value(heap, visitor, node.key, LUA_EDGE_KEY, 0);
		}
	}
	return true;
}

static bool table_edges(struct lua_heap *heap, const struct lua_object *table,
			const struct lua_edge_visitor *visitor)
{
	const struct vmtop_layout *layout = heap->layout;
	uint64_t metatable = lua_object_ref(heap, table, LUA_TABLE_METATABLE(layout));
	uint64_t mask = lua_object_number(table, LUA_TABLE_HASH_MASK(layout));
	uint64_t slots = lua_object_number(table, LUA_TABLE_ARRAY_SIZE(layout));
	unsigned int weakness = metatable ? weakness_of(heap, metatable) : 0;
	bool whole = visit_values(heap, lua_object_ref(heap, table, LUA_TABLE_ARRAY(layout)),
				  weakness & WEAK_VALUES ? 0 : slots, LUA_EDGE_ELEMENT, visitor);

	whole &= visit_nodes(heap, lua_object_ref(heap, table, LUA_TABLE_NODES(layout)),
			     mask ? mask + 1 : 0, weakness, visitor);
	lua_visit_ref(visitor, metatable, LUA_TABLE, LUA_EDGE_METATABLE, 0);
	return whole;
}

static bool visit_refs(struct lua_heap *heap, uint64_t array, uint64_t count, enum lua_type type,
		       enum lua_edge_kind kind, const struct lua_edge_visitor *visitor)
{
	heap->slots_read += count;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t object = lua_heap_ref(heap, array + i * LUA_REF_SIZE(heap->layout));

		if (!object)
			return false;
		lua_visit_ref(visitor, object, type, kind, i);
	}
	return true;
}

static bool function_edges(struct lua_heap *heap, const struct lua_object *function,
			   const struct lua_edge_visitor *visitor)
{
	const struct vmtop_layout *layout = heap->layout;
	uint8_t count = function->header[LUA_FUNCTION_UPVALUE_COUNT(layout)];

	lua_visit_ref(visitor, lua_object_ref(heap, function, LUA_FUNCTION_ENVIRONMENT(layout)),
		      LUA_TABLE, LUA_EDGE_ENVIRONMENT, 0);
	if (function->header[LUA_FUNCTION_ID(layout)] != LUA_ID_LUA)
		return visit_values(heap, function->address + LUA_FUNCTION_C_UPVALUES(layout),
				    count, LUA_EDGE_UPVALUE, visitor);
	lua_visit_ref(visitor,
		      lua_object_ref(heap, function, LUA_FUNCTION_PC(layout)) -
			      LUA_PROTO_SIZE(layout),
		      LUA_PROTO, LUA_EDGE_PROTO, 0);
	return visit_refs(heap, function->address + LUA_FUNCTION_UPVALUES(layout), count,
			  LUA_UPVALUE, LUA_EDGE_UPVALUE, visitor);
}

static bool proto_edges(struct lua_heap *heap, const struct lua_object *proto,
			const struct lua_edge_visitor *visitor)
{
	const struct vmtop_layout *layout = heap->layout;
	uint64_t count = lua_object_number(proto, LUA_PROTO_OBJECT_COUNT(layout));
	uint64_t first = lua_object_ref(heap, proto, LUA_PROTO_CONSTANTS(layout)) -
			 count * LUA_REF_SIZE(layout);

	lua_visit_ref(visitor, lua_object_ref(heap, proto, LUA_PROTO_CHUNK_NAME(layout)),
		      LUA_STRING, LUA_EDGE_CONSTANT, 0);
	return count * LUA_REF_SIZE(layout) < proto->bytes &&
	       first - proto->address <= proto->bytes &&
	       visit_refs(heap, first, count, LUA_ANY_TYPE, LUA_EDGE_CONSTANT, visitor);
}

/* A constant of 64 bits takes the next instruction's place as well. */
static bool trace_edges(struct lua_heap *heap, const struct lua_object *trace,
			const struct lua_edge_visitor *visitor)
{
	const struct vmtop_layout *layout = heap->layout;
	uint64_t ir = vmtop_load(trace->header + TRACE_IR(layout));
	uint64_t ref = lua_object_number(trace, TRACE_IR_START(layout));

	if (ir + 8 * ref - trace->address > trace->bytes)
		return false;
	for (; ref < IR_FIRST - IR_PRIMITIVES; ref++, heap->slots_read++) {
		uint64_t constant = window_number(heap->window, ir + 8 * ref, 8);
		uint8_t opcode = constant >> 40;

		if (opcode == IR_NUMBER || opcode == IR_INTEGER64 ||
		    (layout->gc64 && opcode >= IR_OBJECT && opcode <= IR_FIXED_POINTER))
			ref++;
		if (opcode == IR_OBJECT)
			lua_visit_ref(visitor, lua_heap_ref(heap, ir + 8 * ref), LUA_ANY_TYPE,
				      LUA_EDGE_CONSTANT, 0);
	}
	return true;
}

static void userdata_edges(struct lua_heap *heap, const struct lua_object *userdata,
			   const struct lua_edge_visitor *visitor)
{
	const struct vmtop_layout *layout = heap->layout;

	lua_visit_ref(visitor, lua_object_ref(heap, userdata, LUA_USERDATA_METATABLE(layout)),
		      LUA_TABLE, LUA_EDGE_METATABLE, 0);
	lua_visit_ref(visitor, lua_object_ref(heap, userdata, LUA_USERDATA_ENVIRONMENT(layout)),
		      LUA_TABLE, LUA_EDGE_ENVIRONMENT, 0);
	if (!userdata->is_buffer)
		return;
	if (userdata->header[LUA_BUFFER_FLAGS(layout)] & LUA_BUFFER_SHARES)
		lua_visit_ref(visitor, lua_object_ref(heap, userdata, LUA_BUFFER_SHARED(layout)),
			      LUA_ANY_TYPE, LUA_EDGE_CONTENTS, 0);
	for (size_t i = 0; i < 2; i++)
		lua_visit_ref(
			visitor,
			lua_object_ref(heap, userdata,
				       LUA_BUFFER_DICTIONARIES(layout) + i * LUA_REF_SIZE(layout)),
			LUA_TABLE, LUA_EDGE_CONSTANT, 0);
}

bool lua_object_edges(struct lua_heap *heap, const struct lua_object *object,
		      const struct lua_edge_visitor *visitor)
{
	switch (object->type) {
	case LUA_TABLE:
		return table_edges(heap, object, visitor);
	case LUA_FUNCTION:
		return function_edges(heap, object, visitor);
	case LUA_UPVALUE:
		return visit_values(heap,
				    lua_object_ref(heap, object, LUA_UPVALUE_POINTER(heap->layout)),
				    1, LUA_EDGE_CONTENTS, visitor);
	case LUA_PROTO:
		return proto_edges(heap, object, visitor);
	case LUA_TRACE:
		return trace_edges(heap, object, visitor);
	case LUA_THREAD:
		return lua_thread_edges(heap, object, visitor);
	case LUA_USERDATA:
		userdata_edges(heap, object, visitor);
		return true;
	default:
		return true;
	}
}
