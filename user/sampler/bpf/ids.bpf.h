/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a BPF program the ids of tasks as vmtop sees them, which may be in a pid namespace. */
#ifndef SAMPLER_BPF_IDS_BPF_H
#define SAMPLER_BPF_IDS_BPF_H

#include "sampler/bpf/kernel.bpf.h"

#include <bpf/bpf_core_read.h>
#include <vmtop/probe.h>

/* How deep vmtop's pid namespace is nested. */
__u32 pid_level;
int own_pid;

/* A task's id in vmtop's pid namespace: thread_pid->numbers[pid_level].nr (linux/pid.h). */
static __always_inline __u32 visible_id(struct task_struct *task)
{
	__u64 number;
	__u32 id = 0;

	if (!pid_level) {
		id = task->pid;
		/* The verifier rejects the load if clang merges it with the one below. */
		VMTOP_OPAQUE(id);
		return id;
	}
	number = (__u64)BPF_CORE_READ(task, thread_pid) +
		 bpf_core_field_offset(struct pid, numbers) +
		 (__u64)pid_level * bpf_core_type_size(struct upid);
	bpf_probe_read_kernel(&id, sizeof(id), (const void *)number);
	return id;
}

/* vmtop runs this once, to learn its own pid namespace and its pid outside any namespace. */
SEC("raw_tp")
int learn_level(void *unused)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	pid_level = BPF_CORE_READ(task, thread_pid, level);
	own_pid = BPF_CORE_READ(task, tgid);
	return 0;
}

#endif
