// SPDX-License-Identifier: GPL-2.0-only
/* Sets two profiles side by side: chooses what their costs are of, and compares shares. */
#include "view/diff/diff.h"

#include "profile/events/events.h"
#include "profile/lost.h"
#include "profile/run.h"

#include <math.h>

/*
 * A change of share is noise up to this many standard errors. A table has many rows, and at the
 * usual limit of two, about one row in twenty would seem to move by chance.
 */
#define NOISE_LIMIT 3

/*
 * How many independent samples a selection is worth. Samples of unequal weight are worth fewer than
 * their number: this is Kish's effective sample size, sum(w)^2 / sum(w^2).
 */
static double effective_draws(const struct selection *selection, const struct sampling *sampling)
{
	const struct profile *profile = selection->profile;
	double sum = 0, squares = 0;

	if (profile->unit == UNIT_CALLS)
		return INFINITY;
	if (profile->unit == UNIT_EVENTS)
		return selection_event_draws(selection);
	if (sampling->stays) {
		for (guint i = 0; i < selection->buckets->len; i++)
			squares += sampling->stays[i];
		return pow((double)selection->total.value, 2) / squares;
	}
	for_each_item(const struct tick, tick, profile->ticks) {
		if (selection_tick_bucket(selection, tick)) {
			sum += tick->value;
			squares += (double)tick->value * tick->value;
		}
	}
	if (squares > 0)
		return sum * sum / squares;
	if (profile->unit == UNIT_BYTES && selection->total.objects)
		return (double)selection->total.objects;
	return (double)selection->total.value;
}

/* The pooled z-test of two proportions, with a continuity correction of half a sample a side. */
struct change diff_change(const struct diff *diff, uint64_t before, uint64_t after)
{
	struct change change = { percent(before, diff->sides[BEFORE]->total.value),
				 percent(after, diff->sides[AFTER]->total.value) };
	double a = diff->draws[BEFORE], b = diff->draws[AFTER];

	if (a <= 0 || b <= 0) {
		change.margin = 100;
	} else if (isfinite(a) || isfinite(b)) {
		/* A side that is exact has all the weight. */
		double pooled = change.before + (change.after - change.before) / (1 + a / b);

		change.margin =
			NOISE_LIMIT * sqrt(fmax(pooled * (100 - pooled), 0) * (1 / a + 1 / b));
		if (change.margin > 0)
			change.margin += 50 * (1 / a + 1 / b);
	}
	change.noise = fabs(change.after - change.before) <= change.margin;
	return change;
}

/* That a run had none of an event is a result, so long as the other had some. */
static bool has_result(const struct selection *side, const struct selection *other)
{
	const struct profile *profile = side->profile;

	if (side->total.value)
		return true;
	if (profile->unit != UNIT_EVENTS || !other->total.value || side->to_ms == side->from_ms)
		return false;
	return side->unfiltered || !profile->lost;
}

static bool comparable(const struct selection *before, const struct selection *after,
		       GError **error)
{
	const struct selection *empty = has_result(before, after) ? after : before;

	if (!has_result(before, after) || !has_result(after, before))
		return fail(error, "the %s profile has no %s to compare: check it, and the filters",
			    empty == before ? "first" : "second", profile_items(empty->profile));
	if (!profiles_count_alike(before->profile, after->profile))
		return fail(
			error,
			"one profile counts %s and the other %s: record both with the same --event",
			profile_counts(before->profile), profile_counts(after->profile));
	return true;
}

bool is_whole_run(const struct selection *selection)
{
	const struct profile *profile = selection->profile;

	return profile_is_launched(profile) && profile_is_complete(profile) &&
	       !selection->from_ms && selection->to_ms == profile->duration_ms;
}

static double seconds_covered(const struct selection *selection)
{
	return (selection->to_ms - selection->from_ms) / 1000.0;
}

static enum basis choose_basis(const struct selection *before, const struct selection *after)
{
	if (is_whole_run(before) && is_whole_run(after))
		return BASIS_RUN;
	/* A file that does not say how long it took can only be taken as a whole. */
	if (seconds_covered(before) <= 0 || seconds_covered(after) <= 0)
		return BASIS_RUN;
	return BASIS_SECOND;
}

static double price_of(const struct diff *diff, enum side side)
{
	const struct selection *selection = diff->sides[side];
	const struct profile *profile = selection->profile;
	double price = diff->is_time ? selection_period_ms(selection) / 1000 : 1;

	/* Lost time was spent too. Without it, the side that lost more would look cheaper. */
	if (!unit_is_probed(profile->unit) && profile->lost)
		price *= 1 + (double)profile->lost / (double)profile_total(profile);
	if (diff->basis == BASIS_OPERATION)
		return price / (double)diff->operations[side];
	if (diff->basis == BASIS_SECOND)
		return price / seconds_covered(selection);
	return profile_is_complete(profile) ? price / profile_runs(profile) : price;
}

struct diff *diff_new(const struct selection *before, const struct selection *after,
		      const uint64_t operations[SIDES], GError **error)
{
	struct diff *diff;

	if (!comparable(before, after, error))
		return NULL;
	diff = g_new(struct diff, 1);
	*diff = (struct diff){
		.sides = { before, after },
		.basis = operations ? BASIS_OPERATION : choose_basis(before, after),
		.is_time = selection_period_ms(before) > 0 && selection_period_ms(after) > 0,
	};
	for (int side = 0; side < SIDES; side++) {
		diff->operations[side] = operations ? operations[side] : 0;
		diff->prices[side] = price_of(diff, side);
		diff->sampling[side] = sampling_of(diff->sides[side], diff->basis);
		diff->draws[side] = effective_draws(diff->sides[side], &diff->sampling[side]);
	}
	diff_pair_functions(diff);
	diff->labels = function_labels_new(diff->common, NULL);
	return diff;
}

void diff_free(struct diff *diff)
{
	if (!diff)
		return;
	function_labels_free(diff->labels);
	profile_free(diff->common);
	for (int side = 0; side < SIDES; side++) {
		g_clear_pointer(&diff->sampling[side].steps, g_array_unref);
		g_free(diff->sampling[side].stays);
		g_free(diff->functions[side]);
		g_free(diff->moved[side]);
	}
	g_free(diff);
}
