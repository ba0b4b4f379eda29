// SPDX-License-Identifier: GPL-2.0-only
/* The lines above a report, which say what was sampled, how, and what the filter kept. */

#include "base/text.h"
#include "profile/lost.h"
#include "profile/at_least.h"
#include "profile/events/events.h"
#include "view/tables.h"

#include <math.h>
#include <string.h>

const char *format_amount(char text[FIGURE_SIZE], enum unit unit, uint64_t value)
{
	const char *name = unit_name(unit);
	int length = (int)strlen(name) - (value == 1); /* "1 sample" loses the plural's s */

	if (unit == UNIT_BYTES)
		return format_value(text, unit, value);
	g_snprintf(text, FIGURE_SIZE, "%s %.*s", COUNT_TEXT(value), length, name);
	return text;
}

void process_summary_add(struct process_summary *summary, const struct profile_process *process)
{
	if (!summary->count++)
		summary->first = process;
	summary->several_commands |= !g_str_equal(process->command, summary->first->command);
	summary->several_builds |= !g_str_equal(process->build, summary->first->build);
}

static char *target_line(const struct profile *profile)
{
	struct process_summary all = {};
	const char *comma;

	for_each_process(process, profile)
		process_summary_add(&all, process);
	if (all.several_commands || all.several_builds)
		return g_strdup_printf("%u processes", all.count);
	comma = *all.first->build ? ", " : "";
	if (all.count == 1)
		return g_strdup_printf("%s (pid %u)%s%s", all.first->command, all.first->pid, comma,
				       all.first->build);
	return g_strdup_printf("%s (%u processes)%s%s", all.first->command, all.count, comma,
			       all.first->build);
}

static void append_count(GString *line, uint64_t count, const char *what)
{
	if (count)
		g_string_append_printf(line, ", %s %s", COUNT_TEXT(count), what);
}

static char *sampling_line(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	GString *line = g_string_new(profile_count_prefix(profile));
	double seconds = selection_rate_seconds(selection);
	bool of_events = profile->unit == UNIT_EVENTS;

	g_string_append(line, AMOUNT_TEXT(profile->unit, selection->total.value));
	if (of_events || profile->latency)
		g_string_append_printf(line, " of %s", profile_counts(profile));
	if (profile->unit == UNIT_BYTES && selection->total.objects)
		g_string_append_printf(line, " (%s objects)", COUNT_TEXT(selection->total.objects));
	if (selection->to_ms > selection->from_ms)
		g_string_append_printf(line, " in %.2f s",
				       (selection->to_ms - selection->from_ms) / 1000.0);
	if (seconds > 0)
		g_string_append_printf(line, " (%s a second)",
				       RATE_TEXT(selection->total.value, seconds));
	if (of_events && selection_thinning(selection).is_exact)
		g_string_append(line, ", exact");
	if (profile->frequency && profile->unit == UNIT_SAMPLES)
		g_string_append_printf(line, " at %u Hz", profile->frequency);
	if (*profile->backend)
		g_string_append_printf(line,
				       profile->frequency || profile->processes->len ?
					       ", back end %s" :
					       ", %s input",
				       profile->backend);
	if (profile->wall)
		g_string_append_printf(line, ", %.1f%% waiting",
				       percent(selection->total.waiting, selection->total.value));
	if (selection->total.runnable)
		g_string_append_printf(line, " (%.1f%% for a CPU)",
				       percent(selection->total.runnable, selection->total.value));
	/* A count of events is read to its last digit, so any loss shows. */
	if (of_events || profile_lost_too_much(profile))
		append_count(line, profile->lost, "lost");
	append_count(line, selection->incomplete, "incomplete");
	append_count(line, selection->approximate, "approximate");
	return g_string_free(line, FALSE);
}

/* NULL unless some of the selected events, or requests, were not taken but estimated. */
static char *thinning_line(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	bool reads_a_part =
		profile->latency && selection_samples(selection) < selection->total.value;
	double draws;

	if ((profile->unit != UNIT_EVENTS && !reads_a_part) || !selection->total.value)
		return NULL;
	draws = selection_draws(selection);
	if (isinf(draws))
		return NULL;
	return g_strdup_printf(
		"Estimated from %s %s%s: a share may be out by %.1f points",
		COUNT_TEXT(selection_samples(selection)), reads_a_part ? "stack" : "sample",
		selection_samples(selection) == 1 ? "" : "s", CLAMP(SHARE_MARGIN(draws), 0.1, 100));
}

static char *filter_line(const struct selection *selection, const char *filter)
{
	g_autofree char *clean = text_clean(filter, G_MAXSIZE);

	if (selection_is_whole(selection))
		return g_strdup_printf("Only %s", clean);
	return g_strdup_printf("Only %s: %.1f%% of %s", clean,
			       percent(selection->total.value, selection->unfiltered),
			       AMOUNT_TEXT(selection->profile->unit, selection->unfiltered));
}

static char *per_line(const struct report *report)
{
	const struct selection *selection = report->selection;
	const char *operations = COUNT_TEXT(report->options.per);
	double seconds = selection_seconds(selection);

	if (seconds > 0)
		return g_strdup_printf("%.3f microseconds per operation, over %s operations",
				       1e6 * seconds / report->divisor, operations);
	return g_strdup_printf("%s%s %s per operation, over %s operations",
			       profile_count_prefix(selection->profile),
			       RATIO_TEXT(selection->total.value, report->divisor),
			       unit_name(selection->profile->unit), operations);
}

char **report_heading(const struct report *report)
{
	const struct selection *selection = report->selection;
	g_autofree char *filter = filter_describe(&selection->filter);
	GPtrArray *lines = g_ptr_array_new();
	char *thinned = thinning_line(selection);
	uint64_t freed;

	if (selection->profile->processes->len)
		g_ptr_array_add(lines, target_line(selection->profile));
	g_ptr_array_add(lines, sampling_line(selection));
	if (thinned)
		g_ptr_array_add(lines, thinned);
	if (selection_freed(selection, &freed))
		g_ptr_array_add(lines,
				g_strdup_printf("%s freed%s", BYTES_TEXT(freed),
						selection_is_whole(selection) ? "" : " in all"));
	if (*filter)
		g_ptr_array_add(lines, filter_line(selection, filter));
	if (report->options.per)
		g_ptr_array_add(lines, per_line(report));
	g_ptr_array_add(lines, NULL);
	return (char **)g_ptr_array_free(lines, FALSE);
}
