// SPDX-License-Identifier: GPL-2.0-only
/* The options that narrow and regroup a profile. */
#include "cmd/command.h"

#include <string.h>

enum {
	OPTION_STATE = 0x2000,
	OPTION_ZONE,
	OPTION_ROUTE,
	OPTION_FIBER,
	OPTION_FOCUS,
	OPTION_ONLY_PID,
	OPTION_FROM,
	OPTION_TO,
	OPTION_GROUP,
	OPTION_PATH_MAP,
};

/*
 * A pattern that matches what either does. Where one has groups or options, the first must not
 * change their meaning in the second: (?| numbers each branch's groups from 1, (?: confines an
 * option such as (?i), and \E ends any \Q.
 */
static char *either_pattern(const char *first, const char *second)
{
	if (strpbrk(first, "(\\") || strpbrk(second, "(\\"))
		return g_strdup_printf("(?|(?:%s\\E)|(?:%s\\E))", first, second);
	return g_strconcat(first, "|", second, NULL);
}

static GRegex *compile(const struct argp_state *state, const char *option, const char *pattern)
{
	g_autoptr(GError) error = NULL;
	GRegex *regex = g_regex_new(pattern, 0, 0, &error);

	if (!regex)
		argp_error(state, "%s takes a regular expression: %s", option, error->message);
	return regex;
}

/* Makes @regex match @pattern, as well as what it matches already. */
static void add_pattern(const struct argp_state *state, const char *option, const char *pattern,
			GRegex **regex)
{
	g_autoptr(GRegex) alone = compile(state, option, pattern);
	g_autofree char *either = NULL;

	if (!*regex) {
		*regex = g_steal_pointer(&alone);
		return;
	}
	either = either_pattern(g_regex_get_pattern(*regex), pattern);
	g_regex_unref(*regex);
	*regex = compile(state, option, either);
}

static error_t parse_grouping(int key, char *arg, struct argp_state *state)
{
	struct filter *filter = state->input;

	switch (key) {
	case OPTION_GROUP:
		add_pattern(state, "--group", arg, &filter->group);
		break;
	case OPTION_PATH_MAP:
		if (!*arg || !strchr(arg + 1, '='))
			argp_error(state, "--path-map takes PREFIX=LABEL, not '%s'", arg);
		option_append(&filter->path_map, arg);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option grouping_table[] = {
	{ "group", OPTION_GROUP, "REGEX",
	  .doc = "Use as the zone what this captures from the innermost matching frame's path" },
	{ "path-map", OPTION_PATH_MAP, "PREFIX=LABEL",
	  .doc = "Show paths that start with PREFIX as starting with LABEL; repeatable" },
	{}
};

const struct argp grouping_argp = {
	.options = grouping_table,
	.parser = parse_grouping,
	.children = (const struct argp_child[]){ { &route_argp }, {} },
};

static unsigned int parse_states(const struct argp_state *state, const char *list)
{
	g_auto(GStrv) keys = g_strsplit(*list ? list : ",", ",", 0);
	unsigned int states = 0;

	for (char **key = keys; *key; key++) {
		int found = state_parse(g_strstrip(*key));

		if (found < 0)
			argp_error(state,
				   "--state takes a list of N, I, C, G, J and host, not '%s'",
				   list);
		else
			states |= 1U << found;
	}
	return states;
}

static error_t parse_filter(int key, char *arg, struct argp_state *state)
{
	struct filter *filter = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = filter;
		break;
	case OPTION_STATE:
		filter->states |= parse_states(state, arg);
		break;
	case OPTION_ZONE:
		option_append(&filter->zones, arg);
		break;
	case OPTION_ROUTE:
		option_append(&filter->routes, arg);
		break;
	case OPTION_FIBER:
		option_append(&filter->fibers, arg);
		break;
	case OPTION_FOCUS:
		add_pattern(state, "--focus", arg, &filter->focus);
		break;
	case OPTION_ONLY_PID:
		option_once(state, "--only-pid", arg);
		filter->pid = option_integer(state, "--only-pid", arg, 1, G_MAXINT32);
		break;
	case OPTION_FROM:
		option_once(state, "--from", arg);
		filter->from_ms = option_ms(state, "--from", arg);
		break;
	case OPTION_TO:
		option_once(state, "--to", arg);
		filter->to_ms = option_ms(state, "--to", arg);
		if (!filter->to_ms)
			argp_error(state, "--to must be at least 0.001 seconds");
		break;
	case ARGP_KEY_END:
		if (filter->to_ms && filter->to_ms <= filter->from_ms)
			argp_error(state, "--to must be later than --from");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option filter_table[] = {
	{ "state", OPTION_STATE, "N,I,...", .doc = "Only these states: N, I, C, G, J, host" },
	{ "zone", OPTION_ZONE, "NAME", .doc = "Only this zone, at any depth; repeatable" },
	{ "route", OPTION_ROUTE, "PATH",
	  .doc = "Only the route of this nginx request path; repeatable" },
	{ "fiber", OPTION_FIBER, "NAME",
	  .doc = "Only Tarantool's fibers of this name, which may have * and ?; repeatable" },
	{ "focus", OPTION_FOCUS, "REGEX",
	  .doc = "Only stacks with a matching function or file; repeatable" },
	{ "only-pid", OPTION_ONLY_PID, "PID", .doc = "Only this process" },
	{ "from", OPTION_FROM, "SECONDS", .doc = "Only from this time on" },
	{ "to", OPTION_TO, "SECONDS", .doc = "Only up to this time" },
	{}
};

const struct argp filter_argp = {
	.options = filter_table,
	.parser = parse_filter,
	.children = (const struct argp_child[]){ { &grouping_argp }, { &file_route_argp }, {} },
};

void filter_options_clear(struct filter *filter)
{
	g_clear_pointer(&filter->focus, g_regex_unref);
	g_clear_pointer(&filter->group, g_regex_unref);
	g_clear_pointer(&filter->zones, g_ptr_array_unref);
	g_clear_pointer(&filter->routes, g_ptr_array_unref);
	g_clear_pointer(&filter->fibers, g_ptr_array_unref);
	g_clear_pointer(&filter->tids, g_array_unref);
	g_clear_pointer(&filter->path_map, g_ptr_array_unref);
}
