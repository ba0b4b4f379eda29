/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a VM's strings and tables. Any address may be wrong, and gives nothing if so. */
#ifndef LUAJIT_OBJECT_H
#define LUAJIT_OBJECT_H

#include "runtime/luajit/luajit.h"

#define LJ_TABLE_NODES_MAX (1 << 16)

/* A TValue that is nil with and without GC64: LJ_TNIL is ~0 (lj_obj.h). */
#define LJ_NIL_VALUE UINT64_MAX

/* A GCRef or MRef, which has 8 bytes with GC64 and 4 without; or 0. */
uint64_t lj_read_ref(const struct lj_view *lua, uint64_t address);
bool lj_is(const struct lj_view *lua, uint64_t object, enum lj_type type);

/* The first @limit bytes of a string, or NULL. A zero byte in it reads as a space. */
char *lj_string(const struct lj_view *lua, uint64_t string, size_t limit);

/* A table's hash part, as an array of struct lj_node. Empty if it has over LJ_TABLE_NODES_MAX. */
GArray *lj_table_nodes(const struct lj_view *lua, uint64_t table);

/* Changes when a table's hash part does. */
guint lj_table_hash(const struct lj_view *lua, uint64_t table);

/* The value under a key, given as a short text or as the VM's own string; or LJ_NIL_VALUE. */
uint64_t lj_table_field(const struct lj_view *lua, uint64_t table, const char *key);
uint64_t lj_table_get(const struct lj_view *lua, uint64_t table, uint64_t string);

/* The object under a key if it is of this type, or 0. */
uint64_t lj_table_object(const struct lj_view *lua, uint64_t table, const char *key,
			 enum lj_type type);

/* What a GCfunc says of itself. If it is none, the id and the prototype are 0. */
struct lj_frame lj_closure(const struct lj_view *lua, uint64_t function);

#endif
