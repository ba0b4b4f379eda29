/* SPDX-License-Identifier: GPL-2.0-only */
/* How a heap differs from an earlier census of it. */
#ifndef PROFILE_HEAP_GROWTH_H
#define PROFILE_HEAP_GROWTH_H

#include "profile/heap.h"

/*
 * Sets the growth of the heap's types and holders, adds those that have gone, with no bytes, and
 * puts first what grew the most. The heap takes over @earlier.
 */
void heap_compare(struct heap *heap, struct heap *earlier);

/* Whether both censuses are of the same VMs, by pid and address. */
bool heap_same_vms(const struct heap *heap, const struct heap *other);

#endif
