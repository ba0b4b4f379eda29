/* SPDX-License-Identifier: GPL-2.0-only */
/* A selection's stacks merged by function, for the tree view and flame graphs. */
#ifndef PROFILE_CALLTREE_H
#define PROFILE_CALLTREE_H

#include "profile/filter.h"

/* Node 0 is the root, which stands for all samples, so 0 also means "no such node". */
struct call_node {
	uint32_t function; /* NO_FUNCTION at the root */
	uint32_t parent;   /* lower than this node's index */
	uint32_t child;	   /* the busiest */
	uint32_t sibling;  /* the next busiest */
	uint64_t id;	   /* the same for the same path in every selection and profile */
	uint64_t self;
	struct tally total;
};

/* Returns an array of struct call_node. */
GArray *calltree_new(const struct selection *selection);
/* The same, and gives @places the node of each of the selection's buckets in turn. */
GArray *calltree_new_placing(const struct selection *selection, uint32_t *places);

/*
 * The node after @at in depth-first order, or 0 after the last. Skips the children of @at unless
 * @descend, and updates @depth.
 */
uint32_t calltree_next(const GArray *tree, uint32_t at, bool descend, uint32_t *depth);

#define calltree_at(tree, index) (&g_array_index(tree, struct call_node, index))

#endif
