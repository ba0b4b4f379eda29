// SPDX-License-Identifier: GPL-2.0-only
/* Every process with its bar of states. Enter narrows the screen to one. */
#include "screen/screen.h"
#include "view/tables.h"

static bool is_picked(const struct screen *screen, const struct row *row)
{
	return screen->picks.pid == row->subject;
}

static void pick(struct screen *screen, const struct row *row)
{
	screen->picks.pid = is_picked(screen, row) ? 0 : row->subject;
	screen_show_tab(screen, screen->picks.pid ? &overview_page : &processes_page);
}

static struct list processes = {
	.verb = "Narrow",
	.activate = pick,
	.picked = is_picked,
	.sort = "share",
	.searched = true,
};

static void update(struct screen *screen)
{
	const struct selection *selection = screen->selection;
	struct filter filter = selection->filter;

	filter.pid = screen->watch->filter.pid;
	if (screen->picks.pid)
		selection = screen_select(screen, &filter);
	screen_fill(screen, &processes, processes_table(selection));
}

static void draw(struct screen *screen, struct area area)
{
	struct area legend = area_cut_bottom(&area, area.height > 5);

	screen_draw_list(screen, &processes, area);
	states_draw_legend(screen, area_line(&legend));
}

struct page processes_page = {
	.tab = "Procs",
	.update = update,
	.draw = draw,
	.lists = { &processes },
};
