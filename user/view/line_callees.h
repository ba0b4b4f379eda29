/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Code that has no source, such as a builtin or a C function, has no line to show. Wherever time is
 * given by line, its time belongs to the line that called it, and it is named beside that line.
 */
#ifndef VIEW_LINE_CALLEES_H
#define VIEW_LINE_CALLEES_H

#include "view/view.h"

struct charged_line {
	uint32_t stack;	 /* its innermost frame is the line */
	uint32_t callee; /* the function without source, or NO_FUNCTION */
};

/* The line that @stack counts for. If no line called its innermost frame, that is @stack itself. */
struct charged_line charged_line(const struct profile *profile, uint32_t stack);

/* The callees of many lines, each of which the caller identifies by any number. */
struct line_callees *line_callees_new(void);
void line_callees_free(struct line_callees *callees);

typedef struct line_callees line_callees_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(line_callees_t, line_callees_free)

/* Does nothing for NO_FUNCTION. */
void line_callees_add(struct line_callees *callees, uint64_t line, uint32_t callee, uint64_t value);

/* clang-format off */
#define CALLEE_COLUMNS \
	{ "callee", "Callee", COLUMN_TEXT, FOR_PROGRAMS }, \
	{ "callee_self", "In callee", COLUMN_VALUE, FOR_PROGRAMS }, \
	{ "callees", "Callee", COLUMN_TEXT, FOR_PEOPLE }
/* clang-format on */

enum {
	CALLEE_NAME,  /* of the busiest */
	CALLEE_VALUE, /* its part of the row's value */
	CALLEE_MIX,   /* "find", or with their parts of the row, as in "find 60%, sub 25%" */
	CALLEE_CELLS
};

/* Fills the cells of CALLEE_COLUMNS. The row's tally must be complete. */
void fill_callee_cells(struct table *table, struct row *row, unsigned int first,
		       struct function_labels *labels, struct line_callees *callees, uint64_t line);

#endif
