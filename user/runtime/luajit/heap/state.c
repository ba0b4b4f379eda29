// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a census needs from global_State (lj_obj.h): the roots, the string table, and the sizes of
 * the VM's own buffers.
 *
 * Forks and versions order global_State differently, and the interpreter's code, from which layout/
 * takes its offsets, does not show these fields. So each is found by searching the structure for a
 * value that only that field can have.
 */
#include "runtime/luajit/heap/heap.h"

#include "base/clock.h"
#include "base/error.h"
#include "runtime/luajit/ctype.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/trace/shape.h"
#include "runtime/luajit/trace/trace.h"

#include <string.h>

#define STRING_CHAINS_MIN 256	    /* LJ_MIN_STRTAB, lj_def.h */
#define STRING_CHAINS_MAX (1 << 26) /* LJ_MAX_STRTAB, lj_def.h */
#define SCRATCH_MIN 32		    /* LJ_MIN_SBUF, lj_def.h */
#define FAST_FUNCTIONS 57	    /* GG_NUM_ASMFF, lj_dispatch.h */
#define METAMETHODS_MAX 32	    /* more than MM__MAX, which depends on the build's options */

#define CHAIN_SEARCHED_MAX 4096
#define ATTEMPTS 20

/*
 * Fields of jit_State (lj_jit.h), as offsetof(field) - offsetof(trace). Calibration finds trace,
 * and these distances are the same in every fork, with or without GC64.
 */
#define JIT_IRTOPLIM (-48)
#define JIT_IRBOTLIM (-44)
#define JIT_SIZESNAP (-36)
#define JIT_SIZESNAPMAP (-16)
#define SNAPSHOT_SIZE 12 /* sizeof(SnapShot), assumed if no trace has shown it */

static uint64_t field(const struct lj_heap *heap, size_t offset, size_t size)
{
	return window_number(heap->window, heap->global + offset, size);
}

static uint64_t root_at(const struct lj_heap *heap, size_t index)
{
	return lj_heap_ref(heap, heap->global + heap->roots + index * LJ_REF_SIZE(heap->layout));
}

/* In GG_State, g is followed by J, or without a JIT compiler by dispatch[] (lj_dispatch.h). */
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
	return lj_heap_is(heap, string, LJ_STRING) &&
	       lj_string_is(heap->lua->memory, heap->layout, string, text, strlen(text));
}

/* gcroot[] comes after jit_base, and starts with the metamethods' names in the order of MMDEF. */
static bool find_roots(struct lj_heap *heap)
{
	for (heap->roots = heap->layout->jit_base; heap->roots < global_size(heap);
	     heap->roots += LJ_REF_SIZE(heap->layout)) {
		heap->mode_name = root_at(heap, LJ_METAMETHOD_MODE);
		if (string_is(heap, root_at(heap, 0), "__index") &&
		    string_is(heap, heap->mode_name, "__mode"))
			return true;
	}
	return false;
}

uint64_t lj_heap_string_chains(struct lj_heap *heap, uint64_t *array)
{
	uint64_t count = field(heap, heap->strings + 8, 4) + 1; /* str.mask follows str.tab */

	*array = field(heap, heap->strings, 8);
	if (!is_power_of_two(count) || count < STRING_CHAINS_MIN || count > STRING_CHAINS_MAX)
		return 0;
	return count;
}

/*
 * The string table is the pointer and mask under which "__mode" is on the chain that its hash
 * selects. GCstr.hash lies just before GCstr.len, and nextgc is an object's first field.
 */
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

/* Returns the name of what could not be found, or NULL. */
static const char *calibrate(struct lj_heap *heap)
{
	uint64_t first = lj_heap_ref(heap, heap->global + heap->objects);
	uint64_t type = window_number(heap->window, first + LJ_OBJECT_TYPE(heap->layout), 1);

	/* The head of gc.root can be any object but a string. */
	if (type <= LJ_STRING || type > LJ_USERDATA)
		return "list of objects";
	if (!find_roots(heap))
		return "roots";
	return find_string_table(heap) ? NULL : "string table";
}

