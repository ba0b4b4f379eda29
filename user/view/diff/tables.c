// SPDX-License-Identifier: GPL-2.0-only
/* The tables of vmtop diff. People see costs, and programs get the shares as well. */
#include "view/diff/diff.h"
#include "view/tables.h"

#include <math.h>

#define SHOWN_ROWS 20

/* After the states proper, their table has a part for all waiting time. */
#define WAITING_PART (STATE_UNKNOWN + 1)

enum {
	BEFORE_SHARE,
	AFTER_SHARE,
	CHANGE,
	MARGIN,
	NOISE,
	BEFORE_VALUE,
	AFTER_VALUE,
	TOTAL_CHANGE,
	BEFORE_TOTAL,
	AFTER_TOTAL,
	TOTAL_NOISE,
	BEFORE_COST,
	AFTER_COST,
	SHIFT,
	GROWTH,
	COST_MARGIN,
	COST_NOISE,
	VERDICT,
	SELF_SHIFT,
	RANK,
	NAME,
};

/* Rows are sorted by this, and then by how far their cost moved. */
enum rank {
	DEARER_IN_ITSELF,
	DEARER,
	CHEAPER_IN_ITSELF,
	CHEAPER,
	UNMOVED,
};

#define FOR_NOBODY (FOR_PEOPLE | FOR_PROGRAMS)

/* clang-format off */
#define CHANGE_COLUMNS(function_flags, cost_flags) \
	{ "before_share", "Before", COLUMN_PERCENT, FOR_PROGRAMS }, \
	{ "after_share", "After", COLUMN_PERCENT, FOR_PROGRAMS }, \
	{ "change", "Change", COLUMN_CHANGE, FOR_PROGRAMS }, \
	{ "margin", "Margin", COLUMN_PERCENT, FOR_PROGRAMS }, \
	{ "noise", "Noise", COLUMN_FLAG, FOR_PROGRAMS }, \
	{ "before", "Before", COLUMN_VALUE, FOR_PROGRAMS }, \
	{ "after", "After", COLUMN_VALUE, FOR_PROGRAMS }, \
	{ "total_change", "With callees", COLUMN_CHANGE, (function_flags) | FOR_PROGRAMS }, \
	{ "before_total", "Before", COLUMN_VALUE, (function_flags) | FOR_PROGRAMS }, \
	{ "after_total", "After", COLUMN_VALUE, (function_flags) | FOR_PROGRAMS }, \
	{ "total_noise", "Noise", COLUMN_FLAG, (function_flags) | FOR_PROGRAMS }, \
	{ "before_cost", "Before", COLUMN_COST, cost_flags }, \
	{ "after_cost", "After", COLUMN_COST, cost_flags }, \
	{ "shift", "Change", COLUMN_SHIFT, FOR_PEOPLE }, \
	{ "growth", "", COLUMN_GROWTH, FOR_PEOPLE }, \
	{ "cost_margin", "Margin", COLUMN_COST, (cost_flags) | FOR_PROGRAMS }, \
	{ "cost_noise", "Noise", COLUMN_FLAG, (cost_flags) | FOR_PROGRAMS }, \
	{ "verdict", "", COLUMN_TEXT, FOR_PEOPLE }, \
	{ "self_shift", "In itself", COLUMN_SHIFT, (function_flags) | FOR_PEOPLE }, \
	{ "rank", "", COLUMN_ID, FOR_NOBODY }
/* clang-format on */

static const struct column total_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY, 0),
	{},
};

static const struct column state_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY, 0),
	{ "name", "State", COLUMN_NAME },
	{ "state", "Key", COLUMN_TEXT, FOR_PROGRAMS },
	{},
};

static const struct column zone_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY, 0),
	{ "name", "Zone", COLUMN_NAME },
	{},
};

static const struct column function_columns[] = {
	CHANGE_COLUMNS(0, 0),
	FUNCTION_COLUMNS("Function"),
	{},
};

