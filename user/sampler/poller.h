/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads threads from outside on a timer, for the poll back end and for --wall.
 *
 * A poll sees what a thread is doing at one instant, while the kernel reports how long it has run,
 * or queued for a CPU, only later and in scheduler ticks. Charging that time to the poll that first
 * sees it would blame whatever came next, often a sleep. So each thread has a bank: reported time
 * is paid in, and is spent a period at a time on polls that find the thread in the matching state.
 */
#ifndef SAMPLER_POLLER_H
#define SAMPLER_POLLER_H

#include "runtime/runtime.h"
#include "sampler/sampler.h"
#include "sampler/waking.h"

/* The timer periods that one round of polls accounts for. */
struct poll_round {
	uint64_t period_ns;
	uint64_t periods; /* the most samples that a poll of one thread may count for */
	uint64_t gap;	  /* periods that passed while vmtop was away, which no poll stands for */
};

struct poll_due {
	uint64_t samples, lost;
};

struct poller {
	struct sampler sampler;
	bool waiting; /* it samples the threads that are off the CPU, for --wall */
	struct poll_round round;
	uint64_t backlog;    /* missed periods that later rounds will make up for */
	uint64_t round_ns;   /* when the last round began */
	uint64_t round_lost; /* the samples that it lost */
	bool shifts_phase;   /* the next round moves the timer */
	unsigned int foreign_preemptions;
	struct waking waking; /* unused if @waiting */
	int timer;
	GSource *source;
	GHashTable *processes; /* struct polled by struct process */
	struct vmtop_probe probe;
};

/*
 * Polls every thread once, after the timer has expired so many times. Without @takes_samples the
 * round only counts what was lost, and its periods join the backlog.
 */
void poller_run_round(struct poller *poller, uint64_t expirations, bool takes_samples);

/* Divides @expirations of the timer between this round, the backlog and a gap. */
struct poll_round poll_plan_round(uint64_t *backlog, uint64_t expirations, uint64_t period_ns);

/*
 * Pays @earned_ns into a thread's bank, less what fell in the round's gap, which is lost. If the
 * thread is in the state that is being sampled, spends what the bank can afford on samples.
 */
struct poll_due poll_spend(const struct poll_round *round, int64_t *bank_ns, uint64_t earned_ns,
			   bool is_in_state);

/* The rule of --wall: what a thread is due for its time off the CPU. */
struct poll_due wall_due(const struct poll_round *round, const struct thread *before,
			 const struct thread *now, int64_t *bank_ns);

#endif
