// SPDX-License-Identifier: GPL-2.0-only
/*
 * Chooses the widths of a table's columns, for printed text and for the screen.
 *
 * Printed text gives each column the width of its cells. The screen starts from the same, and then
 * has to fit the terminal: narrow() takes away one character or one column at a time until the
 * table fits, and widen() gives what is left over to the bars and to the last column of text.
 */
#include "base/text.h"
#include "table/table.h"

#include <math.h>
#include <string.h>

/* Text and names shrink to these widths before any column is dropped. */
#define MIN_TEXT 14
#define MIN_NAME 22
/* A bar starts at MIN_BAR, and may shrink to LEAST_BAR or grow to MAX_BAR. */
#define LEAST_BAR 4
#define MIN_BAR 8
#define MAX_BAR 24
/* The screen measures at every drawing, so it measures only this many rows. */
#define MEASURED_ROWS 1000
/* One long name should not push every other row's last column off the screen. */
#define MAX_PADDED_WIDTH 60

/* Indentation stops at three fifths of the column, so that deep names stay in sight. */
int layout_indent(const struct layout *layout, const struct row *row, int width)
{
	return MIN((int)row->depth * LAYOUT_INDENT, width * 3 / 5) +
	       (layout->tree ? LAYOUT_INDENT : 0);
}

/* The widest of the first @rows cells of a column. A name follows its guide, or is indented. */
static int cells_width(const struct layout *layout, int column, guint rows, char **guides)
{
	const struct table *table = layout->table;
	int width = 0;

	for (guint i = 0; i < MIN(table->rows->len, rows); i++) {
		const struct row *row = table_row(table, i);
		g_autofree char *text = table_cell_text(table, row, column);
		int lead = 0;

		if (table->columns[column].kind == COLUMN_NAME)
			lead = guides ? layout->measure(guides[i]) :
					layout_indent(layout, row, G_MAXINT16);
		width = MAX(width, lead + layout->measure(text));
	}
	return width;
}

void layout_natural(struct layout *layout, const struct table *table, char **guides)
{
	guint rows = table_visible_rows(table);

	*layout = (struct layout){ table, text_width,
				   .count = MIN(table->column_count, LAYOUT_MAX_COLUMNS) };
	for (int column = 0; column < layout->count; column++) {
		int width = MAX_BAR;

		if (!table_shows(table, column, FOR_PEOPLE))
			continue;
		if (table->columns[column].kind != COLUMN_BAR)
			width = cells_width(layout, column, rows, guides);
		if (width)
			layout->widths[column] = CLAMP(
				width, text_width(table_title(table, column)), MAX_PADDED_WIDTH);
	}
}

/*
 * Formats only the largest figure of the column. Shares and sizes get room for any value, so that
 * the columns do not move as the figures change.
 */
static int figure_width(const struct table *table, int column)
{
	enum column_kind kind = table->columns[column].kind;
	bool real = kind > COLUMN_PERCENT;
	const struct row *widest = NULL;
	g_autofree char *text = NULL;
	double most = -1;

	if (kind == COLUMN_PERCENT)
		return strlen("100.0%");
	if (kind == COLUMN_BYTES || (kind == COLUMN_VALUE && table->unit == UNIT_BYTES))
		return strlen("1023.9 MiB");
	for_each_row(row, table) {
		union cell cell = row->cells[column];
		double size = real ? fabs(cell.number) : (double)cell.integer;

		if ((real || cell.integer != NO_CELL) && size > most) {
			most = size;
			widest = row;
		}
	}
	text = widest ? table_cell_text(table, widest, column) : NULL;
	return MAX(text_width(text ?: ""), real ? (int)strlen("999.9 ms") : 0);
}

/* The width that a column would like on the screen; 0 for a column of text that is all blank. */
static int natural_width(const struct layout *layout, int column)
{
	const struct column *about = &layout->table->columns[column];
	int title = text_width(table_title(layout->table, column));
	int cells = MIN_BAR;

	if (column_is_text(about)) {
		cells = cells_width(layout, column, MEASURED_ROWS, NULL);
		if (!cells && about->kind != COLUMN_NAME)
			return 0;
	} else if (!column_is_bar(about)) {
		cells = figure_width(layout->table, column);
	}
	return MAX(title, cells);
}

static int spare_width(const struct layout *layout, int width)
{
	width += LAYOUT_GAP - 2 * LAYOUT_MARGIN;
	for (int column = 0; column < layout->count; column++)
		if (layout->widths[column])
			width -= layout->widths[column] + LAYOUT_GAP;
	return width;
}

