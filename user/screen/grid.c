// SPDX-License-Identifier: GPL-2.0-only
/* Draws the heading and the rows of a table, in the columns that layout_fit() has chosen. */
#include "screen/list.h"

static bool sorts_upward(const struct column *column)
{
	return column_is_text(column) || column->kind == COLUMN_ID ||
	       column->kind == COLUMN_SECONDS;
}

void grid_draw_heading(const struct layout *layout, struct pen pen, int sorted, bool reverse)
{
	for (int place = 0; place < layout->count; place++) {
		int column = layout->order[place];
		const struct column *about = &layout->table->columns[column];
		enum role role = column == sorted ? ROLE_STRONG : ROLE_DIM;
		const char *title = table_title(layout->table, column);
		struct pen cell;

		if (!layout->widths[column])
			continue;
		pen_skip(&pen, LAYOUT_MARGIN);
		cell = pen_cut(&pen, layout->widths[column] + LAYOUT_GAP - LAYOUT_MARGIN);
		if (column_is_figure(about))
			pen_skip(&cell, layout->widths[column] - pen_measure(title));
		pen_text(&cell, role, title);
		if (column == sorted)
			pen_text(&cell, ROLE_ACCENT,
				 sorts_upward(about) != reverse ? theme.glyphs->ascending :
								  theme.glyphs->descending);
	}
}

static char **wrap_cell(const struct layout *layout, const struct row *row, int column)
{
	int width = layout->widths[column];

	if (layout->table->columns[column].kind == COLUMN_NAME)
		width -= layout_indent(layout, row, width);
	return pen_wrap(row->cells[column].text ?: "", width);
}

static void draw_text(const struct layout *layout, struct pen *cell, const struct row *row,
		      int column, const struct row_marks *marks)
{
	const char *text = row->cells[column].text ?: "";
	bool name = layout->table->columns[column].kind == COLUMN_NAME;
	g_auto(GStrv) wrapped = NULL;

	if (name) {
		struct pen lead = pen_cut(cell, layout_indent(layout, row, layout->widths[column]));

		lead = pen_cut_right(&lead, LAYOUT_INDENT);
		pen_text(&lead, ROLE_DIM, marks->sign ?: "");
	}
	if (marks->wrap) {
		wrapped = wrap_cell(layout, row, column);
		if (marks->line < (int)g_strv_length(wrapped))
			pen_text(cell, ROLE_TEXT, wrapped[marks->line]);
	} else if (name) {
		pen_name(cell, marks->picked ? ROLE_ACCENT : ROLE_TEXT, text);
	} else {
		pen_text(cell, ROLE_TEXT, text);
	}
}

static void draw_figure(const struct table *table, struct pen *cell, const struct row *row,
			int column)
{
	g_autofree char *text = NULL;

	if (column_is_bar(&table->columns[column])) {
		pen_tally(cell, &row->tally, table->whole);
	} else {
		text = table_cell_text(table, row, column);
		if (column_is_figure(&table->columns[column]))
			pen_skip(cell, pen_room(cell) - pen_measure(text));
		pen_text(cell, row->cells[column].integer ? ROLE_TEXT : ROLE_DIM, text);
	}
}

void grid_draw_row(const struct layout *layout, struct pen pen, const struct row *row,
		   const struct row_marks *marks)
{
	struct pen margin = pen_cut(&pen, LAYOUT_MARGIN);

	if (marks->picked)
		pen_text(&margin, ROLE_ACCENT, theme.glyphs->pointer);
	for (int place = 0; place < layout->count; place++) {
		int column = layout->order[place];
		struct pen cell = pen_cut(&pen, layout->widths[column]);

		if (!layout->widths[column])
			continue;
		if (column_is_text(&layout->table->columns[column]))
			draw_text(layout, &cell, row, column, marks);
		else if (!marks->line)
			draw_figure(layout->table, &cell, row, column);
		pen_skip(&pen, LAYOUT_GAP);
	}
}

int grid_row_height(const struct layout *layout, const struct row *row)
{
	int height = 1;

	for (int column = 0; column < layout->count; column++) {
		if (layout->widths[column] && column_is_text(&layout->table->columns[column])) {
			g_auto(GStrv) wrapped = wrap_cell(layout, row, column);

			height = MAX(height, (int)g_strv_length(wrapped));
		}
	}
	return height;
}
