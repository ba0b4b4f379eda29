/* SPDX-License-Identifier: GPL-2.0-only */
/* The ways to put a table on the screen: as bare rows, as a list with a cursor, or in a pager. */
#ifndef SCREEN_LIST_H
#define SCREEN_LIST_H

#include "screen/pen.h"
#include "view/view.h"

/* grid.c: draws the heading and rows of a table that layout_fit() has laid out. */

/* What a row shows beside its cells. */
struct row_marks {
	const char *sign; /* before a name in a tree */
	bool picked;
	bool wrap; /* text wraps, and only its line number .line is drawn */
	int line;
};

/* @sorted is a column, or -1. */
void grid_draw_heading(const struct layout *layout, struct pen pen, int sorted, bool reverse);
void grid_draw_row(const struct layout *layout, struct pen pen, const struct row *row,
		   const struct row_marks *marks);

/* The lines that a row takes when its text wraps. */
int grid_row_height(const struct layout *layout, const struct row *row);

/* list.c: a table with a cursor that stays on its row, to scroll, sort, search and fold. */

struct screen;

struct list {
	/* Set by the page. */
	const char *verb; /* what Enter does, for the key bar */
	void (*activate)(struct screen *screen, const struct row *row);
	bool (*picked)(const struct screen *screen, const struct row *row); /* optional */
	const char *const *columns; /* keys, or NULL for all */
	const char *sort; /* a column's key; NULL keeps the table's order and forbids sorting */
	bool searched, headless, folds;

	struct table *table;
	GPtrArray *rows; /* the rows that are neither folded away nor filtered out */
	GHashTable *folded;
	bool reverse;
	bool anchored; /* the cursor follows the row whose id is anchor, once it has been moved */
	uint64_t anchor;
	int cursor, top;
	bool centre; /* scroll the cursor to the middle when next drawn */

	/* As last drawn. */
	struct layout layout;
	struct area heading, body;
};

/* Frees the list's table, and takes over @table, which may be NULL. */
void list_set(struct list *list, struct table *table, const char *search);

/* Starts afresh, with the cursor at the top. */
void list_forget(struct list *list);

void list_draw(struct list *list, const struct screen *screen, struct area area, bool focused);

/* For a page that draws the rows itself, from list->top on, in @body. */
void list_place(struct list *list, struct area body);

/* NULL if the list is empty. */
const struct row *list_current(const struct list *list);
void list_move_to(struct list *list, int index);

/* Call list_arrange() after any of these. list_key() returns whether it used the key. */
bool list_key(struct list *list, int key);
void list_sort_next(struct list *list, int direction);
void list_sort_at(struct list *list, int y, int x);
void list_arrange(struct list *list, const char *search);

/* Whether @name holds @search, in either case. */
bool search_matches(const char *search, const char *name);

/* The position that a movement key leads to, among @count lines with @page in sight, or -1. */
int scroll_target(int key, int position, int page, int count);

/* pager.c: scrolls through sentences and tables, which the page adds anew at each drawing. */

struct pager {
	int top, count; /* in lines */
	struct area area;
};

void pager_begin(struct pager *pager, struct area area);

/* Adds a line. If it is out of sight, its pen has no room. */
struct pen pager_line(struct pager *pager);
void pager_title(struct pager *pager, const char *title);
/* Both wrap. The first adds text as it is, and the second a message, worded for the screen. */
void pager_text(struct pager *pager, enum role role, const char *text);
void pager_paragraph(struct pager *pager, enum role role, const char *message);
/* Adds the report's tables and sentences, then its notes. */
void pager_report(struct pager *pager, const struct report *report);

/* Draws an arrow at the top or the bottom if more lies that way. */
void pager_end(struct pager *pager);

bool pager_key(struct pager *pager, int key);

#endif
