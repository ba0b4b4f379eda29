// SPDX-License-Identifier: GPL-2.0-only
/* Parses the rules of --fail-if, and judges a selection by them. */
#include "view/rule.h"

#include "base/error.h"

#include <string.h>

#define RULE_FORMS "write it like 'G>20', 'zone:NAME>50' or 'func:REGEX>=10'"

static bool parse_comparison(struct rule *rule, const char *text, GError **error)
{
	const char *number;
	char *end;

	rule->above = *text == '>';
	rule->or_equal = text[1] == '=';
	number = text + 1 + rule->or_equal;
	rule->percent = g_ascii_strtod(number, &end);
	if (end == number || end[strspn(end, " %")] ||
	    !(rule->percent >= 0 && rule->percent <= 100))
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
				"in --fail-if '%s', '%s' is not N, I, C, G, J, host or waiting: " RULE_FORMS,
				rule->text, *key);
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
		return misuse(error,
			      "--fail-if '%s' has no > or <: " RULE_FORMS ", with the quotes",
			      rule->text);
	rule->name = g_strstrip(g_strndup(rule->text, comparison - rule->text));
	return parse_subject(rule, error) && parse_comparison(rule, comparison, error);
}

struct rule *rule_parse(const char *text, GError **error)
{
	struct rule *rule = g_new0(struct rule, 1);

	rule->text = g_strdup(text);
	if (!parse(rule, error))
		g_clear_pointer(&rule, rule_free);
	return rule;
}

void rule_free(struct rule *rule)
{
	if (rule->regex)
		g_regex_unref(rule->regex);
	g_free(rule->name);
	g_free(rule->text);
	g_free(rule);
}

static uint64_t zone_value(const struct rule *rule, const struct selection *selection, bool *known)
{
	g_autofree bool *inside = g_new0(bool, selection->zones->len);
	uint64_t value = 0;

	for (guint id = 0; id < selection->zones->len; id++) {
		const struct zone *zone = selection_zone_at(selection, id);

		inside[id] =
			!strcmp(zone->name, rule->zone) || (zone->parent && inside[zone->parent]);
		*known |= inside[id];
	}
	for_each_bucket(bucket, selection)
		if (inside[bucket->labels.zone])
			value += bucket->value;
	return value;
}

static uint64_t function_value(const struct rule *rule, const struct selection *selection,
			       bool *known)
{
	const struct profile *profile = selection->profile;
	g_autofree bool *matches = g_new(bool, function_slots(profile));
	uint64_t value = 0;

	for (uint32_t slot = 0; slot < function_slots(profile); slot++) {
		matches[slot] =
			function_matches(selection->labels, slot_function(slot), rule->regex);
		*known |= matches[slot];
	}
	for_each_bucket(bucket, selection) {
		bool counts = matches[function_slot(bucket_function(profile, bucket))];

		for_each_caller(at, profile, rule->subject == RULE_SELF ? 0 : bucket->labels.stack)
			counts |= matches[function_slot(stack_frame(profile, at)->function)];
		if (counts)
			value += bucket->value;
	}
	return value;
}

static uint64_t rule_value(const struct rule *rule, const struct selection *selection, bool *known)
{
	uint64_t value = 0;

	if (rule->zone)
		return zone_value(rule, selection, known);
	if (rule->regex)
		return function_value(rule, selection, known);
	*known = true;
	for (int state = 0; state < VMTOP_STATES; state++)
		if (rule->states & 1U << state)
			value += selection->total.states[state];
	return rule->subject == RULE_WAITING ? selection->total.waiting : value;
}

bool rule_judge(const struct rule *rule, const struct selection *selection, struct verdict *verdict,
		GError **error)
{
	bool known = false;

	if (!selection->total.value)
		return fail(
			error,
			"no samples, so --fail-if '%s' cannot be judged: check the target and the filters",
			rule->text);
	if (rule->subject == RULE_STATES && !selection->has_states)
		return fail(error,
			    "this profile has no VM states, so --fail-if '%s' cannot be judged",
			    rule->text);
	if (rule->subject == RULE_WAITING && !selection->profile->wall)
		return fail(error, "--fail-if '%s' needs a profile taken with --wall", rule->text);
	verdict->share = percent(rule_value(rule, selection, &known), selection->total.value);
	verdict->unknown = !known;
	if (verdict->share == rule->percent)
		verdict->held = rule->or_equal;
	else
		verdict->held = (verdict->share > rule->percent) == rule->above;
	return true;
}
