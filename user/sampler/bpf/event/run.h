/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How a busy event is thinned.
 *
 * A thread's events are divided into runs, and one event of each run, chosen by lot, is sampled and
 * stands for the run. So totals are exact, and no rhythm in the program can favour a stack. Unless
 * -c fixes it, a run's length is set as it begins, so that it takes a certain time at the thread's
 * recent rate. For -F that time is given. By default it is zero, and every event is sampled, until
 * the samples of all threads have used up an allowance.
 *
 * A sample is sent with the events of its run so far. The rest are its tail, which is counted here
 * and charged to the same stack later. A run that takes far too long is cut short, so that what a
 * thread does after a burst is not mixed with the burst. If a run ends before its sample, its
 * events have no stack, and are lost.
 */
#ifndef SAMPLER_BPF_EVENT_RUN_H
#define SAMPLER_BPF_EVENT_RUN_H

#include <vmtop/types.h>

#define RUNS_MAX (1 << 16) /* threads that are thinned at once */

struct event_run {
	__u64 tails, unsampled; /* the events of each kind in all of the thread's runs */
	__u64 began_ns, planned_ns;
	__u32 pid, tid;
	__u32 length, seen;
	__u32 drawn;   /* which event is the sample, counting from 1 */
	__u32 is_sent; /* there was room for it */
	__u64 has_vm;  /* as of the last event */
};

#endif
