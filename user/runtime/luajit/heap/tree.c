// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/heap/tree.h"

#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)
#define FEW_NODES 48

bool tree_add(struct tree *tree, struct tree_node node)
{
	if (G_UNLIKELY(tree->count == tree->room)) {
		uint32_t room = MIN(tree->room + tree->room / 2 + 4096, TREE_ROOT);
		struct tree_node *nodes = g_try_renew(struct tree_node, tree->nodes, room);

		if (!nodes)
			return false;
		tree->nodes = nodes;
		tree->room = room;
	}
	if (tree->count == TREE_ROOT)
		return false;
	tree->nodes[tree->count++] = node;
	return true;
}

void tree_clear(struct tree *tree)
{
	g_free(tree->nodes);
	*tree = (struct tree){};
}

static void sort_few(struct tree_node *nodes, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++) {
		struct tree_node node = nodes[i];
		uint32_t at = i;

		for (; at && nodes[at - 1].eighth > node.eighth; at--)
			nodes[at] = nodes[at - 1];
		nodes[at] = node;
	}
}

static unsigned int digit_of(const struct tree_node *node, uint64_t lowest, unsigned int shift)
{
	return ((uint64_t)node->eighth - lowest) >> shift;
}

/* A radix sort in place: qsort() would take several times as long, and a second copy. */
static void sort_nodes(struct tree_node *nodes, uint32_t count)
{
	uint64_t lowest = UINT64_MAX, highest = 0;
	uint32_t next[DIGITS], end[DIGITS] = {};
	unsigned int shift;
	bool sorted = true;

	for (uint32_t i = 0; i < count; i++) {
		sorted &= nodes[i].eighth >= highest;
		lowest = MIN(lowest, (uint64_t)nodes[i].eighth);
		highest = MAX(highest, (uint64_t)nodes[i].eighth);
	}
	if (sorted)
		return;
	shift = MAX(g_bit_storage(highest - lowest), DIGIT_BITS) - DIGIT_BITS;
	for (uint32_t i = 0; i < count; i++)
		end[digit_of(&nodes[i], lowest, shift)]++;
	for (uint32_t digit = 0, at = 0; digit < DIGITS; digit++) {
		next[digit] = at;
		end[digit] = at += end[digit];
	}
	for (uint32_t digit = 0, first = 0; digit < DIGITS; first = end[digit++]) {
		while (next[digit] < end[digit]) {
			struct tree_node node = nodes[next[digit]];

			for (unsigned int its; (its = digit_of(&node, lowest, shift)) != digit;) {
				struct tree_node displaced = nodes[next[its]];

				__builtin_prefetch(&nodes[next[its]] + 4);
				nodes[next[its]++] = node;
				node = displaced;
			}
			nodes[next[digit]++] = node;
		}
		(end[digit] - first > FEW_NODES ? sort_nodes : sort_few)(nodes + first,
									 end[digit] - first);
	}
}

void tree_sort(struct tree *tree, uint32_t first)
{
	uint32_t count = tree->count - first;

	if (count)
		(count > FEW_NODES ? sort_nodes : sort_few)(tree->nodes + first, count);
}
