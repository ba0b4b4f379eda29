/* SPDX-License-Identifier: GPL-2.0-only */
/* Compares two profiles by shares, so that runs of different lengths can be compared. */
#ifndef VIEW_DIFF_DIFF_H
#define VIEW_DIFF_DIFF_H

#include "view/view.h"

enum side {
	BEFORE,
	AFTER,
	SIDES
};

struct diff {
	const struct selection *sides[SIDES];
	double draws[SIDES]; /* how many independent samples each is worth; INFINITY if exact */

	/* Holds one function for each pair that is the same on both sides, even if it has moved. */
	struct profile *common;
	struct function_labels *labels;
	uint32_t *functions[SIDES]; /* by a side's function slot: the id in common */
	uint32_t *lines;	    /* by function slot in common: the latest first line */
	bool shares_files;
};

struct change {
	double before, after; /* in percent */
	double margin;	      /* the largest difference that sampling noise explains */
	bool noise;
};

/* Fails if the two cannot be compared. The selections must outlive the diff. */
struct diff *diff_new(const struct selection *before, const struct selection *after,
		      GError **error);
void diff_free(struct diff *diff);

typedef struct diff diff_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(diff_t, diff_free)

struct change diff_change(const struct diff *diff, uint64_t before, uint64_t after);

/* A line for each side. Free with g_strfreev(). */
char **diff_heading(const struct diff *diff);

/* Tables of states, zones and functions, the largest move first. */
struct report *diff_report(const struct diff *diff, const struct view_options *options);

/* The tables of diff_report() as one, for CSV. */
struct table *diff_flatten(const struct report *report);

#endif
