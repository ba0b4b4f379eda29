/* SPDX-License-Identifier: GPL-2.0-only */
/* One object of a heap: its size as the VM counts it, and the objects that it keeps alive. */
#ifndef RUNTIME_LUAJIT_HEAP_OBJECT_H
#define RUNTIME_LUAJIT_HEAP_OBJECT_H

#include "runtime/luajit/heap/state.h"

#define LJ_ANY_TYPE LJ_NIL
#define LJ_HEADER_MAX 128

struct lj_object {
	uint64_t address, bytes;
	uint64_t next; /* on the collector's list that it is on */
	enum lj_type type;
	bool is_fixed; /* the collector never frees it */
	bool is_buffer;
	uint8_t header[LJ_HEADER_MAX + 8];
};

enum lj_edge_kind {
	LJ_EDGE_ELEMENT, /* its key is the index */
	LJ_EDGE_FIELD,	 /* its key is the key, as a value */
	LJ_EDGE_KEY,
	LJ_EDGE_METATABLE,
	LJ_EDGE_ENVIRONMENT,
	LJ_EDGE_UPVALUE,  /* its key is the index */
	LJ_EDGE_CONTENTS, /* of an upvalue or a buffer */
	LJ_EDGE_PROTO,
	LJ_EDGE_CONSTANT,
	LJ_EDGE_SLOT, /* of a stack; its key is the index */
};

struct lj_edge {
	uint64_t object, key;
	enum lj_type type; /* what the object should be */
	enum lj_edge_kind kind;
};

/* The call may not use the heap's window. */
struct lj_edge_visitor {
	void (*visit)(void *client, const struct lj_edge *edge);
	void *client;
};

/* False if there is no object of that type there. */
bool lj_object_read(struct lj_heap *heap, uint64_t address, enum lj_type type,
		    struct lj_object *object);

/* Visits its strong references. False if some could not be read. */
bool lj_object_edges(struct lj_heap *heap, const struct lj_object *object,
		     const struct lj_edge_visitor *visitor);

/* Whether a table has been resized since it was read. If so, the next read of it is fresh. */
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

#endif