bool lj_heap_open(struct lj_heap *heap, const struct lj_view *lua, const struct lj_vm *vm,
		  GError **error)
{
	const char *missing;

	*heap = (struct lj_heap){
		.lua = lua,
		.vm = vm,
		.layout = lua->layout,
		.window = window_new(lua->process),
		.global = vm->config.global,
		.main_thread = vm->config.global - lua->layout->main_to_global,
		.objects = lua->build->heap_size + LJ_COLLECTOR_OBJECTS(lua->layout),
		.finalizable = lua->build->heap_size + LJ_COLLECTOR_FINALIZABLE(lua->layout),
		.c_sizes = g_new0(uint32_t, CTYPES_MAX),
		.weak_modes = g_hash_table_new(NULL, NULL),
	};
	/* On a busy VM a list may be changing at the very moment that it is read. */
	for (int attempt = 1; (missing = calibrate(heap)) && attempt < ATTEMPTS; attempt++) {
		g_free(heap->window);
		heap->window = window_new(lua->process);
		sleep_ns(NSEC_PER_MSEC);
	}
	return !missing ||
	       fail(error,
		    "cannot find the %s of the VM in process %d. Try again, and if it is still running, report this with the output of vmtop doctor -p %d",
		    missing, lua->process->pid, lua->process->pid);
}

void lj_heap_close(struct lj_heap *heap)
{
	g_free(heap->window);
	g_free(heap->c_sizes);
	g_hash_table_unref(heap->weak_modes);
}

bool lj_heap_total(const struct lj_heap *heap, uint64_t *total)
{
	const struct process *process = heap->lua->process;
	uint8_t type;

	*total = 0;
	/* "__mode" is a fixed string, so it is freed only by lua_close(). */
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

/* Adds gcroot[], in the order of GCRootID (lj_obj.h), and the tables of CTState. */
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
	struct ctypes types;
	size_t at = 0;

	while (at < METAMETHODS_MAX && lj_heap_is(heap, root_at(heap, at), LJ_STRING))
		at++;
	for (size_t type = 0; type < G_N_ELEMENTS(metatables); type++)
		add_root(heap, roots, metatables[type], root_at(heap, at++), LJ_TABLE);
	add_root(heap, roots, "io.input()", root_at(heap, at++), LJ_USERDATA);
	add_root(heap, roots, "io.output()", root_at(heap, at++), LJ_USERDATA);
	add_root(heap, roots, "ffi finalizers", root_at(heap, at), LJ_TABLE);
	ctypes_find(&types, heap->lua, heap->vm);
	add_root(heap, roots, "ffi finalizers", types.finalizers, LJ_TABLE);
	add_root(heap, roots, "ffi callbacks and metatypes", types.metatables, LJ_TABLE);
}

GArray *lj_heap_roots(struct lj_heap *heap)
{
	const struct lj_layout *layout = heap->layout;
	GArray *roots = g_array_new(FALSE, FALSE, sizeof(struct lj_root));
	uint64_t registry = lj_value_as(layout, field(heap, layout->registry, 8), LJ_TABLE);
	uint64_t modules = lj_table_object(heap->lua, registry, LJ_MODULES_KEY, LJ_TABLE);

	add_root(heap, roots, "package.loaded", modules, LJ_TABLE);
	add_root(heap, roots, "_G",
		 lj_heap_ref(heap, heap->main_thread + LJ_THREAD_ENVIRONMENT(layout)), LJ_TABLE);
	add_root(heap, roots, "registry", registry, LJ_TABLE);
	add_inner_roots(heap, roots);
	add_root(heap, roots, "main thread", heap->main_thread, LJ_THREAD);
	/* vmthref follows registrytv in the builds that have it. In others this is no thread. */
	add_root(heap, roots, "finalizer thread",
		 lj_heap_ref(heap, heap->global + layout->registry + 8), LJ_THREAD);
	return roots;
}

/*
 * tmpbuf is an SBuf between gc and cur_L. That starts with three pointers: the write position, the
 * end and the start. In older builds they are MRefs, which without GC64 have 32 bits. buf_grow()
 * (lj_buf.c) only ever doubles the size, from LJ_MIN_SBUF.
 */
