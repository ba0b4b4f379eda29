// SPDX-License-Identifier: GPL-2.0-only
/*
 * The stacks of Lua threads that are not running, for vmtop dump. The threads are found on the
 * collector's list of objects, and ../flight/threads.c reads them.
 */
#include "runtime/chain.h"
#include "runtime/luajit/flight/threads.h"
#include "runtime/luajit/nginx.h"
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/tarantool/tarantool.h"

struct search {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	GHashTable *seen, *fiber_names;
	coroutine_visitor *visit;
	void *client;
	struct vmtop_record record;
	struct sample sample;
};

/* Until it is first resumed, a coroutine's stack holds nothing but its function. */
static bool name_new(struct search *search, const struct lj_thread_copy *copy)
{
	const struct lj_view *lua = search->lua;
	uint64_t base = lj_load(copy->state + LJ_THREAD_BASE(lua->layout));
	uint64_t value = memory_number(lua->memory, base, LJ_SLOT_SIZE);
	uint64_t address = lj_closure(lua, lj_value_as(lua->layout, value, LJ_FUNCTION)).proto;
	const struct lj_proto *proto = address ? lj_proto_at(lua, address) : NULL;

	if (!proto ||
	    copy->candidate.thread == search->vm->config.global - lua->layout->main_to_global)
		return false;
	search->sample.labels = (struct labels){};
	search->sample.fiber = NULL;
	search->sample.frame_count = 1;
	search->sample.frames[0] = (struct sample_frame){ proto->function, proto->function.line };
	return true;
}

static void add_resumers(struct search *search, const uint64_t *resumers, int count)
{
	struct lj_thread_copy copies[LJ_THREADS_MAX] = {};
	struct vmtop_record *record = &search->record;

	for (int i = 0; i < count; i++)
		copies[i].candidate.thread = resumers[i];
	lj_threads_read(search->lua, search->vm, copies, count, false);
	for (int i = 0; i < count && !record->lua.lacks_resumer; i++) {
		if (record->lua.thread_count == LJ_THREADS_MAX)
			record->flags |= VMTOP_MORE_THREADS;
		else if (copies[i].has_stack)
			lj_record_add(search->lua, record, &copies[i]);
		else
			record->lua.lacks_resumer = true;
	}
	lj_threads_clear(copies, count);
}

static void name_stack(struct search *search, const struct lj_thread_copy *copy,
		       const uint64_t *resumers, int resumer_count)
{
	lj_record_begin(search->lua, search->vm, &search->record);
	if (copy->has_stack) {
		lj_record_add(search->lua, &search->record, copy);
		add_resumers(search, resumers, resumer_count);
	}
	lj_record_name(search->lua, &search->record, &search->sample);
	search->sample.fiber =
		g_hash_table_lookup(search->fiber_names, GSIZE_TO_POINTER(copy->candidate.thread));
	if (!copy->has_stack)
		sample_add_marker(&search->sample, TORN_FRAME);
}

static void visit_thread(struct search *search, const struct lj_thread_copy *copy)
{
	const struct sample *sample = &search->sample;
	uint64_t address = copy->candidate.thread, resumers[LJ_THREADS_MAX];
	int resumer_count;

	if (copy->status == LJ_NEW && name_new(search, copy))
		search->visit(search->client, address, COROUTINE_NEW, sample);
	if (copy->status != LJ_YIELDED && !copy->has_stack)
		return;
	/* A resumer is shown under its coroutine. */
	resumer_count = nginx_resumers(search->lua, address, resumers);
	if (resumer_count < 0)
		return;
	name_stack(search, copy, resumers, resumer_count);
	if (copy->status == LJ_YIELDED)
		return search->visit(search->client, address, COROUTINE_SUSPENDED, sample);
	/*
	 * It has been entered, and no OS thread is running it. If it is inside a C function, that
	 * has switched to another C stack, as Tarantool's fibers do.
	 */
	if (sample->frame_count && sample->frames[0].function.kind != FUNCTION_SOURCE)
		search->visit(search->client, address, COROUTINE_FIBER, sample);
}

static void visit_threads(struct search *search, const GArray *threads)
{
	for (guint next = 0; next < threads->len;) {
		struct lj_thread_copy copies[LJ_BATCH_MAX];
		size_t count = 0;

		while (count < LJ_BATCH_MAX && next < threads->len) {
			uint64_t address = g_array_index(threads, uint64_t, next++);

			if (g_hash_table_add(search->seen, GSIZE_TO_POINTER(address)))
				copies[count++] = (struct lj_thread_copy){ { address } };
		}
		lj_threads_read(search->lua, search->vm, copies, count, true);
		for (size_t i = 0; i < count; i++)
			visit_thread(search, &copies[i]);
		lj_threads_clear(copies, count);
	}
}

bool luajit_each_coroutine(struct process *process, const GPtrArray *records,
			   coroutine_visitor *visit, void *client)
{
	g_autofree struct search *search = g_new0(struct search, 1);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) fiber_names = fiber_names_by_thread(process);
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	bool all = true;

	search->seen = seen;
	search->fiber_names = fiber_names;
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
		visit_threads(search, threads);
	}
	return all;
}
