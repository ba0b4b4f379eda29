/* SPDX-License-Identifier: GPL-2.0-only */
/* Part of sample.bpf.c. Chooses the events that are sampled, as run.h explains. */
#ifndef SAMPLER_BPF_EVENT_RUN_BPF_H
#define SAMPLER_BPF_EVENT_RUN_BPF_H

#include "sampler/bpf/event/run.h"

/* The allowance: 5,000 samples a second for all threads together, after a first 16,384. */
#define SAMPLE_COST_NS 200000ULL
#define ALLOWANCE_NS (16384 * SAMPLE_COST_NS)

/*
 * A run is to take this part of the time by which the allowance is overdrawn. That settles at the
 * allowed rate however many threads are busy, and slowly enough that one burst moves it little.
 */
#define OVERDRAFT_SHARE 1024

/* The least that a run is to take while the ring is nearly full. */
#define CROWDED_RUN_NS 2000000

/* A run is cut short once it has taken this long, and this many times what it should. */
#define STALE_NS 20000000
#define STALE_FACTOR 16

#define RUN_LENGTH_MAX (1U << 30)

const volatile __u32 fixed_length; /* from -c, or 0 */
const volatile __u64 fixed_run_ns; /* from -F, or 0 */

/*
 * When the allowance will be full again, if no more samples are taken. Processes with no VM have
 * one of their own, so that a busy helper does not thin the target.
 */
__u64 allowance_full_ns[2];

/* By the kernel's own thread id. Task storage cannot be made safely from inside the scheduler. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, RUNS_MAX);
	__type(key, __u32);
	__type(value, struct event_run);
} runs SEC(".maps");

/* How long a run that begins now is to take. Its sample is charged to the allowance. */
static __always_inline __u64 plan_run_ns(__u64 now, bool has_vm)
{
	__u64 *full_ns = has_vm ? &allowance_full_ns[1] : &allowance_full_ns[0];
	__u64 owed_ns = *full_ns, run_ns;

	if (fixed_run_ns)
		return fixed_run_ns;
	owed_ns = (owed_ns > now ? owed_ns - now : 0) + SAMPLE_COST_NS;
	*full_ns = now + owed_ns;
	run_ns = owed_ns > ALLOWANCE_NS ? (owed_ns - ALLOWANCE_NS) / OVERDRAFT_SHARE : 0;
	if (run_ns < CROWDED_RUN_NS &&
	    bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > ring_size / 4 * 3)
		return CROWDED_RUN_NS;
	return run_ns;
}

static __always_inline bool is_stale(const struct event_run *run, __u64 now)
{
	__u64 taken_ns = now - run->began_ns;

	return !fixed_length && taken_ns > STALE_NS && taken_ns / STALE_FACTOR > run->planned_ns;
}

/* One run is a rough measure of the rate, so the length at most doubles or halves. */
static __always_inline __u64 next_length(const struct event_run *run, __u64 now, __u64 run_ns)
{
	__u64 length = run->seen * run_ns / (now - run->began_ns + 1);

	if (is_stale(run, now))
		return 1;
	if (length > 2ULL * run->length)
		length = 2ULL * run->length;
	if (length < run->length / 2)
		length = run->length / 2;
	return length > RUN_LENGTH_MAX ? RUN_LENGTH_MAX : length ?: 1;
}

static __always_inline void begin_run(struct event_run *run, __u64 now)
{
	__u64 run_ns = fixed_length ? 0 : plan_run_ns(now, run->has_vm);

	if (run->seen < run->drawn)
		run->unsampled += run->seen;
	run->length = fixed_length ?: next_length(run, now, run_ns);
	run->drawn = bpf_get_prandom_u32() % run->length + 1;
	run->seen = 0;
	run->began_ns = now;
	run->planned_ns = run_ns;
}

static __always_inline struct event_run *find_run(struct task_struct *task)
{
	__u32 id = task->pid;

	return bpf_map_lookup_elem(&runs, &id);
}

static __always_inline struct event_run *add_run(struct task_struct *task)
{
	struct event_run run = { .pid = visible_id(task->group_leader), .tid = visible_id(task) };
	__u32 id = task->pid;

	bpf_map_update_elem(&runs, &id, &run, BPF_NOEXIST);
	return bpf_map_lookup_elem(&runs, &id);
}

/*
 * Counts one event of this thread. Returns what its sample stands for so far, or 0 if it is to have
 * none. A thread has no entry until it is first thinned, so brief ones leave nothing to clear away.
 */
VMTOP_STEP __u32 weigh_event(__u64 now, int has_vm)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event_run *run = find_run(task);

	if (!run && !fixed_length && !plan_run_ns(now, has_vm))
		return 1;
	run = run ?: add_run(task);
	if (!run) {
		__sync_fetch_and_add(&lost, 1);
		return 0;
	}
	run->has_vm = has_vm;
	if (run->seen == run->length || is_stale(run, now))
		begin_run(run, now);
	if (++run->seen <= run->drawn)
		return run->seen == run->drawn ? run->seen : 0;
	if (run->is_sent)
		run->tails++;
	else
		run->unsampled++;
	return 0;
}

/*
 * Notes whether a sample of @weight events was sent. What is lost goes to the thread's entry, as it
 * is to count only if the process ever has a VM.
 */
VMTOP_STEP int settle_sample(__u64 weight, int is_sent, int has_vm)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct event_run *run = find_run(task);

	if (!run && !is_sent)
		run = add_run(task);
	if (run) {
		run->is_sent = is_sent;
		run->has_vm = has_vm;
		run->unsampled += is_sent ? 0 : weight;
	} else if (!is_sent) {
		__sync_fetch_and_add(&lost, weight);
	}
	return 0;
}

#endif
