// SPDX-License-Identifier: GPL-2.0-only
/* The views callers and callees: for each function, who calls it or what it calls. */
#include "view/tables.h"

#define DEFAULT_FUNCTIONS 20

enum {
	SHARE,
	VALUE,
	FUNCTION = SHARE + SHARE_CELLS
};

static const struct column columns[] = {
	[SHARE] = SHARE_COLUMNS("value"),
	FUNCTION_COLUMNS("Function"),
	MIX_COLUMN,
	{},
};

enum direction {
	CALLERS,
	CALLEES
};

/* A function of interest (a head), or one of its neighbours: its callers or its callees. */
struct edge {
	uint32_t function;
	struct tally tally;
	const struct bucket *last; /* so that recursion counts a bucket only once */
	struct edge *next;	   /* a head starts the list of its neighbours */
};

struct graph {
	const struct selection *selection;
	enum direction direction;
	struct edge **heads; /* by function slot; NULL for those not wanted */
	GHashTable *edges;   /* by head and neighbour */
};

static void count_edge(struct edge *edge, const struct bucket *bucket)
{
	if (edge->last != bucket)
		tally_add(&edge->tally, bucket);
	edge->last = bucket;
}

static void count_call(struct graph *graph, uint32_t caller, uint32_t callee,
		       const struct bucket *bucket)
{
	uint32_t neighbour = graph->direction == CALLERS ? caller : callee;
	struct edge *head =
		graph->heads[function_slot(graph->direction == CALLERS ? callee : caller)];
	struct edge *edge;

	if (!head)
		return;
	edge = g_hash_table_lookup(graph->edges, pack_pair(head->function, neighbour));
	if (!edge) {
		edge = g_new(struct edge, 1);
		*edge = (struct edge){ .function = neighbour, .next = head->next };
		head->next = edge;
		g_hash_table_insert(graph->edges, pack_pair(head->function, neighbour), edge);
	}
	count_edge(edge, bucket);
}

/* Time and bytes count for every call on the stack, but a counted call only for the innermost. */
static void count_bucket(struct graph *graph, const struct bucket *bucket)
{
	const struct profile *profile = graph->selection->profile;

	for_each_caller(at, profile, bucket->labels.stack) {
		uint32_t function = stack_frame(profile, at)->function;
		uint32_t parent = stack_parent(profile, at);

		if (graph->heads[function_slot(function)])
			count_edge(graph->heads[function_slot(function)], bucket);
		if (parent)
			count_call(graph, stack_frame(profile, parent)->function, function, bucket);
		if (profile->unit == UNIT_CALLS)
			break;
	}
}

static struct row *add_edge(struct table *table, const struct selection *selection,
			    const struct edge *edge, struct row *parent)
{
	uint64_t id =
		row_id(parent ? parent->id : 0, function_id(selection->labels, edge->function));
	struct row *row = table_add_under(table, parent, id, &edge->tally);

	fill_share_cells(table, row, SHARE);
	fill_function_cells(selection->labels, row, FUNCTION, edge->function);
	return row;
}

static struct table *empty_table(const struct selection *selection, enum direction direction)
{
	bool counts = selection->profile->unit == UNIT_CALLS;

	if (direction == CALLERS)
		return view_table(selection, "callers", counts ? "Called by" : "Callers", columns);
	return view_table(selection, "callees", counts ? "Calls into" : "Callees", columns);
}

/* The neighbours of each of @functions, under a row for that function if @headed. */
static struct table *calls_table(const struct selection *selection, enum direction direction,
				 const uint32_t *functions, guint count, bool headed)
{
	struct table *table = empty_table(selection, direction);
	g_autofree struct edge **slots = g_new0(struct edge *, function_slots(selection->profile));
	g_autofree struct edge *heads = g_new0(struct edge, count + 1);
	g_autoptr(GHashTable) edges = g_hash_table_new_full(hash_packed_pair, NULL, NULL, g_free);
	struct graph graph = { selection, direction, slots, edges };

	table->is_tree = headed;
	for (guint i = 0; i < count; i++) {
		heads[i].function = functions[i];
		slots[function_slot(functions[i])] = &heads[i];
	}
	for_each_bucket(bucket, selection)
		count_bucket(&graph, bucket);
	for (const struct edge *head = heads; head < heads + count; head++) {
		bool is_focused = selection->filter.focus && head->tally.value;
		struct row *parent = NULL;

		if (headed && (head->next || is_focused))
			parent = add_edge(table, selection, head, NULL);
		for (const struct edge *edge = head->next; edge; edge = edge->next)
			add_edge(table, selection, edge, parent);
	}
	table_sort(table, FUNCTION + FUNCTION_LABEL, false);
	table_sort(table, VALUE, false);
	return table;
}

struct table *callers_table(const struct selection *selection, uint32_t function)
{
	return calls_table(selection, CALLERS, &function, 1, false);
}

struct table *callees_table(const struct selection *selection, uint32_t function)
{
	return calls_table(selection, CALLEES, &function, 1, false);
}

/* Adds a table of the functions that --focus matches, or of all functions without --focus. */
static void add_calls(struct report *report, enum direction direction)
{
	const struct selection *selection = report->selection;
	const GRegex *focus = selection->filter.focus;
	g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct table *table;

	for (uint32_t id = 0; id < selection->profile->functions->len; id++)
		if (!focus || function_matches(selection->labels, id, focus))
			g_array_append_val(functions, id);
	table = calls_table(selection, direction, (void *)functions->data, functions->len, true);
	if (table->whole)
		table->empty = "No function here calls another.";
	report_add(report, table, selection->profile->unit == UNIT_CALLS ? 0 : DEFAULT_FUNCTIONS);
}

static bool build_callers(struct report *report, GError **error)
{
	add_calls(report, CALLERS);
	return true;
}

static const struct view callers_view = {
	.name = "callers",
	.summary = "each function, or each that --focus names, with its callers",
	.build = build_callers,
};
REGISTER(views, callers_view);

static bool build_callees(struct report *report, GError **error)
{
	add_calls(report, CALLEES);
	return true;
}

static const struct view callees_view = {
	.name = "callees",
	.summary = "each function, or each that --focus names, with what it calls",
	.build = build_callees,
};
REGISTER(views, callees_view);

static void summarise_calls(struct report *report)
{
	if (report->selection->profile->unit != UNIT_CALLS)
		return;
	add_calls(report, CALLERS);
	add_calls(report, CALLEES);
}

static const struct summary_section calls_section = { 35, summarise_calls };
REGISTER(summary_sections, calls_section);
