/* SPDX-License-Identifier: GPL-2.0-only */
/* How much a profile has lost, and whether that matters. */
#ifndef PROFILE_LOST_H
#define PROFILE_LOST_H

#include "profile/profile.h"

/* Samples never match the kernel's clock exactly, so up to this share may be lost unremarked. */
#define LOST_PERCENT_MAX 2

/* The value of every sample in the profile, whatever a filter keeps. */
static inline uint64_t profile_total(const struct profile *profile)
{
	uint64_t total = 0;

	for_each_item(const struct bucket, bucket, profile->buckets)
		total += bucket->value;
	return total;
}

/* The lost samples' share of all that there should have been. */
static inline double profile_lost_percent(const struct profile *profile)
{
	return percent(profile->lost, profile_total(profile) + profile->lost);
}

/* A lost count of bytes or calls could have been of any size, so there even one is too many. */
static inline bool profile_lost_too_much(const struct profile *profile)
{
	if (unit_is_probed(profile->unit))
		return profile->lost;
	return profile_lost_percent(profile) > LOST_PERCENT_MAX;
}

#endif
