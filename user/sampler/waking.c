// SPDX-License-Identifier: GPL-2.0-only
#include "sampler/waking.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The shortest time slice that sched_setattr(2) grants. */
#define SLICE_NS (NSEC_PER_MSEC / 10)

/* The median is tracked by moving one such step towards each new value. */
#define MEDIAN_STEP_NS 500

/*
 * A task that asks for a short time slice preempts on waking, from Linux 6.12 on. Otherwise the
 * poller would get the CPU only when the target next makes a system call, and see mostly those.
 */
void waking_ask_to_preempt(void)
{
	struct {
		uint32_t size, policy;
		uint64_t flags;
		int32_t nice;
		uint32_t priority;
		uint64_t slice_ns, deadline, period;
	} attributes = {};

	/* SCHED_FLAG_RESET_ON_FORK would take a user's negative nice from a launched command. */
	if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) ||
	    attributes.policy != SCHED_OTHER || attributes.nice < 0)
		return;
	/* A launched command must not inherit the short slice or the priority. */
	attributes.flags = SCHED_FLAG_RESET_ON_FORK;
	attributes.slice_ns = SLICE_NS;
	syscall(SYS_sched_setattr, 0, &attributes, 0);
	/* Raise the priority if that is allowed, unless the user has lowered it with nice. */
	if (!attributes.nice)
		setpriority(PRIO_PROCESS, 0, -15);
}

void waking_init(struct waking *waking)
{
	*waking = (struct waking){
		.sched = open("/proc/thread-self/sched", O_RDONLY | O_CLOEXEC),
		.schedstat = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC),
	};
}

void waking_clear(struct waking *waking)
{
	close(waking->sched);
	close(waking->schedstat);
}

void waking_read_totals(struct waking *waking)
{
	schedstat_read(waking->schedstat, &waking->totals);
}

void waking_after_sleep(struct waking *waking)
{
	const struct schedstat before = waking->totals;
	char text[SCHED_TEXT_SIZE] = "";
	ssize_t length = pread(waking->sched, text, sizeof(text) - 1, 0);

	waking_read_totals(waking);
	waking->started_at = 0;
	if (length > 0 && waking->totals.runs == before.runs + 1)
		waking->started_at = proc_charged_at(text);
	waking->delay_ns = waking->totals.queued_ns - before.queued_ns;
}

/*
 * In a context switch, the task that stops and the task that starts get the same time stamp. Equal
 * stamps therefore show that the poller took over from this thread, on a machine of any speed.
 *
 * It remains to check that the poller did not queue. A waking that preempts at once has a delay of
 * 0. On a kernel that preempts lazily, the delay is the time that the machine takes to leave an
 * interrupt, so up to twice the median delay is accepted.
 */
bool waking_interrupted(struct waking *waking, const struct process *process,
			const struct thread *thread)
{
	if (!waking->started_at || waking->delay_ns >= SLICE_NS ||
	    proc_stopped_at(process->pid, thread->tid) != waking->started_at)
		return false;
	if (waking->delay_ns > waking->usual_delay_ns)
		waking->usual_delay_ns += MEDIAN_STEP_NS;
	else if (waking->usual_delay_ns)
		waking->usual_delay_ns -= MEDIAN_STEP_NS;
	return waking->delay_ns <= 2 * waking->usual_delay_ns;
}
