// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads one object and works out its size: the amount that LuaJIT subtracts from gc.total when it
 * frees the object. The function that does so is named above each rule.
 */
#include "runtime/luajit/heap/heap.h"

#include "runtime/luajit/trace/shape.h"
#include "runtime/luajit/trace/trace.h"

#include <string.h>

/* Larger sizes come from misread memory. Only a table, with its two arrays, can exceed 2 GiB. */
#define OBJECT_BYTES_MAX INT32_MAX
#define TRACE_BYTES_MAX (16 << 20)

/* How much of an object to copy. It is 0 if @type is not a type of object. */
static size_t header_size(const struct lj_layout *layout, enum lj_type type)
{
	const uint8_t sizes[] = {
		[LJ_STRING] = layout->string_data,
		[LJ_UPVALUE] = LJ_UPVALUE_SIZE(layout),
		[LJ_THREAD] = LJ_THREAD_SLOTS(layout) + 4,
		[LJ_PROTO] = LJ_PROTO_SIZE(layout),
		[LJ_FUNCTION] = LJ_FUNCTION_UPVALUES(layout),
		/* The IR follows, so even a shorter GCtrace has this much. */
		[LJ_TRACE] = TRACE_HEADER_MAX,
		[LJ_CDATA] = LJ_CDATA_SIZE(layout),
		[LJ_TABLE] = LJ_TABLE_SIZE(layout),
		[LJ_USERDATA] = LJ_USERDATA_SIZE(layout),
	};

	return type < G_N_ELEMENTS(sizes) ? sizes[type] : 0;
}

static bool read_header(struct lj_heap *heap, struct lj_object *object, size_t size)
{
	const uint8_t *bytes = size ? window_peek(heap->window, object->address, size) : NULL;

	if (bytes)
		memcpy(object->header, bytes, size);
	return bytes;
}

/*
 * lj_str_free(). Builds that have GCstr.sid, which moves len up by 4 bytes, pad the text to a
 * multiple of 4: lj_str_size(), lj_str.h. The others, such as Tarantool, do not: sizestring(),
 * lj_obj.h.
 */
static uint64_t string_bytes(const struct lj_layout *layout, const struct lj_object *string)
{
	uint64_t length = lj_object_number(string, layout->string_length);
	bool is_padded = layout->string_length >= LJ_BY_MODE(layout, 20, 16);

	return layout->string_data + (is_padded ? (length + 4) & ~3ULL : length + 1);
}

/* lj_state_free(). In GG_State, g follows L directly, so main_to_global is sizeof(lua_State). */
static uint64_t thread_bytes(const struct lj_heap *heap, const struct lj_object *thread)
{
	uint64_t bytes = 8ULL * lj_object_number(thread, LJ_THREAD_SLOTS(heap->layout));

	if (lj_object_ref(heap, thread, LJ_THREAD_GLOBAL(heap->layout)) != heap->global ||
	    bytes > LJ_STACK_MAX)
		return 0;
	return heap->layout->main_to_global + bytes;
}

/* lj_func_free(), with sizeLfunc() and sizeCfunc() of lj_obj.h. */
static uint64_t function_bytes(const struct lj_layout *layout, const struct lj_object *function)
{
	uint64_t upvalues = function->header[LJ_FUNCTION_UPVALUE_COUNT(layout)];

	if (function->header[LJ_FUNCTION_ID(layout)] == LJ_ID_LUA)
		return LJ_FUNCTION_UPVALUES(layout) + upvalues * LJ_REF_SIZE(layout);
	return LJ_FUNCTION_C_UPVALUES(layout) + upvalues * 8;
}

/*
 * lj_trace_free(). One block holds the GCtrace, the IR, the snapshots and last their map, of 4
 * bytes an entry. The machine code is elsewhere, and is not part of gc.total.
 */
static uint64_t trace_bytes(struct lj_heap *heap, const struct lj_object *object)
{
	struct lj_trace trace;
	uint64_t bytes;

	lj_trace_parse(heap->layout, object->header, &trace);
	if (!trace.snapshot_size)
		return 0;
	heap->snapshot_size = trace.snapshot_size;
	bytes = trace.snapshot_map + 4ULL * trace.map_size - object->address;
	return bytes <= TRACE_BYTES_MAX ? bytes : 0;
}

/* lj_cdata_free(). A variable-length or over-aligned cdata has its size in a GCcdataVar. */
static uint64_t cdata_bytes(struct lj_heap *heap, const struct lj_object *cdata)
{
	const struct lj_layout *layout = heap->layout;
	uint32_t size;

	if (cdata->header[LJ_OBJECT_MARKS(layout)] & LJ_MARK_VARIABLE) {
		uint64_t prefix = window_number(heap->window, cdata->address - 8, 8);
		uint64_t extra = prefix >> 16 & UINT16_MAX, len = prefix >> 32;

		return len + extra; /* sizecdatav(), lj_obj.h */
	}
	if (!lj_heap_c_size(heap, lj_object_number(cdata, LJ_CDATA_TYPE(layout)), &size))
		return 0;
	return LJ_CDATA_SIZE(layout) + (uint64_t)size;
}

