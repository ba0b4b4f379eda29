// SPDX-License-Identifier: GPL-2.0-only
/* The options that say how a request's path becomes its route. */
#include "cmd/command.h"

#include "profile/route/fold.h"

enum {
	OPTION_ROUTE_MAP = 0x2800,
	OPTION_RAW_ROUTES,
	OPTION_FOLD_ROUTES,
};

static void choose_folding(const struct argp_state *state, enum route_folding folding)
{
	static enum route_folding given;

	if (given && given != folding)
		argp_error(state, "give either --raw-routes or --fold-routes, not both");
	given = folding;
	routes_set_folding(folding);
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	g_autoptr(GError) error = NULL;

	switch (key) {
	case OPTION_ROUTE_MAP:
		if (!routes_add_rule(arg, &error))
			argp_error(state, "%s", error->message);
		break;
	case OPTION_RAW_ROUTES:
		choose_folding(state, ROUTES_RAW);
		break;
	case OPTION_FOLD_ROUTES:
		choose_folding(state, ROUTES_FOLDED_ALWAYS);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option option_table[] = {
	{ "route-map", OPTION_ROUTE_MAP, "REGEX=LABEL",
	  .doc = "Give matching request paths this route, in which $1 is a capture; repeatable" },
	{ "raw-routes", OPTION_RAW_ROUTES,
	  .doc = "Keep request paths as they are, and not as in /item/{id}" },
	{}
};

const struct argp route_argp = { .options = option_table, .parser = parse_option };

static const struct argp_option file_table[] = {
	{ "fold-routes", OPTION_FOLD_ROUTES, .doc = "Fold the paths of a file that has them raw" },
	{}
};

const struct argp file_route_argp = { .options = file_table, .parser = parse_option };
