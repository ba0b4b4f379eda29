// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a poll counts for in time off the CPU, for --wall.
 *
 * A thread's income is the time that has passed, less the CPU time that it has used. All of it ends
 * as samples or as lost time, so that the two add up to the thread's time off the CPU.
 */
#include "sampler/poller.h"

/* Older time in the run queue is no evidence of what a thread is doing now. */
#define QUEUED_MAX_NS (100 * (int64_t)NSEC_PER_MSEC)

/* The part of the time between two moments that comes before the deadline. */
static int64_t time_due(const struct poller *poller, uint64_t from_ns, uint64_t to_ns)
{
	to_ns = MIN(to_ns, *poller->sampler.request.deadline_ns);
	return to_ns > from_ns ? (int64_t)(to_ns - from_ns) : 0;
}

/* When a thread was born, to within half a clock tick; or 0 if that is not known. */
static uint64_t birth_ns(const struct process *process, pid_t tid)
{
	uint64_t now = monotonic_ns();
	struct proc_stat stat;

	if (!process->source->read_thread_stat ||
	    !process->source->read_thread_stat(process, tid, &stat))
		return 0;
	return now - MIN(now, proc_age_ns(&stat)) + PROC_TICK_NS / 2;
}

/* The time off the CPU, up to @until_ns, of a thread that was born unseen after @since_ns. */
static int64_t unseen_ns(const struct poller *poller, const struct process *process,
			 const struct thread *thread, uint64_t since_ns, uint64_t until_ns)
{
	uint64_t born_ns = birth_ns(process, thread->tid);
	int64_t lived_ns = time_due(poller, MAX(born_ns, since_ns), until_ns);

	if (born_ns + PROC_TICK_NS / 2 < since_ns)
		return 0;
	return MAX(lived_ns - (int64_t)thread->cpu_ns, 0);
}

static void start(struct poller *poller, struct polled *polled)
{
	for_each_item(const struct thread, thread, polled->threads)
		if (thread->activity != THREAD_ENDED && poller_wants(poller, thread))
			polled->lost_ns += unseen_ns(poller, polled->process, thread,
						     poller->opened_ns, polled->polled_ns);
}

static bool begin(struct poller *poller, struct polled *polled)
{
	return true;
}

static bool is_queued(const struct thread *thread)
{
	return thread->activity == THREAD_WOKEN || thread->activity == THREAD_PREEMPTED;
}

static void notice_waking(const struct process *process, const struct sighting *sighting)
{
	struct thread *now = sighting->now;
	struct proc_stat stat;

	if (now->activity != THREAD_SLEEPING || now->runs != sighting->before->runs)
		return;
	if (process->source->read_thread_stat &&
	    process->source->read_thread_stat(process, now->tid, &stat) && stat.state == 'R')
		now->activity = THREAD_WOKEN;
}

/*
 * The poller's own waking preempts threads, and its timer's interrupt wakes those that were nearly
 * due, so it finds them in the run queue more often than they are there. Such a poll is believed
 * only as far as the kernel has measured queueing. The kernel reports that once the thread has a
 * CPU again, which a starved one may not for long, but then two polls in a row prove it.
 */
static bool is_runnable(const struct sighting *sighting, int64_t worth_ns)
{
	const struct thread *before = sighting->before, *now = sighting->now;

	if (!is_queued(now))
		return false;
	if (is_queued(before) && now->runs == before->runs && now->cpu_ns == before->cpu_ns)
		return true;
	return sighting->account->queued_ns >= (now->activity == THREAD_WOKEN ? 0 : worth_ns / 2);
}

static void pay(struct poller *poller, struct polled *polled, const struct sighting *sighting)
{
	const struct thread *before = sighting->before, *now = sighting->now;
	struct poll_account *account = sighting->account;
	double elapsed_ns = (double)MAX(sighting->time_ns - account->seen_ns, 1);
	double off_cpu = 1 - (double)(now->cpu_ns - before->cpu_ns) / elapsed_ns;
	int64_t due_ns = time_due(poller, account->seen_ns, sighting->time_ns);
	int64_t off_ns = (int64_t)(off_cpu * (double)due_ns);

	bank_pay(&account->bank, polled_share(polled, off_ns));
	polled->lost_ns += off_ns - polled_share(polled, off_ns);
}

static struct poll_due count(struct poller *poller, struct polled *polled,
			     const struct sighting *sighting)
{
	const struct thread *before = sighting->before, *now = sighting->now;
	uint64_t periods = poller->round.periods, period_ns = poller->pace.period_ns;
	struct poll_account *account = sighting->account;
	struct poll_due due = { .flags = VMTOP_WAITING };

	notice_waking(polled->process, sighting);
	if (account->seen_ns)
		pay(poller, polled, sighting);
	else if (poller->round.gap_ns)
		polled->lost_ns += unseen_ns(poller, polled->process, now, polled->polled_ns,
					     sighting->time_ns - periods * period_ns);
	if (now->runs != before->runs) {
		account->queued_ns += (int64_t)(now->queued_ns - before->queued_ns);
		account->queued_ns = CLAMP(account->queued_ns, -QUEUED_MAX_NS, QUEUED_MAX_NS);
	}
	if (is_runnable(sighting, (int64_t)(periods * period_ns)))
		due.flags |= VMTOP_RUNNABLE;
	account->was_waiting = due.flags & VMTOP_RUNNABLE || now->activity == THREAD_SLEEPING ||
			       now->activity == THREAD_WOKEN;
	if (!account->was_waiting || sighting->time_ns > *poller->sampler.request.deadline_ns)
		return due;

	/*
	 * A thread's first poll stands for the time from its birth, and from its last poll to its
	 * end. Neither is known, but on average they add up to a period.
	 */
	if (!account->seen_ns)
		bank_pay(&account->bank, (int64_t)(periods * period_ns));
	due.samples = bank_spend(&account->bank, periods, period_ns);
	if (due.flags & VMTOP_RUNNABLE)
		account->queued_ns -= (int64_t)(due.samples * period_ns);
	return due;
}

static void review(struct poller *poller, struct polled *polled, struct poll_account *account)
{
	polled->lost_ns += bank_review(&account->bank, &poller->review);
}

static void settle(struct poller *poller, struct polled *polled, struct poll_account *account,
		   bool has_ended)
{
	polled->lost_ns += account->bank.balance_ns;
	account->bank = EMPTY_BANK;
	/* Nothing tells when in a gap a thread ended, so the middle is taken. */
	if (has_ended && account->was_waiting && poller->round.gap_ns)
		polled->lost_ns += time_due(poller, account->seen_ns, monotonic_ns()) / 2;
	account->was_waiting &= !has_ended;
}

/* Time that a hypervisor steals is off the CPU too, and no poll finds it, so weights stay low. */
const struct poll_rule wall_rule = {
	.weight_max = 2,
	.start = start,
	.begin = begin,
	.count = count,
	.review = review,
	.settle = settle,
};
