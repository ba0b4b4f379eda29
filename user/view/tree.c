// SPDX-License-Identifier: GPL-2.0-only
/* The view tree: the call tree, from the outermost function in. */
#include "profile/calltree.h"
#include "view/tables.h"

#define DEFAULT_MIN_PERCENT 0.5

#define FUNCTION BRANCH_CELLS

static const struct column columns[] = {
	BRANCH_COLUMNS,
	FUNCTION_COLUMNS("Function"),
	MIX_COLUMN,
	{},
};

struct table *tree_table(const struct selection *selection, double min_percent)
{
	struct table *table = view_table(selection, "tree", "Call tree", columns);
	g_autoptr(GArray) tree = calltree_new(selection);
	g_autofree struct row **rows = g_new0(struct row *, tree->len); /* by node */

	table->is_tree = true;
	/* A caller has at least its callee's share, so a row's parent is never left out. */
	for (guint at = 1; at < tree->len; at++) {
		const struct call_node *node = calltree_at(tree, at);

		if (percent(node->total.value, table->whole) < min_percent)
			continue;
		rows[at] = table_add_under(table, rows[node->parent], node->id, &node->total);
		fill_branch_cells(table, rows[at], node->self);
		fill_function_cells(selection->labels, rows[at], FUNCTION, node->function);
	}
	table_sort(table, FUNCTION + FUNCTION_LABEL, false);
	table_sort(table, BRANCH_TOTAL, false);
	return table;
}

static bool build_tree(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	double min_percent = report->options.min_percent;
	struct table *table;
	uint64_t shown = 0;

	/* A call trace also has the order of its calls, which the view flow shows. */
	if (profile_fact(selection->profile, FLOW_TOPIC, 0))
		return view_find("flow")->build(report, error);
	/* Counted calls are exact however rare they are, so none is left out as noise. */
	if (min_percent < 0)
		min_percent = selection->profile->unit == UNIT_CALLS ? 0 : DEFAULT_MIN_PERCENT;
	table = tree_table(selection, min_percent);
	report_add(report, table, 0);
	for_each_row(row, table)
		shown += row->cells[BRANCH_SELF].integer;
	if (shown < table->whole)
		report_say(report, "Branches under %g%% are left out; --min 0 shows them.",
			   min_percent);
	return true;
}

static const struct view tree_view = {
	.name = "tree",
	.summary = "the call tree, from the root down",
	.build = build_tree,
};
REGISTER(views, tree_view);
