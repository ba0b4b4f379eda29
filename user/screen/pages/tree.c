// SPDX-License-Identifier: GPL-2.0-only
/* The call tree, from the outermost function in. */
#include "screen/screen.h"
#include "view/tables.h"

#define MIN_PERCENT 0.05

static struct list calls = {
	.verb = "Open",
	.activate = function_open_row,
	.sort = "total_share",
	.searched = true,
	.folds = true,
};

static void update(struct screen *screen)
{
	screen_fill(screen, &calls, tree_table(screen->selection, MIN_PERCENT));
}

struct page tree_page = {
	.tab = "Tree",
	.needs_samples = true,
	.update = update,
	.lists = { &calls },
};
