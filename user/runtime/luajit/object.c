// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/luajit.h"

#include <string.h>

#define INHERITANCE_MAX 8 /* __index tables followed */

uint64_t lj_read_ref(const struct lj_view *lua, uint64_t address)
{
	return memory_number(lua->memory, address, LJ_REF_SIZE(lua->layout));
}

bool lj_is(const struct lj_view *lua, uint64_t object, enum lj_type type)
{
	return object && object % 4 == 0 &&
	       memory_number(lua->memory, object + LJ_OBJECT_TYPE(lua->layout), 1) == type;
}

double lj_value_number(const struct lj_layout *layout, uint64_t value)
{
	double number;

	/* This exact tag is LJ_TISNUM (lj_obj.h), an integer of a build with LJ_DUALNUM. */
	if (lj_value_type(layout, value) == LJ_NUMBER)
		return (int32_t)value;
	memcpy(&number, &value, sizeof(number));
	return number;
}

char *lj_string(const struct lj_view *lua, uint64_t string, size_t limit)
{
	g_autofree char *text = NULL;
	size_t length, size;

	if (!lj_is(lua, string, LJ_STRING))
		return NULL;
	length = memory_number(lua->memory, string + lua->layout->string_length, 4);
	size = MIN(length, limit);
	text = g_malloc(size + 1);
	if (!memory_read(lua->memory, text, string + lua->layout->string_data, size + 1))
		return NULL;
	/* lj_str.c ends each string with a zero byte, so without one this is not a live string. */
	if (size == length && text[size])
		return NULL;
	text[size] = '\0';
	for (char *zero = text; (zero = memchr(zero, '\0', text + size - zero));)
		*zero = ' ';
	return g_steal_pointer(&text);
}

/* GCtab.node has GCtab.hmask + 1 entries. Hash functions vary, so lookups search them all. */
GArray *lj_table_nodes(const struct lj_view *lua, uint64_t table)
{
	GArray *nodes = g_array_new(FALSE, FALSE, sizeof(struct lj_node));
	uint64_t count;

	if (!lj_is(lua, table, LJ_TABLE))
		return nodes;
	count = memory_number(lua->memory, table + LJ_TABLE_HASH_MASK(lua->layout), 4) + 1;
	if (count > LJ_TABLE_NODES_MAX)
		return nodes;
	g_array_set_size(nodes, count);
	if (!memory_read(lua->memory, nodes->data,
			 lj_read_ref(lua, table + LJ_TABLE_NODES(lua->layout)),
			 count * sizeof(struct lj_node)))
		g_array_set_size(nodes, 0);
	return nodes;
}

guint lj_table_hash(const struct lj_view *lua, uint64_t table)
{
	g_autoptr(GArray) nodes = lj_table_nodes(lua, table);
	g_autoptr(GBytes) bytes =
		g_bytes_new_static(nodes->data, nodes->len * sizeof(struct lj_node));

	return g_bytes_hash(bytes);
}

uint64_t lj_table_field(const struct lj_view *lua, uint64_t table, const char *key)
{
	g_autoptr(GArray) nodes = lj_table_nodes(lua, table);

	for_each_item(const struct lj_node, node, nodes) {
		if (lj_value_type(lua->layout, node->value) != LJ_NIL &&
		    lj_string_is(lua->memory, lua->layout,
				 lj_value_as(lua->layout, node->key, LJ_STRING), key, strlen(key)))
			return node->value;
	}
	return LJ_NIL_VALUE;
}

uint64_t lj_table_get(const struct lj_view *lua, uint64_t table, uint64_t string)
{
	g_autoptr(GArray) nodes = lj_table_nodes(lua, table);

	for (guint i = 0; string && i < nodes->len; i++) {
		const struct lj_node *node = &g_array_index(nodes, struct lj_node, i);

		if (lj_value_as(lua->layout, node->key, LJ_STRING) == string)
			return node->value;
	}
	return LJ_NIL_VALUE;
}

uint64_t lj_table_index(const struct lj_view *lua, uint64_t table, uint64_t key)
{
	for (int depth = 0; table && depth < INHERITANCE_MAX; depth++) {
		uint64_t value = lj_table_get(lua, table, key);
		uint64_t metatable = lj_read_ref(lua, table + LJ_TABLE_METATABLE(lua->layout));

		if (lj_value_type(lua->layout, value) != LJ_NIL)
			return value;
		table = lj_table_object(lua, metatable, "__index", LJ_TABLE);
	}
	return LJ_NIL_VALUE;
}

uint64_t lj_table_object(const struct lj_view *lua, uint64_t table, const char *key,
			 enum lj_type type)
{
	return lj_value_as(lua->layout, lj_table_field(lua, table, key), type);
}

/* GCfuncL.uvptr[index]->v (lj_obj.h). */
uint64_t lj_upvalue(const struct lj_view *lua, uint64_t closure, uint32_t index)
{
	const struct lj_layout *layout = lua->layout;
	uint64_t object = lj_read_ref(lua, closure + LJ_FUNCTION_UPVALUES(layout) +
						   (uint64_t)LJ_REF_SIZE(layout) * index);
	uint64_t value;

	if (!lj_is(lua, closure, LJ_FUNCTION) || !lj_is(lua, object, LJ_UPVALUE) ||
	    !memory_read(lua->memory, &value, lj_read_ref(lua, object + LJ_UPVALUE_POINTER(layout)),
			 sizeof(value)))
		return LJ_NIL_VALUE;
	return value;
}

/* GCfuncC.upvalue[index] (lj_obj.h). */
uint64_t lj_c_upvalue(const struct memory_view *memory, const struct lj_layout *layout,
		      uint64_t closure, uint64_t index, enum lj_type type)
{
	uint64_t slot = closure + LJ_FUNCTION_C_UPVALUES(layout) + LJ_SLOT_SIZE * index;

	if (index >= memory_number(memory, closure + LJ_FUNCTION_UPVALUE_COUNT(layout), 1))
		return 0;
	return lj_value_as(layout, memory_number(memory, slot, LJ_SLOT_SIZE), type);
}

struct lj_frame lj_closure(const struct lj_view *lua, uint64_t function)
{
	struct lj_frame frame = { .function = function };

	lj_read_function(lua->memory, lua->layout, &frame);
	return frame;
}
