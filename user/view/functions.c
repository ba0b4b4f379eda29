// SPDX-License-Identifier: GPL-2.0-only
/*
 * The views functions and lines: self and total for each.
 *
 * Both sum by "place", which is a function in the one and a line in the other. Self is the value of
 * the stacks that end at a place; a line's takes in its callees that have no source. Total is the
 * value of the stacks that contain it, counted once however often it recurs. To avoid walking every
 * stack, add_totals() treats the profile's interned stacks as a tree, sums each subtree, and then
 * walks the tree depth first. It adds a subtree to a place only if that place is not already on the
 * path from the root.
 */
#include "view/tables.h"

#include "view/line_callees.h"

#define SUMMARY_FUNCTIONS 10
#define SUMMARY_LINES 5

enum {
	SELF_SHARE,
	TOTAL_SHARE,
	CHILDREN_SHARE,
	SELF,
	TOTAL,
	CHILDREN,
	TALLY,
	FUNCTION = TALLY + TALLY_CELLS,
	IN_FUNCTION = FUNCTION + FUNCTION_CELLS,
	APPROXIMATE,
	BY_ORDER,
	UNCERTAIN,
	CALLEE,
};

/* clang-format off */
#define COST_COLUMNS(children_flags) \
	{ "self_share", "Self", COLUMN_PERCENT }, \
	{ "total_share", "Total", COLUMN_PERCENT }, \
	{ "children_share", "Children", COLUMN_PERCENT, children_flags }, \
	{ "self", NULL, COLUMN_VALUE }, \
	{ "total", "Total", COLUMN_VALUE, FOR_PROGRAMS }, \
	{ "children", "Children", COLUMN_VALUE, FOR_PROGRAMS }, \
	TALLY_COLUMNS
/* clang-format on */

static const struct column function_columns[] = {
	COST_COLUMNS(0),
	FUNCTION_COLUMNS("Function"),
	MIX_COLUMN,
	{},
};

static const struct column line_columns[] = {
	COST_COLUMNS(FOR_PROGRAMS),
	FUNCTION_COLUMNS("Line"),
	[IN_FUNCTION] = { "function", "In", COLUMN_TEXT, FOR_PEOPLE },
	[APPROXIMATE] = { "trace_start", "Approximate", COLUMN_VALUE, FOR_PROGRAMS },
	[BY_ORDER] = { "by_order", "By order", COLUMN_VALUE, FOR_PROGRAMS },
	[UNCERTAIN] = { "uncertain", "Uncertain", COLUMN_FLAG, FOR_PROGRAMS },
	CALLEE_COLUMNS,
	MIX_COLUMN,
	{},
};

struct cost {
	struct tally self;
	uint64_t total;
};

/* A node in the tree of stacks. Its value includes every longer stack that starts with it. */
struct branch {
	uint64_t value;
	uint32_t child, sibling;
};

/* A stack's id is greater than its parent's, so the first loop sums children before parents. */
static void add_totals(const struct profile *profile, struct branch *branches,
		       const uint32_t *places, struct cost *costs, uint32_t count)
{
	const struct stack *stacks = (void *)profile->stacks->data;
	g_autofree uint32_t *on_path = g_new0(uint32_t, count);

	for (uint32_t at = profile->stacks->len; --at;) {
		struct branch *parent = &branches[stacks[at].parent];

		if (!branches[at].value)
			continue;
		parent->value += branches[at].value;
		branches[at].sibling = parent->child;
		parent->child = at;
	}
	for (uint32_t at = branches[0].child, next; at; at = next) {
		uint32_t place = places[stacks[at].frame];

		if (!on_path[place]++)
			costs[place].total += branches[at].value;
		for (next = branches[at].child; at && !next; at = stacks[at].parent) {
			on_path[places[stacks[at].frame]]--;
			next = branches[at].sibling;
		}
	}
}

/*
 * @places maps each frame to one of @count places. An empty stack counts at its function's slot.
 * With @callees, a stack is first cut back to its charged_line(), and the callee is added there.
 */
