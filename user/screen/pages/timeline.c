// SPDX-License-Identifier: GPL-2.0-only
/* The states over time, in as many steps as there are lines, so that the newest is in sight. */
#include "screen/screen.h"
#include "view/tables.h"

#define WIDTH_FOR_ALL_COLUMNS 110
#define TITLE_LINES 2

/* The bar shows how many samples a step has, and the heap has a tab of its own. */
static const char *const main_columns[] = { "time",    "N_share", "I_share",	"C_share",
					    "G_share", "J_share", "host_share", "unknown_share",
					    "bar",     NULL };

/* Of events, the count comes before the states, which the bar shows too. */
static const char *const event_columns[] = { "time", "value", "rate", "bar", NULL };

static struct list steps;
static uint32_t step_ms;

/* The table is made here, because the number of steps depends on the height. */
static void draw(struct screen *screen, struct area area)
{
	const struct selection *selection = screen->selection;
	struct area legend = area_cut_bottom(&area, area.height > 5);
	g_autofree char *title = NULL;

	if (!steps.table) {
		step_ms = timeline_steady_step(selection, MAX(area.height - TITLE_LINES, 1));
		screen_fill(screen, &steps, timeline_table(selection, step_ms));
	}
	steps.columns = NULL;
	if (area.width < WIDTH_FOR_ALL_COLUMNS && selection->has_states)
		steps.columns = screen->profile->unit == UNIT_EVENTS ? event_columns : main_columns;
	title = g_strdup_printf("Timeline, in steps of %g s", step_ms / 1000.0);
	area_title(&area, steps.rows->len ? title : "Timeline", false);
	list_draw(&steps, screen, area, false);
	states_draw_legend(screen, area_line(&legend));
}

struct page timeline_page = {
	.tab = "Timeline",
	.needs_samples = true,
	.draw = draw,
	.lists = { &steps },
};
