/* SPDX-License-Identifier: GPL-2.0-only */
/* A cap on the rate of something costly: a token bucket that can go into debt. */
#ifndef SAMPLER_WATCH_ALLOWANCE_H
#define SAMPLER_WATCH_ALLOWANCE_H

#include "base/clock.h"

#include <glib.h>

struct allowance {
	double left, per_second, most;
	uint64_t updated_ns;
};

static inline struct allowance allowance_full(double per_second, double most)
{
	return (struct allowance){ most, per_second, most, monotonic_ns() };
}

/* Takes what has been spent since the last call, and adds what has been earned. */
static inline void allowance_spend(struct allowance *allowance, uint64_t spent)
{
	uint64_t now = monotonic_ns();
	double earned =
		allowance->per_second * (double)(now - allowance->updated_ns) / NSEC_PER_SEC;

	allowance->left = MIN(allowance->left + earned - (double)spent, allowance->most);
	allowance->updated_ns = now;
}

/* Whether it is worth starting again after a rest: a second's worth has been saved. */
static inline bool allowance_has_recovered(const struct allowance *allowance)
{
	return allowance->left >= allowance->per_second;
}

#endif
