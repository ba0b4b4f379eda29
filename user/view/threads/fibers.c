// SPDX-License-Identifier: GPL-2.0-only
/* The view fibers: time by the name of the fiber that Tarantool was running. */
#include "view/tables.h"

#include "profile/threads/families.h"

enum {
	SHARE,
	VALUE,
	NAME = SHARE + SHARE_CELLS
};

static const struct column columns[] = {
	[SHARE] = SHARE_COLUMNS("value"),
	[NAME] = { "name", "Fiber", COLUMN_NAME },
	MIX_COLUMN,
	{},
};

/*
 * For each fiber, the one in whose row it is counted. A family that outgrew its limit is among the
 * names itself, and then the few members that were named before that have no rows of their own.
 */
static uint32_t *find_rows(const struct profile *profile)
{
	g_autoptr(GHashTable) ids = g_hash_table_new(g_str_hash, g_str_equal);
	uint32_t *rows = g_new0(uint32_t, profile->fibers->len);

	for (guint id = 1; id < profile->fibers->len; id++)
		g_hash_table_insert(ids, profile->fibers->pdata[id], GUINT_TO_POINTER(id));
	for (guint id = 1; id < profile->fibers->len; id++) {
		g_autofree char *family = fiber_family(profile_fiber_at(profile, id));

		rows[id] = GPOINTER_TO_UINT(g_hash_table_lookup(ids, family)) ?: id;
	}
	return rows;
}

struct table *fibers_table(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "fibers", "Fibers", columns);
	g_autofree uint32_t *rows = find_rows(profile);

	table->empty = "No sample has a fiber's name. Only those of Tarantool do.";
	/* Fiber 0 always exists, and stands for none. */
	if (profile->fibers->len == 1)
		return table;
	for_each_bucket(bucket, selection) {
		uint32_t fiber = rows[bucket->labels.fiber];
		const char *name = profile_fiber_at(profile, fiber);
		struct row *row = table_row_for(table, NULL, row_id_of_text(0, name));

		row->subject = fiber;
		row->cells[NAME].text = fiber ? name : NO_ZONE_NAME;
		tally_add(&row->tally, bucket);
	}
	for_each_row(row, table)
		fill_share_cells(table, row, SHARE);
	table_sort(table, NAME, false);
	table_sort(table, VALUE, false);
	return table;
}

static const struct view fibers_view = {
	.name = "fibers",
	.summary = "Tarantool's fibers by name",
	.table = fibers_table,
};
REGISTER(views, fibers_view);
