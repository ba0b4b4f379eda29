// SPDX-License-Identifier: GPL-2.0-only
/* A function's source, with the share of each line beside it. */
#include "screen/screen.h"

#include "base/text.h"
#include "profile/source/source.h"
#include "profile/source/stamp.h"
#include "view/tables.h"

#include <math.h>

#define CONTEXT_LINES 40
#define LINES_BEFORE_FUNCTION 3
#define MAX_LINE_BYTES 400
#define TAB_AS_SPACES "    "

enum {
	SELF,
	TOTAL,
	COUNT,
	HEAT,
	CALLEES,
	LINE,
	MARK,
	TEXT
};

static const struct column columns[] = { [SELF] = { "self_share", "Self", COLUMN_PERCENT },
					 [TOTAL] = { "total_share", "Total", COLUMN_PERCENT },
					 [COUNT] = { "self", "Events", COLUMN_VALUE, IF_EVENTS },
					 [HEAT] = { "heat", "Heat", COLUMN_BAR },
					 [CALLEES] = { "callees", "Callee", COLUMN_TEXT },
					 [LINE] = { "line", "Line", COLUMN_ID },
					 [MARK] = { "mark", "", COLUMN_TEXT },
					 [TEXT] = { "text", "", COLUMN_TEXT },
					 {} };

void listing_load(struct listing *listing, const struct profile *profile,
		  const struct function *function, const char *source_dir)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *text = NULL;
	enum source_state state;

	g_strfreev(listing->lines);
	g_free(listing->problem);
	*listing = (struct listing){};
	if (function->kind != FUNCTION_SOURCE || !*function->file) {
		listing->problem = g_strdup("It has no source file.");
		return;
	}
	text = source_read(profile, function->file, source_dir, &error);
	if (!text) {
		listing->problem = text_clean(error->message, PROFILE_PATH_MAX);
		return;
	}
	state = source_state_of(profile, function->file, text, source_dir);
	if (state != SOURCE_SAME)
		listing->problem = g_strconcat(source_state_note(state), ".", NULL);
	if (state == SOURCE_CHANGED)
		return;
	listing->lines = g_strsplit(g_strchomp(text), "\n", 0);
	listing->count = g_strv_length(listing->lines);
}

static struct row *add_line(struct table *table, const struct listing *listing, uint64_t line)
{
	struct row *row = table_add(table, line, NULL);

	row->cells[SELF].number = row->cells[TOTAL].number = NAN;
	row->cells[COUNT].integer = NO_CELL;
	row->cells[LINE].integer = line ?: NO_CELL;
	if (!line) {
		row->cells[TEXT].text = "(line unknown)";
	} else if (line <= listing->count) {
		g_autoptr(GString) raw = g_string_new(NULL);

		for (const char *at = listing->lines[line - 1]; *at && raw->len < MAX_LINE_BYTES;
		     at++)
			g_string_append_len(raw, *at == '\t' ? TAB_AS_SPACES : at,
					    *at == '\t' ? -1 : 1);
		row->cells[TEXT].text = table_clean_text(table, raw->str, MAX_LINE_BYTES);
	}
	return row;
}

/* Adds the lines from @from to @to, except those past the file's end or already in the table. */
static void add_context(struct table *table, const struct listing *listing, int64_t from,
			int64_t to)
{
	int64_t last = table->rows->len ? table_row(table, table->rows->len - 1)->id : 0;

	for (int64_t line = MAX(from, last + 1); line <= MIN(to, listing->count); line++)
		add_line(table, listing, line);
}

/* The line of a row of lines_table(), or 0 if it is unknown. */
static uint32_t line_of(const struct table *lines, const struct row *row)
{
	uint64_t line = row->cells[table_column(lines, "line")].integer;

	return line == NO_CELL ? 0 : line;
}

static void add_lines(struct table *table, const struct listing *listing, const struct table *lines,
		      uint32_t function, int64_t first)
{
	int64_t previous = first;

	for_each_row(row, lines) {
		int64_t line = line_of(lines, row);

		if (row->subject != function)
			continue;
		add_context(table, listing, first - LINES_BEFORE_FUNCTION,
			    MIN(previous + CONTEXT_LINES, line - 1));
		add_context(table, listing, MAX(line - CONTEXT_LINES, first), line - 1);
		add_line(table, listing, line);
		previous = MAX(previous, line);
	}
	add_context(table, listing, first - LINES_BEFORE_FUNCTION, previous + CONTEXT_LINES);
}

/*
 * Copies the figures from @lines into @table; both are in the order of their lines. Other functions
 * in the file get theirs too, or they would look cold, but on a shared line @function wins. Returns
 * the index of @function's hottest row.
 */
static int add_heat(struct table *table, const struct table *lines, const struct profile *profile,
		    uint32_t function)
{
	const char *file = function_of(profile, function)->file;
	int self = table_column(lines, "self_share"), total = table_column(lines, "total_share");
	int uncertain = table_column(lines, "uncertain"), callees = table_column(lines, "callees");
	int at = 0, hottest = 0;
	double most = 0;

	for_each_row(sampled, lines) {
		uint32_t line = line_of(lines, sampled);
		bool own = sampled->subject == function;
		struct row *row;

		while (at + 1 < (int)table->rows->len && table_row(table, at)->id < line)
			at++;
		row = table_row(table, at);
		if (row->id != line || function_of(profile, sampled->subject)->file != file)
			continue;
		if (!own && (!line || !isnan(row->cells[TOTAL].number)))
			continue;
		row->tally = sampled->tally;
		row->cells[COUNT].integer = sampled->tally.value;
		row->cells[SELF] = sampled->cells[self];
		row->cells[TOTAL] = sampled->cells[total];
		row->cells[CALLEES].text =
			table_clean_text(table, sampled->cells[callees].text, MAX_LINE_BYTES);
		row->cells[MARK].text = sampled->cells[uncertain].integer ? UNCERTAIN_MARK : NULL;
		table->whole = MAX(table->whole, row->tally.value);
		if (own && line && row->cells[TOTAL].number > most) {
			most = row->cells[TOTAL].number;
			hottest = at;
		}
	}
	return hottest;
}

struct table *listing_table(const struct listing *listing, const struct selection *selection,
			    uint32_t function, int *hottest)
{
	g_autoptr(table_t) lines = lines_table(selection);
	struct table *table = view_table(selection, NULL, NULL, columns);

	/* The hottest line's bar is full. */
	table->whole = 0;
	table_sort(lines, table_column(lines, "line"), false);
	add_lines(table, listing, lines, function, function_of(selection->profile, function)->line);
	*hottest = table->rows->len ? add_heat(table, lines, selection->profile, function) : 0;
	return table;
}

bool listing_has_marks(const struct table *table)
{
	for_each_row(row, table)
		if (row->cells[MARK].text)
			return true;
	return false;
}
