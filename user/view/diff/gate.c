// SPDX-License-Identifier: GPL-2.0-only
/*
 * Judges a diff by a rule of --fail-if. The rule holds if the measured cost grew by more than its
 * limit, and the change is not noise. As with a report's rules, a verdict is given only if it would
 * stand whatever the lost and incomplete samples held.
 */
#include "view/diff/diff.h"

#include "profile/at_least.h"
#include "profile/events/events.h"

#include <math.h>

/* A gate should catch growth this many points over its limit, 19 times in 20. */
#define HEADROOM 20
#define ERRORS_FOR_19_IN_20 1.645

static const char *const ordinals[SIDES] = { "first", "second" };

/* The samples in a selection's time, whatever else its filter keeps; UINT64_MAX if it is exact. */
static uint64_t samples_drawn(const struct selection *selection)
{
	struct event_thinning thinning;

	if (selection->profile->latency)
		return selection_samples(selection);
	if (selection->profile->unit != UNIT_EVENTS)
		return selection->profile->unit == UNIT_SAMPLES ? selection->unfiltered :
								  UINT64_MAX;
	thinning = selection_thinning(selection);
	return thinning.weight > 1 ? thinning.stacks : UINT64_MAX;
}

static bool check_side(const struct rule *rule, const struct selection *selection, GError **error)
{
	const struct profile *profile = selection->profile;
	uint64_t samples = samples_drawn(selection);

	if (unit_is_probed(profile->unit) && profile->lost)
		return fail(
			error,
			"it lost %s of unknown size, so --fail-if '%s' cannot be judged: record it again on a quieter machine",
			AMOUNT_TEXT(UNIT_SAMPLES, profile->lost), rule->text);
	if (profile_is_at_least(profile))
		return fail(
			error,
			"compiled code may have made calls that are not counted, so --fail-if '%s' cannot be judged: call jit.off() and jit.flush() first",
			rule->text);
	if (samples < RULE_MIN_SAMPLES)
		return fail(error, "too few samples to judge --fail-if '%s', with only %s: %s",
			    rule->text, COUNT_TEXT(samples), more_draws_remedy(profile));
	return rule_check(rule, selection, error);
}

static bool check_sides(const struct diff *diff, const struct rule *rule, GError **error)
{
	const struct selection *before = diff->sides[BEFORE], *after = diff->sides[AFTER];

	if (before->profile->wall != after->profile->wall)
		return fail(
			error,
			"only one profile counts waiting time, so --fail-if '%s' cannot be judged: record both with --wall, or neither",
			rule->text);
	if ((selection_period_ms(before) > 0) != (selection_period_ms(after) > 0))
		return fail(
			error,
			"only one profile says how long a sample is, so --fail-if '%s' cannot be judged: if their rates are the same, write both with --format folded",
			rule->text);
	for (int side = 0; side < SIDES; side++) {
		if (!check_side(rule, diff->sides[side], error)) {
			g_prefix_error(error, "the %s profile: ", ordinals[side]);
			return false;
		}
	}
	return true;
}

/* A function that matches under its name on one side is the same function on the other. */
static void share_matches(const struct diff *diff, struct rule_scope scopes[SIDES])
{
	g_autofree bool *common = g_new0(bool, function_slots(diff->common));

	for (int side = 0; side < SIDES; side++)
		for (uint32_t slot = 0; slot < function_slots(diff->sides[side]->profile); slot++)
			common[function_slot(diff->functions[side][slot])] |=
				scopes[side].matches[slot];
	for (int side = 0; side < SIDES; side++)
		for (uint32_t slot = 0; slot < function_slots(diff->sides[side]->profile); slot++)
			scopes[side].matches[slot] =
				common[function_slot(diff->functions[side][slot])];
}

static void list_match(struct meter *meter, const struct bucket *bucket, const void *data)
{
	const struct rule_scope *scope = data;
	struct rule_match match = rule_match(scope, bucket);

	if (match.counts)
		meter_add(meter, 0, scope->rule->regex ? (int)match.depth : NO_FRAME);
}

/* The value of the samples that the filter leaves out only for what they lack. */
static uint64_t left_out_in_doubt(const struct selection *selection)
{
	struct filter filter = selection->filter;
	g_autoptr(selection_t) wide = NULL;

	filter.doubt = DOUBT_KEPT;
	wide = selection_new(selection->profile, &filter);
	return wide->total.value - selection->total.value;
}

static struct amount measure(const struct diff *diff, enum side side,
			     const struct rule_scope *scope)
{
	const struct selection *selection = diff->sides[side];
	g_autofree struct amount *amount = diff_measure(diff, side, 1, list_match, scope);

	amount->is_all = scope->rule->subject == RULE_TOTAL && selection_is_whole(selection);
	amount->unsure = (double)left_out_in_doubt(selection);
	for_each_bucket(bucket, selection) {
		struct rule_match match = rule_match(scope, bucket);

		if (match.in_doubt && !match.counts)
			amount->unsure += (double)bucket->value;
	}
	return *amount;
}

