// SPDX-License-Identifier: GPL-2.0-only
/* The facts and figures in the header, and the sentence that explains an empty screen. */
#include "profile/lost.h"
#include "screen/watch.h"

#include "profile/at_least.h"
#include "profile/events/events.h"
#include "profile/latency/timers.h"
#include "view/latency/latency.h"
#include "view/tables.h"

#include <math.h>

const char *format_clock(char text[FIGURE_SIZE], uint32_t ms)
{
	unsigned int seconds = ms / 1000, minutes = seconds / 60;

	if (minutes < 60)
		g_snprintf(text, FIGURE_SIZE, "%u:%02u", minutes, seconds % 60);
	else
		g_snprintf(text, FIGURE_SIZE, "%u:%02u:%02u", minutes / 60, minutes % 60,
			   seconds % 60);
	return text;
}

const char *format_length(char text[FIGURE_SIZE], uint32_t ms)
{
	if (ms >= 120000)
		g_snprintf(text, FIGURE_SIZE, "%.0f min", ms / 60000.0);
	else
		g_snprintf(text, FIGURE_SIZE, ms < 10000 ? "%.2g s" : "%.0f s", ms / 1000.0);
	return text;
}

/*
 * CPU use in percent of one core, or -1 if unknown. A gauge covers the time since the one before
 * it, so the time runs from the last gauge before the selection to the last one in it.
 */
static double cpu_use(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	guint first = gauges_before(profile, selection->from_ms + UINT64_C(1));
	guint end = gauges_before(profile, selection->to_ms + UINT64_C(1));
	uint64_t used = 0;
	uint32_t from, to = 0;

	if (first >= end || filter_has_threads(&selection->filter))
		return -1;
	from = profile_gauge_at(profile, first ? first - 1 : 0)->ms;
	for (guint i = first; i < end; i++) {
		const struct gauge *gauge = profile_gauge_at(profile, i);

		if (gauge->kind == GAUGE_CPU_MS && gauge->ms > from) {
			used += selection_has_pid(selection, gauge->pid) ? gauge->value : 0;
			to = gauge->ms;
		}
	}
	return to ? percent(used, to - from) : -1;
}

/* While sampling goes on, processes that have ended are counted only if no other is left. */
static void describe_target(struct vitals *vitals, const struct watch *watch,
			    const struct selection *selection)
{
	struct process_summary all = {};

	for (int ended = 0; ended <= 1 && !all.count; ended++) {
		for_each_process(process, selection->profile) {
			if (watch_running(watch) && process->ended != ended)
				continue;
			if (selection_has_pid(selection, process->pid))
				process_summary_add(&all, process);
		}
	}
	if (!all.count)
		vitals->target = g_strdup(watch->session ? watch->name : "");
	else if (all.count == 1)
		vitals->target = g_strdup_printf("%s %u", all.first->command, all.first->pid);
	else if (all.several_commands)
		vitals->target = g_strdup_printf("%u processes", all.count);
	else
		vitals->target = g_strdup_printf("%s, %u processes", all.first->command, all.count);
	if (all.several_builds)
		vitals->build = g_strdup("several builds");
	else
		vitals->build = g_strdup(all.count ? all.first->build : "");
}

static char *describe_backend(const struct profile *profile)
{
	if (profile->unit == UNIT_EVENTS)
		return g_strdup_printf("%s %s", profile->backend, profile->event);
	if (profile->latency)
		return g_strdup_printf("%s %u Hz latency", profile->backend, profile->frequency);
	if (!profile->frequency || profile->unit != UNIT_SAMPLES)
		return g_strdup(profile->backend);
	return g_strdup_printf("%s %u Hz%s", profile->backend, profile->frequency,
			       profile->wall ? " wall" : "");
}

static char *describe_span(const struct selection *selection)
{
	const struct filter *filter = &selection->filter;

	if (filter->to_ms || (filter->from_ms && !filter->last_ms))
		return g_strdup_printf("%.1f to %.1f s", selection->from_ms / 1000.0,
				       selection->to_ms / 1000.0);
	return filter->last_ms ?
		       g_strdup_printf("last %s",
				       LENGTH_TEXT(selection->to_ms - selection->from_ms)) :
		       g_strdup("totals");
}

