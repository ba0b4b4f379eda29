// SPDX-License-Identifier: GPL-2.0-only
/* Makes tables that suit a selection, and fills the runs of columns that many of them share. */
#include "view/view.h"

#include "profile/events/events.h"

#include <math.h>

struct table *view_table(const struct selection *selection, const char *key, const char *title,
			 const struct column *columns)
{
	const struct profile *profile = selection->profile;
	struct table *table = table_new(key, title, columns);

	table->whole = selection->total.value;
	table->unit = profile->unit;
	table->value_title = profile_value_title(profile);
	table->seconds = selection_rate_seconds(selection);
	table->in_flight = selection_in_flight(selection, 1);
	if (!profile->latency)
		table->unmet |= IF_LATENCY;
	if (!profile->wall)
		table->unmet |= IF_WALL;
	if (!selection->has_states)
		table->unmet |= IF_STATES;
	if (!selection->has_unknown)
		table->unmet |= IF_UNKNOWN;
	if (profile->unit != UNIT_BYTES)
		table->unmet |= IF_BYTES;
	if (profile->unit == UNIT_CALLS)
		table->unmet |= UNLESS_CALLS;
	if (profile->unit != UNIT_EVENTS) {
		table->unmet |= IF_EVENTS;
		table->hidden |= IF_COUNTED;
	}
	return table;
}

void fill_tally_cells(const struct table *table, struct row *row, unsigned int first)
{
	row->cells[first].number = table->seconds > 0 ? row->tally.value / table->seconds : NAN;
	row->cells[first + 1].integer = row->tally.objects;
	row->cells[first + 2].integer = row->tally.waiting;
	row->cells[first + 3].number = percent(row->tally.waiting, table->whole);
	row->cells[first + 4].number = (double)row->tally.value * table->in_flight;
}

void fill_share_cells(const struct table *table, struct row *row, unsigned int first)
{
	row->cells[first].number = percent(row->tally.value, table->whole);
	row->cells[first + 1].integer = row->tally.value;
	fill_tally_cells(table, row, first + 2);
}

void fill_branch_cells(const struct table *table, struct row *row, uint64_t self)
{
	row->cells[BRANCH_TOTAL_SHARE].number = percent(row->tally.value, table->whole);
	row->cells[BRANCH_SELF_SHARE].number = percent(self, table->whole);
	row->cells[BRANCH_TOTAL].integer = row->tally.value;
	row->cells[BRANCH_SELF].integer = self;
	fill_tally_cells(table, row, BRANCH_TALLY);
}

void fill_function_cells(struct function_labels *labels, struct row *row, unsigned int first,
			 uint32_t function)
{
	struct function known = function_mapped(labels, function);
	const char *label = function_label(labels, function);
	union cell *cells = &row->cells[first];

	row->subject = function;
	cells[FUNCTION_LABEL].text = label;
	cells[FUNCTION_NAME].text = *known.name ? known.name : label;
	cells[FUNCTION_FILE].text = known.file;
	cells[FUNCTION_LINE].integer = known.line;
}
