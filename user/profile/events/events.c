// SPDX-License-Identifier: GPL-2.0-only
/*
 * A stack that stands for w events was taken with the chance 1 / w, and adds w * (w - 1) to the
 * variance of any count that it is in (Horvitz and Thompson). So a count of n has the variance
 * n * (weight - 1), where the weight is sum(w^2) / sum(w). That is 0 if every event was taken, and
 * it lets a few heavy stacks count for what they are among many light ones.
 */
#include "profile/events/events.h"

#include "profile/route/unread.h"

#include <math.h>

struct sums {
	uint64_t events, stacks;
	double drawn, squares;
};

/* Events that came with no stack were counted and not drawn, so they have no weight. */
static void add(struct sums *sums, uint64_t events, uint64_t stacks)
{
	sums->events += events;
	sums->stacks += stacks;
	if (!stacks)
		return;
	sums->drawn += (double)events;
	sums->squares += (double)events * ((double)events / (double)stacks);
}

static struct sums sum_stacks(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct sums sums = {};

	for (guint i = selection->first_tick; i < profile->ticks->len; i++) {
		const struct tick *tick = &g_array_index(profile->ticks, struct tick, i);

		if (selection_has_time(selection, tick->ms))
			add(&sums, tick->value, tick->objects);
	}
	if (sums.events >= selection->unfiltered)
		return sums;
	/* Some ticks are gone, so the stacks of one bucket are taken to weigh alike. */
	sums = (struct sums){};
	for_each_item(const struct bucket, bucket, profile->buckets)
		add(&sums, bucket->value, bucket->objects);
	return sums;
}

struct event_thinning selection_thinning(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct sums sums = sum_stacks(selection);
	struct event_thinning thinning = { sums.stacks };

	/* With no stack at all, only -c or the count itself says what one would have weighed. */
	if (sums.drawn > 0)
		thinning.weight = fmax(sums.squares / sums.drawn, 1);
	else
		thinning.weight = (double)MAX(MAX(sums.events, profile->event_period), 1);
	thinning.is_exact = thinning.weight == 1 && sums.events == sums.stacks && !profile->lost;
	return thinning;
}

double selection_event_draws(const struct selection *selection)
{
	double weight = selection_thinning(selection).weight;

	return weight > 1 ? (double)selection->total.value / (weight - 1) : INFINITY;
}

/* Whether some events in that time came before vmtop read routes, and may have had any. */
static bool has_unread_routes(const struct selection *selection)
{
	const struct filter *filter = &selection->filter;
	struct filter unread = { .route = UNREAD_ROUTE,
				 .from_ms = filter->from_ms,
				 .to_ms = filter->to_ms,
				 .last_ms = filter->last_ms };
	g_autoptr(selection_t) found = selection_new(selection->profile, &unread);

	return found->total.value;
}

double selection_rate_seconds(const struct selection *selection)
{
	const struct filter *filter = &selection->filter;

	if (selection->profile->unit != UNIT_EVENTS)
		return 0;
	if ((filter->route || filter->routes) && has_unread_routes(selection))
		return 0;
	return (selection->to_ms - selection->from_ms) / 1000.0;
}
