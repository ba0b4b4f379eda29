// SPDX-License-Identifier: GPL-2.0-only
/* The forks order global_State differently, so its fields are found by what they hold. */
#include "runtime/luajit/heap/state.h"

#include "base/error.h"
#include "runtime/luajit/object.h"
#include "runtime/luajit/trace/shape.h"
#include "runtime/luajit/trace/trace.h"

#include <string.h>

#define STRING_CHAINS_MIN 256
#define STRING_CHAINS_MAX (1 << 26)
#define CHAIN_SEARCHED_MAX 4096
#define ATTEMPTS 20

#define METAMETHODS_MAX 32
#define METAMETHOD_MODE 3
#define BUILTINS_IN_ASSEMBLER 57 /* each has an instruction, at the end of the VM's own block */
#define SCRATCH_MIN 32

/* In the FFI's state. One or two tables follow the global state's address, and then the rest. */
#define FFI_TYPE_COUNT 8
#define FFI_TYPE_ROOM 12
#define FFI_GLOBAL 24
#define FFI_TABLES 32
#define FFI_REST_SIZE 424
#define FFI_CALLBACK_ROOM 152 /* in the rest */

#define C_TYPE_SIZE(layout) LJ_BY_MODE(layout, 24, 16)
#define C_TYPE_KIND(info) ((info) >> 28)
#define C_TYPE_CHILD(info) ((info)&0xffff)
#define C_TYPE_LAST_SIZED 5
#define C_TYPE_ATTRIBUTE 8
#define C_TYPES_MAX 65536
#define C_ATTRIBUTES_MAX 16

/* In jit_State, around the pointer to the traces. */
#define COMPILER_IR_TOP (-48)
#define COMPILER_IR_BOTTOM (-44)
#define COMPILER_SNAPSHOT_ROOM (-36)
#define COMPILER_MAP_ROOM (-16)

static uint64_t field(const struct lj_heap *heap, size_t offset, size_t size)
{
	return window_number(heap->window, heap->global + offset, size);
}

static uint64_t root_at(const struct lj_heap *heap, size_t index)
{
	return lj_heap_ref(heap, heap->global + heap->roots + index * LJ_REF_SIZE(heap->layout));
}

static size_t global_size(const struct lj_heap *heap)
{
	return MIN(heap->lua->build->jit ?: heap->layout->dispatch, LJ_GLOBAL_SPAN);
}

static bool is_power_of_two(uint64_t number)
{
	return number && !(number & (number - 1));
}

static bool string_is(const struct lj_heap *heap, uint64_t string, const char *text)
{
	const uint8_t *bytes = lj_heap_is(heap, string, LJ_STRING) ?
				       window_peek(heap->window, string + heap->layout->string_data,
						   strlen(text) + 1) :
				       NULL;

	return bytes && !memcmp(bytes, text, strlen(text) + 1);
}

static bool find_roots(struct lj_heap *heap)
{
	for (heap->roots = heap->layout->jit_base; heap->roots < global_size(heap);
	     heap->roots += LJ_REF_SIZE(heap->layout)) {
		heap->mode_name = root_at(heap, METAMETHOD_MODE);
		if (string_is(heap, root_at(heap, 0), "__index") &&
		    string_is(heap, heap->mode_name, "__mode"))
			return true;
	}
	return false;
}

uint64_t lj_heap_string_chains(struct lj_heap *heap, uint64_t *array)
{
	uint64_t count = field(heap, heap->strings + 8, 4) + 1;

	*array = field(heap, heap->strings, 8);
	return is_power_of_two(count) && count >= STRING_CHAINS_MIN && count <= STRING_CHAINS_MAX ?
		       count :
		       0;
}

/* It is the array and mask in which a known string lies where its hash says. */
static bool find_string_table(struct lj_heap *heap)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t hash = window_number(heap->window, heap->mode_name + layout->string_length - 4, 4);

	for (heap->strings = 0; heap->strings < global_size(heap); heap->strings += 8) {
		uint64_t array, count = lj_heap_string_chains(heap, &array);
		uint64_t link = count ? array + hash % count * LJ_REF_SIZE(layout) : 0;

		for (int i = 0; link && i < CHAIN_SEARCHED_MAX; i++) {
			link = lj_heap_ref(heap, link) & ~1ULL;
			if (link == heap->mode_name)
				return true;
		}
	}
	return false;
}

static uint64_t find_c_types(const struct lj_heap *heap)
{
	for (size_t at = heap->layout->jit_base; at < heap->roots;
	     at += LJ_REF_SIZE(heap->layout)) {
		uint64_t state = lj_heap_ref(heap, heap->global + at);

		if (state && window_number(heap->window, state + FFI_GLOBAL, 8) == heap->global &&
		    window_number(heap->window, state + FFI_TYPE_ROOM, 4) - 1 < C_TYPES_MAX)
			return state;
	}
	return 0;
}

