// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where things of the weights w come independently, their sum has the variance sum(w^2). What comes
 * independently is a stay: the time that one request spends in one place. A request that is stuck
 * for ten seconds is seen hundreds of times, and is still one piece of evidence that requests get
 * stuck.
 */
#include "profile/latency/looks.h"

struct stay {
	const struct bucket *bucket; /* NULL if the filter leaves it out */
	double value;
};

/* All that is known without times: the stacks of one bucket are taken to weigh alike. */
static double even_variance(double value, double stacks)
{
	return stacks > 0 && stacks < value ? value * value / stacks : value;
}

double selection_latency_draws(const struct selection *selection)
{
	double total = (double)selection->total.value, variance = 0;

	for_each_bucket(bucket, selection)
		variance += even_variance((double)bucket->value, (double)bucket->objects);
	return variance > 0 ? total * total / variance : 0;
}

static struct stay *stay_of(GHashTable *stays, const struct profile *profile,
			    const struct tick *tick)
{
	void *key = pack_pair(profile_bucket_at(profile, tick->bucket)->labels.pid, tick->request);
	struct stay *stay = g_hash_table_lookup(stays, key);

	if (!stay) {
		stay = g_new0(struct stay, 1);
		g_hash_table_insert(stays, key, stay);
	}
	return stay;
}

double *selection_latency_variances(const struct selection *selection, bool joins_looks)
{
	g_autoptr(GHashTable) stays = g_hash_table_new_full(hash_packed_pair, NULL, NULL, g_free);
	const struct bucket *first = (void *)selection->buckets->data;
	const struct profile *profile = selection->profile;
	double *variances = g_new0(double, selection->buckets->len + 1);
	g_autofree uint64_t *timed = g_new0(uint64_t, selection->buckets->len + 1);

	for_each_item(const struct tick, tick, profile->ticks) {
		const struct bucket *bucket = selection_tick_bucket(selection, tick);
		struct stay alone = {}, *stay = &alone;

		if (joins_looks && tick->request)
			stay = stay_of(stays, profile, tick);
		if (stay->bucket != bucket)
			*stay = (struct stay){ bucket };
		if (!bucket)
			continue;
		/* This is by how much the square of the stay's length grows. */
		variances[bucket - first] += tick->value * (2 * stay->value + tick->value);
		stay->value += tick->value;
		timed[bucket - first] += tick->value;
	}
	for_each_bucket(bucket, selection)
		if (timed[bucket - first] < bucket->value)
			variances[bucket - first] =
				MAX(variances[bucket - first],
				    even_variance((double)bucket->value, (double)bucket->objects));
	return variances;
}
