/* SPDX-License-Identifier: GPL-2.0-only */
/* What a VM can be doing. Recordings store these numbers: add, never renumber. */
#ifndef VMTOP_STATE_H
#define VMTOP_STATE_H

enum vmtop_state {
	VMTOP_COMPILED, /* machine code: a trace, or what it calls */
	VMTOP_INTERPRETED,
	VMTOP_C, /* a C function that the VM has called */
	VMTOP_GC,
	VMTOP_COMPILER, /* the JIT compiler */
	VMTOP_HOST,	/* the program's own code, outside any call into the VM */
	VMTOP_STATES
};

/* A finer division of some states. The last four are LuaJIT's LJ_VMST_* of the same names. */
enum vmtop_detail {
	VMTOP_NO_DETAIL,
	VMTOP_FFI,
	VMTOP_HELPER,
	VMTOP_EXIT,
	VMTOP_RECORD,
	VMTOP_OPT,
	VMTOP_ASM,
	VMTOP_DETAILS
};

/* The spelling that events, flags and JSON keys use. */
static inline const char *vmtop_state_key(enum vmtop_state state)
{
	static const char *const keys[VMTOP_STATES] = { "N", "I", "C", "G", "J", "host" };

	return keys[state];
}

#endif
