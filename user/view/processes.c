// SPDX-License-Identifier: GPL-2.0-only
/* The view processes: each process with its share and its states. */
#include "view/tables.h"

#define SUMMARY_ROWS 5

enum {
	PID,
	COMMAND,
	SHARE,
	VALUE,
	BUILD = SHARE + SHARE_CELLS,
	RUNTIME,
	CONTAINER
};

static const struct column columns[] = {
	[PID] = { "pid", "PID", COLUMN_ID },
	[COMMAND] = { "command", "Command", COLUMN_NAME },
	[SHARE] = SHARE_COLUMNS("samples"),
	[BUILD] = { "build", "Build", COLUMN_TEXT },
	[RUNTIME] = { "runtime", "Runtime", COLUMN_TEXT, FOR_PROGRAMS },
	[CONTAINER] = { "container", "Container", COLUMN_TEXT },
	MIX_COLUMN,
	{},
};

struct table *processes_table(const struct selection *selection)
{
	static const struct profile_process unlisted = { 0, "", "", "", "" };
	struct table *table = view_table(selection, "processes", "Processes", columns);

	table->empty = "This profile names no processes.";
	for_each_process(process, selection->profile)
		if (selection_has_pid(selection, process->pid))
			table_row_for(table, NULL, process->pid);
	for_each_bucket(bucket, selection)
		if (bucket->labels.pid || profile_find_process(selection->profile, 0))
			tally_add(&table_row_for(table, NULL, bucket->labels.pid)->tally, bucket);
	for_each_row(row, table) {
		const struct profile_process *process =
			profile_find_process(selection->profile, row->id) ?: &unlisted;

		row->subject = row->cells[PID].integer = row->id;
		row->cells[COMMAND].text = process->command;
		row->cells[BUILD].text = process->build;
		row->cells[RUNTIME].text = process->runtime;
		row->cells[CONTAINER].text = process->container;
		fill_share_cells(table, row, SHARE);
	}
	table_sort(table, PID, false);
	table_sort(table, VALUE, false);
	return table;
}

static const struct view processes_view = {
	.name = "processes",
	.summary = "each process with its states",
	.table = processes_table,
};
REGISTER(views, processes_view);

static void summarise_processes(struct report *report)
{
	if (report->selection->profile->processes->len > 1)
		report_add(report, processes_table(report->selection), SUMMARY_ROWS);
}

static const struct summary_section processes_section = { 15, summarise_processes };
REGISTER(summary_sections, processes_section);
