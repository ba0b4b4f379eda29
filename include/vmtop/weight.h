/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How many samples a tick of a kernel back end counts for.
 *
 * A CPU's clock ticks whoever has the CPU. Counting each tick as one sample is fair only if the
 * scheduler pays no heed to the ticks, but it does: a tick may wake vmtop, which then runs in the
 * target's place until well before the next tick, and for longer after a stack that is slow to name.
 *
 * So a thread that has not slept since its last tick earns the time that it really ran in between,
 * and a tick counts for the whole periods that have been earned, which may be none. The first tick
 * after a sleep earns one interval of the clock. It cannot be given the time since the last tick,
 * because that may belong to earlier bursts of quite other work, which fell between ticks.
 *
 * A tick can also come late, as when a hypervisor has paused the CPU. Whether the kernel charges
 * that time to the thread shows only at the scheduler's next tick, so it is earned only then.
 * And where ticks come on time though the hypervisor steals time between them, they earn more than
 * the kernel charges. Once that shows, the next ticks earn less until the two agree again.
 */
#ifndef VMTOP_WEIGHT_H
#define VMTOP_WEIGHT_H

#include <vmtop/types.h>

/* Threads share the slots by their ids. One that has lost its slot is taken to have slept. */
#define VMTOP_EARNINGS_SLOTS 1024

/* Later ticks make up for this much lateness. The rest of a longer gap is lost. */
#define VMTOP_LATE_NS 20000000

/* A thread that ran for more intervals than this between ticks was on a CPU that had no clock. */
#define VMTOP_MISSED_TICKS_MAX 8

/* A tick, and what struct task_struct (linux/sched.h) says of the thread at that moment. */
struct vmtop_tick {
	__u64 time_ns;
	__u64 interval_ns; /* of the clock that ticked, which is at least the period of a sample */
	__u64 cpu_ns;	   /* se.sum_exec_runtime, as of the scheduler's last tick or switch */
	__u64 queued_ns;   /* sched_info.run_delay: its time waiting for a CPU, which is exact */
	__u32 sleeps, preemptions; /* nvcsw and nivcsw */
	__u32 tid;
	__u32 lot; /* a random number */
};

struct vmtop_earnings {
	struct vmtop_tick last;
	__u64 credit_ns; /* earned, and not yet counted */
	__s64 late_ns;	 /* passed with the thread on a CPU, and not earned */
	__s64 owed_ns;	 /* charged by the kernel, and not earned */
	__u64 stolen_ns; /* earned, and known never to be charged */
};

/* Whether the thread has been running or queueing ever since the last tick of the same clock. */
static inline bool vmtop_ran_on(const struct vmtop_earnings *earnings,
				const struct vmtop_tick *tick)
{
	const struct vmtop_tick *last = &earnings->last;

	if (last->tid != tick->tid || last->interval_ns != tick->interval_ns)
		return false;
	return last->sleeps == tick->sleeps && last->cpu_ns <= tick->cpu_ns &&
	       tick->queued_ns - last->queued_ns <= tick->time_ns - last->time_ns;
}

/* Takes what was stolen from @earned. No tick gives up over half, so that no moment is skipped. */
static inline __u64 vmtop_withhold(struct vmtop_earnings *earnings, __u64 earned)
{
	__u64 withheld = earnings->stolen_ns < earned / 2 ? earnings->stolen_ns : earned / 2;

	earnings->stolen_ns -= withheld;
	earnings->owed_ns += (__s64)withheld;
	return earned - withheld;
}

static inline __u64 vmtop_earn(struct vmtop_earnings *earnings, const struct vmtop_tick *tick,
			       __s64 late_max_ns)
{
	const struct vmtop_tick *last = &earnings->last;
	__u64 ran = tick->time_ns - last->time_ns - (tick->queued_ns - last->queued_ns);
	__u64 earned = tick->interval_ns, most = VMTOP_MISSED_TICKS_MAX * tick->interval_ns;
	__s64 confirmed;

	if (tick->preemptions != last->preemptions)
		earned = ran < most ? ran : most;
	earnings->late_ns += (__s64)(ran - earned);
	if (earnings->late_ns > late_max_ns)
		earnings->late_ns = late_max_ns;
	earnings->owed_ns += (__s64)(tick->cpu_ns - last->cpu_ns - earned);

	/*
	 * The kernel's count can be a second behind (nohz_full), but not if it has moved since the
	 * last tick. A further interval allows for a first tick that was late.
	 */
	if (tick->cpu_ns != last->cpu_ns) {
		__s64 stolen = -earnings->owed_ns - (__s64)(ran + tick->interval_ns);

		earnings->stolen_ns = stolen > 0 ? (__u64)stolen : 0;
	}
	if (earnings->stolen_ns)
		return vmtop_withhold(earnings, earned);

	confirmed = earnings->late_ns < earnings->owed_ns ? earnings->late_ns : earnings->owed_ns;
	if (confirmed < (__s64)tick->interval_ns)
		return earned;
	earnings->late_ns -= confirmed;
	earnings->owed_ns -= confirmed;
	return earned + confirmed;
}

/* The number of samples, each of @period_ns, that a tick counts for. */
static inline __u64 vmtop_weigh(struct vmtop_earnings *earnings, const struct vmtop_tick *tick,
				__u64 period_ns, __s64 late_max_ns)
{
	__u64 credit;

	if (vmtop_ran_on(earnings, tick)) {
		credit = earnings->credit_ns + vmtop_earn(earnings, tick, late_max_ns);
	} else {
		/* The remainder is rounded by lot, which is right on average. */
		credit = tick->interval_ns;
		credit += credit == period_ns ? period_ns / 2 : tick->lot % period_ns;
		earnings->late_ns = 0;
		earnings->owed_ns = 0;
		earnings->stolen_ns = 0;
	}
	earnings->last = *tick;
	earnings->credit_ns = credit % period_ns;
	return credit / period_ns;
}

#endif
