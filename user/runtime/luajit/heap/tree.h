/* SPDX-License-Identifier: GPL-2.0-only */
/* Live objects, each under the one through which it was first reached, and where their bytes gather. */
#ifndef RUNTIME_LUAJIT_HEAP_TREE_H
#define RUNTIME_LUAJIT_HEAP_TREE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define TREE_PARENT_BITS 28
#define TREE_BYTES_BITS 36
#define TREE_ROOT ((1U << TREE_PARENT_BITS) - 1) /* as a parent; also the most nodes */
#define TREE_BYTES_MAX ((1ULL << TREE_BYTES_BITS) - 1)

/* How a parent refers to a node. Any other label is a hash of the name that it uses. */
enum {
	LABEL_NONE,    /* the node is a mere part of its parent */
	LABEL_ELEMENT, /* one of a collection */
	LABEL_NAMED,
};

/* Smaller than any object together with a reference to it. */
struct tree_node {
	uint64_t eighth : 44; /* of its address */
	uint64_t type : 4;
	uint64_t label : 16;
	uint64_t parent : TREE_PARENT_BITS; /* it comes before its children */
	uint64_t bytes : TREE_BYTES_BITS;
};

struct tree {
	struct tree_node *nodes;
	uint32_t count, room;
};

struct tree_holder {
	uint32_t node;
	uint64_t bytes, objects;
};

/* False if there is no room for it. */
bool tree_add(struct tree *tree, struct tree_node node);
void tree_clear(struct tree *tree);

/* Puts the nodes from @first on, which have no children yet, in the order of their addresses. */
void tree_sort(struct tree *tree, uint32_t first);

/* An array of the @limit largest struct tree_holder. It uses up the nodes' bytes. */
GArray *tree_holders(struct tree *tree, unsigned int limit);

static inline uint64_t tree_address(const struct tree_node *node)
{
	return (uint64_t)node->eighth * 8;
}

static inline uint16_t tree_label(uint64_t name)
{
	return MAX((name + 1) * 0x9e3779b97f4a7c15 >> 48, LABEL_NAMED);
}

#endif
