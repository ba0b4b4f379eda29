/* SPDX-License-Identifier: GPL-2.0-only */
/* The header's facts about the processes in a selection, from their gauges. */
#ifndef SCREEN_VITALS_H
#define SCREEN_VITALS_H

#include "screen/watch.h"

#define VITALS_MAX_FIGURES 6

struct vitals {
	char *target;  /* "luajit 4242", "nginx, 8 processes" */
	char *build;   /* or "" */
	char *backend; /* with its rate, or "" */
	char *span;    /* "last 10 s" */
	struct vital {
		const char *name;
		char *text;
		bool alarming;
	} figures[VITALS_MAX_FIGURES + 1]; /* ends with an empty one */
};

void vitals_read(struct vitals *vitals, const struct watch *watch,
		 const struct selection *selection);
void vitals_clear(struct vitals *vitals);

/* Why the selection has no samples. The caller frees it, as it does those below. */
char *why_empty(const struct watch *watch, const struct selection *selection,
		const char *narrowing);

/* "0:42", "1:02:03" */
char *clock_text(uint32_t ms);
/* "2.5 s", "10 min" */
char *length_text(uint32_t ms);

#endif
