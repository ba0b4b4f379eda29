/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the probe is told of a LuaJIT process: the layout of its build, and its VMs.
 *
 * lua_newstate() allocates a VM as one block, GG_State in lj_dispatch.h:
 *
 *   lua_State L | global_State g | jit_State J | hotcount[] | dispatch[] | bcff[]
 *
 * The sizes of these parts, and the order of the fields of global_State, differ between forks and
 * even between builds that print the same version. So user space measures them in the live process
 * (user/runtime/luajit/layout/). Offsets that depend on GC64 alone are constants in object.h.
 */
#ifndef VMTOP_LUAJIT_CONFIG_H
#define VMTOP_LUAJIT_CONFIG_H

#include <vmtop/luajit/arch/processor.h>
#include <vmtop/state.h>

/* vmtop's own limits. They bound the probe's loops and buffers. */
#define LJ_VMS_MAX 64	    /* that a process's config lists: locate.h finds the others */
#define LJ_BUILDS_MAX 4	    /* in one process */
#define LJ_PINS_MAX 16	    /* see lj_config.pins */
#define LJ_VMSTATES 16	    /* a power of two above LJ_VMST__MAX, which is 7, or 9 in Tarantool */
#define LJ_GLOBAL_SPAN 1024 /* bounds sizeof(global_State), at most 808 in known builds */
#define LJ_INTERPRETER_MAX (64 << 10) /* bounds the interpreter's code, of 14 to 19 KB */
#define LJ_STRING_HEADER_MAX 32	      /* bounds sizeof(GCstr), which is 16 to 24 */

/* The interpreter calls C with the stack pointer at its C frame, which the ABI aligns to this. */
#define LJ_CFRAME_ALIGNMENT 16

/*
 * What differs between LuaJIT builds. Offsets are in bytes. "From the code" means that the offset
 * is read from the operand of an instruction in the interpreter, which is written in assembly and
 * so does not depend on the C compiler.
 */
struct lj_layout {
	/*
	 * Both come from the search for the main lua_State, whose glref points just past itself:
	 * LJ_GC64 (lj_arch.h), and offsetof(GG_State, g).
	 */
	__u16 gc64, main_to_global;
	/* GG_G2DISP: the first long run of addresses close together after global_State. */
	__u16 dispatch;
	/*
	 * global_State.vmstate, cur_L and jit_base (lj_obj.h), from the code that stores them:
	 * set_vmstate, the entries to the VM, and the exits from traces.
	 */
	__u16 vmstate, cur_l, jit_base;
	/* global_State.registrytv: the table value there that has the key "_LOADED". */
	__u16 registry;
	/*
	 * GCstr.len and sizeof(GCstr), after which the characters follow. Both are measured on the
	 * string "__index", which global_State.gcroot[] refers to.
	 */
	__u16 string_length, string_data;
	/*
	 * CFRAME_OFS_L, CFRAME_OFS_PC, CFRAME_OFS_PREV and CFRAME_SIZE (lj_frame.h), from the code
	 * that builds and uses a C frame. arch/ has a picture.
	 */
	__u16 cframe_l, cframe_pc, cframe_previous, cframe_size;
	/*
	 * The anchor is the last slot of GG_State.dispatch, which hooks and the compiler never
	 * patch. These are its offset from global_State, and the offset of the address that it
	 * holds in the interpreter and in a page. The second locates the interpreter in any
	 * process. The third is the same wherever the code is loaded, so it tells builds of one
	 * layout apart.
	 */
	__u16 anchor, anchor_in_interpreter, anchor_in_page;
	/* The size of the interpreter's code, counted from the lowest address in the table. */
	__u32 interpreter_size;
	/*
	 * The enum vmtop_state and enum vmtop_detail of each LJ_VMST_* (lj_obj.h). Newer Tarantools
	 * number these differently, which shows in the values that set_vmstate stores.
	 */
	__u8 states[LJ_VMSTATES], details[LJ_VMSTATES];
	/*
	 * How much longer than usual GCtrace (lj_jit.h) is, from the code that stores jit_State.L.
	 * LUAJIT_USE_GDBJIT adds a pointer to it, and jit_State begins with one.
	 */
	__u16 trace_extra;
	__u16 unused; /* padding, which must be 0 */
};

struct lj_vm_config {
	__u64 global;	   /* the address of global_State */
	__u64 interpreter; /* the address of the interpreter's code */
	__u64 zones;	   /* the address of the jit.zone table, or 0 */
};

