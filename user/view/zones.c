// SPDX-License-Identifier: GPL-2.0-only
/* The view zones: the tree of zones, or of the groups that --group puts in their place. */
#include "profile/runtime_info.h"
#include "view/tables.h"

#define SUMMARY_ROWS 10

#define NAME BRANCH_CELLS

static const struct column columns[] = {
	BRANCH_COLUMNS,
	{ "name", "Zone", COLUMN_NAME },
	MIX_COLUMN,
	{},
};

struct zone_sum {
	struct tally total;
	uint64_t self;
	uint32_t child, sibling, depth;
};

static void add_row(struct table *table, const struct selection *selection, uint32_t zone,
		    const struct zone_sum *sum)
{
	struct row *row = table_add(table, selection_zone_id(selection, zone), &sum->total);

	row->subject = zone;
	row->depth = sum->depth;
	row->cells[NAME].text = selection_zone_at(selection, zone)->name;
	fill_branch_cells(table, row, sum->self);
}

struct table *zones_table(const struct selection *selection)
{
	struct table *table = view_table(selection, "zone_tree", "Zones", columns);
	g_autofree struct zone_sum *sums = g_new0(struct zone_sum, selection->zones->len);
	uint32_t zone;

	table->is_tree = true;
	for_each_bucket(bucket, selection) {
		tally_add(&sums[bucket->labels.zone].total, bucket);
		sums[bucket->labels.zone].self += bucket->value;
	}
	/* Zone 0 is both the row for no zone and the parent of the outermost ones. */
	for (zone = selection->zones->len; --zone;) {
		uint32_t parent = selection_zone_at(selection, zone)->parent;

		if (!sums[zone].total.value)
			continue;
		if (parent)
			tally_merge(&sums[parent].total, &sums[zone].total);
		sums[zone].sibling = sums[parent].child;
		sums[parent].child = zone;
	}
	if (sums[0].total.value)
		add_row(table, selection, 0, &sums[0]);
	for (zone = sums[0].child; zone;) {
		uint32_t parent = selection_zone_at(selection, zone)->parent;
		uint32_t next = sums[zone].child;

		sums[zone].depth = parent ? sums[parent].depth + 1 : 0;
		add_row(table, selection, zone, &sums[zone]);
		for (; zone && !next; zone = selection_zone_at(selection, zone)->parent)
			next = sums[zone].sibling;
		zone = next;
	}
	table_sort(table, NAME, false);
	table_sort(table, BRANCH_TOTAL, false);
	return table;
}

bool selection_has_zones(const struct selection *selection)
{
	for_each_bucket(bucket, selection)
		if (bucket->labels.zone)
			return true;
	return false;
}

static bool build_zones(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	const char *lacking = profile_runtime_without(selection->profile, RUNTIME_ZONES);

	report_add(report, zones_table(selection), 0);
	if (!selection->total.value || selection_has_zones(selection) || selection->filter.zone)
		return true;
	if (selection->filter.group)
		report_say(report, "No frame's path matches --group %s.",
			   g_regex_get_pattern(selection->filter.group));
	else if (lacking)
		report_say(report, "%s has no zones. Name some after paths with --group REGEX.",
			   lacking);
	else
		report_say(
			report,
			"No zones. Mark code with require(\"jit.zone\"): zone(\"name\") ... zone(), or name zones after paths with --group REGEX. Zones belong to the VM, so one left open across a yield takes in other coroutines' time.");
	return true;
}

static const struct view zones_view = {
	.name = "zones",
	.summary = "the tree of zones, or of groups",
	.build = build_zones,
};
REGISTER(views, zones_view);

static void summarise_zones(struct report *report)
{
	if (selection_has_zones(report->selection) || report->selection->filter.group)
		report_add(report, zones_table(report->selection), SUMMARY_ROWS);
}

static const struct summary_section zones_section = { 20, summarise_zones };
REGISTER(summary_sections, zones_section);
