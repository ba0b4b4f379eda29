/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * When rounds of polls happen, and how much time each stands for.
 *
 * Time is cut into slots of one period, and a round is due at a random moment of each. It can then
 * keep step with nothing: not the target's periodic work, nor a rival that would always come first.
 * Where rounds take too long for that, a slot has several periods, so that the poller sleeps about
 * half of the time. Only a poller that sleeps can interrupt a thread: see waking.h.
 */
#ifndef SAMPLER_POLL_PACE_H
#define SAMPLER_POLL_PACE_H

#include <glib.h>
#include <stdint.h>

struct poll_pace {
	uint64_t period_ns;
	unsigned int share;		/* rounds take one part in this many of the time, at most */
	uint64_t slot_ns, slot_periods; /* the start and the length of the next round's slot */
	uint64_t due_ns;		/* the moment in it */
	uint64_t backlog;		/* missed periods that later rounds will make up for */
	uint64_t cost_ns;		/* how long a round usually takes */
};

struct poll_round {
	uint64_t periods; /* how many a poll stands for */
	uint64_t gap_ns;  /* time that passed while vmtop was away, which no poll stands for */
};

/* The share is 2 until it is changed. */
void poll_pace_start(struct poll_pace *pace, uint64_t period_ns, uint64_t now_ns);

/* Begins a round, which must be due. Its lateness is divided between the backlog and a gap. */
struct poll_round poll_pace_begin(struct poll_pace *pace, uint64_t now_ns);

/* Ends a round that has taken @cost_ns. Returns how long to sleep, which is never 0. */
uint64_t poll_pace_end(struct poll_pace *pace, uint64_t now_ns, uint64_t cost_ns);

/* A timerfd for the rounds, which the main loop's own timeouts are too coarse for; or -1. */
int poll_timer_new(GError **error);

/* Makes it readable after @ns, and until then clears it. */
void poll_timer_set(int timer, uint64_t ns);

#endif
