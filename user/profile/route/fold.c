// SPDX-License-Identifier: GPL-2.0-only
#include "profile/route/fold.h"

#include "base/error.h"
#include "base/text.h"
#include "profile/route/ids.h"
#include "profile/route/move.h"

#include <string.h>

/* The probe copies this much of a path, and a profile keeps this much of a route. */
#define ROUTE_MAX TEXT_NAME_MAX
/* What is left of a segment that was cut shorter than this may be the start of an id. */
#define SHORT_REMNANT 32
#define CUT_MARK "/" ELISION_NAME

/*
 * A client chooses the path, so a rule gets a millisecond or so of backtracking. PCRE counts its
 * steps afresh at each place where it starts to match, so the pattern is anchored, and does its own
 * skipping. \K leaves that out of the match, and \E ends any \Q.
 */
#define BOUNDED_PATTERN "(*LIMIT_MATCH=50000)(?s:.*?)\\K(?:%s\\E)"

struct route_rule {
	GRegex *regex;
	char *label;
};

static GArray *rules; /* of struct route_rule, or NULL */
static enum route_folding chosen_folding;

void routes_set_folding(enum route_folding folding)
{
	chosen_folding = folding;
}

/* The number of the capture that a label names at this place, as $1 or \1, or else -1. */
static int capture_at(const char *label)
{
	return *label == '$' || *label == '\\' ? g_ascii_digit_value(label[1]) : -1;
}

static GRegex *compile_bounded(const char *pattern, GError **error)
{
	/* Alone first, so that an error quotes the user's own pattern. */
	g_autoptr(GRegex) alone = g_regex_new(pattern, 0, 0, error);
	g_autofree char *bounded = g_strdup_printf(BOUNDED_PATTERN, pattern);

	return alone ? g_regex_new(bounded, G_REGEX_ANCHORED, 0, error) : NULL;
}

bool routes_add_rule(const char *rule, GError **error)
{
	const char *equals = strrchr(rule, '=');
	g_autofree char *pattern = equals ? g_strndup(rule, equals - rule) : NULL;
	g_autoptr(GError) cause = NULL;
	g_autoptr(GRegex) regex = NULL;
	struct route_rule added;

	if (!g_utf8_validate(rule, -1, NULL))
		return misuse(error, "--route-map takes text in UTF-8");
	if (!pattern || !*pattern || !equals[1])
		return misuse(error,
			      "--route-map takes REGEX=LABEL, such as '^/static/=static', not '%s'",
			      rule);
	regex = compile_bounded(pattern, &cause);
	if (!regex)
		return misuse(error, "in --route-map '%s': %s", rule, cause->message);
	for (const char *at = equals + 1; *at; at++)
		if (capture_at(at) > g_regex_get_capture_count(regex))
			return misuse(
				error,
				"in --route-map '%s', the regular expression has no group for %.2s: put one in parentheses",
				rule, at);
	added = (struct route_rule){ g_steal_pointer(&regex), text_clean(equals + 1, ROUTE_MAX) };
	if (!rules)
		rules = g_array_new(FALSE, FALSE, sizeof(struct route_rule));
	g_array_append_val(rules, added);
	return true;
}

/* A capture that starts with a slash is a stretch of the path, and so may have ids of its own. */
static char *expand_label(const char *label, const GMatchInfo *match)
{
	g_autoptr(GString) route = g_string_new(NULL);

	for (const char *at = label; *at; at++) {
		g_autofree char *capture = NULL;

		if (capture_at(at) < 0) {
			g_string_append_c(route, *at);
			continue;
		}
		capture = g_match_info_fetch(match, capture_at(at++)) ?: g_strdup("");
		if (*capture == '/' && chosen_folding != ROUTES_RAW)
			route_append_folded(route, capture);
		else
			g_string_append(route, capture);
	}
	return text_clean(route->str, ROUTE_MAX);
}

/* The route that the rules give, or NULL if none of them applies. */
static char *apply_rules(const char *path)
{
	for_each_item(const struct route_rule, rule, rules)
		if (!strcmp(path, rule->label))
			return g_strdup(path);
	for_each_item(const struct route_rule, rule, rules) {
		g_autoptr(GMatchInfo) match = NULL;
		g_autoptr(GError) gave_up = NULL;

		if (g_regex_match_full(rule->regex, path, -1, 0, 0, &match, &gave_up))
			return expand_label(rule->label, match);
		/* The rule may have been meant to hide something in this path. */
		if (gave_up)
			return g_strdup(OTHER_ZONE_NAME);
	}
	return NULL;
}