/* On a busy VM a list may be changing at the very moment. */
static const char *calibrate(struct lj_heap *heap)
{
	uint64_t first = lj_heap_ref(heap, heap->global + heap->objects);
	uint64_t type = window_number(heap->window, first + LJ_OBJECT_TYPE(heap->layout), 1);

	if (type <= LJ_STRING || type > LJ_USERDATA)
		return "list of objects";
	if (!find_roots(heap))
		return "roots";
	heap->c_types = find_c_types(heap);
	return find_string_table(heap) ? NULL : "string table";
}

bool lj_heap_open(struct lj_heap *heap, const struct lj_view *lua, uint64_t global, GError **error)
{
	const char *missing;

	*heap = (struct lj_heap){
		.lua = lua,
		.layout = lua->layout,
		.window = window_new(lua->process),
		.global = global,
		.main_thread = global - lua->layout->main_to_global,
		.objects = lua->build->heap_size + LJ_COLLECTOR_OBJECTS(lua->layout),
		.finalizable = lua->build->heap_size + LJ_COLLECTOR_FINALIZABLE(lua->layout),
		.c_sizes = g_new0(uint32_t, C_TYPES_MAX),
		.weaknesses = g_hash_table_new(NULL, NULL),
	};
	for (int attempt = 1; (missing = calibrate(heap)) && attempt < ATTEMPTS; attempt++) {
		window_free(heap->window);
		heap->window = window_new(lua->process);
		g_usleep(1000);
	}
	return !missing ||
	       fail(error,
		    "cannot find the %s of the VM in process %d. Try again, and if it is still running, report this with the output of vmtop doctor -p %d",
		    missing, lua->process->pid, lua->process->pid);
}

void lj_heap_close(struct lj_heap *heap)
{
	window_free(heap->window);
	g_free(heap->c_sizes);
	g_hash_table_unref(heap->weaknesses);
}

bool lj_heap_total(const struct lj_heap *heap, uint64_t *total)
{
	const struct process *process = heap->lua->process;
	uint8_t type;

	*total = 0;
	return process_read(process, total, heap->global + heap->lua->build->heap_size,
			    LJ_REF_SIZE(heap->layout)) &&
	       process_read(process, &type, heap->mode_name + LJ_OBJECT_TYPE(heap->layout), 1) &&
	       type == LJ_STRING;
}

static void add_root(const struct lj_heap *heap, GArray *roots, const char *name, uint64_t object,
		     enum lj_type type)
{
	struct lj_root root = { name, object, type };

	if (name && lj_heap_is(heap, object, type))
		g_array_append_val(roots, root);
}

/* Older builds keep the finalizers here, before the table that all of them do. */
static unsigned int ffi_table_count(const struct lj_heap *heap)
{
	uint64_t second = window_number(heap->window, heap->c_types + FFI_TABLES + 8, 8);

	return lj_heap_is(heap, second, LJ_TABLE) ? 2 : 1;
}

static void add_inner_roots(struct lj_heap *heap, GArray *roots)
{
	static const char *const metatables[LJ_NUMBER + 1] = {
		[LJ_NIL] = "getmetatable(nil)",
		[LJ_FALSE] = "getmetatable(false)",
		[LJ_TRUE] = "getmetatable(true)",
		[LJ_LIGHT_USERDATA] = "light userdata metatable",
		[LJ_STRING] = "getmetatable(\"\")",
		[LJ_THREAD] = "coroutine metatable",
		[LJ_FUNCTION] = "function metatable",
		[LJ_CDATA] = "cdata metatable",
		[LJ_NUMBER] = "getmetatable(0)",
	};
	unsigned int tables = heap->c_types ? ffi_table_count(heap) : 0;
	size_t at = 0;

	while (at < METAMETHODS_MAX && lj_heap_is(heap, root_at(heap, at), LJ_STRING))
		at++;
	for (size_t type = 0; type < G_N_ELEMENTS(metatables); type++)
		add_root(heap, roots, metatables[type], root_at(heap, at++), LJ_TABLE);
	add_root(heap, roots, "io.input()", root_at(heap, at++), LJ_USERDATA);
	add_root(heap, roots, "io.output()", root_at(heap, at++), LJ_USERDATA);
	add_root(heap, roots, "ffi finalizers", root_at(heap, at), LJ_TABLE);
	for (size_t i = 0; i < tables; i++)
		add_root(heap, roots,
			 i + 1 < tables ? "ffi finalizers" : "ffi callbacks and metatypes",
			 window_number(heap->window, heap->c_types + FFI_TABLES + 8 * i, 8),
			 LJ_TABLE);
}

GArray *lj_heap_roots(struct lj_heap *heap)
{
	const struct lj_layout *layout = heap->layout;
	GArray *roots = g_array_new(FALSE, FALSE, sizeof(struct lj_root));
	uint64_t registry = lj_value_as(layout, field(heap, layout->registry, 8), LJ_TABLE);
	uint64_t modules = lj_table_field(heap->lua, registry, "_LOADED");

	add_root(heap, roots, "package.loaded", lj_value_as(layout, modules, LJ_TABLE), LJ_TABLE);
	add_root(heap, roots, "_G",
		 lj_heap_ref(heap, heap->main_thread + LJ_THREAD_ENVIRONMENT(layout)), LJ_TABLE);
	add_root(heap, roots, "registry", registry, LJ_TABLE);
	add_inner_roots(heap, roots);
	add_root(heap, roots, "main thread", heap->main_thread, LJ_THREAD);
	/* The newest builds have one, after the registry. */
	add_root(heap, roots, "finalizer thread",
		 lj_heap_ref(heap, heap->global + layout->registry + 8), LJ_THREAD);
	return roots;
}

