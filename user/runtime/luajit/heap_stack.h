/* SPDX-License-Identifier: GPL-2.0-only */
/* What a coroutine's stack keeps alive, and in which variables. */
#ifndef LUAJIT_HEAP_STACK_H
#define LUAJIT_HEAP_STACK_H

#include "runtime/luajit/heap_object.h"

/* Where a slot lies. */
struct lua_slot_place {
	uint64_t function; /* the closure of its frame */
	uint64_t pc;	   /* just past that frame's instruction; may be 0, or another's */
	long index;	   /* from the frame's base; the function itself has a negative one */
	bool is_vararg;
};

bool lua_thread_edges(struct lua_heap *heap, const struct lua_object *thread,
		      const struct lua_edge_visitor *visitor);

/* False if the slot is in no frame that can be found. */
bool lua_thread_place(struct lua_heap *heap, const struct lua_object *thread, uint64_t slot,
		      struct lua_slot_place *place);

#endif
