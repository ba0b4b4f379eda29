// SPDX-License-Identifier: GPL-2.0-only
/* The view stacks: distinct stacks, busiest first, each frame with its share of the whole. */
#include "profile/calltree.h"
#include "view/tables.h"

#include <math.h>

#define DEFAULT_STACKS 50

enum {
	RANK,
	SHARE,
	VALUE,
	SUM_SHARE,
	SUM,
	TOTAL_SHARE,
	TOTAL,
	FUNCTION
};

static const struct column columns[] = {
	[RANK] = { "rank", "#", COLUMN_ID },
	[SHARE] = { "share", "Share", COLUMN_PERCENT },
	[VALUE] = { "value", NULL, COLUMN_VALUE },
	[SUM_SHARE] = { "sum_share", "Sum", COLUMN_PERCENT },
	[SUM] = { "sum", "Sum", COLUMN_VALUE, FOR_PROGRAMS },
	[TOTAL_SHARE] = { "total_share", "Inclusive", COLUMN_PERCENT },
	[TOTAL] = { "total", "Inclusive", COLUMN_VALUE, FOR_PROGRAMS },
	FUNCTION_COLUMNS("Function, then its callers"),
	{}
};

static int compare_busiest_first(const void *left, const void *right)
{
	const struct call_node *a = *(struct call_node *const *)left;
	const struct call_node *b = *(struct call_node *const *)right;

	return COMPARE(b->self, a->self);
}

/* The total of each function, indexed by its slot. */
static uint64_t *inclusive_values(const struct selection *selection)
{
	g_autoptr(table_t) functions = functions_table(selection);
	uint64_t *totals = g_new0(uint64_t, function_slots(selection->profile));
	int total = table_column(functions, "total");

	for_each_row(row, functions)
		totals[function_slot(row->subject)] = row->cells[total].integer;
	return totals;
}

struct lister {
	const struct selection *selection;
	struct table *table;
	const GArray *tree;
	const uint64_t *totals;
	uint64_t rank, sum;
};

static struct row *add_frame(const struct lister *lister, struct row *parent, uint64_t id,
			     uint32_t function)
{
	struct row *row = table_add_under(lister->table, parent, id, NULL);

	row->cells[TOTAL].integer = lister->totals[function_slot(function)];
	row->cells[TOTAL_SHARE].number = percent(row->cells[TOTAL].integer, lister->table->whole);
	fill_function_cells(lister->selection->labels, row, FUNCTION, function);
	return row;
}

static void add_stack(struct lister *lister, const struct call_node *leaf)
{
	struct row *head = add_frame(lister, NULL, leaf->id, leaf->function), *row = head;
	uint64_t id = leaf->id;

	lister->sum += leaf->self;
	row->cells[RANK].integer = ++lister->rank;
	row->cells[SHARE].number = percent(leaf->self, lister->table->whole);
	row->cells[VALUE].integer = leaf->self;
	row->cells[SUM_SHARE].number = percent(lister->sum, lister->table->whole);
	row->cells[SUM].integer = lister->sum;
	for (uint32_t at = leaf->parent; at; at = calltree_at(lister->tree, at)->parent) {
		id = row_id(id, UINT64_MAX - 1);
		row = add_frame(lister, head, id, calltree_at(lister->tree, at)->function);
		row->cells[RANK].integer = row->cells[VALUE].integer = NO_CELL;
		row->cells[SUM].integer = NO_CELL;
		row->cells[SHARE].number = row->cells[SUM_SHARE].number = NAN;
	}
}

/* The limit applies even to JSON and CSV, because all the stacks can be millions of rows. */
static bool build_stacks(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	struct table *table = view_table(selection, "stacks", "Stacks", columns);
	g_autoptr(GArray) tree = calltree_new(selection);
	g_autoptr(GPtrArray) leaves = g_ptr_array_new();
	g_autofree uint64_t *totals = inclusive_values(selection);
	struct lister lister = { selection, table, tree, totals };
	guint limit = report->options.limit < 0 ? DEFAULT_STACKS : report->options.limit;

	table->is_tree = true;
	for (guint i = 1; i < tree->len; i++)
		if (calltree_at(tree, i)->self)
			g_ptr_array_add(leaves, calltree_at(tree, i));
	g_ptr_array_sort(leaves, compare_busiest_first);
	for (guint i = 0; i < leaves->len && (i < limit || !limit); i++)
		add_stack(&lister, leaves->pdata[i]);
	report_add(report, table, 0);
	json_object_set_new(report->json, "distinct_stacks", json_integer(leaves->len));
	if (lister.rank < leaves->len)
		report_say(report, "These are %u of %u distinct stacks; --limit 0 shows all.",
			   limit, leaves->len);
	return true;
}

static const struct view stacks_view = {
	.name = "stacks",
	.summary = "distinct stacks, busiest first, with a running sum",
	.build = build_stacks,
};
REGISTER(views, stacks_view);
