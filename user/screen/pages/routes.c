// SPDX-License-Identifier: GPL-2.0-only
/* Time by the path of the request being served. Enter narrows the screen to one. */
#include "screen/screen.h"
#include "view/tables.h"

static const char *route_of(const struct screen *screen, const struct row *row)
{
	return profile_route_at(screen->profile, row->subject);
}

bool route_is_picked(const struct screen *screen, const struct row *row)
{
	return !g_strcmp0(screen->picks.route, route_of(screen, row));
}

void route_pick(struct screen *screen, const struct row *row)
{
	char *route = route_is_picked(screen, row) ? NULL : g_strdup(route_of(screen, row));

	screen_release(screen);
	g_free(screen->picks.route);
	screen->picks.route = route;
}

static void pick(struct screen *screen, const struct row *row)
{
	route_pick(screen, row);
	screen_show_tab(screen, screen->picks.route ? &overview_page : &routes_page);
}

static struct list routes = {
	.verb = "Narrow",
	.activate = pick,
	.picked = route_is_picked,
	.sort = "share",
	.searched = true,
};

static bool offered(const struct screen *screen)
{
	const struct watch *watch = screen->watch;

	return watch_running(watch) || watch->profile->routes->len > 1;
}

struct table *routes_to_pick(struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.route = screen->watch->filter.route;
	return routes_table(screen_select(screen, &filter));
}

static void update(struct screen *screen)
{
	screen_fill(screen, &routes, routes_to_pick(screen));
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
