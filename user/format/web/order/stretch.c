// SPDX-License-Identifier: GPL-2.0-only
/*
 * What stretch.js needs to draw the flame graph of any stretch of time: the call tree, and a list of
 * entries that each give a value to one node and part, in one cell of time.
 *
 * A short profile has an entry for each tick, and cells of a millisecond, as --from and --to have.
 * In a long one a cell is a bar of the timeline, and its ticks are summed. A node that is too small
 * to be drawn in any one cell is so in any stretch, so its value goes to its nearest ancestor that
 * is kept, marked as not that node's own. Every figure that is drawn is thus exact.
 */
#include "format/web/order/order.h"

#include <math.h>

/* Of entries and nodes, which take about three bytes each in the page. */
#define BUDGET 200000

EMBED_TEXT(payload_script, "user/format/web/order/payload.js");
EMBED_TEXT(stretch_script, "user/format/web/order/stretch.js");

/* The ticks of a cell are among those from @first to before @end, as ticks are nearly in order. */
struct cell_range {
	guint first, end;
};

struct node_use {
	double peak_percent; /* its greatest share of a cell */
	guint cells;	     /* in which it has any */
	uint32_t number;     /* in the page; that of its nearest kept ancestor if it is hidden */
	bool is_hidden;
};

struct summer {
	const struct selection *selection;
	GArray *tree;
	uint32_t *places; /* the node of each selected bucket */
	struct node_use *uses;
	uint32_t kept;
	uint32_t cell_ms;
	GArray *ranges; /* of struct cell_range, from the selection's first cell */
	GString *cells, *leaves, *values;
	int64_t last_cell, last_leaf;
};

static const struct tick *tick_at(const struct summer *summer, guint index)
{
	return &g_array_index(summer->selection->profile->ticks, struct tick, index);
}

static uint32_t node_of(const struct summer *summer, const struct bucket *bucket)
{
	return summer->places[bucket - (const struct bucket *)summer->selection->buckets->data];
}

/* A node's number, whether the value is a hidden node's, and the part, as one number. */
static size_t leaf_of(const struct summer *summer, const struct bucket *bucket)
{
	const struct node_use *use = &summer->uses[node_of(summer, bucket)];
	unsigned int part = bucket->labels.state;

	if (bucket->labels.flags & LABEL_WAITING)
		part = PART_WAITING;
	return (use->number * (size_t)2 + use->is_hidden) * PARTS + part;
}

static uint32_t first_cell(const struct summer *summer)
{
	return summer->selection->from_ms / summer->cell_ms;
}

static void add_entry(struct summer *summer, int64_t cell, int64_t leaf, uint64_t value)
{
	column_add(summer->cells, cell - summer->last_cell);
	column_add(summer->leaves, leaf - summer->last_leaf);
	column_add(summer->values, (int64_t)value);
	summer->last_cell = cell;
	summer->last_leaf = leaf;
}

/* Returns how many ticks are selected. */
static guint find_ranges(struct summer *summer)
{
	guint count = 0;

	for (guint i = 0; i < summer->selection->profile->ticks->len; i++) {
		guint cell = tick_at(summer, i)->ms / summer->cell_ms - first_cell(summer);
		struct cell_range *range;

		if (!selection_tick_bucket(summer->selection, tick_at(summer, i)))
			continue;
		if (cell >= summer->ranges->len)
			g_array_set_size(summer->ranges, cell + 1);
		range = &g_array_index(summer->ranges, struct cell_range, cell);
		if (!range->end)
			range->first = i;
		range->end = i + 1;
		count++;
	}
	return count;
}

/* Adds a cell's ticks to @sums, which is by leaf or else by node. */
static void sum_cell(const struct summer *summer, guint cell, bool by_leaf, uint64_t *sums)
{
	const struct cell_range *range = &g_array_index(summer->ranges, struct cell_range, cell);

	for (guint i = range->first; i < range->end; i++) {
		const struct tick *tick = tick_at(summer, i);
		const struct bucket *bucket = selection_tick_bucket(summer->selection, tick);

		if (bucket && tick->ms / summer->cell_ms == first_cell(summer) + cell)
			sums[by_leaf ? leaf_of(summer, bucket) : node_of(summer, bucket)] +=
				tick->value;
	}
}

static void measure_uses(struct summer *summer)
{
	for (guint cell = 0; cell < summer->ranges->len; cell++) {
		g_autofree uint64_t *totals = g_new0(uint64_t, summer->tree->len);

		sum_cell(summer, cell, false, totals);
		for (guint node = summer->tree->len; --node;)
			totals[calltree_at(summer->tree, node)->parent] += totals[node];
		for (guint node = 0; node < summer->tree->len; node++) {
			struct node_use *use = &summer->uses[node];

			use->peak_percent =
				fmax(use->peak_percent, percent(totals[node], totals[0]));
			use->cells += totals[node] != 0;
		}
	}
}

