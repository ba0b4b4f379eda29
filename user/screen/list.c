// SPDX-License-Identifier: GPL-2.0-only
/* A table with a cursor: scrolling, sorting, filtering by name and folding. */
#include "screen/list.h"

#include <curses.h>
#include <string.h>

static const struct row *row_at(const struct list *list, int index)
{
	return g_ptr_array_index(list->rows, index);
}

static int row_count(const struct list *list)
{
	return list->rows ? (int)list->rows->len : 0;
}

static bool is_folded(const struct list *list, const struct row *row)
{
	return list->folded && g_hash_table_contains(list->folded, &row->id);
}

bool search_matches(const char *search, const char *name)
{
	g_autofree char *wanted = g_utf8_casefold(search, -1), *text = g_utf8_casefold(name, -1);

	return strstr(text, wanted);
}

static bool row_matches(const struct table *table, const struct row *row, const char *search)
{
	for (unsigned int column = 0; column < table->column_count; column++) {
		const struct column *about = &table->columns[column];

		if ((column_is_text(about) || about->kind == COLUMN_ID) &&
		    table_shows(table, column, FOR_PEOPLE)) {
			g_autofree char *text = table_cell_text(table, row, column);

			if (search_matches(search, text))
				return true;
		}
	}
	return false;
}

/* Keeps the rows that match, and their ancestors. */
static void gather_matches(struct list *list, const char *search)
{
	const struct table *table = list->table;
	g_autofree bool *kept = g_new0(bool, table->rows->len);
	uint32_t child_depth = 0;

	for (guint i = table->rows->len; i--;) {
		const struct row *row = table_row(table, i);

		kept[i] = row->depth < child_depth || row_matches(table, row, search);
		if (kept[i])
			child_depth = row->depth;
	}
	for (guint i = 0; i < table->rows->len; i++)
		if (kept[i])
			g_ptr_array_add(list->rows, table_row(table, i));
}

static void gather_unfolded(struct list *list)
{
	uint32_t deepest = UINT32_MAX;

	for_each_row(row, list->table) {
		if (row->depth > deepest)
			continue;
		deepest = is_folded(list, row) ? row->depth : UINT32_MAX;
		g_ptr_array_add(list->rows, row);
	}
}

static int sorted_column(const struct list *list)
{
	return list->sort ? table_column(list->table, list->sort) : -1;
}

void list_arrange(struct list *list, const char *search)
{
	if (!list->table)
		return;
	if (sorted_column(list) >= 0)
		table_sort(list->table, sorted_column(list), list->reverse);
	g_ptr_array_set_size(list->rows, 0);
	if (list->searched && *search)
		gather_matches(list, search);
	else
		gather_unfolded(list);
	/*
	 * The anchor is kept while its row is missing, so the cursor goes back to a row that
	 * returns.
	 */
	for (int i = 0; list->anchored && i < row_count(list); i++) {
		if (row_at(list, i)->id == list->anchor) {
			list->cursor = i;
			break;
		}
	}
	list->cursor = MAX(MIN(list->cursor, row_count(list) - 1), 0);
}

void list_set(struct list *list, struct table *table, const char *search)
{
	g_clear_pointer(&list->table, table_free);
	g_clear_pointer(&list->rows, g_ptr_array_unref);
	list->heading = list->body = (struct area){};
	list->layout = (struct layout){};
	list->table = table;
	if (table)
		list->rows = g_ptr_array_new();
	list_arrange(list, search);
}

void list_forget(struct list *list)
{
	g_clear_pointer(&list->folded, g_hash_table_unref);
	list->anchored = false;
	list->cursor = list->top = 0;
}

const struct row *list_current(const struct list *list)
{
	return row_count(list) ? row_at(list, list->cursor) : NULL;
}

void list_move_to(struct list *list, int index)
{
	if (!row_count(list))
		return;
	list->cursor = CLAMP(index, 0, row_count(list) - 1);
	list->anchor = list_current(list)->id;
	list->anchored = true;
}

void list_place(struct list *list, struct area body)
{
	list->body = body;
	if (list->centre)
		list->top = list->cursor - body.height / 2;
	list->centre = false;
	list->top = CLAMP(list->top, list->cursor - MAX(body.height, 1) + 1, list->cursor);
	list->top = MAX(MIN(list->top, row_count(list) - body.height), 0);
}

