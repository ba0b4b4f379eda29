// SPDX-License-Identifier: GPL-2.0-only
/*
 * Chooses the holders: the few objects of the tree that best say where the memory is.
 *
 * Listing the largest subtrees would give _G and then every step down to one big cache. Listing the
 * largest objects would miss a cache of a million small ones. So the tree is cut into pieces, and
 * the top node of each piece is a holder:
 *
 * - add_up() gives each node the size of its subtree, and find_branches() keeps the large ones.
 * - split() goes down from the roots, largest sibling first. A child that has much of what its
 *   parent has left is split off, and is then examined in the same way. The others stay with the
 *   parent.
 * - list_holders() goes back up. A piece that is left with too little was only a step on the way,
 *   and its bytes return to the piece above.
 *
 * A linked list would be cut at every element, as each has nearly all its parent's bytes.
 * find_link_above() recognizes lists and trees by a repeating name, so that they stay whole.
 */
#include "runtime/luajit/heap/tree.h"

#include "base/array.h"

/* A holder has at least one part in SMALLEST_SHARE of the live bytes, and SMALLEST_BYTES. */
#define SMALLEST_SHARE 10000
#define SMALLEST_BYTES 2048
#define DEPTH_MAX 64

/*
 * A label that occurs LINK_REPEATS times within LINK_STEPS steps of a path, as in .next.next.next,
 * is a link. It is not if the subtree shrinks more than LINK_SHRINKAGE times on the way, as it does
 * where nested collections merely share a field's name.
 */
#define LINK_REPEATS 3
#define LINK_STEPS 12
#define LINK_SHRINKAGE 64

/* A node whose subtree is large enough for it to be a holder. */
struct branch {
	uint32_t node, depth;
	uint16_t label;
	struct branch *parent;
	uint64_t bytes;	  /* of the whole subtree; the next three are parts of this */
	uint64_t linked;  /* under children that are links */
	uint64_t unsplit; /* not under a child that has been split off */
	uint64_t listed;  /* under holders further down */
	bool is_link, is_split;
};

/* Children come after their parents, so one pass backwards sums every subtree. */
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
		/* A large node's parent is large too, so it is missing only if it was too deep. */
		if (node->parent != TREE_ROOT && (!parent || parent->depth == DEPTH_MAX))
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

/* If the labels above @branch repeat its own, marks the uppermost of the repeats as a link. */
static void find_link_above(const struct branch *branch)
{
	struct branch *above = branch->parent;
	unsigned int repeats = 1;

	for (int step = 0; above && above->parent && step < LINK_STEPS; step++) {
		if (above->label == branch->label && ++repeats == LINK_REPEATS) {
			if (!above->is_link && above->bytes / LINK_SHRINKAGE <= branch->bytes) {
				above->is_link = true;
				above->parent->linked += above->bytes;
			}
			return;
		}
		above = above->parent;
	}
}

/* The branch's parent and larger siblings must have been decided. */
static bool splits_off(const struct branch *branch)
{
	const struct branch *parent = branch->parent;

	/* "_G" tells the user nothing, so the children of a root are always split off. */
	if (!parent || !parent->parent)
		return true;
	/* A list or a tree stays whole. */
	if (!parent->is_split || parent->linked >= parent->bytes / 2)
		return false;
	/* An element is worth naming only if it dwarfs the others. A named field needs less. */
	if (branch->label == LABEL_ELEMENT)
		return branch->bytes > parent->unsplit / 3 * 2;
	return branch->bytes >= parent->unsplit / 8;
}

/* By depth, and then the largest first. */
static int compare_branches(const void *one, const void *other)
{
	const struct branch *a = *(struct branch *const *)one, *b = *(struct branch *const *)other;

	if (a->depth != b->depth)
		return (int)a->depth - (int)b->depth;
	return COMPARE(b->bytes, a->bytes);
}

static void split(GPtrArray *branches)
{
	g_ptr_array_sort(branches, compare_branches);
	for_each_pointer(struct branch, branch, branches)
		if (branch->label != LABEL_NONE)
			find_link_above(branch);
	for_each_pointer(struct branch, branch, branches) {
		branch->is_split = splits_off(branch);
		if (branch->is_split && branch->parent)
			branch->parent->unsplit -= branch->bytes;
	}
}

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

	return COMPARE(a->node, b->node);
}

static int compare_bytes(const void *one, const void *other)
{
	const struct tree_holder *a = one, *b = other;

	return COMPARE(b->bytes, a->bytes);
}

/*
 * Counts each node under the nearest holder at or above it. To need no more memory, it reuses
 * tree_node.bytes for the number of that holder, counted from 1, or 0 for none.
 */
static void count_objects(struct tree *tree, GArray *holders)
{
	struct tree_holder *all = (struct tree_holder *)holders->data;

	g_array_sort(holders, compare_nodes);
	for (uint32_t i = 0, passed = 0; i < tree->count; i++) {
		struct tree_node *node = &tree->nodes[i];

		if (passed < holders->len && all[passed].node == i)
			node->bytes = ++passed;
		else if (node->parent == TREE_ROOT)
			node->bytes = 0;
		else
			node->bytes = tree->nodes[node->parent].bytes;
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