void vitals_read(struct vitals *vitals, const struct watch *watch,
		 const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	uint64_t heap = heap_size_before(selection, selection->to_ms + UINT64_C(1));
	uint64_t total = selection->total.value;
	double cpu = cpu_use(selection), incomplete = percent(selection->incomplete, total);
	double seconds = selection_rate_seconds(selection);
	double in_flight = selection_in_flight(selection, total - selection_timers(selection));
	bool of_events = profile->unit == UNIT_EVENTS;
	struct vital *figure = vitals->figures;
	uint64_t freed;

	vitals_clear(vitals);
	describe_target(vitals, watch, selection);
	vitals->backend = describe_backend(profile);
	vitals->span = describe_span(selection);
	if (!isnan(in_flight))
		*figure++ = (struct vital){ "In flight", g_strdup(MEAN_TEXT(in_flight)) };
	/* Counts of events are long, and must leave room for what was lost. */
	if (cpu >= 0 && !of_events)
		*figure++ = (struct vital){ "CPU", g_strdup_printf("%.0f%%", cpu) };
	if (heap && heap != NO_CELL && !of_events && !profile->latency)
		*figure++ = (struct vital){ "Heap", g_strdup(BYTES_TEXT(heap)) };
	*figure++ = (struct vital){ unit_words(profile->unit)->figure,
				    g_strconcat(profile_count_prefix(profile),
						VALUE_TEXT(profile->unit, total), NULL) };
	if (seconds > 0)
		*figure++ = (struct vital){ "Rate",
					    g_strconcat(RATE_TEXT(total, seconds), "/s", NULL) };
	if (selection_freed(selection, &freed))
		*figure++ = (struct vital){ "Freed", g_strdup(BYTES_TEXT(freed)) };
	*figure++ = (struct vital){ "Lost", g_strdup(COUNT_TEXT(profile->lost)),
				    profile_lost_too_much(profile) };
	*figure++ = (struct vital){ "Incomplete", g_strdup_printf("%.1f%%", incomplete),
				    incomplete >= 1 };
	if (of_events && isfinite(selection_draws(selection)))
		*figure = (struct vital){ "Samples",
					  g_strdup(COUNT_TEXT(selection_samples(selection))) };
}

void vitals_clear(struct vitals *vitals)
{
	for (struct vital *figure = vitals->figures; figure->name; figure++)
		g_free(figure->text);
	g_free(vitals->target);
	g_free(vitals->build);
	g_free(vitals->backend);
	g_free(vitals->span);
	*vitals = (struct vitals){};
}

char *why_empty(const struct watch *watch, const struct selection *selection, const char *narrowing)
{
	const struct profile *profile = selection->profile;
	bool counts_cpu = profile->unit == UNIT_SAMPLES && !profile->wall;

	if (watch->start_timer)
		return g_strdup("Waiting for the time at which counting starts.");
	if (watch_running(watch) && !profile->processes->len)
		return g_strdup_printf(
			"No VM yet in %s: it shows here as soon as one starts. Other users' processes need sudo.",
			watch->name);
	if (watch_running(watch) && profile->duration_ms < 500)
		return g_strdup_printf("Waiting for the first %s.", profile_items(profile));
	if (watch_running(watch) && !selection->unfiltered && counts_cpu &&
	    selection_has_server(selection))
		return g_strdup(
			"Idle: no samples. Only time on the CPU counts. If requests are slow, they are waiting: -e latency shows where.");
	if (watch_running(watch) && !selection->unfiltered && counts_cpu)
		return g_strdup(
			"Idle: no samples. Only time on the CPU counts; --wall counts waiting too, and vmtop dump shows where each VM is.");
	if (profile->latency && !selection->unfiltered)
		return g_strdup("No request, fiber or coroutine is in flight.");
	return selection_why_empty(selection, narrowing);
}