static bool shows_children(const struct list *list, int index)
{
	return index + 1 < row_count(list) &&
	       row_at(list, index + 1)->depth > row_at(list, index)->depth;
}

static const char *fold_sign(const struct list *list, int index)
{
	if (shows_children(list, index))
		return theme.glyphs->unfolded;
	return is_folded(list, row_at(list, index)) ? theme.glyphs->folded : NULL;
}

void list_draw(struct list *list, const struct screen *screen, struct area area, bool focused)
{
	if (!row_count(list)) {
		if (list->table && list->table->rows->len)
			area_paragraph(&area, ROLE_DIM,
				       "No row matches the filter: Esc clears it.");
		else if (list->table)
			area_paragraph(&area, ROLE_DIM, list->table->empty ?: "None.");
		return;
	}
	layout_fit(&list->layout, list->table, list->columns, area.width, pen_measure);
	if (!list->headless && area.height > 1) {
		struct pen pen = area_line(&area);

		list->heading = pen_area(&pen);
		grid_draw_heading(&list->layout, pen, sorted_column(list), list->reverse);
	}
	list_place(list, area);
	for (int i = list->top; i < row_count(list) && area.height; i++) {
		const struct row *row = row_at(list, i);
		struct row_marks marks = { fold_sign(list, i),
					   list->picked && list->picked(screen, row) };
		struct pen pen = area_line(&area);

		if (focused && i == list->cursor)
			pen_select(&pen);
		grid_draw_row(&list->layout, pen, row, &marks);
		if (!area.height && i + 1 < row_count(list))
			pen_right(&pen, ROLE_DIM, theme.glyphs->below);
	}
}

int scroll_target(int key, int position, int page, int count)
{
	const struct {
		int key, target;
	} moves[] = {
		{ KEY_UP, position - 1 },
		{ KEY_DOWN, position + 1 },
		{ KEY_PPAGE, position - page },
		{ KEY_NPAGE, position + page },
		{ KEY_HOME, 0 },
		{ KEY_END, count - 1 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(moves); i++)
		if (moves[i].key == key)
			return MAX(MIN(moves[i].target, count - 1), 0);
	return -1;
}

/* Folds the cursor's row, or if there is nothing to fold goes to its parent. */
static void fold(struct list *list)
{
	const struct row *row = list_current(list);
	int index = list->cursor;

	if (shows_children(list, index)) {
		if (!list->folded)
			list->folded =
				g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
		g_hash_table_add(list->folded, g_memdup2(&row->id, sizeof(row->id)));
	} else {
		while (row->depth && index && row_at(list, index)->depth >= row->depth)
			index--;
	}
	list_move_to(list, index);
}

bool list_key(struct list *list, int key)
{
	int target = scroll_target(key, list->cursor, list->body.height, row_count(list));

	if (!row_count(list))
		return false;
	if (target >= 0)
		list_move_to(list, target);
	else if (list->folds && key == KEY_LEFT)
		fold(list);
	else if (list->folds && key == KEY_RIGHT && is_folded(list, list_current(list)))
		g_hash_table_remove(list->folded, &list_current(list)->id);
	else
		return false;
	return true;
}

static bool can_sort_by(const struct list *list, int column)
{
	const struct column *about = &list->table->columns[column];

	return list->layout.widths[column] && about->key && !column_is_bar(about);
}

void list_sort_next(struct list *list, int direction)
{
	int count = list->layout.count, column = count ? sorted_column(list) : -1;

	for (int tried = 0; list->sort && tried < count; tried++) {
		column = (column + direction + count) % count;
		if (column >= 0 && can_sort_by(list, column)) {
			list->sort = list->table->columns[column].key;
			list->reverse = false;
			return;
		}
	}
}

void list_sort_at(struct list *list, int y, int x)
{
	int column = layout_column_at(&list->layout, x - list->heading.x);

	if (!list->sort || !area_holds(list->heading, y, x))
		return;
	if (column >= 0 && can_sort_by(list, column)) {
		list->reverse = column == sorted_column(list) && !list->reverse;
		list->sort = list->table->columns[column].key;
	}
}