/* The offsets with which nginx.h reads nginx's structures. Each is 0 if it is not known. */
struct lj_nginx {
	__u16 request;			  /* OpenResty's lua_State.exdata; 0 outside nginx */
	__u16 path;			  /* ngx_http_request_t.uri */
	__u16 number, requests;		  /* in ngx_connection_t */
	__u16 http_anchor, stream_anchor; /* co_ref, in each Lua module's context of a thread */
	__u16 has_contexts;		  /* lua_State.exdata2 follows exdata */
	__u16 copies_paths;		  /* for --uri */
};

/* Where tarantool.h finds the running fiber. */
struct lj_fibers {
	__u64 cord; /* the address of the first thread's struct cord; 0 outside Tarantool */
	__u64 name; /* the offset of fiber.name */
};

struct lj_config {
	struct lj_layout layout;
	struct lj_nginx nginx;
	struct lj_fibers fibers;
	/*
	 * How many of the innermost frames to "pin": to copy their functions into the sample,
	 * because the collector may free them before user space names the sample.
	 */
	__u32 pins;
	__u32 vm_count;
	struct lj_vm_config vms[LJ_VMS_MAX]; /* of the first build */
	__u16 has_unlisted_vms;		     /* 1 if the process is known to have more */
	__u16 zones_cross_yields; /* 1 if a suspended thread has been seen with a zone open */
	__u16 searches_far; /* 1 if a C frame has lately been beyond the search of the C stack */
	/* The builds that a process has besides its first. */
	__u16 other_count;
	struct lj_layout others[LJ_BUILDS_MAX - 1];
};

/* The layout of a process's first build for 0, or else of another. */
static inline const struct lj_layout *lj_layout_of(const struct lj_config *config, __u64 build)
{
	for (__u64 i = 0; i < LJ_BUILDS_MAX - 1; i++) {
		/*
		 * Otherwise clang 19 makes the loop a test of build - 1 and an index by build,
		 * which the verifier of Linux 6.12 does not see to be bounded.
		 */
		asm volatile("" : "+r"(build));
		if (build == i + 1)
			return &config->others[i];
	}
	return &config->layout;
}

/*
 * The global_State of the running VM, if the thread is in the interpreter or in a GC64 trace. Other
 * code may use the register for anything, so the caller must check the result.
 */
static inline __u64 lj_global_from_registers(const struct lj_layout *layout,
					     const struct vmtop_registers *registers)
{
	return registers->value[LJ_REG_DISPATCH] - LJ_DISPATCH_BIAS(layout);
}

/*
 * Whether a layout is safe for the probe to use. The module takes layouts from user space, and some
 * of these offsets index its buffers. sizeof(lua_State) is 64 to 112 in known builds.
 */
static inline bool lj_layout_in_range(const struct lj_layout *layout)
{
	const __u16 in_global[] = { layout->vmstate, layout->cur_l, layout->jit_base,
				    layout->registry };
	const __u16 in_cframe[] = { layout->cframe_l, layout->cframe_pc, layout->cframe_previous,
				    layout->cframe_l + LJ_RESULTS_FROM_THREAD };

	for (unsigned int i = 0; i < sizeof(in_global) / sizeof(in_global[0]); i++)
		if (in_global[i] % 4 || in_global[i] > LJ_GLOBAL_SPAN - 8)
			return false;
	for (unsigned int i = 0; i < sizeof(in_cframe) / sizeof(in_cframe[0]); i++)
		if (in_cframe[i] + 8 > layout->cframe_size)
			return false;
	for (unsigned int i = 0; i < LJ_VMSTATES; i++)
		if (layout->states[i] >= VMTOP_STATES || layout->details[i] >= VMTOP_DETAILS)
			return false;
	if (layout->gc64 > 1 || layout->unused || layout->cframe_size > LJ_CFRAME_MAX)
		return false;
	if (layout->cframe_size % LJ_CFRAME_ALIGNMENT)
		return false;
	if (layout->main_to_global % 8 || layout->main_to_global < 48 ||
	    layout->main_to_global > 256)
		return false;
	if (layout->dispatch % 8 || layout->dispatch < 256)
		return false;
	if (layout->anchor % 8 || layout->anchor <= layout->dispatch ||
	    layout->anchor_in_page >= VMTOP_PAGE_SIZE)
		return false;
	if (layout->anchor_in_interpreter >= layout->interpreter_size ||
	    layout->interpreter_size > LJ_INTERPRETER_MAX)
		return false;
	return layout->string_length + 4 <= layout->string_data &&
	       layout->string_data <= LJ_STRING_HEADER_MAX;
}

#endif
