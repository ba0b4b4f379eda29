/* SPDX-License-Identifier: GPL-2.0-only */
/* LuaJIT's part of a sample record's header. capture.h fills it in, and walk.h reads it. */
#ifndef VMTOP_LUAJIT_RECORD_H
#define VMTOP_LUAJIT_RECORD_H

#include <vmtop/luajit/config.h>

/* The most that one sample holds: coroutines with their resumers, and nested zones. */
#define LJ_THREADS_MAX 12
#define LJ_ZONES_MAX 32

/* A Lua thread: the main lua_State or a coroutine. */
struct lj_thread {
	__u64 address;	 /* of the lua_State */
	__u64 base;	 /* lua_State.base, which is often stale: see top.h */
	__u64 bottom;	 /* the base of the dummy frame that every stack starts with */
	__u64 cframe;	 /* lua_State.cframe, without its flag bits */
	__u64 low, high; /* the part of the Lua stack that was copied */
};

struct lj_capture {
	struct lj_vm_config vm;
	__u64 jit_base; /* global_State.jit_base: the base of the running trace, or 0 */
	__u64 zones;	/* the address of the copied slots of the jit.zone table, outermost first */
	__u64 path, path_length; /* of the nginx request, if the length is not 0 */
	__u32 zone_count;
	__u32 thread_count;
	struct lj_thread threads[LJ_THREADS_MAX]; /* the running one, then its resumers */
};

#endif
