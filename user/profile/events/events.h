/* SPDX-License-Identifier: GPL-2.0-only */
/* What a selection of perf's events rests on: the stacks that were taken, and the time watched. */
#ifndef PROFILE_EVENTS_EVENTS_H
#define PROFILE_EVENTS_EVENTS_H

#include "profile/filter.h"

/* How the events in a selection's time were sampled. Its other filters do not apply. */
struct event_thinning {
	uint64_t stacks;
	double weight; /* how many events a stack stands for; 1 if none stands for any but its own */
	bool is_exact; /* every event has a stack of its own, and none was lost */
};

struct event_thinning selection_thinning(const struct selection *selection);

/*
 * How many independent samples the selected events are worth: a share p has the variance
 * p * (1 - p) / draws. It is INFINITY if chance had no part.
 */
double selection_event_draws(const struct selection *selection);

/* The seconds to divide its events by, for a rate. 0 if unknown, and under any other unit. */
double selection_rate_seconds(const struct selection *selection);

#endif
