// SPDX-License-Identifier: GPL-2.0-only
/* The references that the collector follows, for each type of object. */
#include "runtime/luajit/heap/stack.h"
#include "runtime/luajit/trace/shape.h"

#include <string.h>

#define SLOTS_AT_ONCE (WINDOW_PEEK_MAX / 8)
#define NODES_AT_ONCE (WINDOW_PEEK_MAX / sizeof(struct lj_node))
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
static const uint8_t *peek_items(struct lj_heap *heap, uint64_t array, uint64_t first,
				 uint64_t count, size_t item_size)
{
	heap->slots_read += count;
	return window_peek(heap->window, array + first * item_size, count * item_size);
}

static uint64_t mode_of(struct lj_heap *heap, const struct lj_object *metatable)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t nodes = lj_object_ref(heap, metatable, LJ_TABLE_NODES(layout));
	uint64_t count = lj_object_number(metatable, LJ_TABLE_HASH_MASK(layout)) + 1ULL;

	for (uint64_t i = 0; i < count; i++) {
		const uint8_t *node = peek_items(heap, nodes, i, 1, sizeof(struct lj_node));

		if (!node)
			break;
		if (lj_value_as(layout, lj_load(node + 8), LJ_STRING) == heap->mode_name)
			return lj_value_as(layout, lj_load(node), LJ_STRING);
	}
	return 0;
}