/* Cuts a route that has reached the limit, and so may have been cut already. */
static void cut(GString *route)
{
	const char *slash;

	if (route->len < ROUTE_MAX)
		return;
	g_string_truncate(route, g_utf8_prev_char(route->str + ROUTE_MAX + 1) - route->str);
	slash = strrchr(route->str, '/');
	if (!slash || strlen(slash) > SHORT_REMNANT)
		return;
	slash = memrchr(route->str, '/', ROUTE_MAX - strlen(CUT_MARK)) ?: route->str;
	g_string_truncate(route, slash - route->str);
	g_string_append(route, CUT_MARK);
}

/* What is left beside an id may look like one by itself, so this goes on until nothing changes. */
static char *fold_ids(const char *path)
{
	GString *route = g_string_new(path);

	cut(route);
	for (;;) {
		g_autofree char *before = g_strdup(route->str);

		route_append_folded(g_string_truncate(route, 0), before);
		cut(route);
		if (!strcmp(route->str, before))
			return g_string_free(route, FALSE);
	}
}

char *route_of_path(const char *path)
{
	g_autofree char *clean = text_clean(path, G_MAXSIZE);
	char *labelled;

	/* Anything else is a label, a mark such as UNREAD_ROUTE, or "" for no route. */
	if (*clean != '/')
		return g_steal_pointer(&clean);
	labelled = rules ? apply_rules(clean) : NULL;
	if (labelled)
		return labelled;
	return chosen_folding == ROUTES_RAW ? text_clean(clean, ROUTE_MAX) : fold_ids(clean);
}

static void fold_one_wanted(GPtrArray *wanted, guint index)
{
	g_autofree char *route = route_of_path(wanted->pdata[index]);

	/* The list does not own its text. */
	wanted->pdata[index] = (char *)g_intern_string(route);
}

void routes_fold_wanted(GPtrArray *wanted)
{
	for (guint i = 0; wanted && i < wanted->len; i++)
		fold_one_wanted(wanted, i);
}

/* Paths that have one route take the id of the first of them. The other ids fall out of use. */
static void fold_profile(struct profile *profile)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
	g_autofree uint32_t *ids = g_new0(uint32_t, profile->routes->len);

	for (guint id = 1; id < profile->routes->len; id++) {
		g_autofree char *route = route_of_path(profile_route_at(profile, id));
		char *text = (char *)profile_text(profile, route);

		ids[id] = GPOINTER_TO_UINT(g_hash_table_lookup(firsts, text)) ?: id;
		g_hash_table_insert(firsts, text, GUINT_TO_POINTER(ids[id]));
		profile->routes->pdata[id] = text;
	}
	profile_move_routes(profile, ids);
}

static bool any_is_folded(const GPtrArray *routes)
{
	for (guint i = 0; routes && i < routes->len; i++)
		if (strstr(routes->pdata[i], ROUTE_ID))
			return true;
	return false;
}

static bool any_has_route(struct profile **profiles, size_t count, const char *route)
{
	for (size_t i = 0; i < count; i++)
		if (g_ptr_array_find_with_equal_func(profiles[i]->routes, route, g_str_equal, NULL))
			return true;
	return false;
}

/*
 * A file that is folded already may have the labels of rules that this run does not know, such as
 * "/errors/404". So unless the options ask, it is left alone, and so is a route that it has.
 */
void routes_align(struct profile **profiles, size_t count, GPtrArray *wanted)
{
	bool is_asked = rules || chosen_folding == ROUTES_FOLDED_ALWAYS;
	bool is_needed = any_is_folded(wanted);

	for (size_t i = 0; i < count; i++)
		is_needed |= any_is_folded(profiles[i]->routes);
	if (!is_asked && !is_needed)
		return;
	for (size_t i = 0; i < count; i++)
		if (is_asked || !any_is_folded(profiles[i]->routes))
			fold_profile(profiles[i]);
	for (guint i = 0; wanted && i < wanted->len; i++)
		if (!any_has_route(profiles, count, wanted->pdata[i]))
			fold_one_wanted(wanted, i);
}
