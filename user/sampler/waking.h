/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How the poller gets a CPU, and from whom. A thread that its waking stops may be anywhere in its
 * program. The scheduler's own stops come mostly at system calls, and so does the poller's turn
 * if it has had to queue, however briefly.
 */
#ifndef SAMPLER_WAKING_H
#define SAMPLER_WAKING_H

#include "process/thread.h"

struct waking {
	int sched, schedstat;	  /* the poller's own files */
	uint64_t queued_ns, runs; /* in all */

	uint64_t started_at;	 /* as proc_charged_at(); 0 if the poller did not sleep */
	uint64_t delay_ns;	 /* from waking to then */
	uint64_t usual_delay_ns; /* its median, where the poller took over from a target */
};

/* Asks the scheduler to run the calling thread as soon as it wakes. */
void waking_ask_to_preempt(void);

void waking_init(struct waking *waking);
void waking_clear(struct waking *waking);

void waking_before_sleep(struct waking *waking);

/* To be called at once, as the scheduler's next tick wipes out what it reads. */
void waking_after_sleep(struct waking *waking);

/* Whether the last waking itself took the CPU from a thread that is now preempted. */
bool waking_interrupted(struct waking *waking, const struct process *process,
			const struct thread *thread);

#endif
