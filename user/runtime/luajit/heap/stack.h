/* SPDX-License-Identifier: GPL-2.0-only */
/* What a coroutine's stack keeps alive, and in which variables. */
#ifndef RUNTIME_LUAJIT_HEAP_STACK_H
#define RUNTIME_LUAJIT_HEAP_STACK_H

#include "runtime/luajit/heap/object.h"

/* Where a slot lies. */
struct lj_slot_place {
	uint64_t function; /* the closure of its frame */
	uint64_t pc;	   /* just past that frame's instruction; may be 0, or another's */
	long index;	   /* from the frame's base; the function itself has a negative one */
	bool is_vararg;
};

bool lj_thread_edges(struct lj_heap *heap, const struct lj_object *thread,
		     const struct lj_edge_visitor *visitor);

/* False if the slot is in no frame that can be found. */
bool lj_thread_place(struct lj_heap *heap, const struct lj_object *thread, uint64_t slot,
		     struct lj_slot_place *place);

#endif
