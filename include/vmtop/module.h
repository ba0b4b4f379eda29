/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface between the kernel module and vmtop: the requests of /dev/vmtop, and the samples
 * of the vmtop:record event. Opening the device and every request need CAP_SYS_PTRACE. Only
 * VMTOP_IOC_INFO is the same in all versions, so a client asks for that first.
 *
 * Reading the device lists the builds and processes that vmtop:sample knows, and counts its names.
 */
#ifndef VMTOP_MODULE_H
#define VMTOP_MODULE_H

#include <linux/ioctl.h>
#include <linux/version.h>
#include <vmtop/record.h>

#define VMTOP_DEVICE "/dev/vmtop"

/*
 * Whether an upstream kernel, given as a KERNEL_VERSION(), can deadlock when the module or the BPF
 * program reads user memory in an interrupt. From Linux 5.19, with CONFIG_HARDENED_USERCOPY,
 * copy_from_user_nofault() takes vmap_area_lock if its destination is vmalloc memory, and the
 * interrupted code may hold that lock. Commit d319f344561d ("mm: Fix copy_from_user_nofault().")
 * is in 6.4, 6.3.10 and 6.1.36. The 5.19, 6.0 and 6.2 series had ended before it was backported.
 */
#define VMTOP_KERNEL_CAN_DEADLOCK(code)                                                            \
	(((code) >= KERNEL_VERSION(5, 19, 0) && (code) < KERNEL_VERSION(6, 1, 36)) ||              \
	 ((code) >= KERNEL_VERSION(6, 2, 0) && (code) < KERNEL_VERSION(6, 3, 10)))

#define VMTOP_BUILDS_MAX 32	 /* a tick of vmtop:sample may try every one */
#define VMTOP_PROCESSES_MAX 8192 /* in each table, which bounds it to about 16 MB */
#define VMTOP_BUILTINS 256	 /* GCfuncC.ffid is a uint8_t (lj_obj.h) */
#define VMTOP_BUILTIN_NAME 32
#define VMTOP_NAMES_MAX 131072 /* which bounds their table to 16 MB */
#define VMTOP_FUNCTION_NAME 64

struct vmtop_module_info {
	char version[32];
	__u32 shape;	    /* VMTOP_SHAPE */
	__u32 record_event; /* the tracepoint id of vmtop:record */
};

/* Tells apart most builds of vmtop that have the same version but different structures. */
#define VMTOP_SHAPE ((__u32)(sizeof(struct vmtop_module_process) << 16 | VMTOP_RECORD_HEADER_SIZE))

/* A LuaJIT build that vmtop:sample is to look for, in any process. */
struct vmtop_module_build {
	struct lj_layout layout;
	char description[512];				   /* for `vmtop probe --list` */
	char builtins[VMTOP_BUILTINS][VMTOP_BUILTIN_NAME]; /* by ffid; a name may be empty */
};

/*
 * A process and its LuaJIT VMs. The entry lapses when the process exits or calls exec. The module
 * reads no other runtime, so this has no tag or union, and every field is always range-checked.
 */
struct vmtop_module_process {
	__s32 pid;	   /* in the caller's namespace */
	__u16 descendants; /* 1 if the entry also applies to descendants that have none */
	__u16 flags;	   /* enum vmtop_config_flag */
	struct lj_config lua;
};

/* The name of a Lua function. It replaces any of the same key, or in a full table the oldest. */
struct vmtop_module_name {
	__u64 key;			/* from <vmtop/luajit/key.h> */
	char text[VMTOP_FUNCTION_NAME]; /* its last byte is 0; empty if it has no name */
};

#define VMTOP_IOC_TYPE 0xb9
#define VMTOP_IOC_INFO _IOR(VMTOP_IOC_TYPE, 0x70, struct vmtop_module_info)

/* These change the tables of vmtop:sample, which are global and last until they are cleared. */
#define VMTOP_IOC_ADD_BUILD _IOW(VMTOP_IOC_TYPE, 0x71, struct vmtop_module_build)
#define VMTOP_IOC_ADD_PROCESS _IOW(VMTOP_IOC_TYPE, 0x72, struct vmtop_module_process)
#define VMTOP_IOC_ADD_NAME _IOW(VMTOP_IOC_TYPE, 0x7a, struct vmtop_module_name)
#define VMTOP_IOC_CLEAR _IO(VMTOP_IOC_TYPE, 0x73)

/*
 * Each open file has a table of its own, whose processes a vmtop:record event samples. Open such
 * an event on each CPU, for no task, with the file's descriptor in config1 and a sample_type of
 * PERF_SAMPLE_RAW alone. After each sample of a VMTOP_URGENT process, poll() on the file reports
 * POLLIN once.
 */
#define VMTOP_IOC_FOLLOW _IOW(VMTOP_IOC_TYPE, 0x74, struct vmtop_module_process)
/* Follows a pid that has no known VM. As after an exec, its samples are headers with no runtime. */
#define VMTOP_IOC_FOLLOW_BARE _IOW(VMTOP_IOC_TYPE, 0x75, __s32)
/* How many samples of the table's processes have been skipped so far, for the CPU budget. */
#define VMTOP_IOC_SKIPPED _IOR(VMTOP_IOC_TYPE, 0x76, __u64)

/*
 * A vmtop:record event with this in config2 has no timer. It borrows the ticks of each vmtop:sample
 * event on its CPU, and gives a record of value 1 just before perf's sample.
 */
#define VMTOP_RECORD_BORROWS 1

/* The body of a vmtop:record event's PERF_RECORD_SAMPLE. */
struct vmtop_module_sample {
	__u32 raw_size;
	__u32 trace_entry[2]; /* struct trace_entry, which starts every trace event */
	__u32 padding;
	struct vmtop_record record;
};

#endif
