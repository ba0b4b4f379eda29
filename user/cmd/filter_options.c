// SPDX-License-Identifier: GPL-2.0-only
/* The options that narrow and regroup a profile. */
#include "cmd/command.h"

#include <string.h>

enum {
	OPTION_STATE = 0x2000,
	OPTION_ZONE,
	OPTION_ROUTE,
	OPTION_FOCUS,
	OPTION_ONLY_PID,
	OPTION_FROM,
	OPTION_TO,
	OPTION_GROUP,
	OPTION_PATH_MAP,
};

static void set_regex(const struct argp_state *state, const char *option, const char *pattern,
		      GRegex **regex)
{
	g_autoptr(GError) error = NULL;

	g_clear_pointer(regex, g_regex_unref);
	*regex = g_regex_new(pattern, 0, 0, &error);
	if (!*regex)
		argp_error(state, "%s takes a regular expression: %s", option, error->message);
}

static error_t parse_grouping(int key, char *arg, struct argp_state *state)
{
	struct filter *filter = state->input;

	switch (key) {
	case OPTION_GROUP:
		set_regex(state, "--group", arg, &filter->group);
		break;
	case OPTION_PATH_MAP:
		if (!*arg || !strchr(arg + 1, '='))
			argp_error(state, "--path-map takes PREFIX=LABEL, not '%s'", arg);
		if (!filter->path_map)
			filter->path_map = g_ptr_array_new();
		g_ptr_array_add(filter->path_map, arg);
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

const struct argp grouping_argp = { .options = grouping_table, .parser = parse_grouping };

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
		filter->zone = arg;
		break;
	case OPTION_ROUTE:
		filter->route = arg;
		break;
	case OPTION_FOCUS:
		set_regex(state, "--focus", arg, &filter->focus);
		break;
	case OPTION_ONLY_PID:
		filter->pid = option_integer(state, "--only-pid", arg, 1, G_MAXINT32);
		break;
	case OPTION_FROM:
		filter->from_ms = option_ms(state, "--from", arg);
		break;
	case OPTION_TO:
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
	{ "zone", OPTION_ZONE, "NAME", .doc = "Only this zone, at any depth" },
	{ "route", OPTION_ROUTE, "PATH", .doc = "Only this nginx request path" },
	{ "focus", OPTION_FOCUS, "REGEX", .doc = "Only stacks with a matching function or file" },
	{ "only-pid", OPTION_ONLY_PID, "PID", .doc = "Only this process" },
	{ "from", OPTION_FROM, "SECONDS", .doc = "Only from this time on" },
	{ "to", OPTION_TO, "SECONDS", .doc = "Only up to this time" },
	{}
};

const struct argp filter_argp = {
	.options = filter_table,
	.parser = parse_filter,
	.children = (const struct argp_child[]){ { &grouping_argp }, {} },
};

void filter_options_clear(struct filter *filter)
{
	g_clear_pointer(&filter->focus, g_regex_unref);
	g_clear_pointer(&filter->group, g_regex_unref);
	g_clear_pointer(&filter->path_map, g_ptr_array_unref);
}
