// SPDX-License-Identifier: GPL-2.0-only
#include "session/state.h"

#include "base/error.h"
#include "profile/at_least.h"
#include "session/jit_off.h"

/* Counting slows a process, so without --duration one that vmtop did not launch gets a limit. */
#define ATTACHED_SECONDS 10

#define SLOWED_NOTE "The target was slowed by a breakpoint on every %s, so times are not its own."
#define COMPILED_NOTE                                                                              \
	"The JIT compiler was on, so these are interpreted calls only: compiled traces make calls that cannot be counted. For exact counts, call jit.off() and jit.flush() first, and leave it off."
#define HIDDEN_CALLER_NOTE                                                                         \
	"If the host uses Lua's allocator for blocks of its own, they are counted too: vmtop cannot tell them apart once the allocator has been wrapped, if it may serve several builds, or if LuaJIT was built without optimisation."
#define LATE_PROCESS_NOTE                                                                          \
	"Processes that started during the run were counted only from when vmtop had found them, some milliseconds later."
#define SKIPPED_NOTE                                                                               \
	"vmtop fell behind and took fewer stacks for a while. Totals are still exact, but shares by stack are rougher."

struct pause {
	pid_t pid;
	uint64_t ticket;
};

static const char *event_noun(enum unit unit)
{
	return unit == UNIT_BYTES ? "allocation" : "call";
}

bool events_check(struct session_options *options, GError **error)
{
	if (options->unit == UNIT_SAMPLES)
		return true;
	if (options->wall)
		return fail(error, "--wall measures time: leave it out, or use --event cpu");
	if (options->unit == UNIT_EVENTS)
		return true;
	/* Hits are counted by stack and zone, so a counter would mix the routes that share those. */
	if (options->uri)
		return fail(error, "--uri divides only time: leave it out, or use --event cpu");
	if (!options->target.command && !options->duration)
		options->duration = ATTACHED_SECONDS;
	if (options->target.command && options->unit == UNIT_CALLS)
		jit_off_prepare(&options->target);
	return true;
}

struct events *events_new(const struct session_options *options, struct sampler *sampler,
			  GArray *feeds)
{
	struct events *events = g_new0(struct events, 1);

	events->unit = options->unit;
	events->launches = options->target.command;
	events->sampler = sampler;
	events->feeds = feeds;
	events->counters = counters_new(events);
	events->paused = g_array_new(FALSE, FALSE, sizeof(struct pause));
	events->runs = g_hash_table_new_full(NULL, NULL, NULL, run_state_free);
	if (!unit_is_probed(options->unit))
		return events;
	g_printerr(
		"vmtop: warning: --event %s puts breakpoints in the target's code and slows every %s",
		options->unit == UNIT_BYTES ? "alloc" : "calls", event_noun(options->unit));
	if (options->duration)
		g_printerr(", for %g s", options->duration);
	g_printerr("\n");
	return events;
}

void events_free(struct events *events)
{
	events_resume(events, G_MAXUINT);
	counters_free(events->counters);
	g_hash_table_unref(events->runs);
	g_array_unref(events->paused);
	g_free(events);
}

void events_pause(struct events *events, struct process_set *set, const struct vmtop_record *record)
{
	struct member *member = process_set_member(set, (pid_t)record->pid);
	struct pause pause = { (pid_t)record->pid, record->value };

	g_array_append_val(events->paused, pause);
	if (!member)
		return;
	if (PAUSE_REASON(pause.ticket) == VMTOP_PAUSE_FOR_NAMES)
		events_inspect(events, member->process, true);
	if (PAUSE_REASON(pause.ticket) == VMTOP_PAUSE_FOR_UPROBES) {
		member->due_ns = 0;
		member->followed = false;
	}
}

void events_resume(struct events *events, guint count)
{
	count = MIN(count, events->paused->len);
	for (guint i = 0; i < count; i++) {
		const struct pause *pause = &g_array_index(events->paused, struct pause, i);

		events->sampler->backend->resume(events->sampler, pause->pid, pause->ticket);
	}
	g_array_remove_range(events->paused, 0, count);
}

/*
 * A trace proves that code was compiled. That the compiler is on proves less in a launched command,
 * where it is on for a moment even under luajit -joff, so there it counts only at the end.
 */
void events_inspect(struct events *events, struct process *process, bool at_end)
{
	const struct runtime *runtime = process->runtime;
	uint64_t traces = 0;

	if (events->unit != UNIT_CALLS || events->has_compiled || !runtime ||
	    !runtime->is_compiling)
		return;
	events->has_compiled = (runtime->gauge(process, GAUGE_TRACES, &traces) && traces) ||
			       ((at_end || !events->launches) && runtime->is_compiling(process));
}

void events_note(struct events *events)
{
	g_autofree char *slowed = g_strdup_printf(SLOWED_NOTE, event_noun(events->unit));

	if (jit_off_note())
		feeds_note(events->feeds, jit_off_note());
	if (events->has_compiled)
		feeds_note(events->feeds, COMPILED_NOTE);
	if (unit_is_probed(events->unit))
		feeds_note(events->feeds, slowed);
	if (events->sampler->gap)
		feeds_note(events->feeds, events->sampler->gap);
	if (events->has_hidden_caller)
		feeds_note(events->feeds, HIDDEN_CALLER_NOTE);
	if (events->has_late_process)
		feeds_note(events->feeds, LATE_PROCESS_NOTE);
	if (events->has_skipped)
		feeds_note(events->feeds, SKIPPED_NOTE);
	if (events->unit == UNIT_CALLS && (events->has_compiled || events->has_late_process))
		for_each_item(const struct feed, feed, events->feeds)
			profile_set_at_least(feed->profile);
}
