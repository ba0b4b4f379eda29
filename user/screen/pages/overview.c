// SPDX-License-Identifier: GPL-2.0-only
/* The first page: states, zones or modules, the hottest functions, and the rest of the summary. */
#include "screen/screen.h"
#include "view/latency/latency.h"
#include "view/tables.h"

#include <curses.h>

/* Summary sections up to this order are tables that have panes or pages of their own. */
#define LAST_DRAWN_SECTION 40
#define WIDTH_FOR_ZONES 70
#define MIN_STATES_WIDTH 48
#define MIN_FUNCTION_LINES 4

static struct report *footer;
static int most_zones;
static const struct selection *zoned; /* what the zones' rows come from */

static bool zone_is_picked(const struct screen *screen, const struct row *row)
{
	return screen->picks.zone == row->id;
}

static void pick_zone(struct screen *screen, const struct row *row)
{
	screen->picks.zone = zone_is_picked(screen, row) ? 0 : row->id;
	g_free(screen->picks.zone_name);
	screen->picks.zone_name = g_strdup(selection_zone_at(zoned, row->subject)->name);
	screen->stale = true;
}

static struct list zones = {
	.verb = "Narrow",
	.activate = pick_zone,
	.picked = zone_is_picked,
	.columns = (const char *const[]){ "name", "total_share", "states", NULL },
	.headless = true,
	.folds = true,
};

static struct list functions = {
	.verb = "Open",
	.activate = function_open_row,
	.columns = (const char *const[]){ "self_share", "total_share", "self", "rate", "objects",
					  "waiting_share", "label", "states", NULL },
	.sort = "self_share",
	.searched = true,
};

/* The functions are filtered by the module's file, with which their labels start. */
static void pick_module(struct screen *screen, const struct row *row)
{
	struct function_labels *labels = screen->selection->labels;
	const char *file = function_short_file(labels, row->subject);

	g_string_assign(screen->search, *file ? file : function_label(labels, row->subject));
	list_forget(&functions);
	overview_page.focus = 0;
}

static struct list modules = { .verb = "Filter", .activate = pick_module, .headless = true };

static bool has_zones(const struct screen *screen)
{
	return selection_has_zones(zoned) || (screen->picks.zone && zoned->total.value);
}

static void update(struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.zone_row = 0;
	zoned = screen->picks.zone ? screen_select(screen, &filter) : screen->selection;
	if (screen->selection->has_states || has_zones(screen))
		states_update(screen);
	screen_fill(screen, &zones, has_zones(screen) ? zones_table(zoned) : NULL);
	/* The pane grows and never shrinks, or the functions would jump as zones come and go. */
	most_zones = MAX(most_zones, zones.table ? (int)zones.table->rows->len : 0);
	if (!most_zones && !filter.group && states_list.table)
		screen_fill(screen, &modules, modules_table(screen->selection));
	/* Zones have taken the pane, and the focus goes with it. */
	if (!modules.table && focused_list(screen) == &modules)
		overview_page.focus--;
	screen_fill(screen, &functions, functions_table(screen->selection));
	if (screen->selection->total.value) {
		footer = report_new(screen->selection, NULL, &VIEW_DEFAULTS, NULL);
		if (screen->profile->latency)
			latency_say(footer, 0);
		report_add_sections(footer, LAST_DRAWN_SECTION + 1, G_MAXINT);
	}
}

static void release(void)
{
	states_release();
	g_clear_pointer(&footer, report_free);
}

static void draw_zones_or_modules(struct screen *screen, struct area area)
{
	bool of_events = screen->profile->unit == UNIT_EVENTS;

	if (modules.table) {
		area_title(&area, "Modules", focused_list(screen) == &modules);
		return screen_draw_list(screen, &modules, area);
	}
	area_title(&area, screen->watch->filter.group ? "Groups" : "Zones",
		   focused_list(screen) == &zones);
	if (zones.table)
		screen_draw_list(screen, &zones, area);
	else if (!zoned->total.value)
		area_paragraph(&area, ROLE_DIM, of_events ? "No events." : "No samples.");
	else if (screen->watch->filter.group)
		area_paragraph(&area, ROLE_DIM, "No file's path matches the groups' pattern.");
	else
		area_paragraph(&area, ROLE_DIM,
			       of_events ? "None among these events." :
					   "None among these samples.");
}

/* Side by side where there is room. A narrow terminal shows the one that has the focus. */
static void draw_states_and_zones(struct screen *screen, struct area *area)
{
	int height = states_height(screen), wanted = MIN(most_zones + 1, LINES * 2 / 7);
	struct area top;

	if (area->height < height && focused_list(screen) == &functions)
		height = 0;
	top = area_cut_top(area, MAX(height, height ? wanted : 0));
	if (top.width >= WIDTH_FOR_ZONES) {
		states_draw(screen, area_cut_left(&top, MAX(MIN_STATES_WIDTH, top.width * 3 / 5)));
		draw_zones_or_modules(screen, top);
	} else if (focused_list(screen) == &zones || focused_list(screen) == &modules) {
		draw_zones_or_modules(screen, top);
	} else {
		states_draw(screen, top);
	}
	area_cut_top(area, area->height > 15);
}

static void page_footer(struct pager *pager, struct area area)
{
	pager_begin(pager, area);
	if (footer->parts->len && !g_array_index(footer->parts, struct report_part, 0).table)
		pager_title(pager, "Findings");
	pager_report(pager, footer);
}

static void draw_footer(struct area *area)
{
	struct pager pager = {};

	page_footer(&pager, (struct area){ .width = area->width });
	page_footer(&pager, area_cut_bottom(area, MIN(pager.count, area->height * 3 / 5)));
	pager_end(&pager);
}

static void draw(struct screen *screen, struct area area)
{
	if (states_list.table)
		draw_states_and_zones(screen, &area);
	if (footer)
		draw_footer(&area);
	if (area.height > MIN_FUNCTION_LINES)
		area_title(&area, "Functions", focused_list(screen) == &functions);
	if (screen->selection->total.value) {
		screen_draw_list(screen, &functions, area);
	} else {
		g_autofree char *why = screen_why_empty(screen);

		area_paragraph(&area, ROLE_TEXT, why);
	}
}

struct page overview_page = {
	.tab = "Top",
	.update = update,
	.release = release,
	.draw = draw,
	.lists = { &functions, &states_list, &zones, &modules },
};