/* The costs come last, as programs may count the columns of CSV. */
static const struct column flat_columns[] = {
	CHANGE_COLUMNS(FOR_NOBODY, FOR_NOBODY),
	{ "name", "Name", COLUMN_NAME },
	{ "section", "Section", COLUMN_TEXT },
	{ "before_cost", "Before", COLUMN_COST },
	{ "after_cost", "After", COLUMN_COST },
	{ "cost_noise", "Noise", COLUMN_FLAG },
	{},
};

struct builder {
	const struct diff *diff;
	struct report *report;
	bool has_general; /* some change is noise because all moved alike */
};

static const char *verdict(const struct cost_change *cost)
{
	if (cost->is_general)
		return "with all";
	if (cost->noise)
		return cost->after != cost->before ? "noise" : "";
	if (cost->after > cost->before)
		return cost->before > 0 ? "more" : "new";
	return cost->after > 0 ? "less" : "gone";
}

static enum rank rank(const struct cost_change *cost, const struct cost_change *self)
{
	if (cost->noise)
		return UNMOVED;
	if (cost->after > cost->before)
		return !self->noise && self->after > self->before ? DEARER_IN_ITSELF : DEARER;
	return !self->noise && self->after < self->before ? CHEAPER_IN_ITSELF : CHEAPER;
}

static uint64_t count_of(const struct amount *amount)
{
	return amount->value < 0x1p63 ? (uint64_t)amount->value : G_MAXINT64;
}

static void fill_shares(const struct diff *diff, union cell *cells,
			const struct amount totals[SIDES], const struct amount selves[SIDES])
{
	struct change self, total;

	for (int side = 0; side < SIDES; side++) {
		cells[BEFORE_VALUE + side].integer = count_of(&selves[side]);
		cells[BEFORE_TOTAL + side].integer = count_of(&totals[side]);
	}
	self = diff_change(diff, cells[BEFORE_VALUE].integer, cells[AFTER_VALUE].integer);
	total = diff_change(diff, cells[BEFORE_TOTAL].integer, cells[AFTER_TOTAL].integer);
	cells[BEFORE_SHARE].number = self.before;
	cells[AFTER_SHARE].number = self.after;
	cells[CHANGE].number = self.after - self.before;
	cells[MARGIN].number = self.margin;
	cells[NOISE].integer = self.noise;
	cells[TOTAL_CHANGE].number = total.after - total.before;
	cells[TOTAL_NOISE].integer = total.noise;
}

/* Only for a function do @selves differ from @totals, which include its callees. */
static struct row *add_row(struct builder *builder, struct table *table,
			   const struct amount totals[SIDES], const struct amount selves[SIDES])
{
	struct cost_change cost = diff_cost(builder->diff, totals);
	struct cost_change self = diff_cost(builder->diff, selves);
	struct row *row = table_add(table, table->rows->len, NULL);
	union cell *cells = row->cells;

	fill_shares(builder->diff, cells, totals, selves);
	cells[BEFORE_COST].number = cost.before;
	cells[AFTER_COST].number = cost.after;
	cells[SHIFT].number = cost.after - cost.before;
	cells[GROWTH].number = cost.before > 0 ? cost_growth(&cost) : NAN;
	cells[COST_MARGIN].number = cost.margin;
	cells[COST_NOISE].integer = cost.noise;
	cells[VERDICT].text = verdict(&cost);
	cells[SELF_SHIFT].number = self.after - self.before;
	cells[RANK].integer = rank(&cost, &self);
	builder->has_general |= cost.is_general;
	return row;
}

static struct table *add_table(struct builder *builder, const char *key, const char *title,
			       const struct column *columns)
{
	struct table *table = view_table(builder->diff->sides[AFTER], key, title, columns);

	table->costs_are_times = builder->diff->is_time;
	report_add(builder->report, table, SHOWN_ROWS);
	return table;
}

static void sort_rows(struct table *table)
{
	table_sort(table, NAME, false);
	table_sort(table, SELF_SHIFT, false);
	table_sort(table, SHIFT, false);
	table_sort(table, RANK, false);
}

