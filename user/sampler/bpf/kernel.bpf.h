/* SPDX-License-Identifier: GPL-2.0-only */
/* The few fields of the kernel's types that the BPF programs read. libbpf finds their offsets. */
#ifndef SAMPLER_BPF_KERNEL_BPF_H
#define SAMPLER_BPF_KERNEL_BPF_H

#include <vmtop/types.h>

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
	unsigned long ax, bx, cx, dx, si, di, bp, sp, ip;
	unsigned long r8, r9, r10, r11, r12, r13, r14, r15;
	unsigned long flags, orig_ax;
};

struct thread_struct {
	unsigned long fsbase;
};

struct mm_struct {
	unsigned long start_stack;
};

struct upid {
	int nr;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct task_struct {
	int pid, tgid;
	struct task_struct *group_leader;
	struct mm_struct *mm;
	struct pid *thread_pid;
	struct completion *vfork_done;
	struct thread_struct thread;
};

#pragma clang attribute pop

/* What a perf event's program is given: the interrupted registers come first. */
struct bpf_perf_event_data {
	__u64 general[16];
	__u64 ip, cs;
};

#endif
