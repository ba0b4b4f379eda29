/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells whether the poller's own waking is what preempted a thread.
 *
 * With no idle CPU, a busy thread is never seen running: the poller has taken its CPU. If the
 * poller's timer preempted it, the thread stopped at a random place, which is a fair sample. Any
 * other preemption happens mostly at a system call, and sampling those would inflate their share.
 * The same holds if the poller had to queue for the CPU, however briefly. The two cases are told
 * apart by the scheduler's time stamps, in /proc/PID/sched and schedstat.
 */
#ifndef SAMPLER_WAKING_H
#define SAMPLER_WAKING_H

#include "process/process.h"
#include "process/schedstat.h"

struct waking {
	int sched, schedstat; /* the poller's own files */
	struct schedstat totals;

	uint64_t started_at;	 /* as proc_charged_at(); 0 if the poller did not sleep */
	uint64_t delay_ns;	 /* from its waking until it ran */
	uint64_t usual_delay_ns; /* the running median of that, when it preempted a thread */
};

/* Asks the scheduler to run the calling thread as soon as it wakes. */
void waking_ask_to_preempt(void);

void waking_init(struct waking *waking);
void waking_clear(struct waking *waking);

/* Reads @totals. Call this last before sleeping. */
void waking_read_totals(struct waking *waking);

/* Call this first after waking, as the scheduler's next tick overwrites the time stamp. */
void waking_after_sleep(struct waking *waking);

/* Whether the last waking itself took the CPU from a thread that is now preempted. */
bool waking_interrupted(struct waking *waking, const struct process *process,
			const struct thread *thread);

#endif