/* Raises @min_percent until the nodes that reach it in some cell fit the budget. */
static double afford(const struct summer *summer, double min_percent)
{
	for (;;) {
		uint64_t cost = 0;

		for (guint node = 0; node < summer->tree->len; node++)
			if (summer->uses[node].peak_percent >= min_percent)
				cost += 1 + summer->uses[node].cells;
		if (cost <= BUDGET)
			return min_percent;
		min_percent = fmax(2 * min_percent, FLAME_MIN_PERCENT);
	}
}

/* Numbers the nodes whose peak is at least @min_percent. A parent's is never less than a child's. */
static void add_nodes(struct summer *summer, struct payload *payload, double min_percent)
{
	const struct selection *selection = summer->selection;
	GString *parents = payload_column(payload, "parents");
	GString *names = payload_column(payload, "nodeNames");

	for (guint at = 0; at < summer->tree->len; at++) {
		const struct call_node *node = calltree_at(summer->tree, at);
		const char *label = at ? function_label(selection->labels, node->function) : "all";
		struct node_use *use = &summer->uses[at];
		char colour[COLOUR_SIZE];

		use->number = summer->uses[node->parent].number;
		use->is_hidden = at && use->peak_percent < min_percent;
		if (use->is_hidden)
			continue;
		column_add(parents, summer->kept - use->number);
		file_colour(function_of(selection->profile, node->function), colour);
		column_add(names, payload_name(payload, label, true,
					       selection->has_states ? NULL : colour));
		use->number = summer->kept++;
	}
}

static void add_ticks(struct summer *summer)
{
	for_each_item(const struct tick, tick, summer->selection->profile->ticks) {
		const struct bucket *bucket = selection_tick_bucket(summer->selection, tick);

		if (bucket)
			add_entry(summer, tick->ms, (int64_t)leaf_of(summer, bucket), tick->value);
	}
}

static void add_sums(struct summer *summer)
{
	size_t leaves = summer->kept * (size_t)2 * PARTS;

	for (guint cell = 0; cell < summer->ranges->len; cell++) {
		g_autofree uint64_t *sums = g_new0(uint64_t, leaves);

		sum_cell(summer, cell, true, sums);
		for (size_t leaf = 0; leaf < leaves; leaf++)
			if (sums[leaf])
				add_entry(summer, first_cell(summer) + cell, (int64_t)leaf,
					  sums[leaf]);
	}
}

static void fill_payload(struct summer *summer, struct payload *payload, double wanted_percent)
{
	const struct selection *selection = summer->selection;
	double min_percent = wanted_percent;

	summer->cells = payload_column(payload, "cells");
	summer->leaves = payload_column(payload, "leaves");
	summer->values = payload_column(payload, "values");
	if (find_ranges(summer) + summer->tree->len <= BUDGET) {
		summer->cell_ms = 1;
		add_nodes(summer, payload, 0);
		add_ticks(summer);
	} else {
		measure_uses(summer);
		min_percent = afford(summer, wanted_percent);
		add_nodes(summer, payload, min_percent);
		add_sums(summer);
	}
	json_object_update_new(
		payload->object,
		json_pack("{sI sI sI sI sf sf sb si}", "cellMs", (json_int_t)summer->cell_ms,
			  "fromMs", (json_int_t)selection->from_ms, "toMs",
			  (json_int_t)selection->filter.to_ms, "total",
			  (json_int_t)selection->total.value, "periodMs",
			  selection_period_ms(selection), "minPercent", min_percent, "isCoarser",
			  min_percent > wanted_percent, "partCount", PARTS));
}

void stretch_write(const struct report *report, uint32_t step_ms, FILE *out)
{
	const struct selection *selection = report->selection;
	g_autofree uint32_t *places = g_new(uint32_t, selection->buckets->len);
	g_autoptr(GArray) tree = calltree_new_placing(selection, places);
	g_autofree struct node_use *uses = g_new0(struct node_use, tree->len);
	g_autoptr(GArray) ranges = g_array_new(FALSE, TRUE, sizeof(struct cell_range));
	struct summer summer = { selection, tree, places, uses, .cell_ms = step_ms, ranges };
	struct payload *payload = payload_new(selection);
	double min_percent = report->options.min_percent;

	fill_payload(&summer, payload, min_percent < 0 ? FLAME_MIN_PERCENT : min_percent);
	payload_finish(payload, "stretch-data", out);
	fprintf(out, "<script>%s%s</script>\n", payload_script, stretch_script);
}

void stretch_write_controls(FILE *out)
{
	fputs("<div class=\"stretch\" hidden><div class=\"controls\">"
	      "<label>From <input class=\"from\" type=\"number\" min=\"0\"> s</label>"
	      "<label>to <input class=\"to\" type=\"number\" min=\"0\"> s</label>"
	      "<button class=\"whole\" hidden>Show all</button><output></output></div>"
	      "<p class=\"hint\"></p></div>",
	      out);
}
