// SPDX-License-Identifier: GPL-2.0-only
/*
 * Parses the rules of --fail-if, and judges a selection by them.
 *
 * A verdict is given only if it would stand whatever the missing samples and frames held. The share
 * is least if every sample in doubt passes the filter and does not count, and greatest if every one
 * passes it and counts. The rule must come out alike at both ends.
 */
#include "view/rule.h"

#include "view/view.h"

#include <math.h>
#include <string.h>

/* Below FEW_SAMPLES, the limit must be this many standard errors from the share, as in a diff. */
#define STANDARD_ERRORS 3

#define RULE_FORMS "write it like 'G>20', 'zone:NAME>50' or 'func:REGEX>=10'"
#define GROWTH_FORMS "write it like 'total>10', 'func:REGEX>10', 'zone:NAME>10' or 'G>25'"

static const char *forms(const struct rule *rule)
{
	return rule->on_growth ? GROWTH_FORMS : RULE_FORMS;
}

static bool parse_comparison(struct rule *rule, const char *text, GError **error)
{
	const char *number;
	char *end;
	bool is_number;

	rule->above = *text == '>';
	rule->or_equal = text[1] == '=';
	number = text + 1 + rule->or_equal;
	rule->percent = g_ascii_strtod(number, &end);
	is_number = end != number && !end[strspn(end, " %")] && isfinite(rule->percent) &&
		    rule->percent >= 0;
	if (rule->on_growth && (!is_number || !rule->above))
		return misuse(
			error,
			"--fail-if '%s' does not end in > and the percentage by which a cost may grow: " GROWTH_FORMS,
			rule->text);
	if (!rule->on_growth && (!is_number || rule->percent > 100))
		return misuse(error, "--fail-if '%s' does not end in a percentage from 0 to 100",
			      rule->text);
	return true;
}

static bool parse_states(struct rule *rule, GError **error)
{
	g_auto(GStrv) keys = g_strsplit_set(*rule->name ? rule->name : "+", "+,", 0);

	for (char **key = keys; *key; key++) {
		int state = state_parse(g_strstrip(*key));

		if (state < 0)
			return misuse(
				error,
				"in --fail-if '%s', '%s' is not N, I, C, G, J, host or waiting: %s",
				rule->text, *key, forms(rule));
		rule->states |= 1U << state;
	}
	return true;
}

static bool parse_regex(struct rule *rule, const char *pattern, GError **error)
{
	g_autoptr(GError) cause = NULL;

	if (!g_utf8_validate(pattern, -1, NULL))
		return misuse(error, "--fail-if '%s' is not valid UTF-8", rule->text);
	rule->regex = g_regex_new(pattern, 0, 0, &cause);
	return rule->regex || misuse(error, "in --fail-if '%s': %s", rule->text, cause->message);
}

static bool parse_subject(struct rule *rule, GError **error)
{
	const char *colon = strchr(rule->name, ':');

	if (!strcmp(rule->name, "waiting")) {
		rule->subject = RULE_WAITING;
		return true;
	}
	if (rule->on_growth && !strcmp(rule->name, "total")) {
		rule->subject = RULE_TOTAL;
		return true;
	}
	if (!colon || !colon[1])
		return parse_states(rule, error);
	if (g_str_has_prefix(rule->name, "zone:")) {
		rule->subject = RULE_ZONE;
		rule->zone = colon + 1;
		return true;
	}
	if (g_str_has_prefix(rule->name, "func:"))
		rule->subject = RULE_FUNCTION;
	else if (g_str_has_prefix(rule->name, "self:"))
		rule->subject = RULE_SELF;
	else
		return parse_states(rule, error);
	return parse_regex(rule, colon + 1, error);
}

static bool parse(struct rule *rule, GError **error)
{
	const char *comparison = NULL;

	/* Use the last < or >, because a name or a regular expression may contain them too. */
	for (const char *at = rule->text; (at = strpbrk(at, "<>")); at++)
		comparison = at;
	if (!comparison)
		return misuse(error, "--fail-if '%s' has no > or <: %s, with the quotes",
			      rule->text, forms(rule));
	rule->name = g_strstrip(g_strndup(rule->text, comparison - rule->text));
	return parse_subject(rule, error) && parse_comparison(rule, comparison, error);
}

static struct rule *rule_new(const char *text, bool on_growth, GError **error)
{
	struct rule *rule = g_new0(struct rule, 1);

