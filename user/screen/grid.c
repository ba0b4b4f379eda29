// SPDX-License-Identifier: GPL-2.0-only
#include "screen/grid.h"

#include <math.h>
#include <string.h>

#define GAP 2
#define MARGIN 1
#define MIN_TEXT 14
#define MIN_NAME 22
#define LEAST_BAR 4
#define MIN_BAR 8
#define MAX_BAR 24
#define MEASURED_ROWS 1000

static bool is_text(const struct column *column)
{
	return column->kind == COLUMN_NAME || column->kind == COLUMN_TEXT;
}

static bool sorts_upward(const struct column *column)
{
	return is_text(column) || column->kind == COLUMN_ID || column->kind == COLUMN_SECONDS;
}

static bool is_bar(const struct column *column)
{
	return column->kind == COLUMN_MIX || column->kind == COLUMN_BAR;
}

/* Deep rows stop moving right, so that their names stay in sight. */
static int indent(const struct grid *grid, const struct row *row, int width)
{
	return MIN((int)row->depth * GRID_INDENT, width * 3 / 5) + (grid->tree ? GRID_INDENT : 0);
}

static int text_width(const struct grid *grid, int column)
{
	const struct table *table = grid->table;
	bool name = table->columns[column].kind == COLUMN_NAME;
	int width = 0;

	for (guint i = 0; i < MIN(table->rows->len, MEASURED_ROWS); i++) {
		const struct row *row = table_row(table, i);
		int own = pen_measure(row->cells[column].text ?: "");

		width = MAX(width, own + (name ? indent(grid, row, G_MAXINT16) : 0));
	}
	return width;
}

/* Formats only the largest figure. Shares and sizes get room for any, so columns keep still. */
static int figure_width(const struct table *table, int column)
{
	enum column_kind kind = table->columns[column].kind;
	bool real = kind == COLUMN_CHANGE || kind == COLUMN_SECONDS || kind == COLUMN_MS;
	const struct row *widest = NULL;
	g_autofree char *text = NULL;
	double most = -1;

	if (kind == COLUMN_PERCENT)
		return strlen("100.0%");
	if (kind == COLUMN_BYTES || (kind == COLUMN_VALUE && table->unit == UNIT_BYTES))
		return strlen("1023.9 MiB");
	for (guint i = 0; i < table->rows->len; i++) {
		union cell cell = table_row(table, i)->cells[column];
		double size = real ? fabs(cell.number) : (double)cell.integer;

		if ((real || cell.integer != NO_CELL) && size > most) {
			most = size;
			widest = table_row(table, i);
		}
	}
	text = widest ? table_cell_text(table, widest, column) : NULL;
	return MAX(pen_measure(text ?: ""), real ? (int)strlen("999.9 ms") : 0);
}

static int natural_width(const struct grid *grid, int column)
{
	const struct column *about = &grid->table->columns[column];
	int title = pen_measure(table_title(grid->table, column));
	int cells = MIN_BAR;

	if (is_text(about)) {
		cells = text_width(grid, column);
		if (!cells && about->kind != COLUMN_NAME)
			return 0;
	} else if (!is_bar(about)) {
		cells = figure_width(grid->table, column);
	}
	return MAX(title, cells);
}

static int spare_width(const struct grid *grid, int width)
{
	width += GAP - 2 * MARGIN;
	for (int column = 0; column < grid->count; column++)
		if (grid->widths[column])
			width -= grid->widths[column] + GAP;
	return width;
}

/* One step: off the widest text, or else the last column that is no name, or else the name. */
static bool narrow(struct grid *grid, int excess)
{
	int widest = -1, last = -1, name = -1;

	for (int column = 0; column < grid->count; column++) {
		const struct column *about = &grid->table->columns[column];
		int width = grid->widths[column];

		if (is_text(about) && width > (about->kind == COLUMN_NAME ? MIN_NAME : MIN_TEXT) &&
		    (widest < 0 || width > grid->widths[widest]))
			widest = column;
		if (width && about->kind == COLUMN_NAME)
			name = column;
		else if (width)
			last = column;
	}
	if (widest >= 0)
		grid->widths[widest]--;
	else if (last >= 0 && is_bar(&grid->table->columns[last]) && grid->widths[last] > LEAST_BAR)
		grid->widths[last]--;
	else if (last >= 0 && grid_column_at(grid, MARGIN) != last)
		grid->widths[last] = 0;
	else if (name >= 0)
		grid->widths[name] = MAX(grid->widths[name] - excess, 0);
	return widest >= 0 || last >= 0 || name >= 0;
}

/* Bars grow fully or not at all, so that they keep still while names come and go. */
static void widen(struct grid *grid, int width)
{
	int last = -1;

	for (int column = 0; column < grid->count; column++) {
		int spare = spare_width(grid, width), wanted = MIN(width / 6, MAX_BAR) - MIN_BAR;

		if (grid->widths[column] && is_bar(&grid->table->columns[column]) && wanted > 0 &&
		    spare >= wanted)
			grid->widths[column] += wanted;
		if (grid->widths[grid->order[column]])
			last = grid->order[column];
	}
	if (last >= 0 && is_text(&grid->table->columns[last]))
		grid->widths[last] += spare_width(grid, width);
}

/* As in the table, but a bar goes before text that would push it about. */
static void order_columns(struct grid *grid)
{
	const struct column *columns = grid->table->columns;

	for (int column = 0; column < grid->count; column++) {
		int place = column;

		for (; place && is_bar(&columns[column]); place--) {
			int before = grid->order[place - 1];

			if (grid->widths[before] && !is_text(&columns[before]))
				break;
			grid->order[place] = before;
		}
		grid->order[place] = column;
	}
}

