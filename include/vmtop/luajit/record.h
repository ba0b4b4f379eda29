/* SPDX-License-Identifier: GPL-2.0-only */
/* LuaJIT's part of a sample record's header. capture.h fills it in, and walk.h reads it. */
#ifndef VMTOP_LUAJIT_RECORD_H
#define VMTOP_LUAJIT_RECORD_H

#include <vmtop/luajit/config.h>

/* The most that one sample holds: coroutines with their resumers, and nested zones. */
#define LJ_THREADS_MAX 12
#define LJ_ZONES_MAX 32
#define LJ_PINNED_ARGUMENT 511 /* characters of a string that a C function was given */

/* A Lua thread: the main lua_State or a coroutine. */
struct lj_thread {
	__u64 address;	 /* of the lua_State */
	__u64 base;	 /* lua_State.base, which is often stale: see top.h */
	__u64 bottom;	 /* the base of the dummy frame that every stack starts with */
	__u64 cframe;	 /* lua_State.cframe, without its flag bits; 0 for a resumer under nginx */
	__u64 low, high; /* the part of the Lua stack that was copied */
};

/* What the probe could not settle about the call that a thread is in: see locate.h. */
enum lj_doubt {
	LJ_NO_DOUBT,
	/* The C frame may be on another stack, or there may be one beyond the end of the search. */
	LJ_DOUBT_STACK,
	LJ_DOUBT_BUILD, /* the call is into a LuaJIT whose layout the probe was not given */
};

struct lj_capture {
	struct lj_vm_config vm;
	__u64 jit_base; /* global_State.jit_base: the base of the running trace, or 0 */
	__u64 zones;	/* the address of the copied slots of the jit.zone table, outermost first */
	__u64 request, connection; /* nginx's HTTP request and ngx_connection_t, or 0 */
	__u64 path, path_length;   /* of that request, if the length is not 0 */
	__u64 searched;		   /* with LJ_DOUBT_STACK: the C stack has no C frame below this */
	__u32 zone_count;
	__u32 thread_count;
	__u32 build;	     /* for lj_layout_of() */
	__u16 doubt;	     /* enum lj_doubt */
	__u16 lacks_resumer; /* the last thread may have one, which could not be read */
	struct lj_thread threads[LJ_THREADS_MAX]; /* the running one, then its resumers */
};

/* The innermost call into a VM that the sampled thread has been found to be in so far. */
struct lj_call {
	struct lj_vm_config vm;
	__u64 thread, cframe; /* 0 if there is none */
	__u64 searched;	      /* as in struct lj_capture, and so are the next two */
	__u32 build, doubt;
	__u32 tries;		     /* how many more supposed C frames the search may check */
	__u16 has_leapt, has_landed; /* it has tried lj_offer_last_distance(), and with success */
};

/* What the last search of a table for a key came to: see zones.h. */
struct lj_key_hint {
	__u32 node; /* where the key was */
	__u32 sum;  /* of the nodes, when it was not there */
};

/* VMs whose addresses hash alike share their hints, which costs only time. */
#define LJ_HINTS 4096
#define LJ_DISTANCE_HINTS 1024

/* The probe's working memory. It is not sent, and needs no particular contents at first. */
struct lj_scratch {
	struct lj_call call;
	struct lj_key_hint hints[LJ_HINTS][2]; /* for the registry, and for _LOADED */
	__u32 distances[LJ_DISTANCE_HINTS];    /* see lj_distance_hint() */
};

#endif
