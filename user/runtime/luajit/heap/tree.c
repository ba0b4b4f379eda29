// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/heap/tree.h"

#include <string.h>

#define DIGIT_BITS 8
#define DIGITS (1 << DIGIT_BITS)
#define FEW_NODES 48

bool tree_add(struct tree *tree, struct tree_node node)
{
	if (G_UNLIKELY(tree->count == tree->capacity)) {
		uint32_t capacity = MIN(tree->capacity + tree->capacity / 2 + 4096, TREE_ROOT);
		struct tree_node *nodes = g_try_renew(struct tree_node, tree->nodes, capacity);

		if (!nodes)
			return false;
		tree->nodes = nodes;
		tree->capacity = capacity;
	}
	if (tree->count == TREE_ROOT)
		return false;
	tree->nodes[tree->count++] = node;
	return true;
}

static void insertion_sort(struct tree_node *nodes, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++) {
		struct tree_node node = nodes[i];
		uint32_t at = i;

		for (; at && nodes[at - 1].packed_address > node.packed_address; at--)
			nodes[at] = nodes[at - 1];
		nodes[at] = node;
	}
}

static unsigned int digit_of(const struct tree_node *node, uint64_t lowest, unsigned int shift)
{
	return ((uint64_t)node->packed_address - lowest) >> shift;
}

/*
 * An in-place radix sort from the most significant digit (American flag sort). qsort() would take
 * several times as long and need a second copy of what may be millions of nodes. A pass counts the
 * nodes for each value of the top 8 bits of their range of addresses, which gives each bucket its
 * place. It then moves every node into its bucket, carrying the displaced node on to its own, and
 * sorts the buckets in turn.
 */
void tree_sort(struct tree_node *nodes, uint32_t count)
{
	uint64_t lowest = UINT64_MAX, highest = 0;
	uint32_t next[DIGITS], end[DIGITS];
	unsigned int shift;
	bool sorted = true;

	if (count <= FEW_NODES)
		return insertion_sort(nodes, count);
	for (uint32_t i = 0; i < count; i++) {
		sorted &= nodes[i].packed_address >= highest;
		lowest = MIN(lowest, (uint64_t)nodes[i].packed_address);
		highest = MAX(highest, (uint64_t)nodes[i].packed_address);
	}
	if (sorted)
		return;
	shift = MAX(g_bit_storage(highest - lowest), DIGIT_BITS) - DIGIT_BITS;
	memset(end, 0, sizeof(end));
	for (uint32_t i = 0; i < count; i++)
		end[digit_of(&nodes[i], lowest, shift)]++;
	for (uint32_t digit = 0, at = 0; digit < DIGITS; digit++) {
		next[digit] = at;
		at += end[digit];
		end[digit] = at;
	}
	for (uint32_t digit = 0, first = 0; digit < DIGITS; first = end[digit++]) {
		while (next[digit] < end[digit]) {
			struct tree_node node = nodes[next[digit]];

			for (unsigned int bucket;
			     (bucket = digit_of(&node, lowest, shift)) != digit;) {
				struct tree_node displaced = nodes[next[bucket]];

				__builtin_prefetch(&nodes[next[bucket]] + 4);
				nodes[next[bucket]++] = node;
				node = displaced;
			}
			nodes[next[digit]++] = node;
		}
		tree_sort(nodes + first, end[digit] - first);
	}
}
