// SPDX-License-Identifier: GPL-2.0-only
/* Where requests wait, and the routes. Enter opens a wait's caller, or narrows to a route. */
#include "profile/runtime_info.h"
#include "screen/screen.h"
#include "view/latency/latency.h"

#include <curses.h>

/* The sentences take at most one part in this many of the page. */
#define PANE_SHARE 3
/* A page gets a sentence on one more route for each so many lines that it has. */
#define LINES_FOR_A_ROUTE 12
#define MOST_ROUTES 3

static struct report *sentences;

static void open_caller(struct screen *screen, const struct row *row)
{
	if (row->subject == NO_FUNCTION)
		screen_say(screen, "No Lua code is known to have led to this wait.");
	else
		function_open_row(screen, row);
}

static struct list waits = { .verb = "Open", .activate = open_caller, .searched = true };

static struct list routes = {
	.verb = "Narrow",
	.activate = route_pick,
	.picked = route_is_picked,
	.columns = (const char *const[]){ "share", "in_flight", "waiting_share", "name", NULL },
};

static bool offered(const struct screen *screen)
{
	const struct watch *watch = screen->watch;

	if (watch->profile->latency || watch->beside[BESIDE_LATENCY])
		return true;
	return watch_running(watch) && !profile_runtime_without(watch->profile, RUNTIME_JIT);
}

static void update(struct screen *screen)
{
	if (!screen->profile->latency)
		return;
	sentences = report_new(screen->selection, NULL, &VIEW_DEFAULTS, NULL);
	latency_say(sentences, CLAMP(LINES / LINES_FOR_A_ROUTE - 1, 1, MOST_ROUTES));
	screen_fill(screen, &waits, waits_table(screen->selection, ALL_WAITS));
	if (screen->profile->routes->len > 1)
		screen_fill(screen, &routes, routes_to_pick(screen));
}

static void release(void)
{
	g_clear_pointer(&sentences, report_free);
}

static void draw_sentences(struct area *area)
{
	struct pager pager = {};

	pager_begin(&pager, (struct area){ .width = area->width });
	pager_report(&pager, sentences);
	pager_begin(&pager, area_cut_top(area, MIN(pager.count, area->height / PANE_SHARE)));
	pager_report(&pager, sentences);
	pager_end(&pager);
}

static void draw_routes(struct screen *screen, struct area *area)
{
	int height = (int)routes.table->rows->len + 2; /* with its title and its heading */
	struct area pane = area_cut_bottom(area, MIN(height, area->height * 2 / 5));

	area_title(&pane, "Routes", focused_list(screen) == &routes);
	screen_draw_list(screen, &routes, pane);
}

static void draw(struct screen *screen, struct area area)
{
	const struct watch *beside = screen->watch->beside[BESIDE_LATENCY];

	if (beside)
		draw_since(screen, &area, "Latency is measured, on a clock of its own,",
			   beside->from_ms);
	if (!sentences || !screen->selection->total.value) {
		g_autofree char *why = screen_why_empty(screen);

		return area_paragraph(&area, ROLE_TEXT, why);
	}
	draw_sentences(&area);
	if (routes.table)
		draw_routes(screen, &area);
	area_title(&area, "Waits", focused_list(screen) == &waits);
	screen_draw_list(screen, &waits, area);
}

struct page latency_page = {
	.tab = "Latency",
	.view = "latency",
	.offered = offered,
	.absent = "Latency was not recorded. While a LuaJIT target runs, key l starts measuring it.",
	.update = update,
	.release = release,
	.draw = draw,
	.lists = { &waits, &routes },
};
