/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the module and vmtop say to each other, through /dev/vmtop. Opening it and every request
 * need CAP_SYS_PTRACE. Only VMTOP_IOC_INFO is the same in all versions: ask that first.
 *
 * Reading the device lists the table that serves stock perf.
 */
#ifndef VMTOP_MODULE_H
#define VMTOP_MODULE_H

#include <linux/ioctl.h>
#include <vmtop/record.h>

#define VMTOP_DEVICE "/dev/vmtop"

#define VMTOP_BUILDS_MAX 32
#define VMTOP_PROCESSES_MAX 8192 /* in each table */
#define VMTOP_BUILTINS 256
#define VMTOP_BUILTIN_NAME 32

struct vmtop_module_info {
	char version[32];
	__u32 shape;	    /* VMTOP_SHAPE */
	__u32 record_event; /* the tracepoint id of vmtop:record */
};

/* Tells apart most builds that have one version number but different structures. */
#define VMTOP_SHAPE ((__u32)(sizeof(struct vmtop_config) << 16 | VMTOP_RECORD_HEADER_SIZE))

/* A LuaJIT build that vmtop:sample is to look for, in any process. */
struct vmtop_module_build {
	struct lj_layout layout;
	char description[512];				   /* for the list */
	char builtins[VMTOP_BUILTINS][VMTOP_BUILTIN_NAME]; /* by function id; may be empty */
};

/* A process's VMs. The entry lapses when it exits or calls exec. */
struct vmtop_module_process {
	__s32 pid;	   /* in the caller's namespace */
	__u32 descendants; /* 1 if it also stands for descendants that have no entry */
	struct vmtop_config config;
};

#define VMTOP_IOC_TYPE 0xb9
#define VMTOP_IOC_INFO _IOR(VMTOP_IOC_TYPE, 0x70, struct vmtop_module_info)

/* The table for vmtop:sample, which lasts until it is cleared. */
#define VMTOP_IOC_ADD_BUILD _IOW(VMTOP_IOC_TYPE, 0x71, struct vmtop_module_build)
#define VMTOP_IOC_ADD_PROCESS _IOW(VMTOP_IOC_TYPE, 0x72, struct vmtop_module_process)
#define VMTOP_IOC_CLEAR _IO(VMTOP_IOC_TYPE, 0x73)

/*
 * The table of this open file. A vmtop:record event samples the processes in it. Open one on each
 * CPU, for no task, with the descriptor in config1 and a sample_type of PERF_SAMPLE_RAW alone.
 */
#define VMTOP_IOC_FOLLOW _IOW(VMTOP_IOC_TYPE, 0x74, struct vmtop_module_process)

/* The body of such an event's PERF_RECORD_SAMPLE. */
struct vmtop_module_sample {
	__u32 raw_size;
	__u32 trace_entry[2];
	__u32 skipped; /* ticks left out before this one, to stay within the time budget */
	struct vmtop_record record;
};

#endif
