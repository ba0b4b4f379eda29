// SPDX-License-Identifier: GPL-2.0-only
/* The view routes: time by the path of the nginx request that was being served. */
#include "view/tables.h"

#include "profile/latency/timers.h"
#include "profile/route/unread.h"

#include <math.h>

#define SUMMARY_ROWS 10

enum {
	SHARE,
	VALUE,
	NAME = SHARE + SHARE_CELLS
};

static const struct column columns[] = {
	[SHARE] = SHARE_COLUMNS("value"),
	[NAME] = { "name", "Route", COLUMN_NAME },
	MIX_COLUMN,
	{},
};

/* Route 0 always exists, and stands for no route. */
static bool has_routes(const struct profile *profile)
{
	return profile->routes->len > 1;
}

static struct row *add_route(struct table *table, uint32_t route, const char *name,
			     const struct tally *tally)
{
	struct row *row = table_add(table, row_id_of_text(0, name), tally);

	row->subject = route;
	row->cells[NAME].text = name;
	fill_share_cells(table, row, SHARE);
	return row;
}

/* These samples may have had any route, so they are counted, but are no part of the whole. */
static void add_unread(struct table *table, uint32_t route, const struct tally *tally)
{
	struct row *row = add_route(table, route, UNREAD_ROUTE, tally);

	row->cells[SHARE].number = NAN;
	row->tally = (struct tally){};
}

struct table *routes_table(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "routes", "Routes", columns);
	g_autofree struct tally *tallies = g_new0(struct tally, profile->routes->len);
	struct tally timers = {};
	uint32_t unread = 0;

	table->empty = "No sample has a route. Sample nginx with --uri while it serves requests.";
	if (!has_routes(profile))
		return table;
	for_each_bucket(bucket, selection) {
		bool is_timer = !bucket->labels.route && bucket_is_timer(profile, bucket);

		tally_add(is_timer ? &timers : &tallies[bucket->labels.route], bucket);
	}
	for (guint route = 0; route < profile->routes->len; route++) {
		if (route_is_unread(profile, route)) {
			unread = route;
			table->whole -= tallies[route].value;
		}
	}
	/* A rate over all the time would leave out those of a route's events that were not read. */
	if (unread && tallies[unread].value) {
		table->seconds = 0;
		table->in_flight = NAN;
	}
	for (guint route = 0; route < profile->routes->len; route++) {
		const char *name = route ? profile_route_at(profile, route) : NO_ZONE_NAME;

		if (tallies[route].value && (!route || route != unread))
			add_route(table, route, name, &tallies[route]);
	}
	table_sort(table, NAME, false);
	table_sort(table, VALUE, false);
	if (timers.value)
		add_route(table, 0, TIMER_FRAME_NAME, &timers);
	if (unread && tallies[unread].value)
		add_unread(table, unread, &tallies[unread]);
	return table;
}

static const struct view routes_view = {
	.name = "routes",
	.summary = "nginx request paths; implies --uri",
	.needs_uri = true,
	.table = routes_table,
};
REGISTER(views, routes_view);

static void summarise_routes(struct report *report)
{
	if (has_routes(report->selection->profile))
		report_add(report, routes_table(report->selection), SUMMARY_ROWS);
}

static const struct summary_section routes_section = { 25, summarise_routes };
REGISTER(summary_sections, routes_section);
