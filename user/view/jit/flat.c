// SPDX-License-Identifier: GPL-2.0-only
/*
 * The JIT view as the one table that CSV has room for. It is the table of uncompiled code with
 * more columns, and "table" says which table each row is from. The rows of aborts, and those of VMs
 * that flushed, have a count and no samples.
 */
#include "view/jit/jit.h"

#include <math.h>
#include <string.h>

static const struct column columns[] = {
	{ "share", "", COLUMN_PERCENT },
	{ "samples", "", COLUMN_VALUE },
	FUNCTION_COLUMNS(""),
	{ "reason", "", COLUMN_TEXT },
	{ "cause", "", COLUMN_TEXT },
	{ "abort", "", COLUMN_TEXT },
	{ "from_line", "", COLUMN_ID },
	{ "to_line", "", COLUMN_ID },
	{ "remedy", "", COLUMN_TEXT },
	{ "states", "", COLUMN_MIX },
	{ "inferred", "", COLUMN_FLAG },
	{ "at_stake", "", COLUMN_PERCENT },
	{ "advised", "", COLUMN_FLAG },
	{ "table", "", COLUMN_TEXT },
	{ "count", "", COLUMN_COUNT },
	{ "at_least", "", COLUMN_FLAG },
	{ "pid", "", COLUMN_ID },
	{},
};

static union cell blank_cell(const struct column *column)
{
	if (column_is_text(column))
		return (union cell){ .text = NULL };
	if (column->kind == COLUMN_PERCENT)
		return (union cell){ .number = NAN };
	return (union cell){ .integer = NO_CELL };
}

/* Copies the cells that have the same key in both tables. */
static union cell *copy_row(struct table *flat, const struct table *table, const struct row *row)
{
	union cell *cells = table_add(flat, row->id, &row->tally)->cells;

	for (unsigned int i = 0; i < flat->column_count; i++) {
		int from = table_column(table, columns[i].key);

		cells[i] = from < 0 ? blank_cell(&columns[i]) : row->cells[from];
	}
	if (table_column(table, "self_share") >= 0)
		cells[table_column(flat, "share")] = row->cells[table_column(table, "self_share")];
	cells[table_column(flat, "table")].text = table->key;
	return cells;
}

static void copy_flushes(struct table *flat, const struct table *compilers)
{
	for_each_row(row, compilers) {
		uint64_t flushes = row->cells[table_column(compilers, "flushes")].integer;
		union cell *cells;

		if (!flushes || flushes == NO_CELL)
			continue;
		cells = copy_row(flat, compilers, row);
		cells[table_column(flat, "table")].text = "flushes";
		cells[table_column(flat, "count")].integer = flushes;
	}
}

struct table *flatten_jit(const struct report *report)
{
	struct table *flat = view_table(report->selection, NULL, "JIT", columns);

	flat->per = report->divisor;
	for_each_part(part, report) {
		const struct table *table = part->table;

		/* Under events there is no uncompiled code, and the traces take its place. */
		if (!table || (!strcmp(table->key, "traces") && table->unit != UNIT_EVENTS))
			continue;
		if (!strcmp(table->key, "compilers")) {
			copy_flushes(flat, table);
			continue;
		}
		for_each_row(row, table)
			copy_row(flat, table, row);
	}
	return flat;
}
