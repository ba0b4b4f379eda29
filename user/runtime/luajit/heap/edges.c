// SPDX-License-Identifier: GPL-2.0-only
/*
 * The strong references of each type of object. Each function here follows the same references as
 * its counterpart in lj_gc.c, which is named above it.
 */
#include "runtime/luajit/heap/heap.h"
#include "runtime/luajit/trace/shape.h"

#include <string.h>

#define SLOTS_AT_ONCE (WINDOW_PEEK_MAX / 8)
#define NODES_AT_ONCE (WINDOW_PEEK_MAX / sizeof(struct lj_node))
#define WEAK_MODES_CACHED 65536
#define MODE_LENGTH_MAX 64

/* REF_TRUE (lj_ir.h). True, false and nil come last among the constants, and refer to nothing. */
#define IR_FIRST_PRIMITIVE (IR_FIRST - 3)

enum {
	WEAK_KEYS = 1 << 0,
	WEAK_VALUES = 1 << 1,
	WEAK_MODE_KNOWN = 1 << 2, /* makes every entry of the cache non-zero */
};

/* Returns @count items of an array from item @first on, or NULL if they cannot be read. */
static const uint8_t *peek_items(struct lj_heap *heap, uint64_t array, uint64_t first,
				 uint64_t count, size_t item_size)
{
	heap->slots_read += count;
	return window_peek(heap->window, array + first * item_size, count * item_size);
}

/* Returns the string under the key "__mode", or 0. */
static uint64_t mode_of(struct lj_heap *heap, const struct lj_object *metatable)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t nodes = lj_object_ref(heap, metatable, LJ_TABLE_NODES(layout));
	uint64_t count = lj_object_number(metatable, LJ_TABLE_HASH_MASK(layout)) + 1ULL;

	for (uint64_t i = 0; i < count; i++) {
		const uint8_t *node = peek_items(heap, nodes, i, 1, sizeof(struct lj_node));

		if (!node)
			break;
		if (lj_value_as(layout, lj_load(node + offsetof(struct lj_node, key)), LJ_STRING) ==
		    heap->mode_name)
			return lj_value_as(layout, lj_load(node), LJ_STRING);
	}
	return 0;
}

/*
 * Parses __mode as gc_traverse_tab() does. The LJ_GC_WEAK bits in a table's own header will not do,
 * as they are set only once the collector has traversed it.
 */
static unsigned int read_weak_mode(struct lj_heap *heap, uint64_t address)
{
	unsigned int weak = WEAK_MODE_KNOWN;
	struct lj_object metatable;
	uint64_t mode, letter;

	if (!lj_object_read(heap, address, LJ_TABLE, &metatable) ||
	    metatable.header[LJ_TABLE_ABSENT(heap->layout)] & (1 << LJ_METAMETHOD_MODE))
		return weak;
	mode = mode_of(heap, &metatable);
	for (int i = 0; mode && i < MODE_LENGTH_MAX; i++) {
		letter = window_number(heap->window, mode + heap->layout->string_data + i, 1);
		if (!letter)
			break;
		if (letter == 'k')
			weak |= WEAK_KEYS;
		else if (letter == 'v')
			weak |= WEAK_VALUES;
	}
	return weak;
}

static unsigned int weak_mode_of(struct lj_heap *heap, uint64_t metatable)
{
	void *key = GSIZE_TO_POINTER(metatable);
	unsigned int weak = GPOINTER_TO_UINT(g_hash_table_lookup(heap->weak_modes, key));

	if (!weak) {
		if (g_hash_table_size(heap->weak_modes) == WEAK_MODES_CACHED)
			g_hash_table_remove_all(heap->weak_modes);
		weak = read_weak_mode(heap, metatable);
		g_hash_table_insert(heap->weak_modes, key, GUINT_TO_POINTER(weak));
	}
	return weak;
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

static bool visit_nodes(struct lj_heap *heap, uint64_t array, uint64_t count, unsigned int weak,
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
			if (!(weak & WEAK_VALUES))
				lj_visit_value(heap, visitor, node.value, LJ_EDGE_FIELD, node.key);
			if (!(weak & WEAK_KEYS))
				lj_visit_value(heap, visitor, node.key, LJ_EDGE_KEY, 0);
		}
	}
	return true;
}

