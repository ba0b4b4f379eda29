// SPDX-License-Identifier: GPL-2.0-only
/*
 * The median and the slow end of the lengths of spans, where the samples support them.
 *
 * Two things can make them wrong. A span that is shorter than a period is seen only by luck, so where
 * many have a single sample, an unknown number had none. And spans with nothing seen between them
 * read as one. Both make the lengths read long, so then only a bound is given.
 */
#include "view/stalls/stalls.h"

#include <math.h>

#define SHOWN_GROUPS 10

/* Figures are withheld if more than one span in this many is brief, or may be several. */
#define TOLERATED_SHARE 10

/* If one gap in this many was barely seen, others were missed. */
#define TIGHT_SHARE 4

#define BRIEF_STEPS 1.5

enum {
	COUNT,
	MEDIAN,
	P90,
	P99,
	LONGEST,
	MEDIAN_BOUND,
	BRIEF,
	DOUBTFUL,
	CALLED
};

static const struct column columns[] = {
	[COUNT] = { "count", "Seen", COLUMN_COUNT },
	[MEDIAN] = { "median_ms", "Median", COLUMN_MS },
	[P90] = { "p90_ms", "p90", COLUMN_MS },
	[P99] = { "p99_ms", "p99", COLUMN_MS },
	[LONGEST] = { "longest_ms", "Longest", COLUMN_MS },
	[MEDIAN_BOUND] = { "median_under_ms", "Median under", COLUMN_MS, FOR_PROGRAMS },
	[BRIEF] = { "brief", "Brief", COLUMN_COUNT, FOR_PROGRAMS },
	[DOUBTFUL] = { "maybe_several", "Maybe several", COLUMN_COUNT, FOR_PROGRAMS },
	[CALLED] = { "called", "Calls of", COLUMN_TEXT },
	{}
};

static void span_group_free(void *data)
{
	struct span_group *group = data;

	g_ptr_array_unref(group->whole);
	time_tree_free(group->tree);
	g_free(group);
}

bool span_is_doubtful(const struct span_group *group, const struct span *span)
{
	return span->is_unsure || (!span->is_single && group->tight * TIGHT_SHARE > group->count);
}

static void add_to_group(const struct spans *spans, struct span_group *group, struct span *span)
{
	double brief_ms = BRIEF_STEPS * (double)spans->step_us / 1000;

	group->count++;
	group->longest_ms = fmax(group->longest_ms, span_ms(span));
	group->brief += span->first == span->last || span_ms(span) < brief_ms;
	group->tight += span->is_tight && !span->is_single;
	if (!span->began_earlier && !span->is_unfinished)
		g_ptr_array_add(group->whole, span);
}

static int compare_shortest_first(const void *left, const void *right)
{
	return COMPARE(span_ms(*(struct span *const *)left), span_ms(*(struct span *const *)right));
}

static int compare_groups(const void *left, const void *right)
{
	const struct span_group *const *a = left, *const *b = right;

	return COMPARE((*b)->longest_ms, (*a)->longest_ms);
}

GPtrArray *span_groups_new(const struct spans *spans)
{
	GPtrArray *groups = g_ptr_array_new_with_free_func(span_group_free);
	struct span_group *last = NULL;

	for_each_item(struct span, span, spans->items) {
		if (!last || last->function != span->function) {
			last = g_new0(struct span_group, 1);
			last->function = span->function;
			last->whole = g_ptr_array_new();
			g_ptr_array_add(groups, last);
		}
		add_to_group(spans, last, span);
	}
	for_each_pointer(struct span_group, group, groups) {
		g_ptr_array_sort(group->whole, compare_shortest_first);
		for_each_pointer(const struct span, span, group->whole)
			group->doubtful += span_is_doubtful(group, span);
	}
	g_ptr_array_sort(groups, compare_groups);
	return groups;
}

/* By nearest rank. NAN if so few were seen that it would only be the longest. */
static double percentile_ms(const struct span_group *group, unsigned int percent)
{
	guint rank = ((uint64_t)group->whole->len * percent + 99) / 100;

	return rank < group->whole->len ? span_ms(group->whole->pdata[rank - 1]) : NAN;
}

static const char *why_withheld(const struct span_group *group)
{
	if (group->brief * TOLERATED_SHARE > group->count)
		return "are too short to measure, and more were missed";
	if (group->doubtful * TOLERATED_SHARE > group->whole->len)
		return "may be several, which the samples cannot tell apart";
	return NULL;
}

static void add_row(struct table *table, const struct spans *spans, const struct span_group *group)
{
	struct row *row = table_add(table, group->function, NULL);
	bool is_supported = !spans->is_thinned && !why_withheld(group);
	double median_ms = percentile_ms(group, 50), step_ms = (double)spans->step_us / 1000;

	row->cells[COUNT].integer = group->count;
	row->cells[MEDIAN].number = is_supported ? median_ms : NAN;
	row->cells[P90].number = is_supported ? percentile_ms(group, 90) : NAN;
	row->cells[P99].number = is_supported ? percentile_ms(group, 99) : NAN;
	row->cells[LONGEST].number = group->longest_ms;
	/* A request that is read only now and then may be far longer than it seems. */
	row->cells[MEDIAN_BOUND].number =
		is_supported || spans->is_thinned ? NAN : ceil(median_ms + step_ms);
	row->cells[BRIEF].integer = group->brief;
	row->cells[DOUBTFUL].integer = group->doubtful;
	if (group->function != NO_FUNCTION)
		row->cells[CALLED].text = function_label(spans->selection->labels, group->function);
}

static void say_why_withheld(struct report *report, const struct span_group *group,
			     const struct row *row)
{
	const char *called = row->cells[CALLED].text, *why = why_withheld(group);
	double bound_ms = row->cells[MEDIAN_BOUND].number;
	GString *text;

	if (!why)
		return;
	text = g_string_new(NULL);
	g_string_printf(text, "There is no median, as many%s%s %s.", called ? " calls of " : "",
			called ?: "", why);
	if (!isnan(bound_ms))
		g_string_append_printf(text, " It is under %.0f ms.", bound_ms);
	report_add_sentence(report, g_string_free(text, FALSE));
}

void report_lengths(struct report *report, const struct spans *spans, GPtrArray *groups)
{
	struct table *table = view_table(spans->selection, "lengths", "Lengths", columns);

	table->ms_decimals = 1;
	for_each_pointer(const struct span_group, group, groups)
		add_row(table, spans, group);
	report_add(report, table, SHOWN_GROUPS);
	for (guint i = 0; !spans->is_thinned && i < table_visible_rows(table); i++)
		say_why_withheld(report, groups->pdata[i], table_row(table, i));
}
