// SPDX-License-Identifier: GPL-2.0-only
/* The view times: the count, inclusive and exclusive tables of a DTrace trace, side by side. */
#include "view/tables.h"

#include <math.h>

#define SUMMARY_ROWS 20

enum {
	COUNT,
	INCLUSIVE,
	EXCLUSIVE,
	CHILDREN,
	SHARE,
	LABEL,
	NAME,
	FILE_NAME
};

static const struct column columns[] = {
	[COUNT] = { "count", "Count", COLUMN_COUNT },
	[INCLUSIVE] = { "inclusive", "Inclusive us", COLUMN_COUNT },
	[EXCLUSIVE] = { "exclusive", "Exclusive us", COLUMN_COUNT },
	[CHILDREN] = { "children", "Children us", COLUMN_COUNT },
	[SHARE] = { "exclusive_share", "Exclusive", COLUMN_PERCENT },
	[LABEL] = { "label", "Function", COLUMN_NAME },
	[NAME] = { "name", "Name", COLUMN_TEXT, FOR_PROGRAMS },
	[FILE_NAME] = { "file", "File", COLUMN_TEXT, FOR_PROGRAMS },
	{}
};

static void add_row(struct table *table, const json_t *times, uint64_t all_exclusive)
{
	const char *file = fact_text(times, "file"), *name = fact_text(times, "name");
	uint64_t count = fact_cell(times, "count");
	uint64_t inclusive = fact_cell(times, "inclusive"),
		 exclusive = fact_cell(times, "exclusive");
	struct tally calls = { .value = count == NO_CELL ? 0 : count };
	union cell *cells = table_add(table, table->rows->len, &calls)->cells;

	cells[COUNT].integer = count;
	cells[INCLUSIVE].integer = inclusive;
	cells[EXCLUSIVE].integer = exclusive;
	/* The trace rounds the two times separately, so the exclusive one can be the greater. */
	cells[CHILDREN].integer = inclusive == NO_CELL || exclusive == NO_CELL ?
					  NO_CELL :
					  inclusive - MIN(inclusive, exclusive);
	cells[SHARE].number =
		exclusive == NO_CELL || !all_exclusive ? NAN : percent(exclusive, all_exclusive);
	cells[LABEL].text = table_text(table, "%s:%s", file, name);
	cells[NAME].text = name;
	cells[FILE_NAME].text = file;
}

static void add_times(struct report *report, json_t *rows, unsigned int limit)
{
	const struct selection *selection = report->selection;
	struct table *table = view_table(selection, "times", "Call times", columns);
	uint64_t all_exclusive = 0;
	json_t *times;
	size_t i;

	json_array_foreach(rows, i, times)
		if (fact_cell(times, "exclusive") != NO_CELL)
			all_exclusive += fact_cell(times, "exclusive");
	json_array_foreach(rows, i, times)
		add_row(table, times, all_exclusive);
	table_sort(table, LABEL, false);
	table_sort(table, COUNT, false);
	table_sort(table, EXCLUSIVE, false);
	report_add(report, table, limit);
	if (!selection_is_whole(selection))
		report_say(report,
			   "These times are the whole trace's: filters do not apply to them.");
}

static bool build_times(struct report *report, GError **error)
{
	json_t *rows = profile_fact(report->selection->profile, TIMES_TOPIC, 0);

	if (!rows)
		return fail(
			error,
			"--view times needs a DTrace trace with its tables: for this profile use --view functions");
	add_times(report, rows, 0);
	return true;
}

static const struct view times_view = {
	.name = "times",
	.summary = "a DTrace trace's count, inclusive, exclusive and children time",
	.build = build_times,
};
REGISTER(views, times_view);

static void summarise_times(struct report *report)
{
	json_t *rows = profile_fact(report->selection->profile, TIMES_TOPIC, 0);

	if (rows)
		add_times(report, rows, SUMMARY_ROWS);
}

static const struct summary_section times_section = { 25, summarise_times };
REGISTER(summary_sections, times_section);
