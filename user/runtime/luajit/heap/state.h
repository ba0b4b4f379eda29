/* SPDX-License-Identifier: GPL-2.0-only */
/* A VM's heap as its global state describes it: the collector's lists, the roots, the VM's own memory. */
#ifndef RUNTIME_LUAJIT_HEAP_STATE_H
#define RUNTIME_LUAJIT_HEAP_STATE_H

#include "process/window.h"
#include "runtime/luajit/heap/shape.h"
#include "runtime/luajit/luajit.h"

#include <vmtop/luajit/frame.h>

/* Offsets are from global_State, and were found in this very VM. */
struct lj_heap {
	const struct lj_view *lua;
	const struct lj_layout *layout;
	struct window *window;
	uint64_t global, main_thread;
	uint16_t objects, finalizable; /* the collector's two lists */
	uint16_t strings;	       /* the string table */
	uint16_t roots;		       /* which begin with the names of the metamethods */
	uint64_t c_types;	       /* the address of the FFI's state, or 0 */
	uint64_t mode_name;	       /* the string "__mode" */

	uint32_t *c_sizes;	    /* by type id, plus one; 0 until it is needed */
	GHashTable *weaknesses;	    /* by metatable, of those looked at lately */
	unsigned int snapshot_size; /* as the traces that were read have it */
	uint64_t slots_read;	    /* a measure of the work done */
};

struct lj_root {
	const char *name;
	uint64_t object;
	enum lj_type type;
};

/* Memory that the VM counts, and that is in no object. */
enum lj_overhead {
	LJ_OWN_STATE,
	LJ_OWN_STRING_TABLE,
	LJ_OWN_SCRATCH,
	LJ_OWN_C_TYPES,
	LJ_OWN_COMPILER,
	LJ_OVERHEADS
};

/* Needs closing even if it fails. */
bool lj_heap_open(struct lj_heap *heap, const struct lj_view *lua, uint64_t global, GError **error);
void lj_heap_close(struct lj_heap *heap);

/* The VM's own count of its bytes, at this instant. False once the VM has gone. */
bool lj_heap_total(const struct lj_heap *heap, uint64_t *total);

/* An array of struct lj_root, those first whose names say the most. */
GArray *lj_heap_roots(struct lj_heap *heap);

uint64_t lj_heap_overhead(struct lj_heap *heap, enum lj_overhead kind);

/* The VM's two arrays of references: each gives the length, and the address in @array. */
uint64_t lj_heap_string_chains(struct lj_heap *heap, uint64_t *array);
uint64_t lj_heap_traces(struct lj_heap *heap, uint64_t *array);

/* The size of a value of a C type; false if there is no such type. */
bool lj_heap_c_size(struct lj_heap *heap, uint16_t id, uint32_t *size);

static inline uint64_t lj_heap_ref(const struct lj_heap *heap, uint64_t address)
{
	return window_number(heap->window, address, LJ_REF_SIZE(heap->layout));
}

static inline bool lj_heap_is(const struct lj_heap *heap, uint64_t object, enum lj_type type)
{
	return object && object % 8 == 0 &&
	       window_number(heap->window, object + LJ_OBJECT_TYPE(heap->layout), 1) == type;
}

#endif
