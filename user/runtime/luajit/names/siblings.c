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

struct lj_family {
	const struct lj_view *lua;
	uint64_t chunk_name;
	GArray *fields; /* of struct lj_field */
	GArray *closures;
	GPtrArray *protos;
	GHashTable *seen;	   /* closures and prototypes, by address */
	GHashTable *parents;	   /* by the address of a prototype, if its parent is among these */
	GHashTable *upvalue_names; /* by the same; NULL until one is wanted */
	int reads_left;
};

static bool is_of_chunk(const struct lj_family *family, uint64_t proto)
{
	return proto &&
	       lj_read_ref(family->lua, proto + LJ_PROTO_CHUNK_NAME(family->lua->layout)) ==
		       family->chunk_name;
}

static void add_proto(struct lj_family *family, uint64_t address)
{
	struct lj_proto *proto;

	if (family->protos->len == SIBLINGS_MAX || !is_of_chunk(family, address) ||
	    !g_hash_table_add(family->seen, GSIZE_TO_POINTER(address)))
		return;
	proto = lj_proto_at(family->lua, address);
	if (proto)
		g_ptr_array_add(family->protos, proto);
}

static void add_closure(struct lj_family *family, uint64_t closure)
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

static void follow_upvalues(struct lj_family *family)
{
	for (guint i = 0; i < family->closures->len; i++) {
		uint64_t closure = g_array_index(family->closures, uint64_t, i);
		uint32_t count = count_upvalues(family->lua, closure);

		for (uint32_t index = 0; index < count && --family->reads_left > 0; index++)
			add_closure(family, closure_in_upvalue(family->lua, closure, index));
	}
}

static void follow_children(struct lj_family *family)
{
	for (guint i = 0; i < family->protos->len; i++) {
		struct lj_proto *parent = family->protos->pdata[i];

		for (uint32_t at = 1; parent->bytes && at < parent->is.instructions; at++) {
			uint64_t child = lj_proto_created_at(family->lua, parent, at);

			if (!child)
				continue;
			if (--family->reads_left <= 0)
				return;
			g_hash_table_insert(family->parents, GSIZE_TO_POINTER(child), parent);
			add_proto(family, child);
		}
	}
}

/*
 * An inner function's upvalue may be a parameter of the function around it, so those are left out.
 * Of several names, the first in the alphabet is taken, which is the same in every run.
 */
static void find_upvalue_names(struct lj_family *family)
{
	const struct lj_view *lua = family->lua;
	int reads_left = READS_MAX;

	family->upvalue_names = g_hash_table_new(NULL, NULL);
	for_each_item(const uint64_t, closure, family->closures) {
		const struct lj_proto *sibling = lj_proto_at(lua, lj_closure(lua, *closure).proto);
		const char *name;

		if (!sibling ||
		    g_hash_table_contains(family->parents, GSIZE_TO_POINTER(sibling->address)))
			continue;
		for (uint32_t i = 0; (name = lj_upvalue_name(sibling, i)) && --reads_left > 0;
		     i++) {
			uint64_t held = closure_in_upvalue(lua, *closure, i);
			void *proto = GSIZE_TO_POINTER(held ? lj_closure(lua, held).proto : 0);
			const char *best = g_hash_table_lookup(family->upvalue_names, proto);

			if (*name && proto && (!best || strcmp(name, best) < 0))
				g_hash_table_insert(family->upvalue_names, proto, (char *)name);
		}
	}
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

static struct lj_family *family_new(const struct lj_stack *stack, uint64_t chunk_name)
{
	struct lj_family *family = g_new(struct lj_family, 1);

	*family = (struct lj_family){
		.lua = stack->lua,
		.chunk_name = chunk_name,
		.fields = lj_fields_of_chunk(stack->lua, stack->vm, chunk_name),
		.closures = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
		.protos = g_ptr_array_new(),
		.seen = g_hash_table_new(NULL, NULL),
		.parents = g_hash_table_new(NULL, NULL),
		.reads_left = READS_MAX,
	};
	for (unsigned int i = 0; i < stack->count; i++) {
		if (!stack->frames[i].proto)
			continue;
		add_proto(family, stack->frames[i].proto->address);
		add_closure(family, stack->frames[i].raw.function);
	}
	for_each_item(const struct lj_field, field, family->fields)
		add_closure(family, field->closure);
	follow_upvalues(family);
	follow_children(family);
	return family;
}

void lj_family_free(struct lj_family *family)
{
	g_array_unref(family->fields);
	g_array_unref(family->closures);
	g_ptr_array_unref(family->protos);
	g_hash_table_unref(family->seen);
	g_hash_table_unref(family->parents);
	g_clear_pointer(&family->upvalue_names, g_hash_table_unref);
	g_free(family);
}

static void name_from_family(struct lj_family *family, struct lj_proto *proto)
{
	void *address = GSIZE_TO_POINTER(proto->address);
	const struct lj_proto *parent = g_hash_table_lookup(family->parents, address);
	const char *name;

	if (parent)
		lj_name_from_parent(family->lua, proto, parent);
	if (proto->function.name_rank >= LJ_NAME_UPVALUE)
		return;
	if (!family->upvalue_names)
		find_upvalue_names(family);
	name = g_hash_table_lookup(family->upvalue_names, address);
	if (name)
		lj_proto_set_name(proto, name, LJ_NAME_UPVALUE);
}

void lj_name_from_siblings(const struct lj_stack *stack, struct lj_proto *proto,
			   struct lj_family **kept)
{
	const struct lj_view *lua = stack->lua;
	struct lj_holder holder;
	enum lj_holding holding = lj_holder_of_proto(lua, stack->vm, proto->address, &holder);

	if (*kept && (*kept)->chunk_name != proto->is.chunk_name)
		g_clear_pointer(kept, lj_family_free);
	if (!*kept)
		*kept = family_new(stack, proto->is.chunk_name);
	name_from_family(*kept, proto);
	if (holding == LJ_HELD && proto->function.name_rank < LJ_NAME_FIELD)
		lj_proto_set_name(proto,
				  is_product(lua, (*kept)->fields, proto) ? NULL : holder.key,
				  LJ_NAME_FIELD);
}
