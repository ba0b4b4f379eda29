/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides which clock samples a thread, and what its tick counts for. See cpu_clocks.c. */
#ifndef SAMPLER_BPF_TICK_BPF_H
#define SAMPLER_BPF_TICK_BPF_H

#include "sampler/bpf/interval.h"

#include <vmtop/weight.h>

/*
 * A thread's own clock starts a whole period after its birth, so it would never see the start of a
 * thread, nor anything of a brief one. The CPUs' clocks sample a thread until it is this old.
 */
#define YOUNG_THREAD_NS 4000000

/* Added to a weight if chance decided that the tick fell in this thread at all. */
#define BY_CHANCE (1ULL << 32)

const volatile __u64 period_ns;

/* While it is not set, a thread's own clock counts for nothing, though it may still tick. */
bool uses_thread_clocks;
__u64 deadline_ns = ~0ULL;
__u64 young_ns; /* the time that the CPUs' clocks have found in young threads */
__s64 late_max_ns = VMTOP_LATE_NS;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, VMTOP_EARNINGS_SLOTS);
	__type(key, __u32);
	__type(value, struct vmtop_earnings);
} thread_earnings SEC(".maps");

/* A step of its own, so that its variables are off the stack during the capture. */
VMTOP_STEP __u64 weigh_tick(__u64 interval_ns)
{
	struct task_struct *task = bpf_get_current_task_btf();
	bool is_own_clock = interval_ns == THREAD_INTERVAL_NS(period_ns);
	struct vmtop_tick tick = {
		.time_ns = bpf_ktime_get_ns(),
		.interval_ns = is_own_clock ? period_ns : interval_ns,
		.cpu_ns = task->se.sum_exec_runtime,
		.sleeps = task->nvcsw,
		.preemptions = task->nivcsw,
		.tid = task->pid,
		.lot = bpf_get_prandom_u32(),
	};
	bool is_young = tick.cpu_ns < YOUNG_THREAD_NS;
	__u32 slot = tick.tid % VMTOP_EARNINGS_SLOTS;
	struct vmtop_earnings *earnings;
	__u64 weight;
	bool is_by_chance;

	earnings = bpf_map_lookup_elem(&thread_earnings, &slot);
	if (!earnings || tick.time_ns > deadline_ns)
		return 0;
	if (is_own_clock != (uses_thread_clocks && !is_young))
		return 0;
	if (is_young)
		__sync_fetch_and_add(&young_ns, interval_ns);
	/* Without CONFIG_SCHED_INFO, the time across a preemption is as unknown as a sleep. */
	if (bpf_core_field_exists(task->sched_info.run_delay))
		tick.queued_ns = task->sched_info.run_delay;
	else
		tick.sleeps += tick.preemptions;
	is_by_chance = !is_own_clock && !vmtop_ran_on(earnings, &tick);
	weight = vmtop_weigh(earnings, &tick, period_ns, late_max_ns);
	return weight && is_by_chance ? weight + BY_CHANCE : weight;
}

#endif
