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
	const struct watch *watch = screen->watch;

	return watch_running(watch) || watch->profile->routes->len > 1;
}

static void update(struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.route = screen->watch->filter.route;
	screen_fill(screen, &routes, routes_table(screen_select(screen, &filter)));
}

static void draw(struct screen *screen, struct area area)
{
	if (screen->watch->routes_from_ms)
		draw_since(screen, &area, "Routes are read, and their shares counted,",
			   screen->watch->routes_from_ms);
	screen_draw_list(screen, &routes, area);
}

struct page routes_page = {
	.tab = "Routes",
	.offered = offered,
	.view = "routes",
	.absent = "No sample has a route. While nginx runs, key 7 starts reading its routes.",
	.draw = draw,
	.update = update,
	.lists = { &routes },
};
