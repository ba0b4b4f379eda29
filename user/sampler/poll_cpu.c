// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a poll counts for in CPU time.
 *
 * A busy thread has a bank of its own, as the poller may find one thread more easily than another.
 * That would not do for a thread that is seldom or never found at work, such as one of hundreds, or
 * one that lives for less than a period. Those share a pool, whose income is the process's CPU
 * clock less that of the busy threads, and so includes the time of threads that no poll saw. Where
 * only some threads are wanted, their own clocks take the place of the process's.
 *
 * What is not spent is simply dropped. The session finds it missing, and counts it as lost.
 */
#include "sampler/poller.h"

/*
 * The threads of a process whose CPU clock has stood still for this long are not read. The clock
 * moves only after a burst of work has begun, so a process that wakes again is given longer.
 */
#define IDLE_NS NSEC_PER_SEC
#define IDLE_MAX_NS (64 * NSEC_PER_SEC)

static void start(struct poller *poller, struct polled *polled)
{
	polled->cpu_ns = process_cpu_ns(polled->process);
	polled->active_ns = polled->polled_ns;
	polled->idle_limit_ns = IDLE_NS;
}

static bool begin(struct poller *poller, struct polled *polled)
{
	uint64_t cpu_ns = process_cpu_ns(polled->process), now = monotonic_ns();
	bool is_idle = now - polled->active_ns > polled->idle_limit_ns;

	if (poller->is_review)
		bank_review(&polled->pool, &poller->review);
	if (cpu_ns <= polled->cpu_ns)
		return !is_idle;
	if (is_idle)
		polled->idle_limit_ns = MIN(4 * polled->idle_limit_ns, IDLE_MAX_NS);
	if (!poller->sampler.request.tids)
		bank_pay(&polled->pool, polled_share(polled, (int64_t)(cpu_ns - polled->cpu_ns)));
	polled->cpu_ns = cpu_ns;
	polled->active_ns = now;
	return true;
}

/* A thread is at work if it is on a CPU, or was until the poller's own waking preempted it. */
static bool is_at_work(struct poller *poller, const struct process *process,
		       const struct sighting *sighting)
{
	const struct thread *now = sighting->now;

	if (now->activity == THREAD_PREEMPTED && now->preemptions != sighting->before->preemptions)
		return waking_interrupted(&poller->waking, process, now);
	return now->activity == THREAD_RUNNING;
}

static struct poll_due count(struct poller *poller, struct polled *polled,
			     const struct sighting *sighting)
{
	int64_t ran_ns = (int64_t)(sighting->now->cpu_ns - sighting->before->cpu_ns);
	int64_t earned_ns = polled_share(polled, ran_ns);
	struct poll_account *account = sighting->account;
	struct poll_due due = {};

	bank_pay(&account->bank, earned_ns);
	if (poller->sampler.request.tids)
		bank_pay(&polled->pool, earned_ns);
	if (account->is_busy)
		bank_pay(&polled->pool, -earned_ns);
	if (is_at_work(poller, polled->process, sighting))
		due.samples = bank_spend(account->is_busy ? &account->bank : &polled->pool,
					 poller->round.periods, poller->pace.period_ns);
	return due;
}

static void settle(struct poller *poller, struct polled *polled, struct poll_account *account,
		   bool has_ended)
{
	if (account->is_busy && has_ended)
		polled->pool.balance_ns += account->bank.balance_ns;
	account->bank = EMPTY_BANK;
	account->is_busy = false;
}

static void review(struct poller *poller, struct polled *polled, struct poll_account *account)
{
	bool is_busy = bank_is_busy(&account->bank, &poller->review);

	if (account->is_busy && !is_busy)
		polled->pool.balance_ns += account->bank.balance_ns;
	/* The pool has had this income, and the polls that went with it. */
	if (!account->is_busy || !is_busy) {
		account->bank.balance_ns = 0;
		account->bank.found_ns = account->bank.recent_ns;
	}
	account->is_busy = is_busy;
	bank_review(&account->bank, &poller->review);
}

const struct poll_rule cpu_rule = {
	.weight_max = 4,
	.start = start,
	.begin = begin,
	.count = count,
	.review = review,
	.settle = settle,
};
