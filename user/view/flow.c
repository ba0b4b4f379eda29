// SPDX-License-Identifier: GPL-2.0-only
/*
 * The view flow: a call trace as a tree, in the order of its calls. It reads the fact FLOW_TOPIC,
 * which comes from a file, so every index in it is checked.
 */
#include "view/tables.h"

/* The fact stores equal calls once, so a small file can unfold into any number of rows. */
#define MAX_ROWS 500000

enum {
	CALLS,
	REPEATS,
	FUNCTION
};

static const struct column columns[] = { [CALLS] = { "calls", "Calls", COLUMN_COUNT },
					 [REPEATS] = { "repeats", "In a row", COLUMN_COUNT },
					 FUNCTION_COLUMNS("Function"),
					 {} };

struct walk {
	struct table *table;
	const json_t *calls;
	GArray *functions; /* FUNCTION_CELLS cells for each */
	bool collapse;
	size_t steps;
	bool too_deep;
};

/*
 * The fact lists its own functions, because a profile's ids change when it is copied. They are put
 * in a scratch profile to get their labels.
 */
static void label_functions(struct walk *walk, json_t *functions, GPtrArray *path_map)
{
	g_autoptr(profile_t) names = profile_new();
	g_autofree uint32_t *ids = g_new(uint32_t, json_array_size(functions));
	struct function_labels *labels;
	json_t *parts;
	size_t i;

	json_array_foreach(functions, i, parts)
		ids[i] = profile_function(
			names, &(struct function){ json_string_value(json_array_get(parts, 0)),
						   json_string_value(json_array_get(parts, 1)),
						   json_integer_value(json_array_get(parts, 2)) });
	labels = function_labels_new(names, path_map);
	for (i = 0; i < json_array_size(functions); i++) {
		const struct function *function = profile_function_at(names, ids[i]);
		const union cell cells[FUNCTION_CELLS] = {
			{ table_text(walk->table, "%s", function_label(labels, ids[i])) },
			{ table_text(walk->table, "%s", function->name) },
			{ table_text(walk->table, "%s", function_mapped_file(labels, ids[i])) },
			{ .integer = function->line },
		};

		g_array_append_vals(walk->functions, cells, FUNCTION_CELLS);
	}
	function_labels_free(labels);
}

static uint64_t number_at(const json_t *call, size_t index)
{
	return json_integer_value(json_array_get(call, index));
}

static struct row *add_row(struct walk *walk, struct row *parent, uint64_t function,
			   uint64_t repeats, uint64_t calls)
{
	struct row *row = table_add_under(walk->table, parent, walk->table->rows->len, NULL);

	row->cells[CALLS].integer = calls;
	row->cells[REPEATS].integer = repeats;
	for (int i = 0; i < FUNCTION_CELLS; i++)
		row->cells[FUNCTION + i] =
			g_array_index(walk->functions, union cell, function * FUNCTION_CELLS + i);
	return row;
}

/* Adds the rows under @call, which stands for @times equal calls. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void add_callees(struct walk *walk, const json_t *call, struct row *parent, uint64_t times)
{
	if (parent && parent->depth + 1 == PROFILE_MAX_FRAMES) {
		walk->too_deep |= json_array_size(call) > 1;
		return;
	}
	for (size_t at = 1; at < json_array_size(call) && walk->steps <= MAX_ROWS; at += 2) {
		const json_t *callee = json_array_get(walk->calls, number_at(call, at));
		uint64_t function = number_at(callee, 0), left = number_at(call, at + 1);
		uint64_t step = walk->collapse ? left : 1;

		if (!left || function >= walk->functions->len / FUNCTION_CELLS) {
			walk->steps++;
			continue;
		}
		for (; left && ++walk->steps <= MAX_ROWS; left -= step) {
			struct row *row = add_row(walk, parent, function, step, times * step);

			add_callees(walk, callee, row, times * step);
		}
	}
}

static bool build_flow(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	const json_t *flow = profile_fact(selection->profile, FLOW_TOPIC, 0);
	g_autoptr(GArray) functions = g_array_new(FALSE, FALSE, sizeof(union cell));
	struct walk walk = { .calls = json_object_get(flow, "calls"),
			     .functions = functions,
			     .collapse = !report->options.no_collapse };

	if (!flow)
		return fail(
			error,
			"--view flow needs a DTrace trace with flow lines: for this profile use --view tree");
	if (!selection_is_whole(selection)) {
		report_add(report, tree_table(selection, 0), 0);
		report_say(report, "Under a filter, calls are merged and are not in order.");
		return true;
	}
	walk.table = view_table(selection, "flow", "Calls in order", columns);
	walk.table->is_tree = true;
	label_functions(&walk, json_object_get(flow, "functions"), selection->filter.path_map);
	add_callees(&walk, json_array_get(walk.calls, json_array_size(walk.calls) - 1), NULL, 1);
	report_add(report, walk.table, 0);
	if (walk.steps > MAX_ROWS)
		report_note(report, "The tree stops at %d rows; other views count every call.",
			    MAX_ROWS);
	if (walk.too_deep)
		report_note(report,
			    "The tree leaves out calls more than %d deep; other views count them.",
			    PROFILE_MAX_FRAMES);
	return true;
}

static const struct view flow_view = {
	.name = "flow",
	.summary = "a DTrace trace's calls, in order",
	.build = build_flow,
};
REGISTER(views, flow_view);
