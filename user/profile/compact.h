/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies of a profile, whole or in part, which keep a long run's memory flat. */
#ifndef PROFILE_COMPACT_H
#define PROFILE_COMPACT_H

#include "profile/profile.h"

/* Stands for the stacks that a compacted profile no longer has. */
#define FOLDED_STACKS_NAME "[older stacks]"

/* A copy of the whole profile, in which everything has the same id. */
struct profile *profile_copy(const struct profile *profile);

/* A profile to carry on from this one: its settings, duration, and living processes and facts. */
struct profile *profile_successor(const struct profile *profile);

/*
 * Keeps the ticks and gauges from @since_ms on, with their stacks, and every total by state and
 * zone. Of older stacks the busiest stay, and the rest count under FOLDED_STACKS_NAME. Processes
 * that ended before then count under pid 0. Ids change.
 */
struct profile *profile_compact(const struct profile *profile, uint32_t since_ms);

/* The memory that a profile holds besides its ticks and gauges, in units of about 64 bytes. */
int64_t profile_weight(const struct profile *profile);

/* Whether compacting would free enough to be worth its time. Cheap to ask. */
bool profile_wants_compacting(const struct profile *profile, uint32_t since_ms);

#endif
