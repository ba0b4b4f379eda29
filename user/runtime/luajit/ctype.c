// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/ctype.h"

#include "base/array.h"
#include "runtime/luajit/heap/shape.h"
#include "runtime/luajit/luajit.h"

#include <string.h>

/* Fields of CTState, in lj_ctype.h as all that follows is. Its pointers always have 8 bytes. */
#define STATE_TABLE 0	  /* tab */
#define STATE_COUNT 8	  /* top */
#define STATE_CAPACITY 12 /* sizetab */
#define STATE_GLOBAL 24	  /* g */
#define STATE_TABLES 32	  /* miscmap; or in some builds finalizer, and then miscmap */

/*
 * The tail of CTState, cb and hash[], follows those tables. These figures assume CCALL_MAX_FPR is
 * 8. OpenResty has raised it to 14, which makes the tail 48 bytes longer and moves cb.sizeid, so
 * the size of its C types is slightly off.
 */
#define STATE_TAIL_SIZE 424   /* sizeof(CTState) - offsetof(CTState, cb) */
#define CALLBACK_CAPACITY 152 /* offsetof(CCallback, sizeid) */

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

#define QUALIFIERS_MAX 16
#define NESTING_MAX 8 /* of members with no name */
#define MEMBERS_MAX 2048
#define STATE_REACH 8 /* references tried, from jit_base on */

/* global_State.ctype_state comes soon after jit_base. It is recognised by CTState.g. */
void ctypes_find(struct ctypes *types, const struct lj_view *lua, const struct lj_vm *vm)
{
	uint64_t global = vm->config.global, field = global + lua->layout->jit_base;

	*types = (struct ctypes){ lua };
	for (int i = 0; i < STATE_REACH; i++, field += LJ_REF_SIZE(lua->layout)) {
		uint64_t state = lj_read_ref(lua, field);
		uint32_t capacity = memory_number(lua->memory, state + STATE_CAPACITY, 4);
		uint64_t second_table;

		if (!capacity || capacity > CTYPES_MAX ||
		    memory_number(lua->memory, state + STATE_GLOBAL, 8) != global)
			continue;
		types->state = state;
		types->capacity = capacity;
		types->table = memory_number(lua->memory, state + STATE_TABLE, 8);
		types->count = memory_number(lua->memory, state + STATE_COUNT, 4);
		types->metatables = memory_number(lua->memory, state + STATE_TABLES, 8);
		second_table = memory_number(lua->memory, state + STATE_TABLES + 8, 8);
		if (lj_is(lua, second_table, LJ_TABLE)) {
			types->finalizers = types->metatables;
			types->metatables = second_table;
		}
		return;
	}
}

/* What lj_ctype_freestate() (lj_ctype.c) frees: the CTState, tab[] and cb.cbid[]. */
uint64_t ctypes_bytes(const struct ctypes *types)
{
	const struct lj_view *lua = types->lua;
	uint64_t tail = STATE_TABLES + (types->finalizers ? 16 : 8), callbacks;

	if (!types->state)
		return 0;
	callbacks = memory_number(lua->memory, types->state + tail + CALLBACK_CAPACITY, 4);
	return tail + STATE_TAIL_SIZE + (uint64_t)types->capacity * TYPE_SIZE(lua->layout) +
	       MIN(callbacks, CTYPES_MAX) * sizeof(uint16_t);
}

static struct ctype read_type(const struct ctypes *types, uint16_t id)
{
	const struct lj_layout *layout = types->lua->layout;
	uint64_t address = types->table + (uint64_t)TYPE_SIZE(layout) * id;
	uint8_t bytes[TYPE_SIZE_MAX + sizeof(uint64_t)] = {}, kind;
	uint32_t info;

	if (!id || id >= types->count ||
	    !memory_read(types->lua->memory, bytes, address, TYPE_SIZE(layout)))
		return (struct ctype){ .id = id, .child = UINT16_MAX, .kind = CTYPE_INVALID };
	info = lj_load(bytes);
	kind = INFO_KIND(info);
	return (struct ctype){
		.name = lj_ref(layout, lj_load(bytes + TYPE_NAME(layout))),
		.id = id,
		.child = info,
		.sibling = lj_load(bytes + TYPE_SIBLING),
		.kind = kind,
		.is_reference = kind == CTYPE_POINTER && info & INFO_IS_REFERENCE,
		.is_bool = kind == CTYPE_NUMBER && info & INFO_IS_BOOL,
		.is_float = kind == CTYPE_NUMBER && info & INFO_IS_FLOAT,
		.is_subtype = kind == CTYPE_ATTRIBUTE && INFO_ATTRIBUTE(info) == ATTRIBUTE_SUBTYPE,
		.size = lj_load(bytes + TYPE_VALUE_SIZE),
	};
}

struct ctype ctype_get(const struct ctypes *types, uint16_t id)
{
	struct ctype type = read_type(types, id);

	for (int i = 0; i < QUALIFIERS_MAX && type.kind == CTYPE_ATTRIBUTE; i++)
		type = read_type(types, type.child);
	return type;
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
	struct ctype field = read_type(types, id), member;

	while (field.sibling && depth < NESTING_MAX && --*budget > 0) {
		field = read_type(types, field.sibling);
		if (field.name == name)
			return field;
		if (!field.is_subtype)
			continue;
		member = find_member(types, ctype_get(types, field.child).id, name, depth + 1,
				     budget);
		member.size += field.size;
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
	uint64_t bits;

	memcpy(&bits, &key, sizeof(bits));
	for_each_item(const struct lj_node, node, nodes)
		if (node->key == bits)
			return lj_value_as(types->lua->layout, node->value, LJ_TABLE);
	return 0;
}
