// SPDX-License-Identifier: GPL-2.0-only
#include "screen/vitals.h"

#include "profile/freed.h"
#include "table/table.h"

/* A heap that has not been read for this long belongs to a process that has ended. */
#define HEAP_FRESH_MS 2000

char *clock_text(uint32_t ms)
{
	unsigned int seconds = ms / 1000;

	if (seconds < 3600)
		return g_strdup_printf("%u:%02u", seconds / 60, seconds % 60);
	return g_strdup_printf("%u:%02u:%02u", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

char *length_text(uint32_t ms)
{
	if (ms >= 120000)
		return g_strdup_printf("%.0f min", ms / 60000.0);
	return g_strdup_printf(ms < 10000 ? "%.2g s" : "%.0f s", ms / 1000.0);
}

static bool wanted(const struct selection *selection, uint32_t pid)
{
	return !selection->filter.pid || selection->filter.pid == pid;
}

static const struct gauge *gauge_at(const struct profile *profile, guint index)
{
	return &g_array_index(profile->gauges, struct gauge, index);
}

/* The index after the last gauge taken by @ms. */
static guint gauges_until(const struct profile *profile, uint32_t ms)
{
	guint low = 0, high = profile->gauges->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (gauge_at(profile, middle)->ms <= ms)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Adds up each process's latest reading. */
static uint64_t heap_size(const struct selection *selection, uint32_t ms)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t sum = 0;

	for (guint i = gauges_until(selection->profile, ms); i--;) {
		const struct gauge *gauge = gauge_at(selection->profile, i);

		if (ms - gauge->ms > HEAP_FRESH_MS)
			break;
		if (gauge->kind == GAUGE_HEAP_BYTES && wanted(selection, gauge->pid) &&
		    g_hash_table_add(seen, GUINT_TO_POINTER(gauge->pid)))
			sum += gauge->value;
	}
	return sum;
}

/*
 * In per cent of a core, or -1. A reading covers the time since the one before, so the time
 * runs from the last reading before the selection to the last one in it.
 */
static double cpu_use(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	guint first = gauges_until(profile, selection->from_ms);
	guint end = gauges_until(profile, selection->to_ms);
	uint64_t used = 0;
	uint32_t from, to = 0;

	if (first >= end)
		return -1;
	from = gauge_at(profile, first ? first - 1 : 0)->ms;
	for (guint i = first; i < end; i++) {
		const struct gauge *gauge = gauge_at(profile, i);

		if (gauge->kind == GAUGE_CPU_MS && gauge->ms > from) {
			used += wanted(selection, gauge->pid) ? gauge->value : 0;
			to = gauge->ms;
		}
	}
	return to ? percent(used, to - from) : -1;
}

/* Processes that have ended count only once all have. */
static void describe_target(struct vitals *vitals, const struct watch *watch,
			    const struct selection *selection)
{
	const GArray *processes = selection->profile->processes;
	const struct profile_process *first = NULL;
	bool one_command = true, one_build = true;
	unsigned int count = 0;

	for (int ended = 0; ended <= 1 && !count; ended++) {
		for (guint i = 0; i < processes->len; i++) {
			const struct profile_process *process =
				&g_array_index(processes, struct profile_process, i);

			if (!wanted(selection, process->pid) ||
			    (watch_running(watch) && process->ended != ended))
				continue;
			first = first ?: process;
			one_command &= g_str_equal(process->command, first->command);
			one_build &= g_str_equal(process->build, first->build);
			count++;
		}
	}
	if (!first)
		vitals->target = g_strdup(watch->session ? watch->name : "");
	else if (count == 1)
		vitals->target = g_strdup_printf("%s %u", first->command, first->pid);
	else if (one_command)
		vitals->target = g_strdup_printf("%s, %u processes", first->command, count);
	else
		vitals->target = g_strdup_printf("%u processes", count);
	vitals->build = g_strdup(!first ? "" : one_build ? first->build : "several builds");
}

static char *describe_backend(const struct profile *profile)
{
	if (!profile->frequency || profile->unit != UNIT_SAMPLES)
		return g_strdup(profile->backend);
	return g_strdup_printf("%s %u Hz%s", profile->backend, profile->frequency,
			       profile->wall ? " wall" : "");
}

static char *describe_span(const struct selection *selection)
{
	const struct filter *filter = &selection->filter;
	g_autofree char *length = length_text(selection->to_ms - selection->from_ms);

	if (filter->to_ms || (filter->from_ms && !filter->last_ms))
		return g_strdup_printf("%.1f to %.1f s", selection->from_ms / 1000.0,
				       selection->to_ms / 1000.0);
	return filter->last_ms ? g_strdup_printf("last %s", length) : g_strdup("totals");
}

void vitals_read(struct vitals *vitals, const struct watch *watch,
		 const struct selection *selection)
{
	static const char *const counted[] = {
		[UNIT_SAMPLES] = "Samples", [UNIT_BYTES] = "Allocated", [UNIT_CALLS] = "Calls"
	};
	const struct profile *profile = selection->profile;
	uint64_t heap = heap_size(selection, selection->to_ms), total = selection->total.value;
	double cpu = cpu_use(selection), incomplete = percent(selection->incomplete, total);
	struct vital *figure = vitals->figures;
	uint64_t freed;

	vitals_clear(vitals);
	describe_target(vitals, watch, selection);
	vitals->backend = describe_backend(profile);
	vitals->span = describe_span(selection);
	if (cpu >= 0)
		*figure++ = (struct vital){ "CPU", g_strdup_printf("%.0f%%", cpu) };
	if (heap)
		*figure++ = (struct vital){ "Heap", value_text(UNIT_BYTES, heap) };
	*figure++ = (struct vital){ counted[profile->unit], value_text(profile->unit, total) };
	if (selection_freed(selection, &freed))
		*figure++ = (struct vital){ "Freed", value_text(UNIT_BYTES, freed) };
	*figure++ = (struct vital){ "Lost", count_text(profile->lost), profile->lost };
	*figure = (struct vital){ "Incomplete", g_strdup_printf("%.1f%%", incomplete),
				  incomplete >= 1 };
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
	g_autofree char *span = describe_span(selection);

	if (selection->unfiltered)
		return g_strdup_printf("Nothing matches %s.", narrowing);
	if (watch->start_timer)
		return g_strdup("Waiting for the time that --from gives.");
	if (watch_running(watch) && !profile->processes->len)
		return g_strdup_printf(
			"No VM yet in %s: it shows here as soon as one starts. Other users' processes need sudo.",
			watch->name);
	if (watch_running(watch) && profile->duration_ms < 500)
		return g_strdup("Waiting for the first samples.");
	if (profile->unit != UNIT_SAMPLES)
		return g_strdup_printf("Idle: no %s (%s).",
				       profile->unit == UNIT_BYTES ? "allocations" : "calls", span);
	if (profile->wall)
		return g_strdup_printf("No samples (%s).", span);
	return g_strdup_printf(
		"Idle: no samples (%s). Only time on the CPU counts; --wall counts waiting too, and vmtop dump shows where each VM is.",
		span);
}
