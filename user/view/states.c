// SPDX-License-Identifier: GPL-2.0-only
/* The view states: the share of each VM state, and of the details within it. */
#include "profile/runtime_info.h"
#include "view/tables.h"

enum {
	KEY,
	NAME,
	SHARE,
	BAR = SHARE + SHARE_CELLS
};

static const struct column columns[] = {
	[KEY] = { "state", "", COLUMN_TEXT },
	[NAME] = { "name", "State", COLUMN_NAME },
	[SHARE] = SHARE_COLUMNS("value"),
	[BAR] = { "bar", "", COLUMN_BAR },
	{},
};

/* Time in the kernel overlaps the details, and is listed after them. */
#define IN_KERNEL VMTOP_DETAILS

static struct row *add_row(struct table *table, struct row *parent, unsigned int state,
			   unsigned int part, const struct tally *tally)
{
	struct row *row = table_add_under(table, parent, row_id(state, part), tally);

	row->subject = state;
	if (!parent) {
		row->cells[KEY].text = state_key(state);
		row->cells[NAME].text = state_name(state);
	} else {
		row->cells[NAME].text = part == IN_KERNEL ? "in the kernel" : detail_key(part);
	}
	fill_share_cells(table, row, SHARE);
	return row;
}

struct table *states_table(const struct selection *selection, bool details)
{
	struct table *table = view_table(selection, "state_tree", "States", columns);
	struct tally parts[STATE_UNKNOWN + 1][IN_KERNEL + 1] = {};

	table->is_tree = true;
	table->empty = "This profile has no VM states.";
	if (!selection->has_states)
		return table;
	for_each_bucket(bucket, selection) {
		const struct labels *labels = &bucket->labels;

		tally_add(&parts[labels->state][VMTOP_NO_DETAIL], bucket);
		if (details && labels->detail)
			tally_add(&parts[labels->state][labels->detail], bucket);
		if (details && labels->flags & LABEL_KERNEL)
			tally_add(&parts[labels->state][IN_KERNEL], bucket);
	}
	for (unsigned int state = 0; state <= STATE_UNKNOWN; state++) {
		bool possible =
			state != STATE_UNKNOWN && profile_state_meaning(selection->profile, state);
		struct row *row = NULL;

		if (possible || parts[state][VMTOP_NO_DETAIL].value)
			row = add_row(table, NULL, state, VMTOP_NO_DETAIL, parts[state]);
		for (unsigned int part = VMTOP_NO_DETAIL + 1; part <= IN_KERNEL; part++)
			if (parts[state][part].value)
				add_row(table, row, state, part, &parts[state][part]);
	}
	return table;
}

/* The states add up to the whole, so no limit cuts them short. */
static void add_states(struct report *report, bool details)
{
	struct table *table = states_table(report->selection, details);

	report_add(report, table, 0);
	table->limit = 0;
}

static bool build_states(struct report *report, GError **error)
{
	add_states(report, true);
	return true;
}

static const struct view states_view = {
	.name = "states",
	.summary = "VM states, with their details",
	.build = build_states,
};
REGISTER(views, states_view);

static void summarise_states(struct report *report)
{
	if (report->selection->has_states)
		add_states(report, false);
}

static const struct summary_section states_section = { 10, summarise_states };
REGISTER(summary_sections, states_section);
