/* SPDX-License-Identifier: GPL-2.0-only */
/* What user space finds out about a process and hands to the probe. */
#ifndef VMTOP_CONFIG_H
#define VMTOP_CONFIG_H

#include <vmtop/cpython/config.h>
#include <vmtop/nim/config.h>
#include <vmtop/state.h>
#include <vmtop/types.h>

#define LJ_VMS_MAX 64
#define LJ_VMSTATES 16
#define LJ_GLOBAL_SPAN 1024 /* the fields of global_State lie within this */
#define LJ_CFRAME_MAX 128
#define LJ_INTERPRETER_MAX (64 << 10)
#define LJ_PINS_MAX 16

/* What differs between LuaJIT builds. Offsets are in bytes. */
struct lj_layout {
	__u16 gc64;
	__u16 main_to_global; /* the main lua_State lies this far before global_State */
	__u16 dispatch, vmstate, cur_l, jit_base, registry; /* from global_State */
	__u16 string_length, string_data;
	__u16 cframe_l, cframe_pc, cframe_previous, cframe_size;
	/*
	 * A slot of the dispatch table that hooks and the compiler leave alone. It gives the
	 * interpreter's address, and its low bits tell builds of one shape apart.
	 */
	__u16 anchor, anchor_in_interpreter, anchor_in_page;
	__u32 interpreter_size;
	/* By inverted vmstate. */
	__u8 states[LJ_VMSTATES], details[LJ_VMSTATES];
	__u32 unused;
};

struct lj_vm_config {
	__u64 global; /* global_State */
	__u64 interpreter;
	__u64 zones; /* the jit.zone table, or 0 */
};

/* Offsets, for --uri. */
struct lj_nginx {
	__u32 request; /* in lua_State; 0 if paths are not to be copied */
	__u32 path;    /* in the request */
};

struct lj_config {
	struct lj_layout layout;
	struct lj_nginx nginx;
	/* Frames whose functions are copied with the sample, as they may be freed before naming. */
	__u32 pins;
	__u32 vm_count;
	struct lj_vm_config vms[LJ_VMS_MAX];
};

enum vmtop_runtime {
	VMTOP_NO_RUNTIME,
	VMTOP_LUAJIT,
	VMTOP_CPYTHON,
	VMTOP_NIM,
};

enum vmtop_config_flag {
	VMTOP_WANT_NATIVE = 1 << 0, /* copy the C and kernel stacks too */
	VMTOP_URGENT = 1 << 1, /* names are short-lived here: wake user space for every sample */
};

struct vmtop_config {
	__u32 runtime;
	__u32 flags;
	union {
		struct lj_config lua;
		struct vmtop_python_config python;
		struct vmtop_nim_config nim;
	};
};

static inline bool lj_layout_in_range(const struct lj_layout *layout)
{
	const __u16 in_global[] = { layout->vmstate, layout->cur_l, layout->jit_base,
				    layout->registry };

	for (unsigned int i = 0; i < sizeof(in_global) / sizeof(in_global[0]); i++)
		if (in_global[i] % 4 || in_global[i] > LJ_GLOBAL_SPAN - 8)
			return false;
	for (unsigned int i = 0; i < LJ_VMSTATES; i++)
		if (layout->states[i] >= VMTOP_STATES || layout->details[i] >= VMTOP_DETAILS)
			return false;
	return layout->gc64 <= 1 && !layout->unused && layout->main_to_global % 8 == 0 &&
	       layout->main_to_global >= 48 && layout->main_to_global <= 256 &&
	       layout->dispatch % 8 == 0 && layout->dispatch >= 256 && layout->anchor % 8 == 0 &&
	       layout->anchor > layout->dispatch && layout->anchor_in_page < 4096 &&
	       layout->anchor_in_interpreter < layout->interpreter_size &&
	       layout->interpreter_size <= LJ_INTERPRETER_MAX && layout->string_data <= 32 &&
	       layout->string_length + 4 <= layout->string_data &&
	       layout->cframe_size <= LJ_CFRAME_MAX &&
	       layout->cframe_l + 8 <= layout->cframe_size &&
	       layout->cframe_pc + 8 <= layout->cframe_size &&
	       layout->cframe_previous + 8 <= layout->cframe_size;
}

#endif
