// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names a function that has no source from what is left of its chunk.
 *
 * The chunk's other functions are found from those that tables hold and those on the stack, through
 * their upvalues and the prototypes inside them. One of them may enclose the function, or have it as
 * an upvalue, whose name is that of the author's local variable. Failing that, the function takes
 * the key of the field that holds it.
 */
#include "runtime/luajit/names/names.h"

#include "runtime/luajit/builtins/holders.h"

#include <string.h>

#define SIBLINGS_MAX 1024 /* closures, and likewise prototypes */
#define READS_MAX 32768	  /* of upvalues and instructions' constants */

struct family {
	const struct lj_view *lua;
	struct lj_proto *sought;
	GArray *closures;
	GPtrArray *protos;
	GHashTable *seen;  /* closures and prototypes, by address */
	GHashTable *inner; /* the addresses of prototypes whose parents are among these */
	int reads_left;
};

static bool is_of_chunk(const struct family *family, uint64_t proto)
{
	return proto &&
	       lj_read_ref(family->lua, proto + LJ_PROTO_CHUNK_NAME(family->lua->layout)) ==
		       family->sought->is.chunk_name;
}

static void add_proto(struct family *family, uint64_t address)
{
	struct lj_proto *proto;

	if (family->protos->len == SIBLINGS_MAX || !is_of_chunk(family, address) ||
	    !g_hash_table_add(family->seen, GSIZE_TO_POINTER(address)))
		return;
	proto = lj_proto_at(family->lua, address);
	if (proto)
		g_ptr_array_add(family->protos, proto);
}

static void add_closure(struct family *family, uint64_t closure)
{
	uint64_t proto = closure ? lj_closure(family->lua, closure).proto : 0;

	if (family->closures->len == SIBLINGS_MAX || !is_of_chunk(family, proto) ||
	    !g_hash_table_add(family->seen, GSIZE_TO_POINTER(closure)))
		return;
	g_array_append_val(family->closures, closure);
	add_proto(family, proto);
}

static uint32_t count_upvalues(const struct lj_view *lua, uint64_t closure)
{
	return memory_number(lua->memory, closure + LJ_FUNCTION_UPVALUE_COUNT(lua->layout), 1);
}

static uint64_t closure_in_upvalue(const struct lj_view *lua, uint64_t closure, uint32_t index)
{
	return lj_value_as(lua->layout, lj_upvalue(lua, closure, index), LJ_FUNCTION);
}

static void follow_upvalues(struct family *family)
{
	for (guint i = 0; i < family->closures->len; i++) {
		uint64_t closure = g_array_index(family->closures, uint64_t, i);
		uint32_t count = count_upvalues(family->lua, closure);

		for (uint32_t index = 0; index < count && --family->reads_left > 0; index++)
			add_closure(family, closure_in_upvalue(family->lua, closure, index));
	}
}

static void follow_children(struct family *family)
{
	for (guint i = 0; i < family->protos->len; i++) {
		const struct lj_proto *parent = family->protos->pdata[i];

		for (uint32_t at = 1; parent->bytes && at < parent->is.instructions; at++) {
			uint64_t child = lj_proto_created_at(family->lua, parent, at);

			if (!child)
				continue;
			if (child == family->sought->address)
				return lj_name_from_parent(family->lua, family->sought, parent);
			if (--family->reads_left <= 0)
				return;
			g_hash_table_add(family->inner, GSIZE_TO_POINTER(child));
			add_proto(family, child);
		}
	}
}

/*
 * An inner function's upvalue may be a parameter of the function around it, so those are left out.
 * Of several names, the first in the alphabet is taken, which is the same in every run.
 */
static void name_from_upvalues(const struct family *family)
{
	const struct lj_view *lua = family->lua;
	int reads_left = READS_MAX;
	const char *best = NULL;

	for_each_item(const uint64_t, closure, family->closures) {
		const struct lj_proto *sibling = lj_proto_at(lua, lj_closure(lua, *closure).proto);
		const char *name;

		if (!sibling ||
		    g_hash_table_contains(family->inner, GSIZE_TO_POINTER(sibling->address)))
			continue;
		for (uint32_t i = 0; (name = lj_upvalue_name(sibling, i)) && --reads_left > 0;
		     i++) {
			uint64_t held = closure_in_upvalue(lua, *closure, i);

			if (*name && held &&
			    lj_closure(lua, held).proto == family->sought->address &&
			    (!best || strcmp(name, best) < 0))
				best = name;
		}
	}
	if (best)
		lj_proto_set_name(family->sought, best, LJ_NAME_UPVALUE);
}

/* A factory's function has several closures under different keys. Its source gives it none. */
static bool is_product(const struct lj_view *lua, const GArray *fields,
		       const struct lj_proto *proto)
{
	bool has_closures = false, has_keys = false;
	const struct lj_field *first = NULL;

	for_each_item(const struct lj_field, field, fields) {
		if (lj_closure(lua, field->closure).proto != proto->address)
			continue;
		first = first ?: field;
		has_closures |= field->closure != first->closure;
		has_keys |= field->key != first->key;
	}
	return has_closures && has_keys;
}

static void name_from_family(const struct lj_stack *stack, struct lj_proto *proto,
			     const GArray *fields)
{
	g_autoptr(GArray) closures = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_autoptr(GPtrArray) protos = g_ptr_array_new();
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) inner = g_hash_table_new(NULL, NULL);
	struct family family = { stack->lua, proto, closures, protos, seen, inner, READS_MAX };

	for (unsigned int i = 0; i < stack->count; i++) {
		if (!stack->frames[i].proto)
			continue;
		add_proto(&family, stack->frames[i].proto->address);
		add_closure(&family, stack->frames[i].raw.function);
	}
	for_each_item(const struct lj_field, field, fields)
		add_closure(&family, field->closure);
	follow_upvalues(&family);
	follow_children(&family);
	if (proto->function.name_rank < LJ_NAME_UPVALUE)
		name_from_upvalues(&family);
}

void lj_name_from_siblings(const struct lj_stack *stack, struct lj_proto *proto)
{
	const struct lj_view *lua = stack->lua;
	struct lj_holder holder;
	enum lj_holding holding = lj_holder_of_proto(lua, stack->vm, proto->address, &holder);
	g_autoptr(GArray) fields = lj_fields_of_chunk(lua, stack->vm, proto->is.chunk_name);

	name_from_family(stack, proto, fields);
	if (holding == LJ_HELD)
		lj_proto_set_name(proto, is_product(lua, fields, proto) ? NULL : holder.key,
				  LJ_NAME_FIELD);
}
