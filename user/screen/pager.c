// SPDX-License-Identifier: GPL-2.0-only
/* Scrolling text. A page adds all its lines at each drawing, and only those in sight are drawn. */
#include "screen/list.h"
#include "screen/wording.h"

static int last_top(const struct pager *pager)
{
	return MAX(pager->count - pager->area.height, 0);
}

void pager_begin(struct pager *pager, struct area area)
{
	pager->area = area;
	pager->top = MIN(pager->top, last_top(pager));
	pager->count = 0;
}

struct pen pager_line(struct pager *pager)
{
	struct area rest = pager->area;
	int line = pager->count++ - pager->top;

	area_cut_top(&rest, line < 0 ? rest.height : line);
	return area_line(&rest);
}

void pager_title(struct pager *pager, const char *title)
{
	struct pen pen;
	struct area line;

	if (pager->count)
		pager_line(pager);
	pen = pager_line(pager);
	line = pen_area(&pen);
	area_title(&line, title, false);
}

void pager_text(struct pager *pager, enum role role, const char *text)
{
	g_auto(GStrv) wrapped = pen_wrap(*text ? text : " ", pager->area.width - 2);

	for (char **line = wrapped; *line; line++) {
		struct pen pen = pager_line(pager);

		pen_skip(&pen, 1);
		pen_text(&pen, role, *line);
	}
}

void pager_paragraph(struct pager *pager, enum role role, const char *message)
{
	g_autofree char *worded = screen_wording(message);

	if (*worded)
		pager_text(pager, role, worded);
}

static bool has_dropped_text(const struct layout *layout)
{
	const struct table *table = layout->table;

	for (int column = 0; column < layout->count; column++) {
		if (layout->widths[column] || !column_is_text(&table->columns[column]) ||
		    !table_shows(table, column, FOR_PEOPLE))
			continue;
		for_each_row(row, table)
			if (row->cells[column].text && *row->cells[column].text)
				return true;
	}
	return false;
}

/* Counts and bars repeat what the shares say, so they give way before a column of words does. */
static void fit_table(struct layout *layout, const struct table *table, int width)
{
	const char *keys[LAYOUT_MAX_COLUMNS + 1] = {};
	bool has_shares = false;
	int count = 0;

	layout_fit(layout, table, NULL, width, pen_measure);
	for (int column = 0; column < layout->count; column++) {
		const struct column *about = &table->columns[column];

		has_shares |= about->kind == COLUMN_PERCENT;
		if (about->kind != COLUMN_VALUE && !column_is_bar(about))
			keys[count++] = about->key ?: "";
	}
	if (has_shares && has_dropped_text(layout))
		layout_fit(layout, table, keys, width, pen_measure);
}

static void pager_table(struct pager *pager, const struct table *table)
{
	guint shown = table_visible_rows(table);
	struct layout layout;

	if (table->title)
		pager_title(pager, table->title);
	if (!table->rows->len) {
		pager_paragraph(pager, ROLE_DIM, table->empty ?: "None.");
		return;
	}
	fit_table(&layout, table, pager->area.width);
	grid_draw_heading(&layout, pager_line(pager), -1, false);
	for (guint i = 0; i < shown; i++) {
		const struct row *row = table_row(table, i);
		int height = grid_row_height(&layout, row);

		for (int line = 0; line < height; line++) {
			struct pen pen = pager_line(pager);

			if (pen_room(&pen))
				grid_draw_row(&layout, pen, row,
					      &(struct row_marks){ .wrap = true, .line = line });
		}
	}
	if (shown < table->rows->len) {
		struct pen pen = pager_line(pager);

		pen_format(&pen, ROLE_DIM, " and %u more", table->rows->len - shown);
	}
}

void pager_report(struct pager *pager, const struct report *report)
{
	bool after_table = false;

	for_each_part(part, report) {
		if (part->table) {
			pager_table(pager, part->table);
		} else {
			if (after_table)
				pager_line(pager);
			pager_paragraph(pager, ROLE_TEXT, part->sentence);
		}
		after_table = part->table;
	}
	if (after_table && report->notes->len)
		pager_line(pager);
	for_each_pointer(const char, note, report->notes)
		pager_paragraph(pager, ROLE_DIM, note);
}

void pager_end(struct pager *pager)
{
	struct area rest = pager->area, bottom = area_cut_bottom(&rest, 1);
	struct pen first = area_line(&rest), last = area_line(&bottom);

	if (pager->top)
		pen_right(&first, ROLE_ACCENT, theme.glyphs->above);
	if (pager->top < last_top(pager))
		pen_right(&last, ROLE_ACCENT, theme.glyphs->below);
}

bool pager_key(struct pager *pager, int key)
{
	int target = scroll_target(key, pager->top, pager->area.height, last_top(pager) + 1);

	if (target >= 0)
		pager->top = target;
	return target >= 0;
}
