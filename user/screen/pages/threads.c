// SPDX-License-Identifier: GPL-2.0-only
/* Every thread by name, with its bar of states. Enter narrows the screen to one. */
#include "screen/screen.h"
#include "view/tables.h"

static bool is_picked(const struct screen *screen, const struct row *row)
{
	return row->subject && screen->picks.tid == row->subject;
}

static void pick(struct screen *screen, const struct row *row)
{
	screen->picks.tid = is_picked(screen, row) ? 0 : row->subject;
	screen_show(screen, &threads_page);
	if (screen->picks.tid)
		screen_show_tab(screen, screen->tab == &menu_page ? &overview_page : screen->tab);
}

static struct list threads = {
	.verb = "Narrow",
	.activate = pick,
	.picked = is_picked,
	.sort = "share",
	.searched = true,
};

static void update(struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.tid = 0;
	screen_fill(screen, &threads, threads_table(screen_select(screen, &filter)));
}

struct page threads_page = { .update = update, .lists = { &threads } };
