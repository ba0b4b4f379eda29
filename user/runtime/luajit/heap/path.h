/* SPDX-License-Identifier: GPL-2.0-only */
/* Names for objects: the way to each from a root, as a Lua programmer would say it. */
#ifndef RUNTIME_LUAJIT_HEAP_PATH_H
#define RUNTIME_LUAJIT_HEAP_PATH_H

#include "runtime/luajit/heap/object.h"
#include "runtime/luajit/heap/tree.h"

/*
 * The paths of an array of struct tree_holder, in its order. The tree's first nodes are the
 * @roots. Free with g_strfreev().
 */
char **lj_heap_paths(struct lj_heap *heap, const struct tree *tree, const GArray *roots,
		     const GArray *holders);

/* As type() has it, or for what no Lua value can be, as LuaJIT's manual does. */
const char *lj_type_name(enum lj_type type);

#endif
