/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds stalls: the stretches in which a thread works in the VM, and so can serve nothing else. It
 * is fed tick by tick, from any number of profiles, and keeps a bounded amount for each thread.
 */
#ifndef PROFILE_STALLS_FINDER_H
#define PROFILE_STALLS_FINDER_H

#include "profile/stalls/tick_facts.h"

/* A thread's ticks may be fed out of order by this much, as they come from two samplers. */
#define STALL_DISORDER_US 250000

struct stall {
	uint32_t pid, tid;
	int64_t start_us, end_us;
	uint64_t first, last; /* its first and last tick, counted from 0 in the order of feeding */
	uint64_t samples;     /* how many ticks it has */
	bool is_waiting;      /* its last tick was blocked */
	/* Its thread is known to belong to a host's event loop, so no wait in Lua is an idle one. */
	bool is_hosted;
};

typedef void stall_fn(const struct stall *stall, void *data);

/* Calls @on_stall as each stall ends. @wall says whether waiting threads are sampled too. */
struct stall_finder *stall_finder_new(uint64_t period_ns, bool wall, stall_fn *on_stall,
				      void *data);
void stall_finder_free(struct stall_finder *finder);

typedef struct stall_finder stall_finder_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stall_finder_t, stall_finder_free)

/* @origin_us is when @profile began, on the finder's clock. Nothing of the profile is kept. */
void stall_finder_add(struct stall_finder *finder, const struct profile *profile,
		      const struct tick *tick, int64_t origin_us);

struct stall_span {
	uint32_t pid, tid;
	enum span_kind kind;
	int64_t start_us, end_us;
	uint32_t request; /* for SPAN_HELD_UP, as in struct tick */
};

/* For a finder without @wall. A thread's spans must not overlap. */
void stall_finder_add_span(struct stall_finder *finder, const struct stall_span *span);

/*
 * Says that the time is @now_us, and that all but the last STALL_DISORDER_US have been fed. Ends the
 * stalls of threads that have fallen silent, and in time forgets those threads.
 */
void stall_finder_advance(struct stall_finder *finder, int64_t now_us);

/* Says that all ticks up to @end_us have been fed. What is open after this outlasted them. */
void stall_finder_finish(struct stall_finder *finder, int64_t end_us);

/* Calls @visit for each stall that has not ended. */
void stall_finder_visit_open(const struct stall_finder *finder, stall_fn *visit, void *data);

/*
 * Starts over, for the same ticks to be fed again. What they have shown of where each thread idles
 * then applies from the first tick, and no longer changes.
 */
void stall_finder_rewind(struct stall_finder *finder);

/* Whether the samples of a bucket are waits at which their thread's loop is cut. */
bool stall_finder_cuts_at(const struct stall_finder *finder, const struct profile *profile,
			  const struct labels *labels);

/* A thread that is not sampled for longer than this may have been anywhere meanwhile. */
int64_t stall_silence_us(uint64_t period_ns, bool wall);

#endif
