// SPDX-License-Identifier: GPL-2.0-only
#include "session/heap_peak.h"

#include "base/error.h"
#include "session/interrupt.h"
#include "session/launch.h"

#include <string.h>

#define STEP_US 10000
#define REST_NS (100 * NSEC_PER_MSEC) /* between censuses, besides the time that one took */
#define IDLE_NS NSEC_PER_SEC
#define IDLE_CPU_NS (2 * NSEC_PER_MSEC) /* an event loop's timers take this much */
#define MARGIN_SHARE 16 /* the heap is read again if it may hold one part in this more */

struct vigil {
	struct process_set *processes;
	struct heap *heap;
	uint64_t size; /* of what that names */
	uint64_t cpu_ns, busy_ns;
	uint64_t rest_until_ns;
	GError *error;
};

static uint64_t heap_size(const GPtrArray *members)
{
	uint64_t sum = 0, size;

	for (guint i = 0; i < members->len; i++) {
		struct process *process = ((struct member *)members->pdata[i])->process;

		if (process->runtime->gauge &&
		    process->runtime->gauge(process, GAUGE_HEAP_BYTES, &size))
			sum += size;
	}
	return sum;
}

/* Garbage does not count, nor what the end of the program took away before it had a name. */
static uint64_t named_bytes(const struct heap *heap)
{
	uint64_t bytes = 0;

	for (guint i = 0; i < heap->holders->len; i++)
		if (!strstr(heap_holder_at(heap, i)->path, HEAP_LOST_STEP))
			bytes += heap_holder_at(heap, i)->bytes;
	return bytes;
}

static void take(struct vigil *vigil, const GPtrArray *members, bool is_last)
{
	g_autoptr(heap_t) heap = heap_new();
	uint64_t began = monotonic_ns();

	g_clear_error(&vigil->error);
	for (guint i = 0; i < members->len; i++)
		heap_take(heap, ((struct member *)members->pdata[i])->process,
			  vigil->error ? NULL : &vigil->error);
	vigil->rest_until_ns = 2 * monotonic_ns() - began + REST_NS;
	if (!heap->vms->len)
		return;
	if (vigil->heap &&
	    (vigil->error || (!is_last && named_bytes(heap) < named_bytes(vigil->heap))))
		return;
	heap_free(vigil->heap);
	vigil->heap = g_steal_pointer(&heap);
	vigil->size = named_bytes(vigil->heap);
}

static bool is_idle(struct vigil *vigil, const GPtrArray *members)
{
	uint64_t cpu_ns = 0;

	for (guint i = 0; i < members->len; i++)
		cpu_ns += process_cpu_ns(((struct member *)members->pdata[i])->process);
	if (!cpu_ns || cpu_ns - vigil->cpu_ns > IDLE_CPU_NS) {
		vigil->cpu_ns = cpu_ns;
		vigil->busy_ns = monotonic_ns();
	}
	return monotonic_ns() - vigil->busy_ns > IDLE_NS;
}

/* Returns whether to go on. */
static bool look(struct vigil *vigil, uint64_t deadline_ns, bool ends_when_idle)
{
	g_autoptr(GPtrArray) members = process_set_attached(vigil->processes);
	bool is_last = monotonic_ns() >= deadline_ns || (is_idle(vigil, members) && ends_when_idle);

	if (is_last || (monotonic_ns() >= vigil->rest_until_ns &&
			heap_size(members) >= vigil->size + vigil->size / MARGIN_SHARE))
		take(vigil, members, is_last);
	for (guint i = 0; i < members->len; i++)
		if (((struct member *)members->pdata[i])->process->runtime->take_heap)
			return !is_last;
	return !is_last && (!members->len || vigil->heap);
}

static gboolean interrupt(void *is_interrupted)
{
	*(bool *)is_interrupted = true;
	return G_SOURCE_CONTINUE;
}

struct heap *heap_of_command(struct oneshot *oneshot, double seconds, GError **error)
{
	uint64_t deadline_ns =
		monotonic_ns() + (uint64_t)((seconds ?: HEAP_COMMAND_SECONDS) * NSEC_PER_SEC);
	struct vigil vigil = { .processes = oneshot->processes };
	bool is_interrupted = false;

	interrupt_catch(interrupt, &is_interrupted);
	while (look(&vigil, deadline_ns, !seconds) && !is_interrupted &&
	       process_set_is_alive(vigil.processes)) {
		g_usleep(STEP_US);
		for (int i = 0; i < 64 && g_main_context_iteration(NULL, FALSE); i++)
			;
		launch_reap(oneshot->launch);
		process_set_discover(vigil.processes, false);
		process_set_visit(vigil.processes);
	}
	interrupt_release();
	if (vigil.heap)
		g_clear_error(&vigil.error);
	else if (vigil.error)
		g_propagate_error(error, vigil.error);
	else
		(void)fail(error, "%s ended before vmtop could read its heap: give it more to do",
			   vigil.processes->target->command[0]);
	return vigil.heap;
}
