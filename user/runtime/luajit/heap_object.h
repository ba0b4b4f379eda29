/* SPDX-License-Identifier: GPL-2.0-only */
/* One object of a heap: its size as the VM counts it, and the objects that it keeps alive. */
#ifndef LUAJIT_HEAP_OBJECT_H
#define LUAJIT_HEAP_OBJECT_H

#include "runtime/luajit/heap_state.h"

#define LUA_ANY_TYPE LUA_NIL
#define LUA_HEADER_MAX 128

struct lua_object {
	uint64_t address, bytes;
	uint64_t next; /* on the collector's list that it is on */
	enum lua_type type;
	bool is_fixed; /* the collector never frees it */
	bool is_buffer;
	uint8_t header[LUA_HEADER_MAX + 8];
};

enum lua_edge_kind {
	LUA_EDGE_ELEMENT, /* its key is the index */
	LUA_EDGE_FIELD,	  /* its key is the key, as a value */
	LUA_EDGE_KEY,
	LUA_EDGE_METATABLE,
	LUA_EDGE_ENVIRONMENT,
	LUA_EDGE_UPVALUE,  /* its key is the index */
	LUA_EDGE_CONTENTS, /* of an upvalue or a buffer */
	LUA_EDGE_PROTO,
	LUA_EDGE_CONSTANT,
	LUA_EDGE_SLOT, /* of a stack; its key is the index */
};

struct lua_edge {
	uint64_t object, key;
	enum lua_type type; /* what the object should be */
	enum lua_edge_kind kind;
};

/* The call may not use the heap's window. */
struct lua_edge_visitor {
	void (*visit)(void *client, const struct lua_edge *edge);
	void *client;
};

/* False if there is no object of that type there. */
bool lua_object_read(struct lua_heap *heap, uint64_t address, enum lua_type type,
		     struct lua_object *object);

/* Visits its strong references. False if some could not be read. */
bool lua_object_edges(struct lua_heap *heap, const struct lua_object *object,
		      const struct lua_edge_visitor *visitor);

/* Whether a table has been resized since it was read. If so, the next read of it is fresh. */
bool lua_object_has_moved(struct lua_heap *heap, const struct lua_object *object);

static inline uint64_t lua_object_ref(const struct lua_heap *heap, const struct lua_object *object,
				      size_t offset)
{
	return lua_ref(heap->layout, vmtop_load(object->header + offset));
}

static inline uint32_t lua_object_number(const struct lua_object *object, size_t offset)
{
	return vmtop_load(object->header + offset);
}

static inline void lua_visit_ref(const struct lua_edge_visitor *visitor, uint64_t object,
				 enum lua_type type, enum lua_edge_kind kind, uint64_t key)
{
	if (object)
		visitor->visit(visitor->client, &(struct lua_edge){ object, key, type, kind });
}

static inline void lua_visit_value(const struct lua_heap *heap,
				   const struct lua_edge_visitor *visitor, uint64_t value,
				   enum lua_edge_kind kind, uint64_t key)
{
	uint32_t type = lua_value_type(heap->layout, value);

	if (type >= LUA_STRING && type <= LUA_USERDATA)
		lua_visit_ref(visitor, lua_value_object(heap->layout, value), type, kind, key);
}

#endif
