/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The census of a LuaJIT heap. census.c has the algorithm and is the place to start. It uses
 * state.c to read global_State, object.c for the size of an object, edges.c and stack.c for its
 * references, holders.c to choose the objects that are listed, and path.c to name them.
 */
#ifndef RUNTIME_LUAJIT_HEAP_HEAP_H
#define RUNTIME_LUAJIT_HEAP_HEAP_H

#include "process/memory.h"
#include "profile/heap/heap.h"
#include "runtime/luajit/heap/shape.h"
#include "runtime/luajit/heap/tree.h"
#include "runtime/luajit/luajit.h"

#include <vmtop/luajit/frame.h>

/* Takes the census of the process's VM number @index. It fills in @vm and adds to @heap. */
bool luajit_take_heap(struct process *process, unsigned int index, struct heap *heap,
		      struct heap_vm *vm, GError **error);

/* One VM's heap, open for reading. The 16-bit fields are offsets in its global_State. */
struct lj_heap {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	const struct lj_layout *layout;
	struct window *window;
	uint64_t global, main_thread;
	uint16_t objects;     /* gc.root */
	uint16_t finalizable; /* gc.mmudata */
	uint16_t strings;     /* str.tab, which is strhash in older builds */
	uint16_t roots;	      /* gcroot[] */
	uint64_t mode_name;   /* the address of the string "__mode" */

	uint32_t *c_sizes;	    /* a cache by CTypeID: the size plus one, or 0 if unread */
	GHashTable *weak_modes;	    /* a cache by metatable: what its __mode makes weak */
	unsigned int snapshot_size; /* sizeof(SnapShot), or 0 until a trace has been read */
	uint64_t slots_read;	    /* how many references were examined, to bound the work */
};

struct lj_root {
	const char *name;
	uint64_t object;
	enum lj_type type;
};

/* Call lj_heap_close() afterwards, even if this fails. */
bool lj_heap_open(struct lj_heap *heap, const struct lj_view *lua, const struct lj_vm *vm,
		  GError **error);
void lj_heap_close(struct lj_heap *heap);

/* Reads gc.total, bypassing the window. Returns false if the VM has been closed. */
bool lj_heap_total(const struct lj_heap *heap, uint64_t *total);

/* Returns an array of struct lj_root. Those that give the most readable paths come first. */
GArray *lj_heap_roots(struct lj_heap *heap);

/* Measures the memory that gc.total includes but that belongs to no object. */
#define LJ_OVERHEADS 5
void lj_heap_overheads(struct lj_heap *heap, struct heap_type parts[LJ_OVERHEADS]);

/* Returns the length of the string table, an array of GCRef, or 0, and stores its address in @array. */
uint64_t lj_heap_string_chains(struct lj_heap *heap, uint64_t *array);

/* Finds the size of a cdata's payload from its CTypeID. Returns false if there is no such type. */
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

#define LJ_ANY_TYPE LJ_NIL /* no object has this type: take the one in its header */
#define LJ_HEADER_MAX 128  /* the most that is copied of any object */

struct lj_object {
	uint64_t address;
	uint64_t bytes; /* what it adds to gc.total, with the arrays that it owns */
	uint64_t next;	/* GChead.nextgc */
	enum lj_type type;
	bool is_fixed;			   /* the collector never frees it */
	bool is_buffer;			   /* it is the userdata of a string.buffer */
	uint8_t header[LJ_HEADER_MAX + 8]; /* the extra bytes let lj_load() read the last field */
};

/* How one object refers to another, and what that makes lj_edge.key, which is otherwise 0. */
enum lj_edge_kind {
	LJ_EDGE_ELEMENT, /* a value in a table's array part; the key is its index */
	LJ_EDGE_FIELD,	 /* a value in a table's hash part; the key is the TValue of its key */
	LJ_EDGE_KEY,	 /* a key in a table's hash part */
	LJ_EDGE_METATABLE,
	LJ_EDGE_ENVIRONMENT,
	LJ_EDGE_UPVALUE,  /* the key is its index */
	LJ_EDGE_CONTENTS, /* the value in a GCupval, or the object whose bytes a buffer shares */
	LJ_EDGE_PROTO,
	LJ_EDGE_CONSTANT,
	LJ_EDGE_SLOT, /* of a coroutine's stack; the key is its index */
};

