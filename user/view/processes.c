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

static struct row *add_process(struct table *table, GHashTable *rows,
			       const struct profile_process *process)
{
	struct row *row = table_add(table, row_id(0, process->pid), NULL);

	row->subject = process->pid;
	row->cells[PID].integer = process->pid;
	row->cells[COMMAND].text = process->command;
	row->cells[BUILD].text = process->build;
	row->cells[RUNTIME].text = process->runtime;
	row->cells[CONTAINER].text = process->container;
	g_hash_table_insert(rows, GUINT_TO_POINTER(process->pid), row);
	return row;
}

struct table *processes_table(const struct selection *selection)
{
	struct table *table = view_table(selection, "processes", "Processes", columns);
	g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);

	table->empty = "This profile names no processes.";
	for_each_process(process, selection->profile)
		if (selection_has_pid(selection, process->pid))
			add_process(table, rows, process);
	for_each_bucket(bucket, selection) {
		uint32_t pid = bucket->labels.pid;
		struct row *row = g_hash_table_lookup(rows, GUINT_TO_POINTER(pid));

		if (!row && pid)
			row = add_process(table, rows,
					  &(struct profile_process){ pid, "", "", "", "" });
		if (row)
			tally_add(&row->tally, bucket);
	}
	for_each_row(row, table)
		fill_share_cells(table, row, SHARE);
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
