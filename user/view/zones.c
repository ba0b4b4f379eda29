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
	struct row *row;
};

struct table *zones_table(const struct selection *selection)
{
	struct table *table = view_table(selection, "zone_tree", "Zones", columns);
	g_autofree struct zone_sum *sums = g_new0(struct zone_sum, selection->zones->len);

	table->is_tree = true;
	for_each_bucket(bucket, selection) {
		tally_add(&sums[bucket->labels.zone].total, bucket);
		sums[bucket->labels.zone].self += bucket->value;
	}
	/* A zone's id is above its parent's. Zone 0 has a row, for no zone, but no children. */
	for (uint32_t zone = selection->zones->len; --zone;) {
		uint32_t parent = selection_zone_at(selection, zone)->parent;

		if (parent && sums[zone].total.value)
			tally_merge(&sums[parent].total, &sums[zone].total);
	}
	for (uint32_t id = 0; id < selection->zones->len; id++) {
		const struct zone *zone = selection_zone_at(selection, id);
		struct zone_sum *sum = &sums[id];

		if (!sum->total.value)
			continue;
		sum->row = table_add_under(table, zone->parent ? sums[zone->parent].row : NULL,
					   selection_zone_id(selection, id), &sum->total);
		sum->row->subject = id;
		sum->row->cells[NAME].text = zone->name;
		fill_branch_cells(table, sum->row, sum->self);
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
	if (!selection->total.value || selection_has_zones(selection) || selection->filter.zones)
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
			"No zones. Mark code with require(\"jit.zone\"): zone(\"name\") ... zone(), or name zones after paths with --group REGEX.");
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
