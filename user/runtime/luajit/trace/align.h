/* SPDX-License-Identifier: GPL-2.0-only */
/* The heaviest matching of two sequences that keeps the order of both. */
#ifndef LUAJIT_TRACE_ALIGN_H
#define LUAJIT_TRACE_ALIGN_H

#define ALIGN_UNMATCHED (-1)

/* An element of the first sequence, and the columns of the second that it may match. */
struct align_row {
	int low, high; /* from low up to, but without, high */
	int match;
};

/* How well a row fits a column. It is 0 if they cannot match. */
typedef int align_weight(void *context, int row, int column);

/* Sets each row's match. Of two matchings that weigh the same, the later columns win. */
void align(struct align_row *rows, int count, int columns, align_weight *weight, void *context);

#endif
