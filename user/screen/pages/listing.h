/* SPDX-License-Identifier: GPL-2.0-only */
/* A function's source, joined with the table of its lines. */
#ifndef SCREEN_PAGES_LISTING_H
#define SCREEN_PAGES_LISTING_H

#include "view/view.h"

struct listing {
	char **lines; /* the whole file, as read */
	unsigned int count;
	char *problem; /* why there are none, or NULL */
};

/* Replaces what the listing held. */
void listing_load(struct listing *listing, const struct profile *profile,
		  const struct function *function, const char *source_dir);

/* The lines that have samples, among those around them. @hottest is set to a row's index. */
struct table *listing_table(const struct listing *listing, const struct selection *selection,
			    uint32_t function, int *hottest);

/* Whether a line of that table has UNCERTAIN_MARK. */
bool listing_has_marks(const struct table *table);

#endif
