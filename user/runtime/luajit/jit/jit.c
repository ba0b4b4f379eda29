// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides when to inspect the compilers of a process.
 *
 * A process, or a run of vmtop, may be over in a few milliseconds, so inspections start at short
 * intervals. The interval doubles each time, up to an eighth of the process's age and at most half
 * a second. A throttle lengthens it further if inspections are costly.
 */
#include "runtime/luajit/jit/jit.h"

#include "runtime/luajit/jit/top_k.h"

#define INTERVAL_MIN_NS (4 * NSEC_PER_MSEC)
#define INTERVAL_MAX_NS (500 * NSEC_PER_MSEC)
#define INTERVALS_PER_AGE 8

/* Inspections, of all processes together, take at most one part in this many of the time. */
#define TIME_PARTS 400
#define EARLY_TIME_PARTS 40
#define EARLY_INSPECTIONS 16

static unsigned int process_count;

struct lj_jit *lj_jit_new(void)
{
	struct lj_jit *jit = g_new0(struct lj_jit, 1);

	jit->functions = top_k_new();
	jit->traces = top_k_new();
	jit->compilers = json_object();
	process_count++;
	return jit;
}

void lj_jit_free(struct lj_jit *jit)
{
	g_hash_table_unref(jit->functions);
	g_hash_table_unref(jit->traces);
	json_decref(jit->compilers);
	json_decref(jit->document);
	g_free(jit);
	process_count--;
}

static bool is_due(const struct lj_jit *jit)
{
	unsigned int parts = jit->inspections <= EARLY_INSPECTIONS ? EARLY_TIME_PARTS : TIME_PARTS;

	return monotonic_ns() - jit->throttle.began_ns >= jit->interval_ns &&
	       throttle_allows(&jit->throttle, parts * process_count);
}

/* A VM with no samples has run no Lua code, so there is nothing new to see in it. */
static void inspect_build(const struct lj_view *lua)
{
	for_each_pointer(struct lj_vm, vm, lua->state->vms) {
		if (vm->has_samples && !vm->is_closed)
			lj_facts_inspect(lua, vm);
		vm->has_samples = false;
	}
}

static void inspect(struct lj_jit *jit, struct process *process)
{
	void *selected = process->instance;
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), by_age, by_count;

	if (jit->inspections && !jit->has_samples)
		return;
	throttle_begin(&jit->throttle);
	for_each_build(process)
		inspect_build(LJ_VIEW(MEMORY_NOW(process)));
	process->instance = selected;
	/* Not throttle_end(): on a busy machine, elapsed time would overstate the cost. */
	jit->throttle.cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;

	by_age = (jit->throttle.began_ns - process->born_ns) / INTERVALS_PER_AGE;
	by_count = INTERVAL_MIN_NS << MIN(jit->inspections, EARLY_INSPECTIONS);
	jit->interval_ns = CLAMP(MIN(by_age, by_count), INTERVAL_MIN_NS, INTERVAL_MAX_NS);
	jit->inspections++;
	jit->has_samples = jit->has_functions = false;
}

void lj_jit_note_sample(struct lj_jit *jit, const struct lj_stack *stack, struct labels *labels)
{
	if (!stack->vm || labels->flags & LABEL_WAITING)
		return;
	jit->has_samples = stack->vm->has_samples = true;
	if (labels->state == VMTOP_COMPILED)
		labels->trace = lj_facts_note_trace(stack, labels) ?: labels->trace;
	else
		lj_facts_note_functions(jit, stack);
	/* Reading a closing VM would replace the cached blocks that its next samples need. */
	if (stack->lua->memory->caching != MEMORY_LAST_SEEN && is_due(jit))
		inspect(jit, stack->lua->process);
}

json_t *luajit_jit_facts(struct process *process, bool is_last)
{
	struct lj_jit *jit = ((struct luajit *)process->instance)->jit;

	if (is_last || is_due(jit))
		inspect(jit, process);
	return lj_facts_document(jit);
}
