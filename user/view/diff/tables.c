// SPDX-License-Identifier: GPL-2.0-only
/* The tables and sentences of vmtop diff. */
#include "view/diff/diff.h"
#include "view/tables.h"

#include <math.h>

#define SHOWN_ROWS 20

enum {
	BEFORE_SHARE,
	AFTER_SHARE,
	CHANGE,
	MARGIN,
	NOISE,
	VERDICT,
	BEFORE_VALUE,
	AFTER_VALUE,
	TOTAL_CHANGE,
	BEFORE_TOTAL,
	AFTER_TOTAL,
	TOTAL_NOISE,
	TOTAL_VERDICT,
	NAME,
};

/* clang-format off */
#define CHANGE_COLUMNS(total_flags) \
	{ "before_share", "Before", COLUMN_PERCENT }, \
	{ "after_share", "After", COLUMN_PERCENT }, \
	{ "change", "Change", COLUMN_CHANGE }, \
	{ "margin", "Margin", COLUMN_PERCENT, FOR_PROGRAMS }, \
	{ "noise", "Noise", COLUMN_FLAG, FOR_PROGRAMS }, \
	{ "verdict", "", COLUMN_TEXT, FOR_PEOPLE }, \
	{ "before", "Before", COLUMN_VALUE, FOR_PROGRAMS }, \
	{ "after", "After", COLUMN_VALUE, FOR_PROGRAMS }, \
	{ "total_change", "With callees", COLUMN_CHANGE, total_flags }, \
	{ "before_total", "Before", COLUMN_VALUE, (total_flags) | FOR_PROGRAMS }, \
	{ "after_total", "After", COLUMN_VALUE, (total_flags) | FOR_PROGRAMS }, \
	{ "total_noise", "Noise", COLUMN_FLAG, (total_flags) | FOR_PROGRAMS }, \
	{ "total_verdict", "", COLUMN_TEXT, (total_flags) | FOR_PEOPLE }
/* clang-format on */

#define FOR_NOBODY (FOR_PEOPLE | FOR_PROGRAMS)

static const struct column state_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY),
	{ "name", "State", COLUMN_NAME },
	{ "state", "Key", COLUMN_TEXT, FOR_PROGRAMS },
	{},
};

static const struct column zone_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY),
	{ "name", "Zone", COLUMN_NAME },
	{},
};

static const struct column function_columns[] = {
	CHANGE_COLUMNS(0),
	FUNCTION_COLUMNS("Function"),
	{},
};

static const struct column flat_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY),
	{ "name", "Name", COLUMN_NAME },
	{ "section", "Section", COLUMN_TEXT },
	{},
};

static const char *verdict(const struct change *change)
{
	if (!change->noise)
		return change->after > change->before ? "more" : "less";
	return change->margin > 0 ? "noise" : "";
}

/* Computes the shares and verdicts from each row's values, and adds the table, sorted. */
static void add_changes(struct report *report, const struct diff *diff, struct table *table)
{
	for_each_row(row, table) {
		union cell *cells = row->cells;
		struct change change =
			diff_change(diff, cells[BEFORE_VALUE].integer, cells[AFTER_VALUE].integer);
		struct change total =
			diff_change(diff, cells[BEFORE_TOTAL].integer, cells[AFTER_TOTAL].integer);

		cells[BEFORE_SHARE].number = change.before;
		cells[AFTER_SHARE].number = change.after;
		cells[CHANGE].number = change.after - change.before;
		cells[MARGIN].number = change.margin;
		cells[NOISE].integer = change.noise;
		cells[VERDICT].text = verdict(&change);
		cells[TOTAL_CHANGE].number = total.after - total.before;
		cells[TOTAL_NOISE].integer = total.noise;
		cells[TOTAL_VERDICT].text = verdict(&total);
	}
	report_add(report, table, SHOWN_ROWS);
	if (table->columns == state_columns) {
		table->limit = 0;
	} else {
		table_sort(table, NAME, false);
		table_sort(table, TOTAL_CHANGE, false);
		table_sort(table, CHANGE, false);
	}
}

static void add_state(struct table *table, const char *name, const char *key, uint64_t before,
		      uint64_t after)
{
	union cell *cells = table_add(table, table->rows->len, NULL)->cells;

	cells[NAME].text = name;
	cells[NAME + 1].text = key;
	cells[BEFORE_VALUE].integer = before;
	cells[AFTER_VALUE].integer = after;
}

static struct table *state_changes(const struct diff *diff)
{
	const struct selection *before = diff->sides[BEFORE], *after = diff->sides[AFTER];
	struct table *table = view_table(after, "states", "States", state_columns);

