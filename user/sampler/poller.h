/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads threads from outside on a timer, for the poll back end and for --wall.
 *
 * poller.c looks at each thread once a round, and poll_pace.h says when. What a look counts for is
 * up to a rule: poll_cpu.c has the one for time on a CPU, and poll_wall.c the one for time off it.
 */
#ifndef SAMPLER_POLLER_H
#define SAMPLER_POLLER_H

#include "profile/filter.h"
#include "runtime/runtime.h"
#include "sampler/bank.h"
#include "sampler/poll_pace.h"
#include "sampler/sampler.h"
#include "sampler/waking.h"

/* What the poller keeps on one thread. */
struct poll_account {
	struct bank bank;
	uint64_t found_ns; /* when it was first listed, or 0 if that was with its process */
	uint64_t seen_ns;  /* when the thread was last observed, or 0 */
	uint64_t listing;  /* the number of the last list of threads that it was on */

	bool is_busy;	   /* CPU time: it spends from its own bank, and not from the pool */
	bool was_waiting;  /* --wall: it was off the CPU at @seen_ns */
	int64_t queued_ns; /* --wall: its time in the run queue that no sample stands for yet */
};

/* What the poller keeps on one process. */
struct polled {
	struct process *process;
	GArray *threads;
	GHashTable *accounts; /* by tid */
	struct throttle listing;
	uint64_t listings;
	uint64_t polled_ns; /* when a round last came to it */
	double watched;	    /* the share of the time since then that this round may account for */

	/* These tell when it has called exec, or has gained or lost its runtime. */
	const struct runtime *runtime;
	uint64_t born_ns;

	/* For CPU time. */
	struct bank pool;
	uint64_t cpu_ns, active_ns, idle_limit_ns;

	/* For --wall. */
	bool has_had_runtime;
	int64_t lost_ns; /* not yet added to the poller's */
};

struct poller {
	struct sampler sampler;
	const struct poll_rule *rule;
	struct poll_pace pace;
	struct poll_round round;
	uint64_t opened_ns;

	bool is_review; /* the banks are reviewed in this round */
	struct bank_review review;
	uint64_t reviewed_ns, unreviewed_rounds;

	pid_t last_pid;
	unsigned int listing_rounds; /* how many more will list every process's threads */
	int64_t lost_ns;

	struct waking waking;
	int timer;
	GSource *source;
	GHashTable *processes; /* struct polled by struct process */
	struct vmtop_probe probe;
};

/* One thread, as this round and the one before saw it. For a new thread, @before is all zeros. */
struct sighting {
	struct poll_account *account;
	const struct thread *before;
	struct thread *now;
	uint64_t time_ns;
};

struct poll_due {
	uint64_t samples;
	uint32_t flags; /* for the record */
};

struct poll_rule {
	unsigned int weight_max; /* see bank.h */

	/* Takes up a process, whose threads have just been observed for the first time. */
	void (*start)(struct poller *poller, struct polled *polled);
	/* Begins a process's part of a round. False if its threads need not be read. */
	bool (*begin)(struct poller *poller, struct polled *polled);
	struct poll_due (*count)(struct poller *poller, struct polled *polled,
				 const struct sighting *sighting);
	void (*review)(struct poller *poller, struct polled *polled, struct poll_account *account);
	/* Empties the account of a thread, which has ended or else must start afresh. */
	void (*settle)(struct poller *poller, struct polled *polled, struct poll_account *account,
		       bool has_ended);
};

extern const struct poll_rule cpu_rule, wall_rule;

/*
 * Polls every thread once, and returns how long to sleep. @last_pid is from proc_last_pid().
 * Without @takes_samples the round only counts what was lost.
 */
uint64_t poller_run_round(struct poller *poller, pid_t last_pid, bool takes_samples);

/* The other threads are listed all the same, as their stacks tell whose a VM is. */
static inline bool poller_wants(const struct poller *poller, const struct thread *thread)
{
	return thread_is_listed(poller->sampler.request.tids, thread->tid);
}

/* The part of @ns, which the kernel has counted since the last round, that polls may stand for. */
static inline int64_t polled_share(const struct polled *polled, int64_t ns)
{
	return (int64_t)(polled->watched * (double)ns);
}

#endif