struct lj_edge {
	uint64_t object, key;
	enum lj_type type; /* what the object should be */
	enum lj_edge_kind kind;
};

/* visit() must not read through the heap's window: its caller holds a pointer into that. */
struct lj_edge_visitor {
	void (*visit)(void *client, const struct lj_edge *edge);
	void *client;
};

/* Returns false if there is no plausible object of that type at the address. */
bool lj_object_read(struct lj_heap *heap, uint64_t address, enum lj_type type,
		    struct lj_object *object);

/* Visits the object's strong references. Returns false if some could not be read. */
bool lj_object_edges(struct lj_heap *heap, const struct lj_object *object,
		     const struct lj_edge_visitor *visitor);

/*
 * Whether @object is a table that has been resized since it was read. If so, the window drops its
 * copy of the table, so that the caller can read it again.
 */
bool lj_object_has_moved(struct lj_heap *heap, const struct lj_object *object);

static inline uint64_t lj_object_ref(const struct lj_heap *heap, const struct lj_object *object,
				     size_t offset)
{
	return lj_ref(heap->layout, lj_load(object->header + offset));
}

static inline uint32_t lj_object_number(const struct lj_object *object, size_t offset)
{
	return lj_load(object->header + offset);
}

static inline void lj_visit_ref(const struct lj_edge_visitor *visitor, uint64_t object,
				enum lj_type type, enum lj_edge_kind kind, uint64_t key)
{
	if (object)
		visitor->visit(visitor->client, &(struct lj_edge){ object, key, type, kind });
}

static inline void lj_visit_value(const struct lj_heap *heap, const struct lj_edge_visitor *visitor,
				  uint64_t value, enum lj_edge_kind kind, uint64_t key)
{
	uint32_t type = lj_value_type(heap->layout, value);

	if (type >= LJ_STRING && type <= LJ_USERDATA)
		lj_visit_ref(visitor, lj_value_object(heap->layout, value), type, kind, key);
}

/* The frame that a stack slot belongs to. */
struct lj_slot_place {
	uint64_t function; /* the frame's GCfunc */
	uint64_t pc;	/* just past its current instruction; in the top frame, maybe 0 or stale */
	long index;	/* of the slot, from the frame's base; negative for the function's slot */
	bool is_vararg; /* the slot holds an argument of a vararg function, not a local variable */
};

bool lj_thread_edges(struct lj_heap *heap, const struct lj_object *thread,
		     const struct lj_edge_visitor *visitor);

/* Returns false if the slot is in no frame that can be found. */
bool lj_thread_place(struct lj_heap *heap, const struct lj_object *thread, uint64_t slot,
		     struct lj_slot_place *place);

/*
 * Returns the path of each struct tree_holder in @holders, in the same order. The tree's first
 * nodes must be the @roots. Free the result with g_strfreev().
 */
char **lj_heap_paths(struct lj_heap *heap, const struct tree *tree, const GArray *roots,
		     const GArray *holders);

/* The name under which a census lists a type. */
const char *lj_type_name(enum lj_type type);

/* Two sets of object addresses, kept in vmtop's memory at one bit each for 8 bytes of heap. */

enum mark {
	MARK_SEEN,   /* counted, or waiting in the tree to be counted */
	MARK_LISTED, /* the head of a collector's list, or a counted object's nextgc */
	MARKS
};

enum mark_result {
	MARK_NEW,
	MARK_OLD,
	MARK_REFUSED, /* the address is misaligned or not mapped */
};

struct marks *marks_new(const struct process *process);
void marks_free(struct marks *marks);

enum mark_result marks_set(struct marks *marks, uint64_t address, enum mark mark);
bool marks_has(struct marks *marks, uint64_t address, enum mark mark);

/*
 * Calls @visit for each address that is listed but not seen, in ascending order, until it returns
 * false. Addresses that @visit lists may be left for the next sweep. Returns whether another sweep
 * is needed: this one visited something, and was not stopped.
 */
bool marks_sweep(struct marks *marks, bool (*visit)(void *client, uint64_t address), void *client);

#endif
