// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/stack/coroutines.h"

#include "runtime/luajit/collector.h"
#include "runtime/luajit/stack/stack.h"

#include <string.h>

#define LJ_STATUS_YIELDED 1
#define ATTEMPTS 3

struct search {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	GHashTable *seen;
	coroutine_visitor *visit;
	void *client;
	struct vmtop_probe probe;
	struct sample sample;
};

static uint64_t field(const uint8_t *thread, size_t offset)
{
	return lj_load(thread + offset);
}

/* A thread that is not running has stored its base, so it is named as if it were in a C call. */
static void name_stack(struct search *search, uint64_t address, uint64_t stack, uint64_t base)
{
	struct vmtop_record *record = &search->probe.record;
	struct lj_thread *thread = &record->lua.threads[0];

	vmtop_begin(record);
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

/* Until it is first resumed, a coroutine holds nothing but its function. */
static bool name_new(struct search *search, uint64_t base, uint64_t top)
{
	const struct lj_view *lua = search->lua;
	struct lj_frame frame = { .function = lj_value_as(lua->layout,
							  memory_number(lua->memory, base, 8),
							  LJ_FUNCTION) };
	const struct lj_proto *proto =
		top == base + 8 && lj_read_function(lua->memory, lua->layout, &frame) &&
				frame.proto ?
			lj_proto_at(lua, frame.proto) :
			NULL;

	if (!proto)
		return false;
	search->sample.labels = (struct labels){};
	search->sample.frame_count = 1;
	search->sample.frames[0] = (struct sample_frame){ proto->function, proto->function.line };
	return true;
}

/* Returns its kind, or -1 for one that has ended, is running or is no thread any more. */
static int name_thread(struct search *search, uint64_t address, const uint8_t *thread)
{
	const struct lj_layout *layout = search->lua->layout;
	uint64_t stack = lj_ref(layout, field(thread, LJ_THREAD_STACK(layout)));
	uint64_t base = field(thread, LJ_THREAD_BASE(layout));
	bool is_empty = base == stack + LJ_FRAME_HEADER(layout);
	bool is_entered = field(thread, LJ_THREAD_CFRAME(layout));
	uint8_t status = thread[LJ_THREAD_STATUS(layout)];
	const struct sample *sample = &search->sample;

	if (thread[LJ_OBJECT_TYPE(layout)] != LJ_THREAD || status > LJ_STATUS_YIELDED ||
	    lj_ref(layout, field(thread, LJ_THREAD_GLOBAL(layout))) != search->vm->config.global ||
	    base - stack > LJ_STACK_MAX)
		return -1;
	if (is_empty)
		return !is_entered &&
				       address !=
					       search->vm->config.global - layout->main_to_global &&
				       name_new(search, base,
						field(thread, LJ_THREAD_TOP(layout))) ?
			       COROUTINE_NEW :
			       -1;
	if (!status && !is_entered)
		return -1;
	name_stack(search, address, stack, base);
	if (status)
		return COROUTINE_SUSPENDED;
	/* A fiber gives way inside a C function. */
	return sample->frame_count && sample->frames[0].function.kind != FUNCTION_SOURCE ?
		       COROUTINE_FIBER :
		       -1;
}

/* It may be resumed at any moment, so its stack counts only if it was the same before and after. */
static void visit_thread(struct search *search, uint64_t address)
{
	const struct lj_view *lua = search->lua;
	size_t first = LJ_THREAD_STATUS(lua->layout), size = LJ_THREAD_SIZE(lua->layout);
	uint8_t before[LJ_PROTO_SIZE_MAX], after[LJ_PROTO_SIZE_MAX];

	if (!g_hash_table_add(search->seen, GSIZE_TO_POINTER(address)))
		return;
	for (int i = 0; i < ATTEMPTS && process_read(lua->process, before, address, size); i++) {
		int kind = name_thread(search, address, before);

		if (kind < 0)
			return;
		if (i + 1 == ATTEMPTS || (!(search->sample.labels.flags & LABEL_INCOMPLETE) &&
					  process_read(lua->process, after, address, size) &&
					  !memcmp(before + first, after + first, size - first)))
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
	for (guint i = 0; i < records->len; i++) {
		const struct vmtop_record *record = records->pdata[i];

		for (guint j = 0; j < MIN(record->lua.thread_count, VMTOP_THREADS_MAX); j++)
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