	rule->text = g_strdup(text);
	rule->on_growth = on_growth;
	if (!parse(rule, error))
		g_clear_pointer(&rule, rule_free);
	return rule;
}

struct rule *rule_parse(const char *text, GError **error)
{
	return rule_new(text, false, error);
}

struct rule *rule_parse_growth(const char *text, GError **error)
{
	return rule_new(text, true, error);
}

void rule_free(struct rule *rule)
{
	if (rule->regex)
		g_regex_unref(rule->regex);
	g_free(rule->name);
	g_free(rule->text);
	g_free(rule);
}

/* A selection's value, divided by whether it counts towards a rule's share. */
struct count {
	uint64_t seen;	 /* counts, going by what the samples have */
	uint64_t surely; /* counts, whatever they lack */
	uint64_t never;	 /* does not count, whatever they lack */
	uint64_t total;
	bool named; /* some zone or function has the rule's name */
};

struct range {
	double least, most;
};

static void match_zones(struct rule_scope *scope)
{
	const struct selection *selection = scope->selection;
	bool *inside = g_new0(bool, selection->zones->len);

	for (guint id = 0; id < selection->zones->len; id++) {
		const struct zone *zone = selection_zone_at(selection, id);

		inside[id] = !strcmp(zone->name, scope->rule->zone) ||
			     (zone->parent && inside[zone->parent]);
		scope->named |= inside[id];
	}
	scope->matches = inside;
}

static void match_functions(struct rule_scope *scope)
{
	const struct selection *selection = scope->selection;

	scope->matches = g_new(bool, function_slots(selection->profile));
	for (uint32_t slot = 0; slot < function_slots(selection->profile); slot++) {
		scope->matches[slot] = function_matches(selection->labels, slot_function(slot),
							scope->rule->regex);
		scope->named |= scope->matches[slot];
	}
}

struct rule_scope rule_scope(const struct rule *rule, const struct selection *selection)
{
	struct rule_scope scope = { rule, selection };

	if (rule->zone)
		match_zones(&scope);
	else if (rule->regex)
		match_functions(&scope);
	else
		scope.named = true;
	return scope;
}

static struct rule_match match_stack(const struct rule_scope *scope, const struct bucket *bucket)
{
	const struct profile *profile = scope->selection->profile;
	unsigned int depth = 0;

	if (scope->matches[function_slot(bucket_function(profile, bucket))])
		return (struct rule_match){ .counts = true };
	if (scope->rule->subject == RULE_SELF)
		return (struct rule_match){ .in_doubt = bucket_lacks_top(profile, bucket) };
	for_each_caller(at, profile, bucket->labels.stack) {
		if (scope->matches[function_slot(stack_frame(profile, at)->function)])
			return (struct rule_match){ .counts = true, .depth = depth };
		depth++;
	}
	return (struct rule_match){ .in_doubt = bucket->labels.flags & LABEL_INCOMPLETE };
}

struct rule_match rule_match(const struct rule_scope *scope, const struct bucket *bucket)
{
	const struct labels *labels = &bucket->labels;

	switch (scope->rule->subject) {
	case RULE_TOTAL:
		return (struct rule_match){ .counts = true };
	case RULE_STATES:
		return (struct rule_match){ scope->rule->states & 1U << labels->state,
					    labels->state == STATE_UNKNOWN };
	case RULE_WAITING:
		return (struct rule_match){ .counts = labels->flags & LABEL_WAITING };
	case RULE_ZONE:
		return (struct rule_match){ scope->matches[labels->zone],
					    selection_lacks_zone(scope->selection, bucket) };
	default:
		return match_stack(scope, bucket);
	}
}

bool rule_check(const struct rule *rule, const struct selection *selection, GError **error)
{
	if (rule->subject == RULE_STATES && !selection->has_states)
		return fail(error,
			    "this profile has no VM states, so --fail-if '%s' cannot be judged",
			    rule->text);
	if (rule->subject == RULE_WAITING && !selection->profile->wall)
		return fail(error, "--fail-if '%s' needs a profile taken with --wall", rule->text);
	return true;
}

static struct count count_rule(const struct rule *rule, const struct selection *selection)
{
	struct rule_scope scope = rule_scope(rule, selection);
	struct count count = { .total = selection->total.value, .named = scope.named };