/* lj_tab_free(). */
static uint64_t table_bytes(const struct lj_layout *layout, const struct lj_object *table)
{
	uint64_t slots = lj_object_number(table, LJ_TABLE_ARRAY_SIZE(layout));
	uint64_t mask = lj_object_number(table, LJ_TABLE_HASH_MASK(layout));
	uint8_t colocated = table->header[LJ_TABLE_COLOCATED(layout)];
	uint64_t bytes = LJ_TABLE_ALLOCATED(layout) + 8ULL * (colocated & ~LJ_COLOCATED_SEPARATED);

	if (slots > LJ_ARRAY_MAX || mask >= LJ_NODES_MAX || mask & (mask + 1))
		return 0;
	if (!colocated || colocated & LJ_COLOCATED_SEPARATED)
		bytes += 8 * slots;
	if (mask)
		bytes += (mask + 1) * sizeof(struct lj_node);
	return bytes;
}

/* lj_udata_free(), plus the storage that a string.buffer owns: lj_bufx_free(), lj_buf.h. */
static uint64_t userdata_bytes(struct lj_heap *heap, struct lj_object *userdata)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t bytes = LJ_USERDATA_SIZE(layout) +
			 (uint64_t)lj_object_number(userdata, LJ_USERDATA_LENGTH(layout));
	uint64_t capacity;

	userdata->is_buffer = userdata->header[LJ_USERDATA_KIND(layout)] == LJ_USERDATA_BUFFER &&
			      bytes >= LJ_BUFFER_SIZE(layout) &&
			      read_header(heap, userdata, LJ_BUFFER_SIZE(layout));
	if (!userdata->is_buffer ||
	    userdata->header[LJ_BUFFER_FLAGS(layout)] & (LJ_BUFFER_SHARES | LJ_BUFFER_BORROWS))
		return bytes;
	capacity = lj_load(userdata->header + LJ_BUFFER_END(layout)) -
		   lj_load(userdata->header + LJ_BUFFER_START(layout));
	return capacity <= OBJECT_BYTES_MAX ? bytes + capacity : 0;
}

/* Returns 0 if the object's fields contradict each other. */
static uint64_t object_bytes(struct lj_heap *heap, struct lj_object *object)
{
	const struct lj_layout *layout = heap->layout;

	switch (object->type) {
	case LJ_STRING:
		return string_bytes(layout, object);
	case LJ_UPVALUE:
		return LJ_UPVALUE_SIZE(layout);
	case LJ_THREAD:
		return thread_bytes(heap, object);
	case LJ_PROTO:
		return lj_object_number(object, LJ_PROTO_TOTAL_SIZE(layout));
	case LJ_FUNCTION:
		return function_bytes(layout, object);
	case LJ_TRACE:
		return trace_bytes(heap, object);
	case LJ_CDATA:
		return cdata_bytes(heap, object);
	case LJ_TABLE:
		return table_bytes(layout, object);
	default:
		return userdata_bytes(heap, object);
	}
}

bool lj_object_read(struct lj_heap *heap, uint64_t address, enum lj_type type,
		    struct lj_object *object)
{
	const struct lj_layout *layout = heap->layout;

	if (type == LJ_ANY_TYPE)
		type = window_number(heap->window, address + LJ_OBJECT_TYPE(layout), 1);
	object->address = address;
	object->type = type;
	object->is_buffer = false;
	if (!read_header(heap, object, header_size(layout, type)) ||
	    object->header[LJ_OBJECT_TYPE(layout)] != type)
		return false;
	object->next = lj_object_ref(heap, object, 0);
	object->is_fixed = object->header[LJ_OBJECT_MARKS(layout)] & LJ_MARK_FIXED;
	object->bytes = object_bytes(heap, object);
	return object->bytes && (type == LJ_TABLE || object->bytes <= OBJECT_BYTES_MAX);
}

bool lj_object_has_moved(struct lj_heap *heap, const struct lj_object *object)
{
	const struct lj_layout *layout = heap->layout;
	const size_t array = LJ_TABLE_ARRAY(layout), nodes = LJ_TABLE_NODES(layout);
	uint8_t now[LJ_HEADER_MAX];

	if (object->type != LJ_TABLE ||
	    !process_read(heap->lua->process, now, object->address, LJ_TABLE_SIZE(layout)))
		return false;
	/* Compare GCtab.array, and then node, asize and hmask, which are adjacent. */
	if (!memcmp(now + array, object->header + array, LJ_REF_SIZE(layout)) &&
	    !memcmp(now + nodes, object->header + nodes, LJ_TABLE_SIZE(layout) - nodes))
		return false;
	window_forget(heap->window, object->address, LJ_TABLE_SIZE(layout));
	window_forget(heap->window, lj_ref(layout, lj_load(now + array)),
		      8ULL * (uint32_t)lj_load(now + LJ_TABLE_ARRAY_SIZE(layout)));
	window_forget(heap->window, lj_ref(layout, lj_load(now + nodes)),
		      sizeof(struct lj_node) *
			      (1ULL + (uint32_t)lj_load(now + LJ_TABLE_HASH_MASK(layout))));
	return true;
}
