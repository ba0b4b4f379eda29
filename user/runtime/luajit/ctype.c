// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/ctype.h"

#include "runtime/luajit/heap/shape.h"
#include "runtime/luajit/object.h"

#include <string.h>

/* Fields of CTState, in lj_ctype.h as all that follows is. Its pointers always have 8 bytes. */
#define STATE_TABLE 0	     /* tab */
#define STATE_COUNT 8	     /* top */
#define STATE_GLOBAL 24	     /* g */
#define STATE_MISCMAP 32     /* miscmap */
#define STATE_OLD_MISCMAP 40 /* miscmap, in builds that still have the field finalizer before it */

/* Fields of CType, which starts with info. */
#define TYPE_VALUE_SIZE 4			     /* size */
#define TYPE_SIBLING 8				     /* sib */
#define TYPE_NAME(layout) LJ_BY_MODE(layout, 16, 12) /* name */
#define TYPE_SIZE(layout) LJ_BY_MODE(layout, 24, 16) /* sizeof(CType) */
#define TYPE_SIZE_MAX 24

/* Parts of CType.info. Its low 16 bits are the id of the child type (CTMASK_CID). */
#define INFO_KIND(info) ((info) >> 28)		   /* ctype_type() */
#define INFO_IS_BOOL 0x08000000			   /* CTF_BOOL */
#define INFO_IS_FLOAT 0x04000000		   /* CTF_FP */
#define INFO_IS_REFERENCE 0x00800000		   /* CTF_REF */
#define INFO_ATTRIBUTE(info) ((info) >> 16 & 0xff) /* ctype_attrib() */

/* CTA_SUBTYPE: a member with no name, whose own members count as the struct's. */
#define ATTRIBUTE_SUBTYPE 3

/*
 * Every id below this is one of the predefined types (CTTYDEF), or of the typedefs and keywords
 * that lj_ctype_init() adds after them.
 */
#define PREDEFINED_TYPES 64

#define QUALIFIERS_MAX 8
#define MEMBERS_MAX 2048
#define STATE_REACH 8 /* references tried, from jit_base on */

struct raw_type {
	uint32_t info, size;
	uint16_t sibling;
	uint64_t name;
};

/* global_State.ctype_state comes soon after jit_base. It is recognised by CTState.g. */
void ctypes_find(struct ctypes *types, const struct lj_view *lua, const struct lj_vm *vm)
{
	uint64_t global = vm->config.global, field = global + lua->layout->jit_base;

	*types = (struct ctypes){ lua };
	for (int i = 0; i < STATE_REACH; i++, field += LJ_REF_SIZE(lua->layout)) {
		uint64_t state = lj_read_ref(lua, field);

		if (memory_number(lua->memory, state + STATE_GLOBAL, 8) != global)
			continue;
		types->table = memory_number(lua->memory, state + STATE_TABLE, 8);
		types->count = memory_number(lua->memory, state + STATE_COUNT, 4);
		types->metatables = memory_number(lua->memory, state + STATE_OLD_MISCMAP, 8);
		if (!lj_is(lua, types->metatables, LJ_TABLE))
			types->metatables = memory_number(lua->memory, state + STATE_MISCMAP, 8);
		return;
	}
}

static struct raw_type read_type(const struct ctypes *types, uint16_t id)
{
	const struct lj_layout *layout = types->lua->layout;
	uint8_t bytes[TYPE_SIZE_MAX + sizeof(uint64_t)] = {};

	if (!id || id >= types->count ||
	    !memory_read(types->lua->memory, bytes, types->table + (uint64_t)TYPE_SIZE(layout) * id,
			 TYPE_SIZE(layout)))
		return (struct raw_type){ .info = UINT32_MAX };
	return (struct raw_type){ lj_load(bytes), lj_load(bytes + TYPE_VALUE_SIZE),
				  lj_load(bytes + TYPE_SIBLING),
				  lj_ref(layout, lj_load(bytes + TYPE_NAME(layout))) };
}

static struct ctype describe(uint16_t id, const struct raw_type *raw)
{
	uint8_t kind = INFO_KIND(raw->info);

	return (struct ctype){
		.name = raw->name,
		.id = id,
		.child = raw->info,
		.kind = kind,
		.is_reference = kind == CTYPE_POINTER && raw->info & INFO_IS_REFERENCE,
		.is_bool = kind == CTYPE_NUMBER && raw->info & INFO_IS_BOOL,
		.is_float = kind == CTYPE_NUMBER && raw->info & INFO_IS_FLOAT,
		.size = raw->size,
	};
}

struct ctype ctype_get(const struct ctypes *types, uint16_t id)
{
	struct raw_type raw = read_type(types, id);

	for (int i = 0; i < QUALIFIERS_MAX && INFO_KIND(raw.info) == CTYPE_ATTRIBUTE; i++) {
		id = raw.info;
		raw = read_type(types, id);
	}
	return describe(id, &raw);
}

uint16_t ctype_of_object(const struct ctypes *types, uint64_t cdata)
{
	return memory_number(types->lua->memory, cdata + LJ_CDATA_TYPE(types->lua->layout), 2);
}

/* The value of CTID_CTYPEID differs between builds, but it is the only predefined enum. */
bool ctype_is_constructor(const struct ctype *type)
{
	return type->kind == CTYPE_ENUM && type->id < PREDEFINED_TYPES;
}

/* This follows lj_ctype_getfieldq() in lj_ctype.c. */
static struct ctype find_member(const struct ctypes *types, uint16_t id, uint64_t name, int depth,
				int *budget)
{
	struct raw_type raw = read_type(types, id);

	while (raw.sibling && depth < QUALIFIERS_MAX && --*budget > 0) {
		struct ctype member;

		id = raw.sibling;
		raw = read_type(types, id);
		if (raw.name == name)
			return describe(id, &raw);
		if (INFO_KIND(raw.info) != CTYPE_ATTRIBUTE ||
		    INFO_ATTRIBUTE(raw.info) != ATTRIBUTE_SUBTYPE)
			continue;
		member = find_member(types, ctype_get(types, raw.info).id, name, depth + 1, budget);
		member.size += raw.size;
		if (member.kind != CTYPE_INVALID)
			return member;
	}
	return (struct ctype){ .kind = CTYPE_INVALID };
}

struct ctype ctype_member(const struct ctypes *types, const struct ctype *type, uint64_t name)
{
	int budget = MEMBERS_MAX;

	return find_member(types, type->id, name, 0, &budget);
}

/* The key is the negated id: see lj_ctype_meta() in lj_ctype.c. */
uint64_t ctype_metatable(const struct ctypes *types, uint16_t id)
{
	g_autoptr(GArray) nodes = lj_table_nodes(types->lua, types->metatables);
	double key = -id;

	for (guint i = 0; i < nodes->len; i++) {
		const struct lj_node *node = &g_array_index(nodes, struct lj_node, i);
		uint64_t bits;

		memcpy(&bits, &key, sizeof(bits));
		if (node->key == bits)
			return lj_value_as(types->lua->layout, node->value, LJ_TABLE);
	}
	return 0;
}