	for_each_bucket(bucket, selection) {
		struct rule_match match = rule_match(&scope, bucket);

		if (match.counts)
			count.seen += bucket->value;
		if (match.in_doubt)
			continue;
		if (match.counts)
			count.surely += bucket->value;
		else
			count.never += bucket->value;
	}
	g_free(scope.matches);
	return count;
}

static struct count count_with_doubt(const struct rule *rule, const struct selection *selection,
				     enum filter_doubt doubt)
{
	struct filter filter = selection->filter;
	g_autoptr(selection_t) other = NULL;

	filter.doubt = doubt;
	other = selection_new(selection->profile, &filter);
	return count_rule(rule, other);
}

static bool holds_at(const struct rule *rule, double share)
{
	if (share == rule->percent)
		return rule->or_equal;
	return (share > rule->percent) == rule->above;
}

static bool is_settled(const struct rule *rule, struct range range)
{
	return holds_at(rule, range.least) == holds_at(rule, range.most);
}

/* Sets @range to the shares that are possible, or fails if the rule depends on which is true. */
static bool check_missing(const struct rule *rule, const struct selection *selection,
			  struct range *range, GError **error)
{
	struct count narrow = count_with_doubt(rule, selection, DOUBT_DROPPED);
	struct count wide = count_with_doubt(rule, selection, DOUBT_KEPT);
	const struct profile *profile = selection->profile;
	uint64_t may_count = wide.total - wide.never + profile->lost;
	uint64_t may_not = wide.total - wide.surely + profile->lost;
	uint64_t incomplete = wide.total - narrow.surely - narrow.never;

	range->least = may_not ? percent(narrow.surely, narrow.surely + may_not) : 100;
	range->most = percent(may_count, may_count + narrow.never);
	/* A lost count of bytes or calls could have been of any size. */
	if (profile->lost && unit_is_probed(profile->unit))
		*range = (struct range){ 0, 100 };
	if (is_settled(rule, *range))
		return true;
	return fail(
		error,
		"--fail-if '%s' cannot be judged: with %s lost and %s incomplete, %s may be anything from %.2f%% to %.2f%%; move the limit out of that range, or see what the report's notes and [incomplete] rows blame",
		rule->text, LOST_TEXT(profile), AMOUNT_TEXT(profile->unit, incomplete), rule->name,
		range->least, range->most);
}

/* An end of Wilson's interval for a share of @samples: the lower one if @z is negative. */
static double interval_end(double share, double samples, double z)
{
	double p = share / 100;
	double spread = z * sqrt(p * (1 - p) / samples + z * z / (4 * samples * samples));

	/* Rounding must not move an end off 0 or 100, which a rule such as G>0 turns on. */
	if (share == (z < 0 ? 0 : 100))
		return share;
	return 100 * (p + z * z / (2 * samples) + spread) / (1 + z * z / samples);
}

static bool check_enough(const struct rule *rule, const struct selection *selection,
			 struct range range, GError **error)
{
	double samples = selection_draws(selection);

	if (samples >= FEW_SAMPLES)
		return true;
	range.least = interval_end(range.least, samples, -STANDARD_ERRORS);
	range.most = interval_end(range.most, samples, STANDARD_ERRORS);
	if (samples >= RULE_MIN_SAMPLES && is_settled(rule, range))
		return true;
	return fail(
		error,
		"too few samples to judge --fail-if '%s': with only %s, %s may be anything from %.0f%% to %.0f%%; %s",
		rule->text, AMOUNT_TEXT(UNIT_SAMPLES, selection_samples(selection)), rule->name,
		samples < RULE_MIN_SAMPLES ? 0 : floor(range.least),
		samples < RULE_MIN_SAMPLES ? 100 : ceil(range.most),
		more_draws_remedy(selection->profile));
}

bool rule_judge(const struct rule *rule, const struct selection *selection, struct verdict *verdict,
		GError **error)
{
	struct count count;
	struct range range;

	if (!selection->total.value)
		return fail(
			error,
			"no %s, so --fail-if '%s' cannot be judged: check the target and the filters",
			profile_items(selection->profile), rule->text);
	if (!rule_check(rule, selection, error) || !check_missing(rule, selection, &range, error) ||
	    !check_enough(rule, selection, range, error))
		return false;
	count = count_rule(rule, selection);
	verdict->share = percent(count.seen, count.total);
	verdict->unknown = !count.named;
	verdict->held = holds_at(rule, verdict->share);
	return true;
}