static struct cost *costs_sum(const struct selection *selection, const uint32_t *places,
			      uint32_t count, struct line_callees *callees)
{
	const struct profile *profile = selection->profile;
	g_autofree struct branch *branches = g_new0(struct branch, profile->stacks->len);
	struct cost *costs = g_new0(struct cost, count);

	for_each_bucket(bucket, selection) {
		struct charged_line end = { bucket->labels.stack, NO_FUNCTION };
		uint32_t leaf;

		if (callees)
			end = charged_line(profile, end.stack);
		if (end.stack) {
			leaf = places[profile_stack_at(profile, end.stack)->frame];
			branches[end.stack].value += bucket->value;
		} else {
			leaf = function_slot(bucket_function(profile, bucket));
			costs[leaf].total += bucket->value;
		}
		tally_add(&costs[leaf].self, bucket);
		if (callees)
			line_callees_add(callees, leaf, end.callee, bucket->value);
	}
	add_totals(profile, branches, places, costs, count);
	return costs;
}

static struct row *add_cost(struct table *table, uint64_t id, const struct cost *cost)
{
	struct row *row = table_add(table, id, &cost->self);
	uint64_t self = row->tally.value, total = cost->total;

	row->cells[SELF_SHARE].number = percent(self, table->whole);
	row->cells[TOTAL_SHARE].number = percent(total, table->whole);
	row->cells[CHILDREN_SHARE].number = percent(total - self, table->whole);
	row->cells[SELF].integer = self;
	row->cells[TOTAL].integer = total;
	row->cells[CHILDREN].integer = total - self;
	fill_tally_cells(table, row, TALLY);
	return row;
}

static void sort_costs(struct table *table)
{
	table_sort(table, FUNCTION + FUNCTION_LABEL, false);
	table_sort(table, TOTAL, false);
	table_sort(table, SELF, false);
}

struct table *functions_table(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "functions", "Functions", function_columns);
	g_autofree uint32_t *places = g_new(uint32_t, profile->frames->len + 1);
	g_autofree struct cost *costs = NULL;

	for (guint id = 0; id < profile->frames->len; id++)
		places[id] = function_slot(profile_frame_at(profile, id)->function);
	costs = costs_sum(selection, places, function_slots(profile), NULL);
	for (uint32_t slot = 0; slot < function_slots(profile); slot++) {
		uint32_t function = slot_function(slot);
		struct row *row;

		if (!costs[slot].total)
			continue;
		row = add_cost(table, function_id(selection->labels, function), &costs[slot]);
		fill_function_cells(selection->labels, row, FUNCTION, function);
	}
	sort_costs(table);
	return table;
}

/*
 * Gives each frame a place in @places. Frames that differ only in being inlined share one. Returns
 * a struct frame for each place; the first two stand for samples with no stack.
 */
static GArray *place_lines(const struct profile *profile, uint32_t *places)
{
	g_autoptr(GHashTable) known = g_hash_table_new(hash_packed_pair, NULL);
	GArray *lines = g_array_new(FALSE, FALSE, sizeof(struct frame));

	for (uint32_t slot = 0; slot < function_slot(0); slot++)
		g_array_append_vals(lines, &(struct frame){ slot_function(slot) }, 1);
	for (guint id = 0; id < profile->frames->len; id++) {
		const struct frame *frame = profile_frame_at(profile, id);
		void *key = pack_pair(frame->function, frame->line);

		places[id] = GPOINTER_TO_UINT(g_hash_table_lookup(known, key));
		if (!places[id]) {
			places[id] = lines->len;
			g_hash_table_insert(known, key, GUINT_TO_POINTER(lines->len));
			g_array_append_vals(lines, frame, 1);
		}
	}
	return lines;
}

static void name_line(struct table *table, const struct selection *selection, struct row *row,
		      const struct frame *line)
{
	union cell *cells = &row->cells[FUNCTION];
	const char *file = function_short_file(selection->labels, line->function);

	fill_function_cells(selection->labels, row, FUNCTION, line->function);
	cells[FUNCTION_LINE].integer = line->line;
	if (!line->line && function_of(selection->profile, line->function)->kind == FUNCTION_SOURCE)
		row->cells[IN_FUNCTION].text = "(line unknown)";
	if (!line->line || !*file)
		return;
	row->cells[IN_FUNCTION].text = cells[FUNCTION_NAME].text;
	cells[FUNCTION_LABEL].text = table_text(table, "%s:%u", file, line->line);
}

