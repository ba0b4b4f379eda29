/* SPDX-License-Identifier: GPL-2.0-only */
/* What a VM can be doing. Recordings store these numbers: add, never renumber. */
#ifndef VMTOP_STATE_H
#define VMTOP_STATE_H

enum vmtop_state {
	VMTOP_COMPILED,
	VMTOP_INTERPRETED,
	VMTOP_C,
	VMTOP_GC,
	VMTOP_COMPILER,
	VMTOP_HOST,
	VMTOP_STATES
};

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