static bool measure_sides(const struct diff *diff, const struct rule *rule,
			  struct amount amounts[SIDES], GError **error)
{
	struct rule_scope scopes[SIDES] = { rule_scope(rule, diff->sides[BEFORE]),
					    rule_scope(rule, diff->sides[AFTER]) };

	if (rule->regex)
		share_matches(diff, scopes);
	for (int side = 0; side < SIDES; side++) {
		amounts[side] = measure(diff, side, &scopes[side]);
		g_free(scopes[side].matches);
	}
	return scopes[BEFORE].named || scopes[AFTER].named ||
	       fail(error,
		    "nothing in either profile matches --fail-if '%s': take the name from the diff's tables, or sample for longer",
		    rule->text);
}

static bool is_over_limit(const struct rule *rule, const struct cost_change *change)
{
	double growth = cost_growth(change);

	return growth > rule->percent || (rule->or_equal && growth == rule->percent);
}

static bool holds(const struct rule *rule, const struct cost_change *change)
{
	return !change->noise && is_over_limit(rule, change);
}

static bool check_missing(const struct diff *diff, const struct rule *rule,
			  const struct amount amounts[SIDES], GError **error)
{
	struct cost_change least = cost_at_worst(diff, amounts, BEFORE);
	struct cost_change most = cost_at_worst(diff, amounts, AFTER);
	uint64_t lost = diff->sides[BEFORE]->profile->lost + diff->sides[AFTER]->profile->lost;

	if (holds(rule, &least) == holds(rule, &most))
		return true;
	return fail(
		error,
		"--fail-if '%s' cannot be judged: with %s lost and %s incomplete, %s may have cost from %s to %s before, and from %s to %s after; see what the notes and [incomplete] rows blame",
		rule->text, AMOUNT_TEXT(profile_item(diff->sides[AFTER]->profile), lost),
		AMOUNT_TEXT(diff->sides[AFTER]->profile->unit,
			    (uint64_t)(amounts[BEFORE].unsure + amounts[AFTER].unsure)),
		rule->name, DIFF_COST_TEXT(diff, most.before), DIFF_COST_TEXT(diff, least.before),
		DIFF_COST_TEXT(diff, least.after), DIFF_COST_TEXT(diff, most.after));
}

/* Says so if growth that is well over the limit could have passed. */
static char *remark_on_length(const struct diff *diff, const struct rule *rule,
			      const struct cost_change *change)
{
	double wanted = rule->percent + HEADROOM, error = ERRORS_FOR_19_IN_20 * change->error;
	double seen = 100 * (change->margin + error) / change->before;
	/* Looking more often at the same waits would tell no more. */
	bool is_rate_a_remedy = diff->is_time && !diff->sides[AFTER]->profile->latency;
	const char *remedy = is_rate_a_remedy ? ", or raise -F as much" : "";

	if (seen <= wanted)
		return NULL;
	return g_strdup_printf(
		"passes, but the runs are too short to be sure of catching growth of under %.0f%% in %s. To catch %.0f%%, make them %.0f times as long%s",
		ceil(seen), rule->name, wanted, ceil(pow(seen / wanted, 2)), remedy);
}

static char *remark_on(const struct diff *diff, const struct rule *rule,
		       const struct cost_change *change)
{
	g_autofree char *costs = diff_change_text(diff, change);
	bool is_named = rule->zone || rule->regex;
	char *too_short;

	if (holds(rule, change))
		return g_strdup_printf("holds: for each %s, %s cost %s", basis_name(diff->basis),
				       rule->name, costs);
	if (change->after <= 0 && is_named)
		return g_strdup_printf("passes, but %s has no %s in the second profile", rule->name,
				       profile_items(diff->sides[AFTER]->profile));
	if (change->is_general && is_over_limit(rule, change))
		return g_strdup_printf(
			"passes: %s cost %s, but the rest of the program grew with it, as on a slower machine",
			rule->name, costs);
	too_short = change->before > 0 ? remark_on_length(diff, rule, change) : NULL;
	if (too_short || !is_over_limit(rule, change))
		return too_short;
	return g_strdup_printf(
		"passes: %s cost %s, but noise can make a difference of %s. Longer runs would tell",
		rule->name, costs, DIFF_COST_TEXT(diff, change->margin));
}

bool diff_judge(const struct diff *diff, const struct rule *rule, struct gate *gate, GError **error)
{
	struct amount amounts[SIDES];
	struct cost_change change;

	if (!check_sides(diff, rule, error) || !measure_sides(diff, rule, amounts, error) ||
	    !check_missing(diff, rule, amounts, error))
		return false;
	change = cost_measured(diff, amounts);
	*gate = (struct gate){ holds(rule, &change), remark_on(diff, rule, &change) };
	return true;
}