	table->empty = "A profile without VM states leaves none to compare.";
	if (!before->has_states || !after->has_states)
		return table;
	for (int state = 0; state <= STATE_UNKNOWN; state++)
		if (state != STATE_UNKNOWN || before->has_unknown || after->has_unknown)
			add_state(table, state_name(state), state_key(state),
				  before->total.states[state], after->total.states[state]);
	if (before->profile->wall || after->profile->wall)
		add_state(table, "Waiting, in any state", "waiting", before->total.waiting,
			  after->total.waiting);
	return table;
}

/* A zone's value includes the zones inside it. */
static struct table *zone_changes(const struct diff *diff)
{
	struct table *table = view_table(diff->sides[AFTER], "zones", "Zones", zone_columns);

	for (int side = 0; side < SIDES; side++) {
		g_autoptr(table_t) zones = zones_table(diff->sides[side]);

		for_each_row(zone, zones) {
			union cell *cells = table_row_for(table, NULL, zone->id)->cells;

			cells[NAME].text = table_keep(
				table, zone_path(diff->sides[side]->zones, zone->subject));
			cells[BEFORE_VALUE + side].integer += zone->tally.value;
		}
	}
	if (table->rows->len == 1 && !strcmp(table_row(table, 0)->cells[NAME].text, NO_ZONE_NAME))
		g_ptr_array_set_size(table->rows, 0);
	table->empty = "Neither profile has zones.";
	return table;
}

static struct table *function_changes(const struct diff *diff)
{
	struct table *table =
		view_table(diff->sides[AFTER], "functions", "Functions, by self", function_columns);

	for (int side = 0; side < SIDES; side++) {
		g_autoptr(table_t) functions = functions_table(diff->sides[side]);
		int total = table_column(functions, "total");

		for_each_row(function, functions) {
			uint32_t id = diff->functions[side][function_slot(function->subject)];
			struct row *row = table_row_for(table, NULL, id);

			fill_function_cells(diff->labels, row, NAME, id);
			row->cells[NAME + FUNCTION_LINE].integer = diff->lines[function_slot(id)];
			row->cells[BEFORE_VALUE + side].integer += function->tally.value;
			row->cells[BEFORE_TOTAL + side].integer += function->cells[total].integer;
		}
	}
	return table;
}

static void take_notes(struct report *report, const struct selection *selection, const char *side)
{
	g_autoptr(report_t) own = report_new(selection, NULL, &report->options, NULL);

	for_each_pointer(const char, note, own->notes)
		report_note(report, "%s: %s", side, note);
}

/* Shares alone cannot say whether the program got faster. */
static void say_totals(struct report *report, const struct diff *diff)
{
	const struct selection *before = diff->sides[BEFORE], *after = diff->sides[AFTER];
	double first = selection_seconds(before), second = selection_seconds(after);

	if (first > 0 && second > 0)
		report_say(report,
			   "The samples stand for %.2f s before and %.2f s after (%+.0f%%).", first,
			   second, 100 * (second / first - 1));
}

struct report *diff_report(const struct diff *diff, const struct view_options *options)
{
	struct report *report = report_new(diff->sides[AFTER], NULL, options, NULL);

	add_changes(report, diff, state_changes(diff));
	add_changes(report, diff, zone_changes(diff));
	add_changes(report, diff, function_changes(diff));
	say_totals(report, diff);
	report_say(report, "Changes are in percentage points.%s",
		   isfinite(diff->draws[AFTER]) ?
			   " Those marked noise are within what sampling alone could make." :
			   "");

	g_ptr_array_set_size(report->notes, 0);
	take_notes(report, diff->sides[BEFORE], "Before");
	take_notes(report, diff->sides[AFTER], "After");
	if (diff->sides[BEFORE]->profile->wall != diff->sides[AFTER]->profile->wall)
		report_note(
			report,
			"Only one profile counts waiting time, so their shares are of different things.");
	if (!diff->shares_files)
		report_note(
			report,
			"The profiles have no source file in common. If the code has moved, pair it with --path-map OLD=NAME --path-map NEW=NAME.");
	return report;
}

struct table *diff_flatten(const struct report *report)
{
	struct table *flat = view_table(report->selection, NULL, "Changes", flat_columns);

	for_each_part(part, report) {
		for (guint i = 0; part->table && i < part->table->rows->len; i++) {
			union cell *cells = table_add(flat, i, NULL)->cells;

			memcpy(cells, table_row(part->table, i)->cells,
			       (NAME + 1) * sizeof(*cells));
			cells[NAME + 1].text = part->table->key;
		}
	}
	return flat;
}

char **diff_heading(const struct diff *diff)
{
	static const char *const names[SIDES] = { "Before:", "After: " };
	char **lines = g_new0(char *, SIDES + 1);

	for (int side = 0; side < SIDES; side++) {
		g_auto(GStrv) own =
			report_heading(&(struct report){ .selection = diff->sides[side] });
		g_autofree char *joined = g_strjoinv("; ", own);

		lines[side] = g_strjoin(" ", names[side], joined, NULL);
	}
	return lines;
}