void grid_fit(struct grid *grid, const struct table *table, const char *const *keys, int width)
{
	*grid = (struct grid){ table, .count = MIN(table->column_count, GRID_MAX_COLUMNS) };
	for (guint i = 0; i < table->rows->len; i++)
		grid->tree |= table_row(table, i)->depth > 0;
	for (int column = 0; column < grid->count; column++) {
		if (table_shows(table, column, FOR_PEOPLE) &&
		    (!keys || g_strv_contains(keys, table->columns[column].key ?: ""))) {
			int natural = natural_width(grid, column);

			grid->widths[column] = MIN(natural, width);
		}
	}
	order_columns(grid);
	for (int steps = GRID_MAX_COLUMNS * width; spare_width(grid, width) < 0; steps--)
		if (!steps || !narrow(grid, -spare_width(grid, width)))
			return;
	widen(grid, width);
}

int grid_column_at(const struct grid *grid, int offset)
{
	for (int place = 0; place < grid->count; place++) {
		int column = grid->order[place];

		offset -= grid->widths[column] ? grid->widths[column] + GAP : 0;
		if (offset < 0)
			return column;
	}
	return -1;
}

void grid_draw_heading(const struct grid *grid, struct pen pen, int sorted, bool reverse)
{
	for (int place = 0; place < grid->count; place++) {
		int column = grid->order[place];
		const struct column *about = &grid->table->columns[column];
		enum role role = column == sorted ? ROLE_STRONG : ROLE_DIM;
		const char *title = table_title(grid->table, column);
		struct pen cell;

		if (!grid->widths[column])
			continue;
		pen_skip(&pen, MARGIN);
		cell = pen_cut(&pen, grid->widths[column] + GAP - MARGIN);
		if (column_is_figure(about))
			pen_skip(&cell, grid->widths[column] - pen_measure(title));
		pen_text(&cell, role, title);
		if (column == sorted)
			pen_text(&cell, ROLE_ACCENT,
				 sorts_upward(about) != reverse ? theme.glyphs->ascending :
								  theme.glyphs->descending);
	}
}

void pen_tally(struct pen *pen, const struct tally *tally, uint64_t whole)
{
	uint64_t values[SHADES] = {};

	for (int state = 0; state <= STATE_UNKNOWN; state++)
		values[state] = tally->states[state] - tally->waiting_states[state];
	values[SHADE_WAITING] = tally->waiting;
	pen_bar(pen, values, whole);
}

static char **wrap_cell(const struct grid *grid, const struct row *row, int column)
{
	int width = grid->widths[column];

	if (grid->table->columns[column].kind == COLUMN_NAME)
		width -= indent(grid, row, width);
	return pen_wrap(row->cells[column].text ?: "", width);
}

static void draw_text(const struct grid *grid, struct pen *cell, const struct row *row, int column,
		      const struct row_marks *marks)
{
	const char *text = row->cells[column].text ?: "";
	bool name = grid->table->columns[column].kind == COLUMN_NAME;
	g_auto(GStrv) wrapped = NULL;

	if (name) {
		struct pen lead = pen_cut(cell, indent(grid, row, grid->widths[column]));

		lead = pen_cut_right(&lead, GRID_INDENT);
		pen_text(&lead, ROLE_DIM, marks->sign ?: "");
	}
	if (marks->wrap) {
		wrapped = wrap_cell(grid, row, column);
		if (marks->line < (int)g_strv_length(wrapped))
			pen_text(cell, ROLE_TEXT, wrapped[marks->line]);
	} else if (name) {
		pen_name(cell, marks->picked ? ROLE_ACCENT : ROLE_TEXT, text);
	} else {
		pen_text(cell, ROLE_TEXT, text);
	}
}

static void draw_figure(const struct table *table, struct pen *cell, const struct row *row,
			int column, bool to_scale)
{
	g_autofree char *text = NULL;

	if (table->columns[column].kind == COLUMN_MIX && !to_scale) {
		pen_tally(cell, &row->tally, row->tally.value);
	} else if (is_bar(&table->columns[column])) {
		pen_tally(cell, &row->tally, table->whole);
	} else {
		text = table_cell_text(table, row, column);
		if (column_is_figure(&table->columns[column]))
			pen_skip(cell, pen_room(cell) - pen_measure(text));
		pen_text(cell, row->cells[column].integer ? ROLE_TEXT : ROLE_DIM, text);
	}
}

void grid_draw_row(const struct grid *grid, struct pen pen, const struct row *row,
		   const struct row_marks *marks)
{
	struct pen margin = pen_cut(&pen, MARGIN);

	if (marks->picked)
		pen_text(&margin, ROLE_ACCENT, theme.glyphs->pointer);
	for (int place = 0; place < grid->count; place++) {
		int column = grid->order[place];
		struct pen cell = pen_cut(&pen, grid->widths[column]);

		if (!grid->widths[column])
			continue;
		if (is_text(&grid->table->columns[column]))
			draw_text(grid, &cell, row, column, marks);
		else if (!marks->line)
			draw_figure(grid->table, &cell, row, column, marks->to_scale);
		pen_skip(&pen, GAP);
	}
}

int grid_row_height(const struct grid *grid, const struct row *row)
{
	int height = 1;

	for (int column = 0; column < grid->count; column++) {
		if (grid->widths[column] && is_text(&grid->table->columns[column])) {
			g_auto(GStrv) wrapped = wrap_cell(grid, row, column);

			height = MAX(height, (int)g_strv_length(wrapped));
		}
	}
	return height;
}