/* The table's own marks will not do: it has them only once the collector has been by. */
static unsigned int read_weakness(struct lj_heap *heap, uint64_t address)
{
	unsigned int weakness = WEAKNESS_KNOWN;
	struct lj_object metatable;
	uint64_t mode, letter;

	if (!lj_object_read(heap, address, LJ_TABLE, &metatable) ||
	    metatable.header[LJ_TABLE_ABSENT(heap->layout)] & LJ_ABSENT_MODE)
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

static unsigned int weakness_of(struct lj_heap *heap, uint64_t metatable)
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

static bool visit_values(struct lj_heap *heap, uint64_t array, uint64_t count,
			 enum lj_edge_kind kind, const struct lj_edge_visitor *visitor)
{
	for (uint64_t first = 0; first < count; first += SLOTS_AT_ONCE) {
		uint64_t part = MIN(count - first, SLOTS_AT_ONCE);
		const uint8_t *slots = peek_items(heap, array, first, part, 8);

		if (!slots)
			return false;
		for (uint64_t i = 0; i < part; i++)
			lj_visit_value(heap, visitor, lj_load(slots + 8 * i), kind, first + i);
	}
	return true;
}

static bool visit_nodes(struct lj_heap *heap, uint64_t array, uint64_t count, unsigned int weakness,
			const struct lj_edge_visitor *visitor)
{
	for (uint64_t first = 0; first < count; first += NODES_AT_ONCE) {
		uint64_t part = MIN(count - first, NODES_AT_ONCE);
		const uint8_t *nodes = peek_items(heap, array, first, part, sizeof(struct lj_node));

		if (!nodes)
			return false;
		for (uint64_t i = 0; i < part; i++) {
			struct lj_node node;

			memcpy(&node, nodes + i * sizeof(node), sizeof(node));
			if (lj_value_type(heap->layout, node.value) == LJ_NIL)
				continue;
			if (!(weakness & WEAK_VALUES))
				lj_visit_value(heap, visitor, node.value, LJ_EDGE_FIELD, node.key);
			if (!(weakness & WEAK_KEYS))
				lj_visit_value(heap, visitor, node.key, LJ_EDGE_KEY, 0);
		}
	}
	return true;
}

static bool table_edges(struct lj_heap *heap, const struct lj_object *table,
			const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t metatable = lj_object_ref(heap, table, LJ_TABLE_METATABLE(layout));
	uint64_t mask = lj_object_number(table, LJ_TABLE_HASH_MASK(layout));
	uint64_t slots = lj_object_number(table, LJ_TABLE_ARRAY_SIZE(layout));
	unsigned int weakness = metatable ? weakness_of(heap, metatable) : 0;
	bool whole = visit_values(heap, lj_object_ref(heap, table, LJ_TABLE_ARRAY(layout)),
				  weakness & WEAK_VALUES ? 0 : slots, LJ_EDGE_ELEMENT, visitor);

	whole &= visit_nodes(heap, lj_object_ref(heap, table, LJ_TABLE_NODES(layout)),
			     mask ? mask + 1 : 0, weakness, visitor);
	lj_visit_ref(visitor, metatable, LJ_TABLE, LJ_EDGE_METATABLE, 0);
	return whole;
}

static bool visit_refs(struct lj_heap *heap, uint64_t array, uint64_t count, enum lj_type type,
		       enum lj_edge_kind kind, const struct lj_edge_visitor *visitor)
{
	heap->slots_read += count;
	for (uint64_t i = 0; i < count; i++) {
		uint64_t object = lj_heap_ref(heap, array + i * LJ_REF_SIZE(heap->layout));

		if (!object)
			return false;
		lj_visit_ref(visitor, object, type, kind, i);
	}
	return true;
}

static bool function_edges(struct lj_heap *heap, const struct lj_object *function,
			   const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint8_t count = function->header[LJ_FUNCTION_UPVALUE_COUNT(layout)];

	lj_visit_ref(visitor, lj_object_ref(heap, function, LJ_FUNCTION_ENVIRONMENT(layout)),
		     LJ_TABLE, LJ_EDGE_ENVIRONMENT, 0);
	if (function->header[LJ_FUNCTION_ID(layout)] != LJ_ID_LUA)
		return visit_values(heap, function->address + LJ_FUNCTION_C_UPVALUES(layout), count,
				    LJ_EDGE_UPVALUE, visitor);
	lj_visit_ref(visitor,
		     lj_object_ref(heap, function, LJ_FUNCTION_PC(layout)) - LJ_PROTO_SIZE(layout),
		     LJ_PROTO, LJ_EDGE_PROTO, 0);
	return visit_refs(heap, function->address + LJ_FUNCTION_UPVALUES(layout), count, LJ_UPVALUE,
			  LJ_EDGE_UPVALUE, visitor);
}

static bool proto_edges(struct lj_heap *heap, const struct lj_object *proto,
			const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t count = lj_object_number(proto, LJ_PROTO_OBJECT_COUNT(layout));
	uint64_t first = lj_object_ref(heap, proto, LJ_PROTO_CONSTANTS(layout)) -
			 count * LJ_REF_SIZE(layout);

	lj_visit_ref(visitor, lj_object_ref(heap, proto, LJ_PROTO_CHUNK_NAME(layout)), LJ_STRING,
		     LJ_EDGE_CONSTANT, 0);
	return count * LJ_REF_SIZE(layout) < proto->bytes &&
	       first - proto->address <= proto->bytes &&
	       visit_refs(heap, first, count, LJ_ANY_TYPE, LJ_EDGE_CONSTANT, visitor);
}

/* A constant of 64 bits takes the next instruction's place as well. */
static bool trace_edges(struct lj_heap *heap, const struct lj_object *trace,
			const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t ir = lj_load(trace->header + TRACE_IR(layout));
	uint64_t ref = lj_object_number(trace, TRACE_IR_START(layout));

	if (ir + 8 * ref - trace->address > trace->bytes)
		return false;
	for (; ref < IR_FIRST - IR_PRIMITIVES; ref++, heap->slots_read++) {
		uint64_t constant = window_number(heap->window, ir + 8 * ref, 8);
		uint8_t opcode = constant >> 40;

		if (opcode == IR_NUMBER || opcode == IR_INTEGER64 ||
		    (layout->gc64 && opcode >= IR_OBJECT && opcode <= IR_FIXED_POINTER))
			ref++;
		if (opcode == IR_OBJECT)
			lj_visit_ref(visitor, lj_heap_ref(heap, ir + 8 * ref), LJ_ANY_TYPE,
				     LJ_EDGE_CONSTANT, 0);
	}
	return true;
}

static void userdata_edges(struct lj_heap *heap, const struct lj_object *userdata,
			   const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;

	lj_visit_ref(visitor, lj_object_ref(heap, userdata, LJ_USERDATA_METATABLE(layout)),
		     LJ_TABLE, LJ_EDGE_METATABLE, 0);
	lj_visit_ref(visitor, lj_object_ref(heap, userdata, LJ_USERDATA_ENVIRONMENT(layout)),
		     LJ_TABLE, LJ_EDGE_ENVIRONMENT, 0);
	if (!userdata->is_buffer)
		return;
	if (userdata->header[LJ_BUFFER_FLAGS(layout)] & LJ_BUFFER_SHARES)
		lj_visit_ref(visitor, lj_object_ref(heap, userdata, LJ_BUFFER_SHARED(layout)),
			     LJ_ANY_TYPE, LJ_EDGE_CONTENTS, 0);
	for (size_t i = 0; i < 2; i++)
		lj_visit_ref(
			visitor,
			lj_object_ref(heap, userdata,
				      LJ_BUFFER_DICTIONARIES(layout) + i * LJ_REF_SIZE(layout)),
			LJ_TABLE, LJ_EDGE_CONSTANT, 0);
}

bool lj_object_edges(struct lj_heap *heap, const struct lj_object *object,
		     const struct lj_edge_visitor *visitor)
{
	switch (object->type) {
	case LJ_TABLE:
		return table_edges(heap, object, visitor);
	case LJ_FUNCTION:
		return function_edges(heap, object, visitor);
	case LJ_UPVALUE:
		return visit_values(heap,
				    lj_object_ref(heap, object, LJ_UPVALUE_POINTER(heap->layout)),
				    1, LJ_EDGE_CONTENTS, visitor);
	case LJ_PROTO:
		return proto_edges(heap, object, visitor);
	case LJ_TRACE:
		return trace_edges(heap, object, visitor);
	case LJ_THREAD:
		return lj_thread_edges(heap, object, visitor);
	case LJ_USERDATA:
		userdata_edges(heap, object, visitor);
		return true;
	default:
		return true;
	}
}
