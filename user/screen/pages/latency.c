// SPDX-License-Identifier: GPL-2.0-only
/* Where requests wait. Enter opens a wait's caller, or narrows to a route or a fiber. */
#include "profile/runtime_info.h"
#include "screen/screen.h"
#include "view/latency/latency.h"

#include <curses.h>

/* The sentences take at most one part in this many of the page. */
#define PANE_SHARE 3
/* A small terminal leaves the routes to their pane. A taller one has sentences on them too. */
#define SMALL_LINES 24
#define LINES_FOR_A_ROUTE 6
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

/* The routes or, where there are none, the fibers. */
static struct list owners = {
	.verb = "Narrow",
	.columns = (const char *const[]){ "share", "in_flight", "waiting_share", "name", NULL },
};

static bool offered(const struct screen *screen)
{
	const struct watch *watch = screen->watch;

	if (watch->profile->latency || watch->beside[BESIDE_LATENCY])
		return true;
	return watch_running(watch) && !profile_runtime_without(watch->profile, RUNTIME_JIT);
}

static void fill_owners(struct screen *screen)
{
	if (screen->profile->routes->len > 1) {
		owners.activate = route_pick;
		owners.picked = route_is_picked;
		screen_fill(screen, &owners, routes_to_pick(screen));
	} else if (screen->profile->fibers->len > 1) {
		owners.activate = fiber_pick;
		owners.picked = fiber_is_picked;
		screen_fill(screen, &owners, fibers_to_pick(screen));
	}
}

static void update(struct screen *screen)
{
	if (!screen->profile->latency)
		return;
	sentences = report_new(screen->selection, NULL, &VIEW_DEFAULTS, NULL);
	latency_say(sentences, CLAMP((LINES - SMALL_LINES) / LINES_FOR_A_ROUTE, 0, MOST_ROUTES));
	screen_fill(screen, &waits, waits_table(screen->selection, ALL_WAITS));
	fill_owners(screen);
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

static void draw_owners(struct screen *screen, struct area *area)
{
	int height = (int)owners.table->rows->len + 2; /* with its title and its heading */
	struct area pane = area_cut_bottom(area, MIN(height, area->height * 2 / 5));

	area_title(&pane, owners.table->title, focused_list(screen) == &owners);
	screen_draw_list(screen, &owners, pane);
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
	if (owners.table)
		draw_owners(screen, &area);
	area_title(&area, "Waits", focused_list(screen) == &waits);
	screen_draw_list(screen, &waits, area);
}

struct page latency_page = {
	.tab = "Latency",
	.view = "latency",
	.offered = offered,
	.absent =
		"Latency was not recorded. While a LuaJIT target runs, key l starts measuring it.",
	.update = update,
	.release = release,
	.draw = draw,
	.lists = { &waits, &owners },
};
