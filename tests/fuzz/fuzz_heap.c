// SPDX-License-Identifier: GPL-2.0-only
/* The census of a heap whose memory lies. */
#include "format/json.h"
#include "profile/heap/heap.h"
#include "hostile_process.h"

#define INPUTS_PER_STEP 20

static struct victim {
	const char *program;
	struct process *process;
	unsigned int inputs;
} victims[] = { { "luajit" }, { "tarantool" } };

static void prepare(struct victim *victim)
{
	struct vmtop_registers registers;

	if (!victim->process) {
		victim->process =
			process_open(hostile_start(victim->program, "heap/churn.lua"), NULL);
		g_assert_cmpint(runtime_attach(victim->process, &(struct attach_hints){}, NULL), ==,
				ATTACHED);
	}
	if (victim->inputs++ % INPUTS_PER_STEP == 0)
		hostile_step(victim->process->pid, &registers);
}

static void check(struct heap *heap)
{
	struct heap_vm sum = heap_sum(heap);
	uint64_t typed = 0, held = 0;
	json_auto_t *document = NULL;

	heap_rank(heap);
	for (guint i = 0; i < heap->types->len; i++)
		typed += heap_type_at(heap, i)->bytes;
	for (guint i = 0; i < heap->holders->len; i++) {
		held += heap_holder_at(heap, i)->bytes;
		for (const char *at = heap_holder_at(heap, i)->path; *at; at++)
			g_assert_false(g_ascii_iscntrl(*at));
	}
	g_assert_cmpuint(typed, ==, sum.counted);
	g_assert_cmpuint(held, <=, sum.counted - sum.garbage);
	document = heap_to_json(heap);
	g_assert_cmpuint(json_array_size(json_object_get(document, "holders")), ==,
			 heap->holders->len);
}

/* The first byte picks the process. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(heap_t) heap = heap_new();
	struct victim *victim;

	if (!size)
		return 0;
	victim = &victims[data[0] % G_N_ELEMENTS(victims)];
	prepare(victim);
	hostile_use(data + 1, size - 1);
	if (heap_take(heap, victim->process, NULL))
		check(heap);
	hostile_use(NULL, 0);
	return 0;
}
