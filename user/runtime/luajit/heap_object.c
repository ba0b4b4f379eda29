// SPDX-License-Identifier: GPL-2.0-only
/* The sizes here are those that the VM gives back to its total when it frees an object. */
#include "runtime/luajit/heap_object.h"

#include "runtime/luajit/trace_shape.h"

#include <string.h>

#define OBJECT_BYTES_MAX INT32_MAX /* but for a table's parts */
#define TRACE_BYTES_MAX (16 << 20)

static size_t header_size(const struct vmtop_layout *layout, enum lua_type type)
{
	switch (type) {
	case LUA_STRING:
		return layout->string_data;
	case LUA_UPVALUE:
		return LUA_UPVALUE_SIZE(layout);
	case LUA_THREAD:
		return LUA_THREAD_SLOTS(layout) + 4;
	case LUA_PROTO:
		return LUA_PROTO_SIZE(layout);
	case LUA_FUNCTION:
		return LUA_FUNCTION_UPVALUES(layout);
	case LUA_TRACE:
		return TRACE_SIZE(layout);
	case LUA_CDATA:
		return LUA_CDATA_SIZE(layout);
	case LUA_TABLE:
		return LUA_TABLE_SIZE(layout);
	case LUA_USERDATA:
		return LUA_USERDATA_SIZE(layout);
	default:
		return 0;
	}
}

static bool read_header(struct lua_heap *heap, struct lua_object *object, size_t size)
{
	const uint8_t *bytes = size ? window_peek(heap->window, object->address, size) : NULL;

	if (bytes)
		memcpy(object->header, bytes, size);
	return bytes;
}

/* Strings came to be padded when they were given an id, which lies before the length. */
static uint64_t string_bytes(const struct vmtop_layout *layout, const struct lua_object *string)
{
	uint64_t length = lua_object_number(string, layout->string_length);
	bool is_padded = layout->string_length >= LUA_BY_MODE(layout, 20, 16);

	return layout->string_data + (is_padded ? (length + 4) & ~3ULL : length + 1);
}

static uint64_t thread_bytes(const struct lua_heap *heap, const struct lua_object *thread)
{
	uint64_t bytes = 8ULL * lua_object_number(thread, LUA_THREAD_SLOTS(heap->layout));

	if (lua_object_ref(heap, thread, LUA_THREAD_GLOBAL(heap->layout)) != heap->global ||
	    bytes > LUA_STACK_MAX)
		return 0;
	return heap->layout->main_to_global + bytes;
}

static uint64_t function_bytes(const struct vmtop_layout *layout, const struct lua_object *function)
{
	uint64_t upvalues = function->header[LUA_FUNCTION_UPVALUE_COUNT(layout)];

	if (function->header[LUA_FUNCTION_ID(layout)] == LUA_ID_LUA)
		return LUA_FUNCTION_UPVALUES(layout) + upvalues * LUA_REF_SIZE(layout);
	return LUA_FUNCTION_C_UPVALUES(layout) + upvalues * 8;
}

/* A trace ends with its snapshots and their map. The oldest builds count both in 16 bits. */
static uint64_t trace_bytes(struct lua_heap *heap, const struct lua_object *trace)
{
	const struct vmtop_layout *layout = heap->layout;
	uint64_t map = vmtop_load(trace->header + TRACE_MAP(layout));
	uint64_t snapshots = map - vmtop_load(trace->header + TRACE_SNAPSHOTS(layout));
	uint64_t entries = lua_object_number(trace, TRACE_MAP_SIZE(layout));

	if (snapshots == 12UL * (uint16_t)lua_object_number(trace, TRACE_SNAPSHOT_COUNT(layout))) {
		heap->snapshot_size = 12;
	} else if (snapshots == 8UL * (uint16_t)entries) {
		heap->snapshot_size = 8;
		entries >>= 16;
	} else {
		return 0;
	}
	return map - trace->address + 4 * entries <= TRACE_BYTES_MAX ?
		       map - trace->address + 4 * entries :
		       0;
}

static uint64_t cdata_bytes(struct lua_heap *heap, const struct lua_object *cdata)
{
	const struct vmtop_layout *layout = heap->layout;
	uint32_t size;

	if (cdata->header[LUA_OBJECT_MARKS(layout)] & LUA_MARK_VARIABLE) {
		uint64_t prefix = window_number(heap->window, cdata->address - 8, 8);

		return (prefix >> 16 & UINT16_MAX) + (prefix >> 32);
	}
	if (!lua_heap_c_size(heap, lua_object_number(cdata, LUA_CDATA_TYPE(layout)), &size))
		return 0;
	return LUA_CDATA_SIZE(layout) + (uint64_t)size;
}