static void list_all(struct meter *meter, const struct bucket *bucket, const void *data)
{
	meter_add(meter, 0, NO_FRAME);
}

static void add_total(struct builder *builder)
{
	struct amount amounts[SIDES];

	for (int side = 0; side < SIDES; side++) {
		g_autofree struct amount *all =
			diff_measure(builder->diff, side, 1, list_all, NULL);

		amounts[side] = *all;
		amounts[side].is_all = selection_is_whole(builder->diff->sides[side]);
	}
	add_row(builder, add_table(builder, NULL, "Total", total_columns), amounts, amounts);
}

static void list_states(struct meter *meter, const struct bucket *bucket, const void *data)
{
	meter_add(meter, bucket->labels.state, NO_FRAME);
	if (bucket->labels.flags & LABEL_WAITING)
		meter_add(meter, WAITING_PART, NO_FRAME);
}

static void add_states(struct builder *builder)
{
	const struct diff *diff = builder->diff;
	const struct selection *before = diff->sides[BEFORE], *after = diff->sides[AFTER];
	struct table *table = add_table(builder, "states", "States", state_columns);
	g_autofree struct amount *earlier = NULL;
	g_autofree struct amount *later = NULL;

	table->limit = 0;
	table->empty = "A profile without VM states leaves none to compare.";
	if (!before->has_states || !after->has_states)
		return;
	earlier = diff_measure(diff, BEFORE, WAITING_PART + 1, list_states, NULL);
	later = diff_measure(diff, AFTER, WAITING_PART + 1, list_states, NULL);
	for (int part = 0; part <= WAITING_PART; part++) {
		const struct amount amounts[SIDES] = { earlier[part], later[part] };
		bool waiting = part == WAITING_PART;
		union cell *cells;

		if (part == STATE_UNKNOWN && !before->has_unknown && !after->has_unknown)
			continue;
		if (waiting && !before->profile->wall && !after->profile->wall)
			continue;
		cells = add_row(builder, table, amounts, amounts)->cells;
		cells[NAME].text = waiting ? "Waiting, in any state" : state_name(part);
		cells[NAME + 1].text = waiting ? "waiting" : state_key(part);
	}
}

/* One side's zones, with the id that each has in a profile that holds those of both sides. */
struct zone_map {
	const struct selection *selection;
	uint32_t *common;
};

/* A zone's value includes the zones inside it. */
static void list_zones(struct meter *meter, const struct bucket *bucket, const void *data)
{
	const struct zone_map *map = data;
	uint32_t zone = bucket->labels.zone;

	do {
		meter_add(meter, map->common[zone],
			  map->selection->filter.group ? INT_MAX : NO_FRAME);
		zone = selection_zone_at(map->selection, zone)->parent;
	} while (zone);
}

/* Gives the zones that have the same path one number, which indexes their @names. */
static struct zone_map map_zones(const struct selection *selection, GHashTable *numbers,
				 GPtrArray *names)
{
	struct zone_map map = { selection, g_new(uint32_t, selection->zones->len) };

	for (uint32_t zone = 0; zone < selection->zones->len; zone++) {
		void *id = GSIZE_TO_POINTER(selection_zone_id(selection, zone)), *number;

		if (!g_hash_table_lookup_extended(numbers, id, NULL, &number)) {
			number = GUINT_TO_POINTER(names->len);
			g_hash_table_insert(numbers, id, number);
			g_ptr_array_add(names, zone_path(selection->zones, zone));
		}
		map.common[zone] = GPOINTER_TO_UINT(number);
	}
	return map;
}

