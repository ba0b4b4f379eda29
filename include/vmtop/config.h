/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What user space finds out about a process and hands to the probe: which runtime it has, and where
 * that runtime keeps its state.
 */
#ifndef VMTOP_CONFIG_H
#define VMTOP_CONFIG_H

#include <vmtop/cpython/config.h>
#include <vmtop/luajit/config.h>
#include <vmtop/nim/config.h>

enum vmtop_runtime {
	VMTOP_NO_RUNTIME,
	VMTOP_LUAJIT,
	VMTOP_CPYTHON,
	VMTOP_NIM,
};

enum vmtop_config_flag {
	VMTOP_WANT_NATIVE = 1 << 0, /* copy the C and kernel stacks too */
	/* The process may free its code soon: wake user space to name each sample at once. */
	VMTOP_URGENT = 1 << 1,
};

struct vmtop_config {
	__u32 runtime; /* enum vmtop_runtime, which selects the member of the union */
	__u32 flags;   /* enum vmtop_config_flag */
	union {
		struct lj_config lua;
		struct vmtop_python_config python;
		struct vmtop_nim_config nim;
	};
};

/*
 * Makes a process's config fit for the time between its exec and user space's look at the new
 * program. All addresses are void by then. A LuaJIT's layout is kept, so that if the same build
 * starts again, lj_capture() finds its VM on the first tick. The new program may be short-lived, so
 * its samples carry as much as they can and are named at once.
 */
static inline void vmtop_config_after_exec(struct vmtop_config *config)
{
	if (config->runtime == VMTOP_LUAJIT) {
		config->lua.vm_count = 0;
		config->lua.fibers.cord = 0;
		config->lua.has_unlisted_vms = 0;
		config->lua.pins = LJ_PINS_MAX;
	} else {
		config->runtime = VMTOP_NO_RUNTIME;
	}
	config->flags |= VMTOP_URGENT;
}

#endif
