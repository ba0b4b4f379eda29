// SPDX-License-Identifier: GPL-2.0-only
/*
 * Where memory gathers. From the roots down, a child that has much of its parent's bytes is split
 * off and looked into in its turn. What is left with a node, being spread over many small
 * children or its own, is what it holds.
 */
#include "runtime/luajit/heap/tree.h"

#include <stdlib.h>

/* Nothing is a holder with less than this share of the live bytes, or than this many. */
#define SMALLEST_SHARE 10000
#define SMALLEST_BYTES 2048
#define DEPTH_MAX 64

/* A name that comes three times within so many steps is the link of a list or a tree... */
#define REPEAT_STEPS 12
/* ...unless what it leads to dwindles by more than this on the way. */
#define REPEAT_DWINDLING 64

/* A node that is large enough to be a holder. */
struct branch {
	uint32_t node, depth;
	uint16_t label;
	struct branch *parent;
	uint64_t bytes;
	uint64_t linked;  /* in children that are links of a list or a tree */
	uint64_t unsplit; /* in itself and the children that stay with it */
	uint64_t listed;  /* in holders below it */
	bool is_link, is_split;
};

static uint64_t add_up(struct tree *tree)
{
	uint64_t total = 0;

	for (uint32_t i = tree->count; i--;) {
		const struct tree_node *node = &tree->nodes[i];

		if (node->parent == TREE_ROOT)
			total += node->bytes;
		else
			tree->nodes[node->parent].bytes += node->bytes;
	}
	return total;
}

/* Parents come first. */
static GPtrArray *find_branches(const struct tree *tree, uint64_t smallest)
{
	g_autoptr(GHashTable) by_node = g_hash_table_new(NULL, NULL);
	GPtrArray *branches = g_ptr_array_new_with_free_func(g_free);

	for (uint32_t i = 0; i < tree->count; i++) {
		const struct tree_node *node = &tree->nodes[i];
		struct branch *parent, *branch;

		if (node->bytes < smallest)
			continue;
		parent = g_hash_table_lookup(by_node, GUINT_TO_POINTER(node->parent));
		if (parent ? parent->depth == DEPTH_MAX : node->parent != TREE_ROOT)
			continue;
		branch = g_new(struct branch, 1);
		*branch = (struct branch){ .node = i,
					   .depth = parent ? parent->depth + 1 : 0,
					   .label = node->label,
					   .parent = parent,
					   .bytes = node->bytes,
					   .unsplit = node->bytes };
		g_hash_table_insert(by_node, GUINT_TO_POINTER(i), branch);
		g_ptr_array_add(branches, branch);
	}
	return branches;
}

static void find_link_above(const struct branch *branch)
{
	struct branch *above = branch->parent;
	unsigned int repeats = 1;

	for (int step = 0; above && above->parent && step < REPEAT_STEPS; step++) {
		if (above->label == branch->label && ++repeats == 3) {
			if (!above->is_link && above->bytes / REPEAT_DWINDLING <= branch->bytes) {
				above->is_link = true;
				above->parent->linked += above->bytes;
			}
			return;
		}
		above = above->parent;
	}
}

/* Its larger siblings have been decided. A root is never where memory gathers, if a child can be. */
static bool splits_off(const struct branch *branch)
{
	const struct branch *parent = branch->parent;

	if (!parent || !parent->parent)
		return true;
	if (!parent->is_split || parent->linked >= parent->bytes / 2)
		return false;
	if (branch->label == LABEL_ELEMENT)
		return branch->bytes > parent->unsplit / 3 * 2;
	return branch->bytes >= parent->unsplit / 8;
}

static int compare_branches(const void *one, const void *other)
{
	const struct branch *a = *(struct branch *const *)one, *b = *(struct branch *const *)other;

	return (int)a->depth - (int)b->depth ?: (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void split(GPtrArray *branches)
{
	g_ptr_array_sort(branches, compare_branches);
	for (guint i = 0; i < branches->len; i++) {
		struct branch *branch = branches->pdata[i];

		if (branch->label != LABEL_NONE)
			find_link_above(branch);
	}
	for (guint i = 0; i < branches->len; i++) {
		struct branch *branch = branches->pdata[i];

		branch->is_split = splits_off(branch);
		if (branch->is_split && branch->parent)
			branch->parent->unsplit -= branch->bytes;
	}
}

/* One that is left with too little is only a step on the way, and its parent takes that. */
static GArray *list_holders(const GPtrArray *branches, uint64_t smallest)
{
	GArray *holders = g_array_new(FALSE, FALSE, sizeof(struct tree_holder));

	for (guint i = branches->len; i--;) {
		struct branch *branch = branches->pdata[i];
		struct tree_holder holder = { branch->node, branch->bytes - branch->listed };
		bool holds = branch->is_split && holder.bytes >= smallest;

		if (holds)
			g_array_append_val(holders, holder);
		if (branch->parent)
			branch->parent->listed += holds ? branch->bytes : branch->listed;
	}
	return holders;
}

static int compare_nodes(const void *one, const void *other)
{
	const struct tree_holder *a = one, *b = other;

	return (a->node > b->node) - (a->node < b->node);
}

static int compare_bytes(const void *one, const void *other)
{
	const struct tree_holder *a = one, *b = other;

	return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

/* Each node's bytes give way to the number of its holder, counted from 1. */
static void count_objects(struct tree *tree, GArray *holders)
{
	struct tree_holder *all = (struct tree_holder *)holders->data;

	g_array_sort(holders, compare_nodes);
	for (uint32_t i = 0, passed = 0; i < tree->count; i++) {
		struct tree_node *node = &tree->nodes[i];

		if (passed < holders->len && all[passed].node == i)
			node->bytes = ++passed;
		else
			node->bytes =
				node->parent == TREE_ROOT ? 0 : tree->nodes[node->parent].bytes;
		if (node->bytes)
			all[node->bytes - 1].objects++;
	}
}

GArray *tree_holders(struct tree *tree, unsigned int limit)
{
	uint64_t total = add_up(tree), smallest = MAX(total / SMALLEST_SHARE, SMALLEST_BYTES);
	g_autoptr(GPtrArray) branches = find_branches(tree, smallest);
	GArray *holders;

	split(branches);
	holders = list_holders(branches, smallest);
	count_objects(tree, holders);
	g_array_sort(holders, compare_bytes);
	return g_array_set_size(holders, MIN(holders->len, limit));
}
