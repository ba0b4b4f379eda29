/* SPDX-License-Identifier: GPL-2.0-only */
/* Names for objects: the way to each from a root, as a Lua programmer would say it. */
#ifndef LUAJIT_HEAP_PATH_H
#define LUAJIT_HEAP_PATH_H

#include "heap/tree.h"
#include "runtime/luajit/heap_object.h"

/*
 * The paths of an array of struct tree_holder, in its order. The tree's first nodes are the
 * @roots. Free with g_strfreev().
 */
char **lua_heap_paths(struct lua_heap *heap, const struct tree *tree, const GArray *roots,
		      const GArray *holders);

/* As type() has it, or for what no Lua value can be, as LuaJIT's manual does. */
const char *lua_type_name(enum lua_type type);

#endif