/* gc_traverse_tab(). A table whose hmask is 0 has no hash part of its own. */
static bool table_edges(struct lj_heap *heap, const struct lj_object *table,
			const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t metatable = lj_object_ref(heap, table, LJ_TABLE_METATABLE(layout));
	uint64_t mask = lj_object_number(table, LJ_TABLE_HASH_MASK(layout));
	uint64_t slots = lj_object_number(table, LJ_TABLE_ARRAY_SIZE(layout));
	unsigned int weak = metatable ? weak_mode_of(heap, metatable) : 0;
	bool whole = true;

	if (!(weak & WEAK_VALUES))
		whole = visit_values(heap, lj_object_ref(heap, table, LJ_TABLE_ARRAY(layout)),
				     slots, LJ_EDGE_ELEMENT, visitor);
	if (mask)
		whole &= visit_nodes(heap, lj_object_ref(heap, table, LJ_TABLE_NODES(layout)),
				     mask + 1, weak, visitor);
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

/*
 * gc_traverse_func(). A C closure holds its upvalues as TValues, and a Lua closure refers to
 * GCupvals. The prototype lies just before the bytecode that GCfuncL.pc points to.
 */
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

/* gc_traverse_proto(). The sizekgc constants that are objects lie just below GCproto.k. */
static bool proto_edges(struct lj_heap *heap, const struct lj_object *proto,
			const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t count = lj_object_number(proto, LJ_PROTO_OBJECT_COUNT(layout));
	uint64_t first = lj_object_ref(heap, proto, LJ_PROTO_CONSTANTS(layout)) -
			 count * LJ_REF_SIZE(layout);

	lj_visit_ref(visitor, lj_object_ref(heap, proto, LJ_PROTO_CHUNK_NAME(layout)), LJ_STRING,
		     LJ_EDGE_CONSTANT, 0);
	if (count * LJ_REF_SIZE(layout) >= proto->bytes || first - proto->address > proto->bytes)
		return false;
	return visit_refs(heap, first, count, LJ_ANY_TYPE, LJ_EDGE_CONSTANT, visitor);
}

/*
 * gc_traverse_trace(). The constants run from GCtrace.nk up to REF_TRUE. One of 64 bits keeps its
 * value in the next IRIns; without GC64, a pointer fits in the first half of its own. Builds differ
 * only in opcodes that come after the constants, so these need no translation.
 */
static bool trace_edges(struct lj_heap *heap, const struct lj_object *trace,
			const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t ir = lj_load(trace->header + TRACE_IR(layout));
	uint64_t ref = lj_object_number(trace, TRACE_IR_START(layout));

	if (ir + 8 * ref - trace->address > trace->bytes)
		return false;
	for (; ref < IR_FIRST_PRIMITIVE; ref++, heap->slots_read++) {
		uint8_t opcode = window_number(
			heap->window, ir + 8 * ref + offsetof(struct raw_instruction, opcode), 1);
		bool is_pointer = opcode >= IR_KGC && opcode <= IR_KKPTR;

		if (opcode == IR_KNUM || opcode == IR_KINT64 || (is_pointer && layout->gc64))
			ref++;
		if (opcode == IR_KGC)
			lj_visit_ref(visitor, lj_heap_ref(heap, ir + 8 * ref), LJ_ANY_TYPE,
				     LJ_EDGE_CONSTANT, 0);
	}
	return true;
}

/* The LJ_TUDATA case of gc_mark(). */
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
	lj_visit_ref(visitor, lj_object_ref(heap, userdata, LJ_BUFFER_DICT_STR(layout)), LJ_TABLE,
		     LJ_EDGE_CONSTANT, 0);
	lj_visit_ref(visitor, lj_object_ref(heap, userdata, LJ_BUFFER_DICT_MT(layout)), LJ_TABLE,
		     LJ_EDGE_CONSTANT, 0);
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
