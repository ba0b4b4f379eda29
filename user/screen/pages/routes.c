// SPDX-License-Identifier: GPL-2.0-only
/* Time by the path of the request being served. Enter narrows the screen to one. */
#include "screen/screen.h"
#include "view/tables.h"

static const char *route_of(const struct screen *screen, const struct row *row)
{
	return profile_route_at(screen->profile, row->subject);
}

static bool is_picked(const struct screen *screen, const struct row *row)
{
	return !g_strcmp0(screen->picks.route, route_of(screen, row));
}

static void pick(struct screen *screen, const struct row *row)
{
	char *route = is_picked(screen, row) ? NULL : g_strdup(route_of(screen, row));

	screen_show_tab(screen, route ? &overview_page : &routes_page);
	g_free(screen->picks.route);
	screen->picks.route = route;
}

static struct list routes = {
	.verb = "Narrow",
	.activate = pick,
	.picked = is_picked,
	.sort = "share",
	.searched = true,
};

static bool offered(const struct screen *screen)
{
	return screen->profile->routes->len > 1;
}

static void update(struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.route = screen->watch->filter.route;
	screen_fill(screen, &routes, routes_table(screen_select(screen, &filter)));
}

struct page routes_page = {
	.tab = "Routes",
	.offered = offered,
	.absent = "No sample has a route: profile nginx with --uri.",
	.update = update,
	.lists = { &routes },
};
