/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of the view stalls share. */
#ifndef VIEW_STALLS_STALLS_H
#define VIEW_STALLS_STALLS_H

#include "profile/stalls/spans.h"
#include "view/view.h"

/* The spans that can be compared with each other: the calls of one function, or else all. */
struct span_group {
	uint32_t function;
	guint count;
	double longest_ms;
	GPtrArray *whole; /* those that were seen from beginning to end, shortest first */
	guint brief;	  /* how many have too few samples to be measured */
	guint tight;	  /* how many were barely told from the next */
	guint doubtful;	  /* how many of the whole ones may be several */
	struct time_tree *tree;
};

/* lengths.c: the groups, with the longest span's first. */
GPtrArray *span_groups_new(const struct spans *spans);

/* Whether the span may be several, with nothing seen between them. */
bool span_is_doubtful(const struct span_group *group, const struct span *span);

/* Adds the table of their medians and so on, and says why any is missing. */
void report_lengths(struct report *report, const struct spans *spans, GPtrArray *groups);

/* blame.c: a span's samples, and the milliseconds that one stands for. */
struct span_weight {
	struct tally tally;
	double cpu_ms, waiting_ms;
};

struct span_weight span_weigh(const struct spans *spans, const struct span *span);

static inline double moment_ms(const struct span_weight *weight, const struct moment *moment)
{
	bool is_waiting = moment->labels->flags & LABEL_WAITING;

	return moment->tick->value * (is_waiting ? weight->waiting_ms : weight->cpu_ms);
}

/* Its text belongs to the table, and is NULL where there is nothing to say. */
struct blame {
	const char *time_in;	/* "rebuild 60 ms, think 3 ms" */
	const char *difference; /* "+60 ms in rebuild, at frames.lua:11" */
	double excess_ms;	/* or NAN */
	const char *excess_in, *excess_at;
};

struct blame span_blame(struct table *table, const struct spans *spans, struct span_group *group,
			const struct span *span);

void time_tree_free(struct time_tree *tree);

/* within.c: an array by function id of those that @within names, or NULL if there are none. */
bool *functions_within(const struct selection *selection, const GRegex *within);

/* Says so, and names some that the profile has. The caller frees it. */
char *why_none_within(const struct selection *selection, const GRegex *within);

#endif
