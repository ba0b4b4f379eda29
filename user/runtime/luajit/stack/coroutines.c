// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stacks of Lua threads that are not running, for vmtop dump. The threads are found on the
 * collector's list of objects. For each, a record is made up, and named as a sample is.
 */
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/stack/stack.h"

#include <string.h>

#define LJ_STATUS_YIELDED 1 /* LUA_YIELD in lua.h; higher values of lua_State.status are errors */
#define THREAD_SIZE_MAX 88  /* LJ_THREAD_SIZE() with GC64 */
#define ATTEMPTS 3
#define NOT_SHOWN (-1)

struct search {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	GHashTable *seen;
	coroutine_visitor *visit;
	void *client;
	struct vmtop_probe probe;
	struct sample sample;
};

/* A thread that is not running has stored its base, so it is named as if it were in a C call. */
static void name_stack(struct search *search, uint64_t address, uint64_t stack, uint64_t base)
{
	struct vmtop_record *record = &search->probe.record;
	struct lj_thread *thread = &record->lua.threads[0];

	vmtop_begin(record, VMTOP_LUAJIT);
	record->time_ns = search->lua->memory->moment_ns;
	record->state = VMTOP_C;
	record->flags = VMTOP_NO_REGISTERS;
	record->lua = (struct lj_capture){ .vm = search->vm->config, .thread_count = 1 };
	*thread = (struct lj_thread){ .address = address,
				      .base = base,
				      .bottom = stack + LJ_FRAME_HEADER(search->lua->layout),
				      .low = stack,
				      .high = base };
	search->probe.reader = MEMORY_LIVE(search->lua->process, NULL);
	lj_copy_stack(&search->probe, thread, base, VMTOP_RANGE_MAX);
	runtime_name(search->lua->process, record, &search->sample);
}

/* Until it is first resumed, a coroutine's stack holds nothing but its function. */
static bool name_new(struct search *search, uint64_t base, uint64_t top)
{
	const struct lj_view *lua = search->lua;
	uint64_t value = memory_number(lua->memory, base, LJ_SLOT_SIZE);
	uint64_t address = lj_closure(lua, lj_value_as(lua->layout, value, LJ_FUNCTION)).proto;
	const struct lj_proto *proto;

	if (top != base + LJ_SLOT_SIZE || !address)
		return false;
	proto = lj_proto_at(lua, address);
	if (!proto)
		return false;
	search->sample.labels = (struct labels){};
	search->sample.frame_count = 1;
	search->sample.frames[0] = (struct sample_frame){ proto->function, proto->function.line };
	return true;
}

/*
 * Names a copy of a lua_State and returns its enum coroutine_kind, or NOT_SHOWN if it has ended, is
 * running or has been freed. The cases are those of coroutine_status in lib_base.c.
 */
static int name_thread(struct search *search, uint64_t address, const uint8_t *thread)
{
	const struct lj_layout *layout = search->lua->layout;
	uint64_t global = lj_ref(layout, lj_load(thread + LJ_THREAD_GLOBAL(layout)));
	uint64_t stack = lj_ref(layout, lj_load(thread + LJ_THREAD_STACK(layout)));
	uint64_t base = lj_load(thread + LJ_THREAD_BASE(layout));
	uint64_t top = lj_load(thread + LJ_THREAD_TOP(layout));
	bool has_cframe = lj_load(thread + LJ_THREAD_CFRAME(layout));
	uint8_t status = thread[LJ_THREAD_STATUS(layout)];
	const struct sample *sample = &search->sample;

	if (thread[LJ_OBJECT_TYPE(layout)] != LJ_THREAD || global != search->vm->config.global)
		return NOT_SHOWN;
	if (status > LJ_STATUS_YIELDED || base - stack > LJ_STACK_MAX)
		return NOT_SHOWN;
	if (base == stack + LJ_FRAME_HEADER(layout)) {
		if (has_cframe || address == global - layout->main_to_global)
			return NOT_SHOWN;
		return name_new(search, base, top) ? COROUTINE_NEW : NOT_SHOWN;
	}
	if (!status && !has_cframe)
		return NOT_SHOWN;
	name_stack(search, address, stack, base);
	if (status == LJ_STATUS_YIELDED)
		return COROUTINE_SUSPENDED;
	/*
	 * It has been entered, and no OS thread is running it. If it is inside a C function, that
	 * has switched to another C stack, as Tarantool's fibers do.
	 */
	if (sample->frame_count && sample->frames[0].function.kind != FUNCTION_SOURCE)
		return COROUTINE_FIBER;
	return NOT_SHOWN;
}

/*
 * A thread may be resumed at any moment. So it is read again, a few times at most, until its stack
 * is complete and its lua_State is the same before and after. The fields ahead of lua_State.status
 * are left out of that comparison, because the collector changes them.
 */
static void visit_thread(struct search *search, uint64_t address)
{
	const struct lj_view *lua = search->lua;
	size_t first = LJ_THREAD_STATUS(lua->layout), size = LJ_THREAD_SIZE(lua->layout);
	uint8_t before[THREAD_SIZE_MAX], after[THREAD_SIZE_MAX];

	if (!g_hash_table_add(search->seen, GSIZE_TO_POINTER(address)))
		return;
	for (int i = 0; i < ATTEMPTS && process_read(lua->process, before, address, size); i++) {
		int kind = name_thread(search, address, before);
		bool is_stable;

		if (kind == NOT_SHOWN)
			return;
		is_stable = !(search->sample.labels.flags & LABEL_INCOMPLETE) &&
			    process_read(lua->process, after, address, size) &&
			    !memcmp(before + first, after + first, size - first);
		if (is_stable || i + 1 == ATTEMPTS)
			return search->visit(search->client, address, kind, &search->sample);
	}
}

bool luajit_each_coroutine(struct process *process, const GPtrArray *records,
			   coroutine_visitor *visit, void *client)
{
	g_autofree struct search *search = g_new0(struct search, 1);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	bool all = true;

	search->seen = seen;
	search->visit = visit;
	search->client = client;
	for_each_pointer(const struct vmtop_record, record, records) {
		for (guint j = 0; j < MIN(record->lua.thread_count, LJ_THREADS_MAX); j++)
			g_hash_table_add(seen, GSIZE_TO_POINTER(record->lua.threads[j].address));
	}
	for (guint i = 0; i < lua->state->vms->len; i++) {
		bool is_whole;
		g_autoptr(GArray) threads = lj_objects(lua, lj_vm_at(lua, i), LJ_THREAD, &is_whole);

		all &= is_whole;
		search->lua = LJ_VIEW(MEMORY_NOW(process));
		search->vm = lj_vm_at(lua, i);
		for (guint j = 0; j < threads->len; j++)
			visit_thread(search, g_array_index(threads, uint64_t, j));
	}
	return all;
}
