// SPDX-License-Identifier: GPL-2.0-only
/*
 * Tells a change of cost from noise. A change is real if it passes three tests.
 *
 * Sampling. A part's amount is its share of the total, and each of the two has an error; measure.c
 * finds the total's. If the program moves between its parts faster than the clock ticks, samples
 * are independent and the share is binomial. If it stays in each for many ticks, only the ends of a
 * stay are left to chance. Half the number of steps into and out of the part covers both cases:
 * that is the estimate by successive differences, which is the usual one for a systematic sample.
 * But a second, unlike a run, holds no fixed work. There long stays add to the error, as it is
 * chance how many of them fall into the time, and the swings of the part's share over that time
 * show how much.
 *
 * Drift. Two runs of the same code differ however finely they are sampled, through the machine's
 * other work, the layout of memory and the traces that the compiler happens to choose. One run
 * cannot show by how much, so there is a fixed allowance.
 *
 * The machine's speed. Now and then a whole run is much slower, as when a neighbour takes the other
 * half of a core. That slows the rest of the program too. So where the rest has clearly moved the
 * same way as a part, the part must have moved further than the rest. Comparing with the rest
 * always would be to compare shares, which doubles the error and blames one function for another's
 * gain.
 */
#include "view/diff/diff.h"

#include "profile/lost.h"

#include <math.h>
#include <string.h>

/* Sampling alone makes a cost grow by more standard errors than this once in a hundred times. */
#define STANDARD_ERRORS 2.33

/* A loop that keeps time with the clock looks like long stays, so steps at most halve the error. */
#define LEAST_OF_BINOMIAL 0.25

/* In percent. In a run that is not short, drift falls as the square root of the length. */
#define SHORT_RUN_SECONDS 4
#define SHORT_RUN_DRIFT 12
#define LONG_RUN_DRIFT 5
#define BYTES_DRIFT 1

/* The most that is blamed on the machine, and the least part of all that can show its speed. */
#define MACHINE_FACTOR_MAX 1.4
#define REST_MIN 0.1

/* Costs that differ by less than this part of themselves differ only by rounding. */
#define ROUNDING 1e-12

/* A part of one side, in units of cost. */
struct estimate {
	double cost;
	double of_share, of_total; /* the variances that those two give it */
};

static bool is_sampled_time(const struct diff *diff)
{
	return diff->sides[AFTER]->profile->unit == UNIT_SAMPLES;
}

/* Whether all that is known of a part is how many draws fell into it, as with time and events. */
static bool is_drawn(const struct diff *diff)
{
	return !unit_is_probed(diff->sides[AFTER]->profile->unit);
}

/*
 * Bytes, calls and most events for a given piece of work do not depend on how fast the machine is.
 * The processor's cycles and misses do, as time does.
 */
static bool depends_on_speed(const struct diff *diff)
{
	const char *event = diff->sides[AFTER]->profile->event;

	if (strstr(event, "cycles") || strstr(event, "-misses"))
		return true;
	return is_sampled_time(diff) || diff->basis == BASIS_SECOND;
}

/* What shares are of. One side may have no events at all. */
static double whole_of(const struct selection *selection)
{
	return (double)MAX(selection->unfiltered, 1);
}

/* The cost that one draw leaves to chance: a whole sample of time, and nothing of an exact event. */
static double doubt_of_draw(const struct diff *diff, enum side side)
{
	bool is_one_sample = is_sampled_time(diff) && !diff->sides[side]->profile->latency;

	return diff->prices[side] * (is_one_sample ? 1 : diff->sampling[side].weight);
}

/* How long the machine was watched at work on one side; INFINITY if a file does not say. */
static double seconds_watched(const struct selection *selection)
{
	double ms = (double)selection->unfiltered * selection_period_ms(selection);
	double elapsed_ms = selection->to_ms - selection->from_ms;

	return fmin(ms ?: INFINITY, elapsed_ms ?: INFINITY) / 1000;
}