static uint64_t table_bytes(const struct vmtop_layout *layout, const struct lua_object *table)
{
	uint64_t slots = lua_object_number(table, LUA_TABLE_ARRAY_SIZE(layout));
	uint64_t mask = lua_object_number(table, LUA_TABLE_HASH_MASK(layout));
	uint8_t inner = table->header[LUA_TABLE_INNER_SLOTS(layout)];
	bool is_inside = inner && !(inner & 0x80);

	if (slots > LUA_ARRAY_MAX || mask >= LUA_NODES_MAX || mask & (mask + 1))
		return 0;
	return LUA_TABLE_ALLOCATED(layout) + 8ULL * (inner & 0x7f) + (is_inside ? 0 : 8 * slots) +
	       (mask ? (mask + 1) * sizeof(struct lua_node) : 0);
}

static uint64_t userdata_bytes(struct lua_heap *heap, struct lua_object *userdata)
{
	const struct vmtop_layout *layout = heap->layout;
	uint64_t bytes = LUA_USERDATA_SIZE(layout) +
			 (uint64_t)lua_object_number(userdata, LUA_USERDATA_LENGTH(layout));
	uint64_t room;

	userdata->is_buffer = userdata->header[LUA_USERDATA_KIND(layout)] == LUA_USERDATA_BUFFER &&
			      bytes >= LUA_BUFFER_SIZE(layout) &&
			      read_header(heap, userdata, LUA_BUFFER_SIZE(layout));
	if (!userdata->is_buffer ||
	    userdata->header[LUA_BUFFER_FLAGS(layout)] & (LUA_BUFFER_SHARES | LUA_BUFFER_BORROWS))
		return bytes;
	room = vmtop_load(userdata->header + LUA_BUFFER_END(layout)) -
	       vmtop_load(userdata->header + LUA_BUFFER_START(layout));
	return room <= OBJECT_BYTES_MAX ? bytes + room : 0;
}

/* 0 if its fields contradict each other. */
static uint64_t object_bytes(struct lua_heap *heap, struct lua_object *object)
{
	const struct vmtop_layout *layout = heap->layout;

	switch (object->type) {
	case LUA_STRING:
		return string_bytes(layout, object);
	case LUA_UPVALUE:
		return LUA_UPVALUE_SIZE(layout);
	case LUA_THREAD:
		return thread_bytes(heap, object);
	case LUA_PROTO:
		return lua_object_number(object, LUA_PROTO_TOTAL_SIZE(layout));
	case LUA_FUNCTION:
		return function_bytes(layout, object);
	case LUA_TRACE:
		return trace_bytes(heap, object);
	case LUA_CDATA:
		return cdata_bytes(heap, object);
	case LUA_TABLE:
		return table_bytes(layout, object);
	default:
		return userdata_bytes(heap, object);
	}
}

bool lua_object_read(struct lua_heap *heap, uint64_t address, enum lua_type type,
		     struct lua_object *object)
{
	const struct vmtop_layout *layout = heap->layout;

	if (type == LUA_ANY_TYPE)
		type = window_number(heap->window, address + LUA_OBJECT_TYPE(layout), 1);
	object->address = address;
	object->type = type;
	object->is_buffer = false;
	if (!read_header(heap, object, header_size(layout, type)) ||
	    object->header[LUA_OBJECT_TYPE(layout)] != type)
		return false;
	object->next = lua_object_ref(heap, object, 0);
	object->is_fixed = object->header[LUA_OBJECT_MARKS(layout)] & LUA_MARK_FIXED;
	object->bytes = object_bytes(heap, object);
	return object->bytes && (type == LUA_TABLE || object->bytes <= OBJECT_BYTES_MAX);
}

bool lua_object_has_moved(struct lua_heap *heap, const struct lua_object *object)
{
	const struct vmtop_layout *layout = heap->layout;
	const size_t array = LUA_TABLE_ARRAY(layout), nodes = LUA_TABLE_NODES(layout);
	uint8_t now[LUA_HEADER_MAX];

	if (object->type != LUA_TABLE ||
	    !memory_read_live(heap->lua->memory, now, object->address, LUA_TABLE_SIZE(layout)) ||
	    (!memcmp(now + array, object->header + array, LUA_REF_SIZE(layout)) &&
	     !memcmp(now + nodes, object->header + nodes, LUA_TABLE_SIZE(layout) - nodes)))
		return false;
	window_forget(heap->window, object->address, LUA_TABLE_SIZE(layout));
	window_forget(heap->window, lua_ref(layout, vmtop_load(now + array)),
		      8ULL * (uint32_t)vmtop_load(now + LUA_TABLE_ARRAY_SIZE(layout)));
	window_forget(heap->window, lua_ref(layout, vmtop_load(now + nodes)),
		      sizeof(struct lua_node) *
			      (1ULL + (uint32_t)vmtop_load(now + LUA_TABLE_HASH_MASK(layout))));
	return true;
}
