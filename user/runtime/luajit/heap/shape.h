/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The fields of LuaJIT's objects that the probe does not need; <vmtop/luajit/object.h> has the
 * rest. Each is offsetof() the field named beside it, on a 64-bit machine with and without LJ_GC64.
 * The structures are in lj_obj.h unless another file is given. LuaJIT, OpenResty and Tarantool
 * agree on them all, except that Tarantool has no string.buffer.
 */
#ifndef RUNTIME_LUAJIT_HEAP_SHAPE_H
#define RUNTIME_LUAJIT_HEAP_SHAPE_H

#include <vmtop/luajit/object.h>

/* In GCState, whose first field is total: add lj_build.heap_size for an offset in global_State. */
#define LJ_COLLECTOR_OBJECTS(layout) LJ_BY_MODE(layout, 24, 16)	    /* root */
#define LJ_COLLECTOR_FINALIZABLE(layout) LJ_BY_MODE(layout, 64, 36) /* mmudata */

#define LJ_OBJECT_MARKS(layout) LJ_BY_MODE(layout, 8, 4) /* GChead.marked */
#define LJ_MARK_FIXED 0x20				 /* LJ_GC_FIXED, lj_gc.h */
#define LJ_MARK_VARIABLE 0x80 /* cdataisv(): a GCcdataVar lies just before this cdata */

#define LJ_THREAD_OPEN_UPVALUES(layout) LJ_BY_MODE(layout, 64, 40) /* lua_State.openupval */
#define LJ_THREAD_ENVIRONMENT(layout) LJ_BY_MODE(layout, 72, 44)   /* lua_State.env */
#define LJ_THREAD_SLOTS(layout) LJ_BY_MODE(layout, 88, 56)	   /* lua_State.stacksize */

#define LJ_UPVALUE_SIZE(layout) LJ_BY_MODE(layout, 48, 24)	  /* sizeof(GCupval) */
#define LJ_UPVALUE_IS_IMMUTABLE(layout) LJ_BY_MODE(layout, 11, 7) /* GCupval.immutable */

/* GCtab.nomm has the bit 1 << MM_x set if the table is known to lack that metamethod. */
#define LJ_TABLE_ABSENT(layout) LJ_BY_MODE(layout, 10, 6)
#define LJ_METAMETHOD_MODE 3 /* MM_mode */

/*
 * GCtab.colo counts the array slots that were allocated in one block with the table. When the array
 * outgrows them, lj_tab_resize() (lj_tab.c) sets the top bit, and they stay allocated but unused.
 */
#define LJ_TABLE_COLOCATED(layout) LJ_BY_MODE(layout, 11, 7)
#define LJ_COLOCATED_SEPARATED 0x80
#define LJ_TABLE_ALLOCATED(layout) LJ_BY_MODE(layout, 64, 32) /* sizeof(GCtab) */
#define LJ_ARRAY_MAX ((1 << 27) + 1)			      /* LJ_MAX_ASIZE, lj_def.h */
#define LJ_NODES_MAX (1 << 26)				      /* 1 << LJ_MAX_HBITS, lj_def.h */

#define LJ_USERDATA_KIND(layout) LJ_BY_MODE(layout, 10, 6)	  /* GCudata.udtype */
#define LJ_USERDATA_BUFFER 3					  /* UDTYPE_BUFFER */
#define LJ_USERDATA_ENVIRONMENT(layout) LJ_BY_MODE(layout, 16, 8) /* GCudata.env */
#define LJ_USERDATA_LENGTH(layout) LJ_BY_MODE(layout, 24, 12)	  /* GCudata.len */
#define LJ_USERDATA_METATABLE(layout) LJ_BY_MODE(layout, 32, 16)  /* GCudata.metatable */
#define LJ_USERDATA_SIZE(layout) LJ_BY_MODE(layout, 48, 24)	  /* sizeof(GCudata) */

/* A string.buffer is a GCudata followed by an SBufExt (lj_buf.h). Offsets are from the GCudata. */
#define LJ_BUFFER_END(layout) (LJ_USERDATA_SIZE(layout) + 8)	/* e */
#define LJ_BUFFER_START(layout) (LJ_USERDATA_SIZE(layout) + 16) /* b */
#define LJ_BUFFER_FLAGS(layout) (LJ_USERDATA_SIZE(layout) + 24) /* the low bits of L */
#define LJ_BUFFER_SHARES 2					/* SBUF_FLAG_COW */
#define LJ_BUFFER_BORROWS 4					/* SBUF_FLAG_BORROW */
#define LJ_BUFFER_SHARED(layout) LJ_BY_MODE(layout, 80, 52)	/* cowref */
#define LJ_BUFFER_DICT_STR(layout) LJ_BY_MODE(layout, 96, 64)	/* dict_str */
#define LJ_BUFFER_DICT_MT(layout) LJ_BY_MODE(layout, 104, 68)	/* dict_mt */
#define LJ_BUFFER_SIZE(layout) LJ_BY_MODE(layout, 112, 72)	/* up to the end of dict_mt */

#define LJ_CDATA_TYPE(layout) LJ_BY_MODE(layout, 10, 6) /* GCcdata.ctypeid */
#define LJ_CDATA_SIZE(layout) LJ_BY_MODE(layout, 16, 8) /* sizeof(GCcdata) */

#endif