double diff_drift(const struct diff *diff)
{
	double seconds =
		fmin(seconds_watched(diff->sides[BEFORE]), seconds_watched(diff->sides[AFTER]));

	if (!depends_on_speed(diff))
		return diff->sides[AFTER]->profile->unit == UNIT_BYTES ? BYTES_DRIFT : 0;
	return CLAMP(SHORT_RUN_DRIFT * sqrt(SHORT_RUN_SECONDS / seconds), LONG_RUN_DRIFT,
		     SHORT_RUN_DRIFT);
}

static struct estimate estimate(const struct diff *diff, enum side side,
				const struct amount *amount)
{
	const struct sampling *sampling = &diff->sampling[side];
	double whole = whole_of(diff->sides[side]), price = diff->prices[side];
	double drawn = is_drawn(diff) ? amount->value : amount->estimated;
	double share = amount->value / whole;
	double variance = drawn * fmax(1 - drawn / whole, 0) * sampling->weight;

	variance = fmax(variance, amount->stays);
	if (diff->basis == BASIS_SECOND) {
		variance = fmax(variance, amount->swings);
	} else if (sampling->steps) {
		double by_steps = amount->steps / 2 * sampling->weight * sampling->weight;

		variance = CLAMP(by_steps, LEAST_OF_BINOMIAL * variance, variance);
	}
	return (struct estimate){ amount->value * price, variance * price * price,
				  share * share * sampling->variance * price * price };
}

/* All else, even what the filter leaves out. Its share has the same error as the part's. */
static struct estimate estimate_rest(const struct diff *diff, enum side side,
				     const struct estimate *part)
{
	double whole = whole_of(diff->sides[side]);
	double cost = fmax(whole * diff->prices[side] - part->cost, 0);

	return (struct estimate){ cost, part->of_share,
				  diff->sampling[side].variance * pow(cost / whole, 2) };
}

/*
 * The variance of a difference, if the true costs are equal. A side that by chance has few samples,
 * or none, would understate its own variance, so each is scaled to the cost that both sides
 * suggest.
 */
static double pooled_variance(const struct diff *diff, const struct estimate sides[SIDES])
{
	double draws = 0, draws_for_each = 0, pooled, sum = 0;

	for (int side = 0; side < SIDES; side++) {
		double draw = diff->prices[side];

		if (!is_sampled_time(diff))
			draw += doubt_of_draw(diff, side);
		draws += sides[side].cost / draw;
		draws_for_each += 1 / draw;
	}
	pooled = draws / draws_for_each;
	for (int side = 0; side < SIDES; side++) {
		double own = sides[side].of_share + sides[side].of_total;

		if (!is_drawn(diff))
			sum += own;
		else if (sides[side].cost > 0)
			sum += own * pooled / sides[side].cost;
		else
			sum += pooled * doubt_of_draw(diff, side);
	}
	return sum;
}

/* The few lost events that amount_at_bound() lets pass may still all have been of one part. */
static double cost_of_lost_events(const struct diff *diff, enum side side)
{
	const struct profile *profile = diff->sides[side]->profile;
	double share = fmin(profile_lost_percent(profile), LOST_PERCENT_MAX) / 100;

	return share * whole_of(diff->sides[side]) * diff->prices[side];
}

/* Samples come whole, which adds half of one for each side. */
static double sampling_margin(const struct diff *diff, double variance)
{
	double margin = STANDARD_ERRORS * sqrt(variance);

	for (enum side side = 0; side < SIDES && is_drawn(diff); side++) {
		margin += doubt_of_draw(diff, side) / 2;
		if (!is_sampled_time(diff) && diff->sides[side]->profile->lost)
			margin += cost_of_lost_events(diff, side);
	}
	return margin;
}

static double margin_between(const struct diff *diff, double variance, double a, double b)
{
	return fmax(sampling_margin(diff, variance), diff_drift(diff) / 100 * fmin(a, b));
}

/* Whether a part went no further in @direction than noise takes it from @factor times its cost. */
static bool is_within(const struct diff *diff, const struct estimate part[SIDES], double direction,
		      double factor, double variance)
{
	double expected = factor * part[BEFORE].cost;

	return direction * (part[AFTER].cost - expected) <=
	       margin_between(diff, variance, expected, part[AFTER].cost);
}