static void add_zones(struct builder *builder)
{
	const struct diff *diff = builder->diff;
	struct table *table = add_table(builder, "zones", "Zones", zone_columns);
	g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	struct zone_map maps[SIDES];
	struct amount *all[SIDES];

	table->empty = "Neither profile has zones.";
	if (!selection_has_zones(diff->sides[BEFORE]) && !selection_has_zones(diff->sides[AFTER]))
		return;
	for (int side = 0; side < SIDES; side++)
		maps[side] = map_zones(diff->sides[side], numbers, names);
	for (int side = 0; side < SIDES; side++) {
		all[side] = diff_measure(diff, side, names->len, list_zones, &maps[side]);
		g_free(maps[side].common);
	}
	for (guint zone = 0; zone < names->len; zone++) {
		const struct amount amounts[SIDES] = { all[BEFORE][zone], all[AFTER][zone] };

		if (amounts[BEFORE].value > 0 || amounts[AFTER].value > 0)
			add_row(builder, table, amounts, amounts)->cells[NAME].text =
				table_keep(table, g_steal_pointer(&names->pdata[zone]));
	}
	g_free(all[BEFORE]);
	g_free(all[AFTER]);
	sort_rows(table);
}

struct function_map {
	const struct profile *profile;
	const uint32_t *common; /* as diff->functions */
};

/* Each common function has two parts: itself, and then itself with its callees. */
static uint32_t self_part(const struct function_map *map, uint32_t function)
{
	return 2 * function_slot(map->common[function_slot(function)]);
}

static void list_functions(struct meter *meter, const struct bucket *bucket, const void *data)
{
	const struct function_map *map = data;
	uint32_t top = self_part(map, bucket_function(map->profile, bucket));
	int depth = 0;

	meter_add(meter, top, 0);
	meter_add(meter, top + 1, 0);
	for_each_caller(at, map->profile, bucket->labels.stack)
		meter_add(meter, self_part(map, stack_frame(map->profile, at)->function) + 1,
			  depth++);
}

static void add_functions(struct builder *builder)
{
	const struct diff *diff = builder->diff;
	struct table *table =
		add_table(builder, "functions", "Functions, with their callees", function_columns);
	uint32_t parts = 2 * function_slots(diff->common);
	struct amount *all[SIDES];

	for (int side = 0; side < SIDES; side++) {
		struct function_map map = { diff->sides[side]->profile, diff->functions[side] };

		all[side] = diff_measure(diff, side, parts, list_functions, &map);
	}
	for (uint32_t part = 0; part < parts; part += 2) {
		const struct amount selves[SIDES] = { all[BEFORE][part], all[AFTER][part] };
		const struct amount totals[SIDES] = { all[BEFORE][part + 1], all[AFTER][part + 1] };

		if (totals[BEFORE].value > 0 || totals[AFTER].value > 0)
			fill_function_cells(diff->labels, add_row(builder, table, totals, selves),
					    NAME, slot_function(part / 2));
	}
	g_free(all[BEFORE]);
	g_free(all[AFTER]);
	sort_rows(table);
}

struct report *diff_report(const struct diff *diff, const struct view_options *options)
{
	struct builder builder = { diff, report_new(diff->sides[AFTER], NULL, options, NULL) };

	add_total(&builder);
	add_states(&builder);
	add_zones(&builder);
	add_functions(&builder);
	diff_explain(builder.report, diff, builder.has_general);
	return builder.report;
}

const struct table *diff_total(const struct report *report)
{
	return g_array_index(report->parts, struct report_part, 0).table;
}

struct table *diff_flatten(const struct report *report)
{
	struct table *flat = view_table(report->selection, NULL, "Changes", flat_columns);

	for_each_part(part, report) {
		if (!part->table || part->table == diff_total(report))
			continue;
		for_each_row(row, part->table) {
			union cell *cells = table_add(flat, flat->rows->len, NULL)->cells;

			memcpy(cells, row->cells, (NAME + 1) * sizeof(*cells));
			cells[NAME + 1].text = part->table->key;
			cells[NAME + 2] = cells[BEFORE_COST];
			cells[NAME + 3] = cells[AFTER_COST];
			cells[NAME + 4] = cells[COST_NOISE];
		}
	}
	return flat;
}
