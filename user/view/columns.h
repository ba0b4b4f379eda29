/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs of columns that many tables have, each with the function that fills its cells. */
#ifndef VIEW_COLUMNS_H
#define VIEW_COLUMNS_H

#include "table/table.h"

/* clang-format off */
#define TALLY_COLUMNS \
	{ "objects", "Objects", COLUMN_COUNT, IF_BYTES }, \
	{ "waiting", "Waiting", COLUMN_VALUE, IF_WALL | FOR_PROGRAMS }, \
	{ "waiting_share", "Waiting", COLUMN_PERCENT, IF_WALL }

#define BRANCH_COLUMNS \
	{ "total_share", "Total", COLUMN_PERCENT }, \
	{ "self_share", "Self", COLUMN_PERCENT }, \
	{ "total", NULL, COLUMN_VALUE }, \
	{ "self", "Self", COLUMN_VALUE, FOR_PROGRAMS }, \
	TALLY_COLUMNS

#define FUNCTION_COLUMNS(title) \
	{ "label", title, COLUMN_NAME }, \
	{ "name", "Name", COLUMN_TEXT, FOR_PROGRAMS }, \
	{ "file", "File", COLUMN_TEXT, FOR_PROGRAMS }, \
	{ "line", "Line", COLUMN_ID, FOR_PROGRAMS }

#define MIX_COLUMN { "states", "States", COLUMN_MIX, IF_STATES }
/* clang-format on */

enum {
	TALLY_CELLS = 3
};
enum {
	FUNCTION_LABEL,
	FUNCTION_NAME,
	FUNCTION_FILE,
	FUNCTION_LINE,
	FUNCTION_CELLS
};

/* From the row's own tally. The waiting share is of the table's whole, as other shares are. */
void fill_tally_cells(const struct table *table, struct row *row, unsigned int first);

enum {
	BRANCH_TOTAL_SHARE,
	BRANCH_SELF_SHARE,
	BRANCH_TOTAL,
	BRANCH_SELF,
	BRANCH_TALLY,
	BRANCH_CELLS = BRANCH_TALLY + TALLY_CELLS
};

/* The first cells of a tree's row, whose tally is its total. */
void fill_branch_cells(const struct table *table, struct row *row, uint64_t self);

/* Also makes the function the row's subject. */
void fill_function_cells(const struct selection *selection, struct row *row, unsigned int first,
			 uint32_t function);

#endif
