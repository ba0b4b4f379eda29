// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where a span's time went, and how that differs from a usual one.
 *
 * The samples of a group's spans go into one call tree, whose root is the called function. Each node
 * has its mean time in the usual spans, which are the middle half by length, and its time in the span
 * in question. The difference is followed down from the root for as long as one child has most of it.
 * The search stops early at a function that usual spans do not call, because that is the news: what
 * it calls in turn is in the span's main stack.
 */
#include "view/stalls/stalls.h"

#include <math.h>

#define ROOT 0
#define NOT_INSIDE UINT32_MAX
#define SHOWN_PARTS 3
#define SHOWN_SHARE 0.05

/* A child has most of the difference with this share of it. */
#define MAIN_SHARE 0.6

/* A node is usual if it is in one in this many of the usual spans. */
#define USUAL_SHARE 4

/* A smaller difference is chance: in steps of the sampler, and as a share of a usual span. */
#define NOTABLE_STEPS 2
#define NOTABLE_SHARE 0.1

struct node_time {
	double ms, queued_ms, collecting_ms;
};

/* A function, as called from one line of its parent. With NO_FUNCTION, that line's own work. */
struct time_node {
	uint32_t parent, function, line;
	struct node_time usual, own;
	guint usual_spans;
	const struct span *last_span; /* the last that was counted in those */
};

struct time_tree {
	const struct spans *spans;
	const struct profile *profile;
	GArray *nodes;
	GHashTable *by_key, *by_stack; /* to a node's index; in by_key, plus 1 */
	guint usual_spans;
};

#define node_at(tree, index) (&g_array_index((tree)->nodes, struct time_node, index))

/* Sample counts only estimate time, so they are scaled down if they exceed the length. */
struct span_weight span_weigh(const struct spans *spans, const struct span *span)
{
	double period_ms = selection_period_ms(spans->selection), length_ms = span_ms(span), cpu;
	struct span_weight weight = {};

	for_each_moment(moment, spans, span)
		tally_add(&weight.tally, &(struct bucket){ *moment->labels, moment->tick->value });
	weight.cpu_ms = fmin(period_ms, length_ms / (double)MAX(weight.tally.value, 1));
	weight.waiting_ms = weight.cpu_ms;
	if (!spans->selection->profile->latency || !weight.tally.waiting)
		return weight;
	/* A suspended request's value may stand for others too, so its waits are what is left. */
	cpu = (double)(weight.tally.value - weight.tally.waiting);
	weight.cpu_ms = fmin(period_ms, length_ms / fmax(cpu, 1));
	weight.waiting_ms = fmax(length_ms - cpu * weight.cpu_ms, 0) / (double)weight.tally.waiting;
	return weight;
}

static uint32_t child_of(struct time_tree *tree, uint32_t parent, uint32_t function, uint32_t line)
{
	void *key = GSIZE_TO_POINTER(row_id(row_id(parent, function), line));
	guint known = GPOINTER_TO_UINT(g_hash_table_lookup(tree->by_key, key));

	if (!known) {
		g_array_append_vals(tree->nodes, &(struct time_node){ parent, function, line }, 1);
		known = tree->nodes->len;
		g_hash_table_insert(tree->by_key, key, GUINT_TO_POINTER(known));
	}
	return known - 1;
}

/* Stacks are at most PROFILE_MAX_FRAMES deep, which bounds the recursion. */
static uint32_t node_of(struct time_tree *tree, uint32_t stack)
{
	uint32_t called = node_at(tree, ROOT)->function, caller, function, node;
	void *known;

	if (!stack)
		return called == NO_FUNCTION ? ROOT : NOT_INSIDE;
	if (g_hash_table_lookup_extended(tree->by_stack, GUINT_TO_POINTER(stack), NULL, &known))
		return GPOINTER_TO_UINT(known);
	caller = stack_parent(tree->profile, stack);
	function = stack_frame(tree->profile, stack)->function;
	node = node_of(tree, caller);
	if (node == NOT_INSIDE)
		node = function == called ? ROOT : NOT_INSIDE;
	else if (!function_hides_frames(tree->profile, function))
		node = child_of(tree, node, function,
				caller ? stack_frame(tree->profile, caller)->line : 0);
	g_hash_table_insert(tree->by_stack, GUINT_TO_POINTER(stack), GUINT_TO_POINTER(node));
	return node;
}

