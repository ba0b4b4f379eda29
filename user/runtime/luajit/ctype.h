/* SPDX-License-Identifier: GPL-2.0-only */
/* The FFI's C types (CTState and CType in lj_ctype.h), as far as naming and replay need them. */
#ifndef LUAJIT_CTYPE_H
#define LUAJIT_CTYPE_H

#include "runtime/luajit/luajit.h"

#define CTYPES_MAX 65536 /* CTID_MAX */

/* CT_NUM to CT_EXTERN. */
enum ctype_kind {
	CTYPE_NUMBER,
	CTYPE_STRUCT,
	CTYPE_POINTER,
	CTYPE_ARRAY,
	CTYPE_VOID,
	CTYPE_ENUM,
	CTYPE_FUNCTION,
	CTYPE_TYPEDEF,
	CTYPE_ATTRIBUTE,
	CTYPE_FIELD,
	CTYPE_BIT_FIELD,
	CTYPE_CONSTANT,
	CTYPE_VARIABLE, /* of a C library */
	CTYPE_INVALID = 15,
};

struct ctype {
	uint64_t name; /* the VM's string, or 0 */
	uint16_t id, child, sibling;
	uint8_t kind;
	bool is_reference, is_bool, is_float, is_subtype;
	uint32_t size; /* for a field its offset, and for a constant its value */
};

struct ctypes {
	const struct lj_view *lua;
	uint64_t state, table; /* the CTState and its tab; 0 if the VM has no FFI */
	uint64_t metatables;   /* miscmap, which also holds the callbacks */
	uint64_t finalizers;   /* 0 in builds that keep this table in gcroot[GCROOT_FFI_FIN] */
	uint32_t count, capacity;
};

void ctypes_find(struct ctypes *types, const struct lj_view *lua, const struct lj_vm *vm);

/* What the CTState and its arrays add to gc.total. */
uint64_t ctypes_bytes(const struct ctypes *types);

/* The type with this id, past any qualifiers. */
struct ctype ctype_get(const struct ctypes *types, uint16_t id);

/* The id of a cdata object's type. */
uint16_t ctype_of_object(const struct ctypes *types, uint64_t cdata);

/* Whether this is the type of what ffi.typeof() returns, which holds another type's id. */
bool ctype_is_constructor(const struct ctype *type);

/* A struct's member, by the VM's own string for its name. */
struct ctype ctype_member(const struct ctypes *types, const struct ctype *type, uint64_t name);

/* The metatable that ffi.metatype() gave to a type, or 0. */
uint64_t ctype_metatable(const struct ctypes *types, uint16_t id);

#endif
