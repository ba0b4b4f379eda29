// SPDX-License-Identifier: GPL-2.0-only
/* Any view of vmtop report as a page, and the menu of them all. */
#include "profile/runtime_info.h"
#include "screen/screen.h"
#include "screen/wording.h"

static struct report *report;
static GError *failure;
static struct pager jit_pager, stalls_pager, chosen_pager;

static void update_report(struct screen *screen)
{
	struct view_options options = VIEW_DEFAULTS;

	options.source_dir = screen->watch->source_dir;
	options.within = screen->within;
	report = report_new(screen->selection, view_find(screen->page->view), &options, &failure);
}

static void release_report(void)
{
	g_clear_pointer(&report, report_free);
	g_clear_error(&failure);
}

static void draw_report(struct screen *screen, struct area area)
{
	struct pager *pager = screen->page->pager;

	pager_begin(pager, area);
	if (report)
		pager_report(pager, report);
	else
		pager_paragraph(pager, ROLE_WARNING, failure->message);
	pager_end(pager);
}

#define DRAWS_A_REPORT .update = update_report, .release = release_report, .draw = draw_report

static bool jit_offered(const struct screen *screen)
{
	return !profile_runtime_without(screen->profile, RUNTIME_JIT);
}

struct page jit_page = {
	DRAWS_A_REPORT,
	.tab = "JIT",
	.view = "jit",
	.offered = jit_offered,
	.absent = "No runtime here has a JIT compiler.",
	.pager = &jit_pager,
};

void draw_since(const struct screen *screen, struct area *area, const char *what, uint32_t from_ms)
{
	const struct watch *watch = screen->watch;
	bool is_hidden = watch->paused && watch->paused->duration_ms <= from_ms;
	g_autofree char *since =
		g_strdup_printf("%s since %s of the run.%s", what, CLOCK_TEXT(from_ms),
				is_hidden ? " Press p to resume and see them." : "");

	area_paragraph(area, ROLE_DIM, since);
}

static bool stalls_offered(const struct screen *screen)
{
	const struct watch *watch = screen->watch;

	return watch_running(watch) || watch->beside[BESIDE_WALL] || watch->profile->wall;
}

static void draw_stalls(struct screen *screen, struct area area)
{
	const struct watch *beside = screen->watch->beside[BESIDE_WALL];

	if (beside)
		draw_since(screen, &area, "Stalls are measured, on a clock of their own,",
			   beside->from_ms);
	if (screen->selection->total.value) {
		draw_report(screen, area);
	} else {
		g_autofree char *why = screen_why_empty(screen);

		area_paragraph(&area, ROLE_TEXT, why);
	}
}

struct page stalls_page = {
	.update = update_report,
	.release = release_report,
	.draw = draw_stalls,
	.tab = "Stalls",
	.view = "stalls",
	.offered = stalls_offered,
	.absent =
		"Stalls need waiting time, which was not recorded. While a target runs, key 8 starts measuring it.",
	.pager = &stalls_pager,
};

static struct page chosen_page = { DRAWS_A_REPORT, .pager = &chosen_pager };

static void choose(struct screen *screen, const struct row *row)
{
	const struct view *view = view_find(row->cells[0].text);

	if (g_str_equal(view->name, "threads"))
		return screen_show(screen, &threads_page);
	if (g_str_equal(view->name, "fibers"))
		return screen_show(screen, &fibers_page);
	if (view->needs_latency && page_offered(screen, &latency_page))
		return screen_show_tab(screen, &latency_page);
	/* These tabs know what to say while their data is being started. */
	if (screen->watch->session && (view->needs_wall || view->needs_uri))
		return screen_show(screen, view->needs_wall ? &stalls_page : &routes_page);
	chosen_page.view = view->name;
	chosen_pager.top = 0;
	screen_show(screen, &chosen_page);
}

static struct list menu = { .verb = "Open", .activate = choose, .sort = "view", .searched = true };

static void update_menu(struct screen *screen)
{
	static const struct column columns[] = { { "view", "View", COLUMN_NAME },
						 { "shows", "Shows", COLUMN_TEXT },
						 {} };
	struct table *table = table_new(NULL, NULL, columns);

	for_each_registered(view, views) {
		struct row *row = table_add(table, table->rows->len, NULL);

		row->cells[0].text = view->name;
		row->cells[1].text = table_keep(table, screen_wording(view->summary));
	}
	screen_fill(screen, &menu, table);
}

struct page menu_page = { .tab = "More", .update = update_menu, .lists = { &menu } };