static uint64_t scratch_size(const struct lj_heap *heap)
{
	for (size_t width = 8; width >= LJ_REF_SIZE(heap->layout); width /= 2) {
		for (size_t at = (heap->finalizable + 8) & ~7U; at < heap->layout->cur_l;
		     at += width) {
			uint64_t cursor = field(heap, at, width);
			uint64_t end = field(heap, at + width, width);
			uint64_t start = field(heap, at + 2 * width, width), size = end - start;

			if (start % 8 || cursor - start > INT32_MAX)
				continue;
			if (size < SCRATCH_MIN || !is_power_of_two(size))
				continue;
			if (window_peek(heap->window, start, 1) &&
			    window_peek(heap->window, end - 1, 1))
				return size;
		}
	}
	return 0;
}

/*
 * What lj_trace_freestate() (lj_trace.c) frees: trace[], irbuf[], snapbuf[] and snapmapbuf[]. If
 * the sizes of the last three are implausible, they are left unattributed.
 */
static uint64_t compiler_size(struct lj_heap *heap)
{
	long traces = heap->lua->build->traces;
	uint64_t capacity = lj_traces_capacity(heap->lua, heap->vm->traces);
	uint64_t size = capacity * LJ_REF_SIZE(heap->layout);
	uint64_t top = field(heap, traces + JIT_IRTOPLIM, 4);
	uint64_t bottom = field(heap, traces + JIT_IRBOTLIM, 4);
	uint64_t snapshots = field(heap, traces + JIT_SIZESNAP, 4);
	uint64_t map = field(heap, traces + JIT_SIZESNAPMAP, 4);

	if (!size)
		return 0;
	/* The IR buffer spans REF_BIAS, and grows by doubling (lj_ir.c). */
	if (bottom > IR_FIRST || top < IR_FIRST || top > 4UL * IR_FIRST)
		return size;
	if (!is_power_of_two(top - bottom) || snapshots > UINT16_MAX || map > 1 << 24)
		return size;
	return size + (top - bottom) * sizeof(struct raw_instruction) +
	       snapshots * (heap->snapshot_size ?: SNAPSHOT_SIZE) + map * sizeof(uint32_t);
}

/* These are what close_state() (lj_state.c) frees after the objects. */
void lj_heap_overheads(struct lj_heap *heap, struct heap_type parts[LJ_OVERHEADS])
{
	/* GG_State from g on. The anchor is the last slot of dispatch[], and only bcff[] follows. */
	uint64_t state = VMTOP_PADDED(heap->layout->anchor + 8 + 4UL * FAST_FUNCTIONS);
	uint64_t array, chains = lj_heap_string_chains(heap, &array);
	struct ctypes types;

	ctypes_find(&types, heap->lua, heap->vm);
	parts[0] = (struct heap_type){ "VM state", 1, state };
	parts[1] = (struct heap_type){ "string table", 1, chains * LJ_REF_SIZE(heap->layout) };
	parts[2] = (struct heap_type){ "scratch buffer", 1, scratch_size(heap) };
	parts[3] = (struct heap_type){ "C types", 1, ctypes_bytes(&types) };
	parts[4] = (struct heap_type){ "compiler", 1, compiler_size(heap) };
}

/*
 * The size that lj_cdata_free() uses: ctype_raw() skips attributes, and a type that has no size,
 * such as a function, is held as a pointer. The table of types may grow and move during a census,
 * so it is found afresh for each new id.
 */
bool lj_heap_c_size(struct lj_heap *heap, uint16_t id, uint32_t *size)
{
	if (!heap->c_sizes[id]) {
		const struct lj_view *now = LJ_VIEW(MEMORY_LIVE(heap->lua->process, NULL));
		struct ctypes types;
		struct ctype type;

		ctypes_find(&types, now, heap->vm);
		type = ctype_get(&types, id);
		if (type.kind == CTYPE_INVALID || type.kind == CTYPE_ATTRIBUTE)
			return false;
		/* CTYPE_ENUM is CT_HASSIZE, the last kind that has a size. */
		heap->c_sizes[id] = 1 + (type.kind <= CTYPE_ENUM ? type.size : sizeof(uint64_t));
	}
	*size = heap->c_sizes[id] - 1;
	return heap->c_sizes[id];
}