/* Whether a change in the machine's speed explains how both a part and the rest moved. */
static bool moved_with_rest(const struct diff *diff, const struct estimate part[SIDES])
{
	struct estimate rest[SIDES];
	double direction = part[AFTER].cost > part[BEFORE].cost ? 1 : -1;
	double moved, factor, odds, variance;

	for (int side = 0; side < SIDES; side++) {
		rest[side] = estimate_rest(diff, side, &part[side]);
		if (rest[side].cost < REST_MIN * (rest[side].cost + part[side].cost))
			return false;
	}
	moved = direction * (rest[AFTER].cost - rest[BEFORE].cost);
	if (moved <= sampling_margin(diff, pooled_variance(diff, rest)))
		return false;
	if (!is_within(diff, part, direction, pow(MACHINE_FACTOR_MAX, direction),
		       pooled_variance(diff, part)))
		return false;

	/* A sample that the part gains by chance, the rest loses, so the two errors add up. */
	factor = rest[AFTER].cost / rest[BEFORE].cost;
	odds = (part[BEFORE].cost + part[AFTER].cost) / (rest[BEFORE].cost + rest[AFTER].cost);
	variance =
		(factor * factor * part[BEFORE].of_share + part[AFTER].of_share) * pow(1 + odds, 2);
	return is_within(diff, part, direction, factor, variance);
}

struct cost_change cost_measured(const struct diff *diff, const struct amount amounts[SIDES])
{
	const struct estimate part[SIDES] = { estimate(diff, BEFORE, &amounts[BEFORE]),
					      estimate(diff, AFTER, &amounts[AFTER]) };
	struct cost_change change = { part[BEFORE].cost, part[AFTER].cost };
	double variance = pooled_variance(diff, part);

	change.error = sqrt(variance);
	change.margin = margin_between(diff, variance, change.before, change.after);
	change.noise = fabs(change.after - change.before) <=
		       change.margin + ROUNDING * fmin(change.before, change.after);
	if (!change.noise && depends_on_speed(diff) && moved_with_rest(diff, part))
		change.noise = change.is_general = true;
	return change;
}

/*
 * The most, or the least, that an amount can be. Nearly every run lacks a few samples, as at its
 * start, so as in a report the first LOST_PERCENT_MAX are taken to be like the others.
 */
static struct amount amount_at_bound(const struct selection *selection, struct amount amount,
				     bool most)
{
	const struct profile *profile = selection->profile;
	double whole = whole_of(selection), lost = 0, missing, doubted;

	if (profile->lost && !unit_is_probed(profile->unit) && !amount.is_all)
		lost = profile_lost_percent(profile) / 100;
	missing = lost + amount.unsure / whole;
	if (missing <= LOST_PERCENT_MAX / 100.0)
		return amount;
	doubted = 1 - LOST_PERCENT_MAX / 100.0 / missing;
	/* The price has the part's share of the lost samples in it already. */
	if (most)
		amount.value += doubted * (lost * (whole - amount.value) + amount.unsure);
	else
		amount.value -= doubted * lost * amount.value;
	return amount;
}

struct cost_change cost_at_worst(const struct diff *diff, const struct amount amounts[SIDES],
				 enum side dearer)
{
	struct amount bounds[SIDES];

	for (enum side side = 0; side < SIDES; side++)
		bounds[side] = amount_at_bound(diff->sides[side], amounts[side], side == dearer);
	return cost_measured(diff, bounds);
}

struct cost_change diff_cost(const struct diff *diff, const struct amount amounts[SIDES])
{
	struct cost_change change = cost_measured(diff, amounts), least;
	bool grew = change.after > change.before;

	if (change.noise)
		return change;
	least = cost_at_worst(diff, amounts, grew ? BEFORE : AFTER);
	change.noise = least.noise || (least.after > least.before) != grew;
	return change;
}

double cost_growth(const struct cost_change *change)
{
	double growth;

	if (change->before <= 0)
		return change->after > 0 ? INFINITY : 0;
	growth = change->after / change->before - 1;
	/* Growth from 100 to 110 calls is not over 10%, whatever the quotient's last bit. */
	return 100 * round(growth / ROUNDING) / (1 / ROUNDING);
}
