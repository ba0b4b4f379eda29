/* SPDX-License-Identifier: GPL-2.0-only */
/* Stops the current process in such a way that it is continued even if vmtop is killed. */
#ifndef SAMPLER_BPF_STOP_BPF_H
#define SAMPLER_BPF_STOP_BPF_H

#include "sampler/bpf/kernel.bpf.h"

#define SIGSTOP 19
#define PAUSES_MAX 16384 /* threads that are paused at once */

/* Set by user space only for a command that it has launched. */
bool may_pause;

__u64 pause_count;

/* The pid that each ticket has paused, until vmtop continues it. This is the list for resumer.c. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, PAUSES_MAX);
	__type(key, __u64);
	__type(value, __u32);
} pauses SEC(".maps");

/* Returns whether the current process will stop. */
static __always_inline bool stop_with_ticket(__u64 ticket, __u32 pid)
{
	if (bpf_map_update_elem(&pauses, &ticket, &pid, BPF_NOEXIST))
		return false;
	if (!bpf_send_signal_thread(SIGSTOP))
		return true;
	bpf_map_delete_elem(&pauses, &ticket);
	return false;
}

#endif