/* The value of one line's samples, and the parts of it whose line is in doubt. */
struct placement {
	uint64_t all, approximate, by_order, uncertain;
};

/* A sample in a builtin or a foreign function counts for the line that made the call. */
static struct placement *sum_placements(const struct selection *selection, const uint32_t *places,
					uint32_t count)
{
	const struct profile *profile = selection->profile;
	struct placement *placements = g_new0(struct placement, count);

	for_each_bucket(bucket, selection) {
		uint32_t stack = source_stack(profile, bucket->labels.stack);
		struct placement *placement;

		if (!stack)
			continue;
		placement = &placements[places[profile_stack_at(profile, stack)->frame]];
		placement->all += bucket->value;
		if (bucket->labels.flags & LABEL_APPROXIMATE)
			placement->approximate += bucket->value;
		if (bucket->labels.flags & LABEL_BY_ORDER)
			placement->by_order += bucket->value;
		if (bucket->labels.flags & LABELS_UNCERTAIN)
			placement->uncertain += bucket->value;
	}
	return placements;
}

static bool lacks_source(const struct profile *profile, const struct frame *line)
{
	enum function_kind kind = function_of(profile, line->function)->kind;

	return kind != FUNCTION_SOURCE && kind != FUNCTION_MARKER;
}

struct table *lines_table(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "lines", "Lines", line_columns);
	g_autofree uint32_t *places = g_new(uint32_t, profile->frames->len + 1);
	g_autoptr(GArray) lines = place_lines(profile, places);
	g_autofree struct placement *placements = sum_placements(selection, places, lines->len);
	g_autoptr(line_callees_t) callees = line_callees_new();
	g_autofree struct cost *costs = costs_sum(selection, places, lines->len, callees);

	for (guint place = 0; place < lines->len; place++) {
		const struct frame *line = &g_array_index(lines, struct frame, place);
		const struct placement *placement = &placements[place];
		struct row *row;

		/* Such code has a row only for the time that no line can take. */
		if (lacks_source(profile, line))
			costs[place].total = costs[place].self.value;
		if (!costs[place].total)
			continue;
		row = add_cost(table,
			       row_id(function_id(selection->labels, line->function), line->line),
			       &costs[place]);
		row->cells[APPROXIMATE].integer = placement->approximate;
		row->cells[BY_ORDER].integer = placement->by_order;
		row->cells[UNCERTAIN].integer = placement->uncertain > placement->all / 2;
		name_line(table, selection, row, line);
		fill_callee_cells(table, row, CALLEE, selection->labels, callees, place);
	}
	sort_costs(table);
	return table;
}

static const struct view functions_view = {
	.name = "functions",
	.summary = "self, total and children for each function",
	.table = functions_table,
};
REGISTER(views, functions_view);

static void summarise_functions(struct report *report)
{
	report_add(report, functions_table(report->selection), SUMMARY_FUNCTIONS);
}

static const struct summary_section functions_section = { 30, summarise_functions };
REGISTER(summary_sections, functions_section);

/* The value of the samples whose innermost line is known. */
static uint64_t value_with_line(const struct table *lines)
{
	uint64_t value = 0;

	for_each_row(row, lines)
		if (row->cells[FUNCTION + FUNCTION_LINE].integer)
			value += row->tally.value;
	return value;
}

static bool build_lines(struct report *report, GError **error)
{
	struct table *lines = lines_table(report->selection);

	report_add(report, lines, 0);
	if (lines->whole && !value_with_line(lines))
		report_say(
			report,
			"No sample here has its own line, so functions stand in. The bpf and kmod back ends record lines.");
	return true;
}

static const struct view lines_view = {
	.name = "lines",
	.summary = "self and total for each source line",
	.build = build_lines,
};
REGISTER(views, lines_view);

static void summarise_lines(struct report *report)
{
	g_autoptr(table_t) lines = lines_table(report->selection);

	if (value_with_line(lines))
		report_add(report, g_steal_pointer(&lines), SUMMARY_LINES);
}

static const struct summary_section lines_section = { 40, summarise_lines };
REGISTER(summary_sections, lines_section);
