// SPDX-License-Identifier: GPL-2.0-only
/*
 * The heap census of a launched command. The command may end at any moment and take its heap with
 * it, so a census is taken whenever the heap has grown, and the largest is kept.
 */
#include "session/oneshot.h"

#include "base/error.h"

#include <string.h>

/* Reading the heap's size is cheap, and a short command's heap may peak within a few steps. */
#define STEP_NS (10 * NSEC_PER_MSEC)

/* Censuses take at most one part in this many of the time, with a further rest after each. */
#define CENSUS_SHARE 2
#define REST_NS (100 * NSEC_PER_MSEC)

/* A command is idle once it has used no more CPU in a second than an event loop's timers do. */
#define IDLE_NS NSEC_PER_SEC
#define IDLE_CPU_NS (2 * NSEC_PER_MSEC)

/* A new census is worth taking once the heap exceeds the best one by one part in this many. */
#define MARGIN_SHARE 16

struct peak_search {
	uint64_t deadline_ns;
	bool ends_when_idle, is_interrupted;
	struct heap *heap;
	uint64_t size; /* named_bytes() of that heap */
	uint64_t cpu_ns, busy_ns;
	struct throttle census;
	GError *error;
};

static uint64_t heap_size(const GPtrArray *members)
{
	uint64_t sum = 0, size;

	for_each_pointer(struct member, member, members) {
		struct process *process = member->process;

		if (process->runtime->gauge &&
		    process->runtime->gauge(process, GAUGE_HEAP_BYTES, &size))
			sum += size;
	}
	return sum;
}

/* Leaves out garbage, and objects that the ending program freed before their path was read. */
static uint64_t named_bytes(const struct heap *heap)
{
	uint64_t bytes = 0;

	for (guint i = 0; i < heap->holders->len; i++)
		if (!strstr(heap_holder_at(heap, i)->path, HEAP_LOST_STEP))
			bytes += heap_holder_at(heap, i)->bytes;
	return bytes;
}

static void take(struct peak_search *search, const GPtrArray *members, bool is_last)
{
	g_autoptr(heap_t) heap = heap_new();

	throttle_begin(&search->census);
	g_clear_error(&search->error);
	for_each_pointer(struct member, member, members)
		heap_take(heap, member->process, search->error ? NULL : &search->error);
	throttle_end(&search->census);
	if (!heap->vms->len)
		return;
	if (search->heap &&
	    (search->error || (!is_last && named_bytes(heap) < named_bytes(search->heap))))
		return;
	heap_free(search->heap);
	search->heap = g_steal_pointer(&heap);
	search->size = named_bytes(search->heap);
}

static bool is_idle(struct peak_search *search, const GPtrArray *members)
{
	uint64_t cpu_ns = 0;

	for_each_pointer(struct member, member, members)
		cpu_ns += process_cpu_ns(member->process);
	if (!cpu_ns || cpu_ns - search->cpu_ns > IDLE_CPU_NS) {
		search->cpu_ns = cpu_ns;
		search->busy_ns = monotonic_ns();
	}
	return monotonic_ns() - search->busy_ns > IDLE_NS;
}

/* Takes a census if one is due. The search is over after the last, or if no VM can give one. */
static bool step(const struct process_set *set, void *data)
{
	g_autoptr(GPtrArray) members = process_set_attached(set);
	struct peak_search *search = data;
	uint64_t now = monotonic_ns();
	bool is_last =
		now >= search->deadline_ns || (search->ends_when_idle && is_idle(search, members));
	bool has_rested = now >= throttle_due_ns(&search->census, CENSUS_SHARE) + REST_NS;

	if (is_last ||
	    (has_rested && heap_size(members) >= search->size + search->size / MARGIN_SHARE))
		take(search, members, is_last);
	if (is_last || search->is_interrupted)
		return true;
	for_each_pointer(struct member, member, members)
		if (member->process->runtime->take_heap)
			return false;
	return members->len && !search->heap;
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
	struct peak_search search = { .deadline_ns = deadline_ns, .ends_when_idle = !seconds };

	interrupt_catch(interrupt, &search.is_interrupted);
	process_set_wait(oneshot->processes, STEP_NS, UINT64_MAX, step, &search);
	interrupt_release();
	if (search.heap)
		g_clear_error(&search.error);
	else if (search.error)
		g_propagate_error(error, search.error);
	else
		(void)fail(error, "%s ended before vmtop could read its heap: give it more to do",
			   oneshot->processes->target->command[0]);
	return search.heap;
}