static uint32_t leaf_of(struct time_tree *tree, uint32_t stack)
{
	uint32_t node = node_of(tree, stack);
	uint32_t line = stack ? stack_frame(tree->profile, stack)->line : 0;

	return node == NOT_INSIDE ? node : child_of(tree, node, NO_FUNCTION, line);
}

static void add_time(struct node_time *time, const struct labels *labels, double ms)
{
	time->ms += ms;
	if (labels->flags & LABEL_RUNNABLE)
		time->queued_ms += ms;
	else if (labels->state == VMTOP_GC)
		time->collecting_ms += ms;
}

static void add_span(struct time_tree *tree, const struct span *span, bool is_usual)
{
	struct span_weight weight = span_weigh(tree->spans, span);

	for_each_moment(moment, tree->spans, span) {
		const struct labels *labels = moment->labels;
		double ms = moment_ms(&weight, moment) / (is_usual ? tree->usual_spans : 1);

		for (uint32_t at = leaf_of(tree, labels->stack); at != NOT_INSIDE;) {
			struct time_node *node = node_at(tree, at);

			add_time(is_usual ? &node->usual : &node->own, labels, ms);
			node->usual_spans += is_usual && node->last_span != span;
			node->last_span = span;
			at = node->parent;
		}
	}
}

static struct time_tree *time_tree_new(const struct spans *spans, const struct span_group *group)
{
	struct time_tree *tree = g_new0(struct time_tree, 1);
	guint count = group->whole->len, first = count ? (count - 1) / 4 : 0;

	tree->spans = spans;
	tree->profile = spans->selection->profile;
	tree->nodes = g_array_new(FALSE, FALSE, sizeof(struct time_node));
	tree->by_key = g_hash_table_new(NULL, NULL);
	tree->by_stack = g_hash_table_new(NULL, NULL);
	g_array_append_vals(tree->nodes, &(struct time_node){ NOT_INSIDE, group->function }, 1);
	tree->usual_spans = (count + 1) / 2;
	for (guint i = 0; i < tree->usual_spans; i++)
		add_span(tree, group->whole->pdata[first + i], true);
	return tree;
}

void time_tree_free(struct time_tree *tree)
{
	if (!tree)
		return;
	g_array_unref(tree->nodes);
	g_hash_table_unref(tree->by_key);
	g_hash_table_unref(tree->by_stack);
	g_free(tree);
}

static double own_ms(const struct time_node *node)
{
	return node->own.ms;
}

static double excess_ms(const struct time_node *node)
{
	return node->own.ms - node->usual.ms;
}

/* The child that has the greatest positive measure, or NULL. */
static struct time_node *greatest_child(const struct time_tree *tree,
					const struct time_node *parent,
					double (*measure)(const struct time_node *))
{
	uint32_t index = parent - node_at(tree, ROOT);
	struct time_node *greatest = NULL;

	for_each_item(struct time_node, node, tree->nodes)
		if (node->parent == index && measure(node) > (greatest ? measure(greatest) : 0))
			greatest = node;
	return greatest;
}

static bool has_source(const struct time_tree *tree, const struct time_node *node)
{
	return node->function != NO_FUNCTION &&
	       function_of(tree->profile, node->function)->kind == FUNCTION_SOURCE;
}

static bool is_usual(const struct time_tree *tree, const struct time_node *node)
{
	return node->function != NO_FUNCTION &&
	       node->usual_spans * USUAL_SHARE >= tree->usual_spans;
}

static const struct time_node *find_culprit(const struct time_tree *tree)
{
	const struct time_node *node = node_at(tree, ROOT), *child;
	bool has_left_usual = false;

	while ((child = greatest_child(tree, node, excess_ms))) {
		if (node->function != NO_FUNCTION &&
		    excess_ms(child) < MAIN_SHARE * excess_ms(node))
			break;
		if (child->function == NO_FUNCTION && !child->line)
			break;
		has_left_usual |= is_usual(tree, node) && !is_usual(tree, child);
		node = child;
		/* A builtin such as pcall is no news by itself. */
		if (has_left_usual && has_source(tree, node))
			break;
	}
	return node;
}

