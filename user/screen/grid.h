/* SPDX-License-Identifier: GPL-2.0-only */
/* Fits any table's columns into a width, and draws its heading and rows. */
#ifndef SCREEN_GRID_H
#define SCREEN_GRID_H

#include "screen/pen.h"
#include "table/table.h"

#define GRID_MAX_COLUMNS 32
#define GRID_INDENT 2

struct grid {
	const struct table *table;
	int widths[GRID_MAX_COLUMNS]; /* 0 for a column that is left out */
	int order[GRID_MAX_COLUMNS];  /* the columns from left to right */
	int count;
	bool tree;
};

/* What a row shows beside its cells. */
struct row_marks {
	const char *sign; /* before a name in a tree */
	bool picked;
	bool to_scale; /* its bar of states is as long as its share is large */
	bool wrap;     /* text goes on over further lines, of which this is number .line */
	int line;
};

/* Shows the columns with these @keys, or with NULL all that are meant for people. */
void grid_fit(struct grid *grid, const struct table *table, const char *const *keys, int width);

/* @sorted is a column, or -1. */
void grid_draw_heading(const struct grid *grid, struct pen pen, int sorted, bool reverse);
void grid_draw_row(const struct grid *grid, struct pen pen, const struct row *row,
		   const struct row_marks *marks);

/* The lines that a row takes when its text wraps. */
int grid_row_height(const struct grid *grid, const struct row *row);

/* The column at @offset from the grid's left edge, or -1. */
int grid_column_at(const struct grid *grid, int offset);

/* A bar of the tally's states across the pen's room, which stands for @whole. */
void pen_tally(struct pen *pen, const struct tally *tally, uint64_t whole);

#endif
