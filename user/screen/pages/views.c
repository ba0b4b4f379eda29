// SPDX-License-Identifier: GPL-2.0-only
/* Any view of vmtop report as a page, and the menu of them all. */
#include "profile/runtime_info.h"
#include "screen/screen.h"

static struct report *report;
static GError *failure;
static struct pager jit_pager, stalls_pager, chosen_pager;

static void update_report(struct screen *screen)
{
	struct view_options options = VIEW_DEFAULTS;

	options.source_dir = screen->watch->source_dir;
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

static bool stalls_offered(const struct screen *screen)
{
	return screen->profile->wall;
}

struct page stalls_page = {
	DRAWS_A_REPORT,
	.tab = "Stalls",
	.view = "stalls",
	.offered = stalls_offered,
	.absent = "Stalls need waiting time too: profile with --wall -F 997.",
	.pager = &stalls_pager,
};

static struct page chosen_page = { DRAWS_A_REPORT, .pager = &chosen_pager };

static void choose(struct screen *screen, const struct row *row)
{
	chosen_page.view = row->cells[0].text;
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
		row->cells[1].text = view->summary;
	}
	screen_fill(screen, &menu, table);
}

struct page menu_page = { .tab = "More", .update = update_menu, .lists = { &menu } };
