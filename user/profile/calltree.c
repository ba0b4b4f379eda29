// SPDX-License-Identifier: GPL-2.0-only
/* Builds the call tree. Stacks that differ only in their lines share a node. */
#include "profile/calltree.h"

#include <string.h>

struct builder {
	const struct selection *selection;
	GArray *tree;
	GHashTable *children; /* a node and a function, packed into the pointer, to the child */
	uint32_t *nodes;      /* by stack id; 0 where no sample reaches */
};

static uint32_t child_of(struct builder *builder, uint32_t parent, uint32_t function)
{
	void *key = pack_pair(parent, function);
	uint32_t index = GPOINTER_TO_UINT(g_hash_table_lookup(builder->children, key));

	if (!index) {
		struct call_node node = {
			.function = function,
			.parent = parent,
			.id = row_id(calltree_at(builder->tree, parent)->id,
				     function_id(builder->selection->labels, function)),
		};

		index = builder->tree->len;
		g_array_append_val(builder->tree, node);
		g_hash_table_insert(builder->children, key, GUINT_TO_POINTER(index));
	}
	return index;
}

/* Gives each marked stack a node, in order of id, which puts callers first. */
static void add_nodes(struct builder *builder)
{
	const struct profile *profile = builder->selection->profile;
	uint32_t *nodes = builder->nodes;

	for (uint32_t id = 1; id < profile->stacks->len; id++)
		if (nodes[id])
			nodes[id] = child_of(builder, nodes[stack_parent(profile, id)],
					     stack_frame(profile, id)->function);
}

static void add_values(struct builder *builder, uint32_t *places)
{
	const struct profile *profile = builder->selection->profile;
	GArray *tree = builder->tree;

	for_each_bucket(bucket, builder->selection) {
		uint32_t index = builder->nodes[bucket->labels.stack] ?:
					 child_of(builder, 0, bucket_function(profile, bucket));

		if (places)
			*places++ = index;
		calltree_at(tree, index)->self += bucket->value;
		tally_add(&calltree_at(tree, index)->total, bucket);
	}
	for (guint i = tree->len; --i;)
		tally_merge(&calltree_at(tree, calltree_at(tree, i)->parent)->total,
			    &calltree_at(tree, i)->total);
}

static int compare_idlest_first(const void *left, const void *right, void *data)
{
	const struct builder *builder = data;
	const struct call_node *a = calltree_at(builder->tree, *(const uint32_t *)left);
	const struct call_node *b = calltree_at(builder->tree, *(const uint32_t *)right);

	if (a->parent != b->parent)
		return a->parent < b->parent ? -1 : 1;
	if (a->total.value != b->total.value)
		return a->total.value < b->total.value ? -1 : 1;
	return strcmp(function_label(builder->selection->labels, b->function),
		      function_label(builder->selection->labels, a->function));
}

/*
 * Each node is linked in ahead of its siblings, so going from the idlest leaves the busiest first.
 */
static void link_children(struct builder *builder)
{
	GArray *tree = builder->tree;
	g_autofree uint32_t *order = g_new(uint32_t, tree->len);

	for (guint i = 0; i < tree->len; i++)
		order[i] = i;
	g_qsort_with_data(order + 1, (int)tree->len - 1, sizeof(*order), compare_idlest_first,
			  builder);
	for (guint i = 1; i < tree->len; i++) {
		struct call_node *node = calltree_at(tree, order[i]);

		node->sibling = calltree_at(tree, node->parent)->child;
		calltree_at(tree, node->parent)->child = order[i];
	}
}

GArray *calltree_new_placing(const struct selection *selection, uint32_t *places)
{
	g_autofree uint32_t *nodes = selection_mark_stacks(selection);
	g_autoptr(GHashTable) children = g_hash_table_new(hash_packed_pair, NULL);
	GArray *tree = g_array_new(FALSE, FALSE, sizeof(struct call_node));
	struct builder builder = { selection, tree, children, nodes };

	g_array_append_vals(tree, &(struct call_node){ .function = NO_FUNCTION }, 1);
	add_nodes(&builder);
	add_values(&builder, places);
	link_children(&builder);
	return tree;
}

GArray *calltree_new(const struct selection *selection)
{
	return calltree_new_placing(selection, NULL);
}

uint32_t calltree_next(const GArray *tree, uint32_t at, bool descend, uint32_t *depth)
{
	if (descend && calltree_at(tree, at)->child) {
		++*depth;
		return calltree_at(tree, at)->child;
	}
	for (; at && !calltree_at(tree, at)->sibling; --*depth)
		at = calltree_at(tree, at)->parent;
	return calltree_at(tree, at)->sibling;
}