static const char *name_of(const struct time_tree *tree, uint32_t function)
{
	const char *name = function_of(tree->profile, function)->name;

	return *name ? name : function_label(tree->spans->selection->labels, function);
}

/* The line of its parent that a node is at, as "file:line"; or NULL. */
static const char *place_of(struct table *table, const struct time_tree *tree,
			    const struct time_node *node)
{
	if (!node->line)
		return NULL;
	return table_text(table, "%s:%u",
			  function_short_file(tree->spans->selection->labels,
					      node_at(tree, node->parent)->function),
			  node->line);
}

static const char *cause_of(const struct time_node *node)
{
	if (2 * (node->own.queued_ms - node->usual.queued_ms) > excess_ms(node))
		return ", mostly waiting for a CPU";
	if (2 * (node->own.collecting_ms - node->usual.collecting_ms) > excess_ms(node))
		return ", mostly collecting garbage";
	return "";
}

static void find_difference(struct table *table, const struct time_tree *tree, struct blame *blame)
{
	const struct time_node *root = node_at(tree, ROOT), *node = find_culprit(tree);
	double step_ms = (double)tree->spans->step_us / 1000;
	uint32_t function = node->function;

	if (function == NO_FUNCTION && node != root)
		function = node_at(tree, node->parent)->function;
	if (!tree->usual_spans || function == NO_FUNCTION ||
	    excess_ms(root) < fmax(NOTABLE_STEPS * step_ms, NOTABLE_SHARE * root->usual.ms))
		return;
	blame->excess_ms = excess_ms(node);
	blame->excess_in = function_label(tree->spans->selection->labels, function);
	blame->excess_at = place_of(table, tree, node);
	blame->difference =
		table_text(table, "+%.0f ms in %s%s%s%s", blame->excess_ms, name_of(tree, function),
			   blame->excess_at ? ", at " : "", blame->excess_at ?: "", cause_of(node));
}

static const char *part_name(struct table *table, const struct time_tree *tree,
			     const struct time_node *node)
{
	if (node->function != NO_FUNCTION)
		return name_of(tree, node->function);
	return place_of(table, tree, node) ?: name_of(tree, node_at(tree, node->parent)->function);
}

/* Looks through builtins such as pcall that have nearly all of the time, to where that divides. */
static const struct time_node *parent_of_parts(const struct time_tree *tree)
{
	const struct time_node *parent = node_at(tree, ROOT), *child;

	while ((child = greatest_child(tree, parent, own_ms))) {
		if (child->function == NO_FUNCTION || has_source(tree, child) ||
		    own_ms(child) < (1 - SHOWN_SHARE) * own_ms(parent))
			break;
		parent = child;
	}
	return parent;
}

/* Takes the time out of the nodes that it lists. */
static const char *list_parts(struct table *table, struct time_tree *tree)
{
	const struct time_node *parent = parent_of_parts(tree);
	g_autoptr(GString) text = g_string_new(NULL);

	for (int count = 0; count < SHOWN_PARTS; count++) {
		struct time_node *child = greatest_child(tree, parent, own_ms);

		if (!child || (count && own_ms(child) < SHOWN_SHARE * own_ms(parent)))
			break;
		g_string_append_printf(text, "%s%s %.0f ms", count ? ", " : "",
				       part_name(table, tree, child), own_ms(child));
		child->own.ms = 0;
	}
	return text->len ? table_text(table, "%s", text->str) : NULL;
}

struct blame span_blame(struct table *table, const struct spans *spans, struct span_group *group,
			const struct span *span)
{
	struct blame blame = { .excess_ms = NAN };

	if (!group->tree)
		group->tree = time_tree_new(spans, group);
	for_each_item(struct time_node, node, group->tree->nodes)
		node->own = (struct node_time){};
	add_span(group->tree, span, false);
	find_difference(table, group->tree, &blame);
	if (group->function != NO_FUNCTION)
		blame.time_in = list_parts(table, group->tree);
	return blame;
}
