// SPDX-License-Identifier: GPL-2.0-only
/* Time by the name of Tarantool's fiber. Enter narrows the screen to one. */
#include "screen/screen.h"
#include "view/tables.h"

static const char *fiber_of(const struct screen *screen, const struct row *row)
{
	return row->subject ? profile_fiber_at(screen->profile, row->subject) : NO_ZONE_NAME;
}

bool fiber_is_picked(const struct screen *screen, const struct row *row)
{
	return !g_strcmp0(screen->picks.fiber, fiber_of(screen, row));
}

void fiber_pick(struct screen *screen, const struct row *row)
{
	char *fiber = fiber_is_picked(screen, row) ? NULL : g_strdup(fiber_of(screen, row));

	screen_release(screen);
	g_free(screen->picks.fiber);
	screen->picks.fiber = fiber;
}

struct table *fibers_to_pick(struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.fiber = NULL;
	return fibers_table(screen_select(screen, &filter));
}

static void pick(struct screen *screen, const struct row *row)
{
	fiber_pick(screen, row);
	if (screen->picks.fiber)
		screen_show_tab(screen, &overview_page);
}

static struct list fibers = {
	.verb = "Narrow",
	.activate = pick,
	.picked = fiber_is_picked,
	.sort = "share",
	.searched = true,
};

static void update(struct screen *screen)
{
	screen_fill(screen, &fibers, fibers_to_pick(screen));
}

struct page fibers_page = { .update = update, .lists = { &fibers } };
