/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields of LuaJIT's objects that no sample needs. They too depend on GC64 alone. */
#ifndef RUNTIME_LUAJIT_HEAP_SHAPE_H
#define RUNTIME_LUAJIT_HEAP_SHAPE_H

#include <vmtop/luajit/object.h>

/* From the collector's total, which its state begins with in every build. */
#define LJ_COLLECTOR_OBJECTS(layout) LJ_BY_MODE(layout, 24, 16)
#define LJ_COLLECTOR_FINALIZABLE(layout) LJ_BY_MODE(layout, 64, 36)

#define LJ_OBJECT_MARKS(layout) LJ_BY_MODE(layout, 8, 4)
#define LJ_MARK_FIXED 0x20
#define LJ_MARK_VARIABLE 0x80 /* cdata that has its size just before it */

#define LJ_THREAD_OPEN_UPVALUES(layout) LJ_BY_MODE(layout, 64, 40)
#define LJ_THREAD_ENVIRONMENT(layout) LJ_BY_MODE(layout, 72, 44)
#define LJ_THREAD_SLOTS(layout) LJ_BY_MODE(layout, 88, 56)

#define LJ_UPVALUE_SIZE(layout) LJ_BY_MODE(layout, 48, 24)
#define LJ_UPVALUE_IS_IMMUTABLE(layout) LJ_BY_MODE(layout, 11, 7)

#define LJ_TABLE_ABSENT(layout) LJ_BY_MODE(layout, 10, 6) /* metamethods that it has not */
#define LJ_ABSENT_MODE 0x08
/* Array slots that were allocated with it. The top bit says that the array has moved out. */
#define LJ_TABLE_INNER_SLOTS(layout) LJ_BY_MODE(layout, 11, 7)
#define LJ_TABLE_ALLOCATED(layout) LJ_BY_MODE(layout, 64, 32)
#define LJ_ARRAY_MAX ((1 << 27) + 1)
#define LJ_NODES_MAX (1 << 26)

#define LJ_USERDATA_KIND(layout) LJ_BY_MODE(layout, 10, 6)
#define LJ_USERDATA_BUFFER 3
#define LJ_USERDATA_ENVIRONMENT(layout) LJ_BY_MODE(layout, 16, 8)
#define LJ_USERDATA_LENGTH(layout) LJ_BY_MODE(layout, 24, 12)
#define LJ_USERDATA_METATABLE(layout) LJ_BY_MODE(layout, 32, 16)
#define LJ_USERDATA_SIZE(layout) LJ_BY_MODE(layout, 48, 24)

/* A string.buffer, from the start of its userdata. */
#define LJ_BUFFER_END(layout) (LJ_USERDATA_SIZE(layout) + 8)
#define LJ_BUFFER_START(layout) (LJ_USERDATA_SIZE(layout) + 16)
#define LJ_BUFFER_FLAGS(layout) (LJ_USERDATA_SIZE(layout) + 24)
#define LJ_BUFFER_SHARES 2 /* it shows another object's bytes */
#define LJ_BUFFER_BORROWS 4
#define LJ_BUFFER_SHARED(layout) LJ_BY_MODE(layout, 80, 52)
#define LJ_BUFFER_DICTIONARIES(layout) LJ_BY_MODE(layout, 96, 64) /* there are two */
#define LJ_BUFFER_SIZE(layout) LJ_BY_MODE(layout, 112, 72)

#define LJ_CDATA_TYPE(layout) LJ_BY_MODE(layout, 10, 6)
#define LJ_CDATA_SIZE(layout) LJ_BY_MODE(layout, 16, 8)

#endif