/*
 * Makes the table narrower by one step, and is false if nothing is left to take. The widest text
 * shrinks first. Then the last column that is not the name shrinks, if it is a bar, or is dropped.
 * The name is cut only when that column is the leftmost.
 */
static bool narrow(struct layout *layout, int excess)
{
	int widest = -1, last = -1, name = -1;

	for (int column = 0; column < layout->count; column++) {
		const struct column *about = &layout->table->columns[column];
		int width = layout->widths[column];

		if (column_is_text(about) &&
		    width > (about->kind == COLUMN_NAME ? MIN_NAME : MIN_TEXT) &&
		    (widest < 0 || width > layout->widths[widest]))
			widest = column;
		if (width && about->kind == COLUMN_NAME)
			name = column;
		else if (width)
			last = column;
	}
	if (widest >= 0)
		layout->widths[widest]--;
	else if (last >= 0 && column_is_bar(&layout->table->columns[last]) &&
		 layout->widths[last] > LEAST_BAR)
		layout->widths[last]--;
	else if (last >= 0 && layout_column_at(layout, LAYOUT_MARGIN) != last)
		layout->widths[last] = 0;
	else if (name >= 0)
		layout->widths[name] = MAX(layout->widths[name] - excess, 0);
	return widest >= 0 || last >= 0 || name >= 0;
}

/* A bar grows by its full amount or not at all, so that it keeps its length as names change. */
static void widen(struct layout *layout, int width)
{
	int last = -1;

	for (int column = 0; column < layout->count; column++) {
		int spare = spare_width(layout, width), wanted = MIN(width / 6, MAX_BAR) - MIN_BAR;

		if (layout->widths[column] && column_is_bar(&layout->table->columns[column]) &&
		    wanted > 0 && spare >= wanted)
			layout->widths[column] += wanted;
		if (layout->widths[layout->order[column]])
			last = layout->order[column];
	}
	if (last >= 0 && column_is_text(&layout->table->columns[last]))
		layout->widths[last] += spare_width(layout, width);
}

/* Keeps the table's order, except that a bar moves before text, whose width varies. */
static void order_columns(struct layout *layout)
{
	const struct column *columns = layout->table->columns;

	for (int column = 0; column < layout->count; column++) {
		int place = column;

		for (; place && column_is_bar(&columns[column]); place--) {
			int before = layout->order[place - 1];

			if (layout->widths[before] && !column_is_text(&columns[before]))
				break;
			layout->order[place] = before;
		}
		layout->order[place] = column;
	}
}

void layout_fit(struct layout *layout, const struct table *table, const char *const *keys,
		int width, int (*measure)(const char *text))
{
	*layout = (struct layout){ table, measure,
				   .count = MIN(table->column_count, LAYOUT_MAX_COLUMNS) };
	for_each_row(row, table)
		layout->tree |= row->depth > 0;
	for (int column = 0; column < layout->count; column++) {
		if (table_shows(table, column, FOR_PEOPLE) &&
		    (!keys || g_strv_contains(keys, table->columns[column].key ?: ""))) {
			int natural = natural_width(layout, column);

			layout->widths[column] = MIN(natural, width);
		}
	}
	order_columns(layout);
	for (int steps = LAYOUT_MAX_COLUMNS * width; spare_width(layout, width) < 0; steps--)
		if (!steps || !narrow(layout, -spare_width(layout, width)))
			return;
	widen(layout, width);
}

int layout_column_at(const struct layout *layout, int offset)
{
	for (int place = 0; place < layout->count; place++) {
		int column = layout->order[place];

		offset -= layout->widths[column] ? layout->widths[column] + LAYOUT_GAP : 0;
		if (offset < 0)
			return column;
	}
	return -1;
}

char **table_guides(const struct table *table, bool ascii)
{
	static const char *const drawn[] = { "   ", "│  ", "└─ ", "├─ " };
	static const char *const plain[] = { "   ", "|  ", "`- ", "|- " };
	const char *const *pieces = ascii ? plain : drawn;
	char **guides = g_new0(char *, table->rows->len + 1);
	/* Going upward: by depth, whether a sibling follows. */
	g_autoptr(GArray) open = g_array_new(FALSE, TRUE, sizeof(bool));

	for (guint i = table->rows->len; i--;) {
		uint32_t depth = table_row(table, i)->depth;
		GString *guide = g_string_new(NULL);

		g_array_set_size(open, depth + 1);
		for (uint32_t level = 1; level <= depth; level++)
			g_string_append(
				guide,
				pieces[2 * (level == depth) + g_array_index(open, bool, level)]);
		g_array_index(open, bool, depth) = true;
		guides[i] = g_string_free(guide, FALSE);
	}
	return guides;
}
