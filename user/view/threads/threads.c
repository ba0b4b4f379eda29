// SPDX-License-Identifier: GPL-2.0-only
/* The view threads: each thread by name, with its share and its states. */
#include "view/tables.h"

#include "profile/threads/names.h"

enum {
	TID,
	NAME,
	SHARE,
	VALUE,
	PID = SHARE + SHARE_CELLS
};

static const struct column columns[] = {
	[TID] = { "tid", "TID", COLUMN_ID },
	[NAME] = { "name", "Thread", COLUMN_NAME },
	[SHARE] = SHARE_COLUMNS("samples"),
	[PID] = { "pid", "PID", COLUMN_ID, IF_PROCESSES },
	MIX_COLUMN,
	{},
};

static bool has_threads(const struct selection *selection)
{
	for_each_bucket(bucket, selection)
		if (bucket->labels.tid)
			return true;
	return false;
}

struct table *threads_table(const struct selection *selection)
{
	struct table *table = view_table(selection, "threads", "Threads", columns);

	if (selection->total.value)
		table->empty = "No sample here says which thread it is of.";
	if (selection->profile->processes->len <= 1)
		table->hidden |= IF_PROCESSES;
	if (!has_threads(selection))
		return table;
	for_each_bucket(bucket, selection) {
		uint64_t id = (uint64_t)bucket->labels.pid << 32 | bucket->labels.tid;

		tally_add(&table_row_for(table, NULL, id)->tally, bucket);
	}
	for_each_row(row, table) {
		uint32_t pid = row->id >> 32, tid = (uint32_t)row->id;
		/* A long run on the screen forgets whose its oldest and rarest stacks were. */
		const char *name =
			tid ? profile_thread_name(selection->profile, pid, tid) : OTHER_ZONE_NAME;

		row->subject = tid;
		row->cells[TID].integer = tid ?: NO_CELL;
		/* A live thread may be renamed while the table is shown. */
		row->cells[NAME].text = table_keep(table, g_strdup(name));
		row->cells[PID].integer = pid ?: NO_CELL;
		fill_share_cells(table, row, SHARE);
	}
	table_sort(table, TID, false);
	table_sort(table, VALUE, false);
	return table;
}

static const struct view threads_view = {
	.name = "threads",
	.summary = "each thread by name, with its states",
	.table = threads_table,
};
REGISTER(views, threads_view);
