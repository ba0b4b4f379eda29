/* SPDX-License-Identifier: GPL-2.0-only */
/* A pprof sample has several values, in any units; a profile has one value, in one of three. */
#ifndef FORMAT_PPROF_UNITS_H
#define FORMAT_PPROF_UNITS_H

#include "profile/profile.h"

struct pprof_type {
	const char *type, *unit; /* such as "cpu" and "nanoseconds" */
};

/* Indexes into a sample's values. */
struct pprof_choice {
	int value;
	int objects; /* or -1 */
};

/* Chooses among @types, which is not empty, as pprof would. @preferred may be "". */
struct pprof_choice pprof_choose(const GArray *types, const char *preferred);

/* Brings a profile whose values are of @type into a unit of ours, and notes what that means. */
void pprof_set_unit(struct profile *profile, const struct pprof_type *type,
		    const struct pprof_type *period_type, uint64_t period);

#endif
