/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Limits repeated work to a share of the time.
 *
 * How long it takes to search a target's memory, or to read its maps, depends on the target, so no
 * fixed interval suits both a small process and a huge one. A throttle remembers how long the last
 * run took instead. To keep to one part in 50 of the time, work that took 1 ms may start again
 * 50 ms after it last started. A zeroed throttle lets the work run at once.
 */
#ifndef BASE_THROTTLE_H
#define BASE_THROTTLE_H

#include "base/clock.h"

#include <stdbool.h>

struct throttle {
	uint64_t began_ns; /* when the last run started */
	uint64_t cost_ns;  /* how long it took */
};

/* Call these before and after each run of the work. */
static inline void throttle_begin(struct throttle *throttle)
{
	throttle->began_ns = monotonic_ns();
}

static inline void throttle_end(struct throttle *throttle)
{
	throttle->cost_ns = monotonic_ns() - throttle->began_ns;
}

/* When the work may start again, if it is to take at most one part in @parts of the time. */
static inline uint64_t throttle_due_ns(const struct throttle *throttle, unsigned int parts)
{
	return throttle->began_ns + throttle->cost_ns * parts;
}

/*
 * In place of throttle_begin() and throttle_end(), for work that may run in bursts, before it is
 * due. The run counts as if it had waited its turn, so the pause after a burst makes up for it all.
 */
static inline void throttle_charge(struct throttle *throttle, unsigned int parts, uint64_t began_ns,
				   uint64_t cost_ns)
{
	uint64_t due_ns = throttle_due_ns(throttle, parts);

	*throttle = (struct throttle){ began_ns > due_ns ? began_ns : due_ns, cost_ns };
}

static inline bool throttle_allows(const struct throttle *throttle, unsigned int parts)
{
	return monotonic_ns() >= throttle_due_ns(throttle, parts);
}

#endif
