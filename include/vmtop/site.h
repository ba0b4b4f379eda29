/* SPDX-License-Identifier: GPL-2.0-only */
/* How to read a hit on a uprobe. The kernel hands this back to the program as the probe's cookie. */
#ifndef VMTOP_SITE_H
#define VMTOP_SITE_H

#include <vmtop/arch/x86_64.h>

enum vmtop_site_kind {
	/* A launched command waits here until vmtop has caught up with it. */
	VMTOP_SITE_ENTRANCE,
	VMTOP_SITE_SHUTDOWN, /* what names are read from is about to go */

	VMTOP_SITE_ALLOCATE,	  /* one object, whose size is in size_register */
	VMTOP_SITE_LUA_ALLOCATOR, /* the arguments are those of a lua_Alloc */

	VMTOP_SITE_LUA_CALL,
	VMTOP_SITE_LUA_CALL_IF_ROOM, /* a "ja" that, if taken, grows the stack and starts again */
	VMTOP_SITE_LUA_RETRY,	     /* a "jne" that, if not taken, starts a builtin again */
};

union vmtop_site {
	struct {
		__u8 kind;
		__u8 size_register;   /* enum vmtop_register */
		__u16 data_to_global; /* from the allocator's own state to global_State, or 0 */
		__u16 current_white;  /* the collector's field, from global_State */
	};
	__u64 cookie;
};

/* The first four arguments of a C function. */
#define VMTOP_ARGUMENT_1 VMTOP_RDI
#define VMTOP_ARGUMENT_2 VMTOP_RSI
#define VMTOP_ARGUMENT_3 VMTOP_RDX
#define VMTOP_ARGUMENT_4 VMTOP_RCX

#define VMTOP_FLAGS_EQUAL(flags) ((flags)&0x40)
#define VMTOP_FLAGS_ABOVE(flags) (!((flags)&0x41))

#endif
