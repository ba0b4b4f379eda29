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

/* The stack of a suspended request, which is one of several that were read at that moment. */
static const struct bucket *bucket_of_round(const struct selection *selection,
					    const struct tick *tick)
{
	const struct bucket *bucket = selection_tick_bucket(selection, tick);

	return bucket && bucket->labels.flags & LABEL_WAITING && tick->objects == 1 ? bucket : NULL;
}

/* The mean share of each call that requests wait in, by function_slot(). The caller frees it. */
static double *shares_of_calls(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	double *shares = g_new0(double, function_slots(profile)), total = 0;

	for (guint i = selection->first_tick; i < profile->ticks->len; i++) {
		const struct tick *tick = &g_array_index(profile->ticks, struct tick, i);
		const struct bucket *bucket = bucket_of_round(selection, tick);

		if (!bucket)
			continue;
		shares[function_slot(bucket_function(profile, bucket))] += tick->value;
		total += tick->value;
	}
	for (uint32_t slot = 0; total > 0 && slot < function_slots(profile); slot++)
		shares[slot] /= total;
	return shares;
}

/* What the round under way has found in one call. */
struct call_in_round {
	guint round;
	double value;
};

/*
 * Requests can move in step, as a load generator's do, and the stacks of one round are then worth
 * less than as many from different moments. This returns by how many times, which a survey calls its
 * design effect. A stack strays from the mean shares by a vector, with an element for each call.
 * The effect is the squared length of each round's sum of those, over that of its single stacks.
 * Adding a vector v to the sum s makes its square grow by v.v + 2 v.s.
 */
static double design_effect(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	g_autofree double *shares = shares_of_calls(selection);
	g_autofree struct call_in_round *calls =
		g_new0(struct call_in_round, function_slots(profile));
	double squared_shares = 0, single = 0, crossed = 0;
	double round_value = 0, round_by_share = 0; /* the latter weighs each stack by its share */
	uint64_t round_us = 0;
	guint round = 0;

	for (uint32_t slot = 0; slot < function_slots(profile); slot++)
		squared_shares += shares[slot] * shares[slot];
	for (guint i = selection->first_tick; i < profile->ticks->len; i++) {
		const struct tick *tick = &g_array_index(profile->ticks, struct tick, i);
		const struct bucket *bucket = bucket_of_round(selection, tick);
		double value = tick->value, share, in_call, in_others;
		uint32_t slot;

		if (!bucket)
			continue;
		if (tick_time_us(tick) != round_us) {
			round_us = tick_time_us(tick);
			round_value = round_by_share = 0;
			round++;
		}
		slot = function_slot(bucket_function(profile, bucket));
		share = shares[slot];
		if (calls[slot].round != round)
			calls[slot] = (struct call_in_round){ round };
		in_call = calls[slot].value - share * round_value;
		in_others = round_by_share - squared_shares * round_value;
		single += value * value * (1 - 2 * share + squared_shares);
		crossed += 2 * value * (in_call - in_others);
		calls[slot].value += value;
		round_value += value;
		round_by_share += value * share;
	}
	return single > 1 && crossed > 0 ? 1 + crossed / single : 1;
}

double selection_latency_draws(const struct selection *selection)
{
	double total = (double)selection->total.value, variance = 0;

	for_each_bucket(bucket, selection)
		variance += even_variance((double)bucket->value, (double)bucket->objects);
	return variance > 0 ? total * total / variance / design_effect(selection) : 0;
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
