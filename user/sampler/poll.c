// SPDX-License-Identifier: GPL-2.0-only
/* The poll back end: samples CPU time from outside, with no right but to read the target's memory. */
#include "base/error.h"
#include "sampler/poller.h"
#include "sampler/waking.h"

/*
 * After this many polls of threads that another task had just preempted, the timer's phase moves.
 * A task with the same period, such as a second vmtop, could otherwise come first every time.
 */
#define FOREIGN_PREEMPTIONS_MAX 8

struct cpu_poller {
	struct poller poller;
	struct waking waking;
	unsigned int foreign_preemptions;
};

static void before_sleep(struct poller *poller)
{
	waking_before_sleep(&((struct cpu_poller *)poller)->waking);
}

static void after_sleep(struct poller *poller)
{
	waking_after_sleep(&((struct cpu_poller *)poller)->waking);
}

/* A thread is at work if it is on a CPU, or was until the poller's own waking preempted it. */
static struct poll_due cpu_due(struct poller *poller, const struct process *process,
			       const struct thread *before, const struct thread *now,
			       int64_t *bank_ns)
{
	struct cpu_poller *cpu = (struct cpu_poller *)poller;
	bool at_work = now->activity == THREAD_RUNNING;

	if (now->activity == THREAD_PREEMPTED && now->preemptions != before->preemptions) {
		at_work = waking_interrupted(&cpu->waking, process, now);
		if (!at_work && ++cpu->foreign_preemptions % FOREIGN_PREEMPTIONS_MAX == 0)
			poller->shifts_phase = true;
	}
	return poll_spend(&poller->round, bank_ns, before->runs ? now->cpu_ns - before->cpu_ns : 0,
			  at_work);
}

static bool can_serve(const struct sampler_request *request, GError **error)
{
	if (request->unit != UNIT_SAMPLES)
		return fail(
			error,
			"the poll back end cannot count events: run vmtop with sudo, for --backend bpf");
	return !request->native ||
	       fail(error,
		    "the poll back end has no registers to unwind C frames from: run vmtop with sudo, or leave out --native");
}

static struct sampler *poll_open(const struct sampler_request *request, GError **error)
{
	static const struct poller_ops ops = { sizeof(struct cpu_poller), false, before_sleep,
					       after_sleep, cpu_due };
	struct sampler *sampler =
		can_serve(request, error) ? poller_open(&ops, request, error) : NULL;

	if (sampler)
		waking_init(&((struct cpu_poller *)sampler)->waking);
	return sampler;
}

static void poll_close(struct sampler *sampler)
{
	waking_clear(&((struct cpu_poller *)sampler)->waking);
	poller_close(sampler);
}

static const struct backend poll_backend = {
	.name = "poll",
	.preference = 30,
	.polls = true,
	.runtimes = ALL_RUNTIMES,
	.open = poll_open,
	.close = poll_close,
	.follow = poller_follow,
	.forget = poller_forget,
	.drain = poller_drain,
};

REGISTER(backends, poll_backend);
