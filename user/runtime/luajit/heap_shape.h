/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields of LuaJIT's objects that no sample needs. They too depend on GC64 alone. */
#ifndef LUAJIT_HEAP_SHAPE_H
#define LUAJIT_HEAP_SHAPE_H

#include <vmtop/lua_object.h>

/* From the collector's total, which its state begins with in every build. */
#define LUA_COLLECTOR_OBJECTS(layout) LUA_BY_MODE(layout, 24, 16)
#define LUA_COLLECTOR_FINALIZABLE(layout) LUA_BY_MODE(layout, 64, 36)

#define LUA_OBJECT_MARKS(layout) LUA_BY_MODE(layout, 8, 4)
#define LUA_MARK_FIXED 0x20
#define LUA_MARK_VARIABLE 0x80 /* cdata that has its size just before it */

#define LUA_THREAD_OPEN_UPVALUES(layout) LUA_BY_MODE(layout, 64, 40)
#define LUA_THREAD_ENVIRONMENT(layout) LUA_BY_MODE(layout, 72, 44)
#define LUA_THREAD_SLOTS(layout) LUA_BY_MODE(layout, 88, 56)

#define LUA_UPVALUE_SIZE(layout) LUA_BY_MODE(layout, 48, 24)
#define LUA_UPVALUE_IS_IMMUTABLE(layout) LUA_BY_MODE(layout, 11, 7)

#define LUA_TABLE_ABSENT(layout) LUA_BY_MODE(layout, 10, 6) /* metamethods that it has not */
#define LUA_ABSENT_MODE 0x08
/* Array slots that were allocated with it. The top bit says that the array has moved out. */
#define LUA_TABLE_INNER_SLOTS(layout) LUA_BY_MODE(layout, 11, 7)
#define LUA_TABLE_ALLOCATED(layout) LUA_BY_MODE(layout, 64, 32)
#define LUA_ARRAY_MAX ((1 << 27) + 1)
#define LUA_NODES_MAX (1 << 26)

#define LUA_USERDATA_KIND(layout) LUA_BY_MODE(layout, 10, 6)
#define LUA_USERDATA_BUFFER 3
#define LUA_USERDATA_ENVIRONMENT(layout) LUA_BY_MODE(layout, 16, 8)
#define LUA_USERDATA_LENGTH(layout) LUA_BY_MODE(layout, 24, 12)
#define LUA_USERDATA_METATABLE(layout) LUA_BY_MODE(layout, 32, 16)
#define LUA_USERDATA_SIZE(layout) LUA_BY_MODE(layout, 48, 24)

/* A string.buffer, from the start of its userdata. */
#define LUA_BUFFER_END(layout) (LUA_USERDATA_SIZE(layout) + 8)
#define LUA_BUFFER_START(layout) (LUA_USERDATA_SIZE(layout) + 16)
#define LUA_BUFFER_FLAGS(layout) (LUA_USERDATA_SIZE(layout) + 24)
#define LUA_BUFFER_SHARES 2 /* it shows another object's bytes */
#define LUA_BUFFER_BORROWS 4
#define LUA_BUFFER_SHARED(layout) LUA_BY_MODE(layout, 80, 52)
#define LUA_BUFFER_DICTIONARIES(layout) LUA_BY_MODE(layout, 96, 64) /* there are two */
#define LUA_BUFFER_SIZE(layout) LUA_BY_MODE(layout, 112, 72)

#define LUA_CDATA_TYPE(layout) LUA_BY_MODE(layout, 10, 6)
#define LUA_CDATA_SIZE(layout) LUA_BY_MODE(layout, 16, 8)

#endif
