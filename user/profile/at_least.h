/* SPDX-License-Identifier: GPL-2.0-only */
/* Marks a profile of calls whose counts may be short, as when compiled code made some of them. */
#ifndef PROFILE_AT_LEAST_H
#define PROFILE_AT_LEAST_H

#include "profile/profile.h"

/* The fact is never false, so a profile that is merged from several has it if any of them did. */
static inline void profile_set_at_least(struct profile *profile)
{
	profile_set_fact(profile, "counts", 0, json_pack("{sb}", "at_least", true));
}

static inline bool profile_is_at_least(const struct profile *profile)
{
	if (profile->unit != UNIT_CALLS)
		return false;
	return profile->lost ||
	       json_is_true(json_object_get(profile_fact(profile, "counts", 0), "at_least"));
}

/* The words that go before a count of this profile. */
static inline const char *profile_count_prefix(const struct profile *profile)
{
	return profile_is_at_least(profile) ? "at least " : "";
}

#endif
