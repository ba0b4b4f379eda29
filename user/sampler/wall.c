// SPDX-License-Identifier: GPL-2.0-only
/* --wall: samples threads that are off the CPU, beside the back end that samples those on it. */
#include "sampler/poller.h"

struct poll_due wall_due(const struct poll_round *round, const struct thread *before,
			 const struct thread *now, int64_t *bank_ns)
{
	uint64_t ran_ns = now->cpu_ns - before->cpu_ns;
	uint64_t queued_ns = before->runs ? now->queued_ns - before->queued_ns : 0;
	struct poll_due due = { .samples = round->periods };

	/* The poller itself may be what preempted a thread, so only measured queueing counts. */
	if (now->activity != THREAD_SLEEPING && now->activity != THREAD_WOKEN)
		due = poll_spend(round, bank_ns, round->gap ? 0 : queued_ns,
				 now->activity == THREAD_PREEMPTED);
	/* For whatever part of a gap the thread did not run, it was asleep or queueing. */
	if (before->runs)
		due.lost += round->gap - MIN(round->gap, ran_ns / round->period_ns);
	return due;
}

static struct poll_due waiting_due(struct poller *poller, const struct process *process,
				   const struct thread *before, const struct thread *now,
				   int64_t *bank_ns)
{
	return wall_due(&poller->round, before, now, bank_ns);
}

static struct sampler *waiting_open(const struct sampler_request *request, GError **error)
{
	static const struct poller_ops ops = { sizeof(struct poller), true, .due = waiting_due };
	struct sampler *sampler = poller_open(&ops, request, error);

	if (sampler)
		sampler->backend = &waiting_backend;
	return sampler;
}

const struct backend waiting_backend = {
	.name = "waiting",
	.polls = true,
	.open = waiting_open,
	.close = poller_close,
	.follow = poller_follow,
	.forget = poller_forget,
	.drain = poller_drain,
};