uint64_t lj_heap_traces(struct lj_heap *heap, uint64_t *array)
{
	size_t traces = heap->lua->build->traces;

	*array = traces ? field(heap, traces, 8) : 0;
	return *array ? MIN(field(heap, traces + TRACES_CAPACITY, 4), LJ_TRACES_MAX) : 0;
}

/* It has a cursor, an end and a start, of either width. Its size is a power of two. */
static uint64_t scratch_size(const struct lj_heap *heap)
{
	for (size_t width = 8; width >= LJ_REF_SIZE(heap->layout); width /= 2) {
		for (size_t at = (heap->finalizable + 8) & ~7U; at < heap->layout->cur_l;
		     at += width) {
			uint64_t cursor = field(heap, at, width),
				 end = field(heap, at + width, width);
			uint64_t start = field(heap, at + 2 * width, width);

			if (start % 8 == 0 && cursor - start <= INT32_MAX &&
			    end - start >= SCRATCH_MIN && is_power_of_two(end - start) &&
			    window_peek(heap->window, start, 1) &&
			    window_peek(heap->window, end - 1, 1))
				return end - start;
		}
	}
	return 0;
}

static uint64_t c_types_size(const struct lj_heap *heap)
{
	uint64_t rest = FFI_TABLES + 8 * ffi_table_count(heap);

	return rest + FFI_REST_SIZE +
	       window_number(heap->window, heap->c_types + FFI_TYPE_ROOM, 4) *
		       C_TYPE_SIZE(heap->layout) +
	       MIN(window_number(heap->window, heap->c_types + rest + FFI_CALLBACK_ROOM, 4),
		   C_TYPES_MAX) *
		       2;
}

/* Buffers whose fields do not look right are left unattributed. */
static uint64_t compiler_size(struct lj_heap *heap)
{
	long traces = heap->lua->build->traces;
	uint64_t array, size = lj_heap_traces(heap, &array) * LJ_REF_SIZE(heap->layout);
	uint64_t top = field(heap, traces + COMPILER_IR_TOP, 4);
	uint64_t bottom = field(heap, traces + COMPILER_IR_BOTTOM, 4);
	uint64_t snapshots = field(heap, traces + COMPILER_SNAPSHOT_ROOM, 4);
	uint64_t map = field(heap, traces + COMPILER_MAP_ROOM, 4);

	if (!size || bottom > IR_FIRST || top < IR_FIRST || !is_power_of_two(top - bottom) ||
	    top > 4UL * IR_FIRST || snapshots > UINT16_MAX || map > 1 << 24)
		return size;
	return size + (top - bottom) * 8 + snapshots * (heap->snapshot_size ?: 12) + map * 4;
}

uint64_t lj_heap_overhead(struct lj_heap *heap, enum lj_overhead kind)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t array;

	switch (kind) {
	case LJ_OWN_STATE:
		return (layout->anchor + 8 + 4UL * BUILTINS_IN_ASSEMBLER + 7) & ~7UL;
	case LJ_OWN_STRING_TABLE:
		return lj_heap_string_chains(heap, &array) * LJ_REF_SIZE(layout);
	case LJ_OWN_SCRATCH:
		return scratch_size(heap);
	case LJ_OWN_C_TYPES:
		return heap->c_types ? c_types_size(heap) : 0;
	default:
		return compiler_size(heap);
	}
}

static uint32_t read_c_size(const struct lj_heap *heap, uint32_t id)
{
	for (int depth = 0; depth < C_ATTRIBUTES_MAX; depth++) {
		uint64_t types = window_number(heap->window, heap->c_types, 8), type;
		uint32_t info;

		if (id >= window_number(heap->window, heap->c_types + FFI_TYPE_COUNT, 4))
			break;
		type = window_number(heap->window, types + (uint64_t)id * C_TYPE_SIZE(heap->layout),
				     8);
		info = type;
		if (C_TYPE_KIND(info) != C_TYPE_ATTRIBUTE)
			return C_TYPE_KIND(info) <= C_TYPE_LAST_SIZED ? type >> 32 :
									sizeof(uint64_t);
		id = C_TYPE_CHILD(info);
	}
	return UINT32_MAX;
}

bool lj_heap_c_size(struct lj_heap *heap, uint16_t id, uint32_t *size)
{
	if (!heap->c_sizes[id] && heap->c_types)
		heap->c_sizes[id] = read_c_size(heap, id) + 1;
	*size = heap->c_sizes[id] - 1;
	return heap->c_sizes[id];
}
