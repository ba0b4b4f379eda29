// SPDX-License-Identifier: GPL-2.0-only
/* The format csv: one table, with the columns that are meant for programs. */
#include "format/text.h"

#include <inttypes.h>
#include <string.h>

struct line {
	FILE *out;
	bool started;
};

static FILE *next_field(struct line *line)
{
	if (line->started)
		fputc(',', line->out);
	line->started = true;
	return line->out;
}

/* A spreadsheet would run text that starts like a formula, unless it follows an apostrophe. */
static void put_text(FILE *out, const char *text)
{
	char first = text[strspn(text, " ")];
	bool formula = first && strchr("=+-@", first);
	g_autoptr(GString) field = g_string_new(text);

	if (formula)
		g_string_prepend_c(field, '\'');
	g_string_replace(field, "\"", "\"\"", 0);
	/* Semicolons are quoted too, because spreadsheets split at them in some locales. */
	fprintf(out, strpbrk(text, "\",;") ? "\"%s\"" : "%s", field->str);
}

static int mix_fields(const struct table *table)
{
	return table->unmet & IF_UNKNOWN ? VMTOP_STATES : STATE_UNKNOWN + 1;
}

static void put_titles(struct line *line, const struct table *table, unsigned int index)
{
	const struct column *column = &table->columns[index];

	if (column->kind == COLUMN_MIX)
		for (int state = 0; state < mix_fields(table); state++)
			fputs(state_key(state), next_field(line));
	else
		fputs(column->key, next_field(line));
	if (table_divides(table, index))
		fprintf(next_field(line), "%s_per_op", column->key);
}

static void put_cells(struct line *line, const struct table *table, const struct row *row,
		      unsigned int index)
{
	const struct column *column = &table->columns[index];
	union cell cell = row->cells[index];
	bool blank = cell_is_blank(column, cell);

	if (blank)
		next_field(line);
	else if (column_is_text(column))
		put_text(next_field(line), cell.text);
	else if (column->kind == COLUMN_FLAG)
		fputs(cell.integer ? "true" : "false", next_field(line));
	else if (column->kind < COLUMN_FLAG)
		fprintf(next_field(line), "%" PRIu64, cell.integer);
	else if (column->kind == COLUMN_MIX)
		for (int state = 0; state < mix_fields(table); state++)
			fprintf(next_field(line), "%" PRIu64, row->tally.states[state]);
	else if (column_is_cost(column))
		fprintf(next_field(line), "%.15g", cell.number);
	else
		fprintf(next_field(line), "%.3f", cell.number);

	if (table_divides(table, index) && blank)
		next_field(line);
	else if (table_divides(table, index))
		fprintf(next_field(line), "%.15g", (double)cell.integer / table->per);
}

/* With no @row, writes the header. */
static void put_line(const struct table *table, const struct row *row, FILE *out)
{
	struct line line = { out };

	for (unsigned int i = 0; i < table->column_count; i++) {
		if (!table_shows(table, i, FOR_PROGRAMS))
			continue;
		if (row)
			put_cells(&line, table, row, i);
		else
			put_titles(&line, table, i);
	}
	if (table->is_tree && row)
		fprintf(next_field(&line), "%u", row->depth);
	else if (table->is_tree)
		fputs("depth", next_field(&line));
	fputc('\n', out);
}

void csv_write_table(const struct table *table, FILE *out)
{
	put_line(table, NULL, out);
	for_each_row(row, table)
		put_line(table, row, out);
}

static bool write_csv(const struct report *report, FILE *out, GError **error)
{
	const struct table *first = NULL;
	g_autoptr(table_t) merged = NULL;

	for_each_part(part, report)
		first = first ?: part->table;
	if (report->view && report->view->flatten)
		first = merged = report->view->flatten(report);
	if (!first)
		return fail(error, "this view has no table to write as CSV: use text or json");
	csv_write_table(first, out);
	return true;
}

static const struct report_format csv_format = {
	.name = "csv",
	.suffix = ".csv",
	.write = write_csv,
};
REGISTER(report_formats, csv_format);
