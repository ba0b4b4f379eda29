/* SPDX-License-Identifier: GPL-2.0-only */
/* Several profiles as one. */
#ifndef PROFILE_MERGE_H
#define PROFILE_MERGE_H

#include "profile/profile.h"

struct merge_part {
	const char *name; /* for messages */
	struct profile *profile;
};

/*
 * A new profile with all the @parts, which it may put in another order. Fails if their values are
 * of different things.
 */
struct profile *profile_merge(GArray *parts, GError **error);

#endif
