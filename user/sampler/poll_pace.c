// SPDX-License-Identifier: GPL-2.0-only
#include "sampler/poll_pace.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <sys/timerfd.h>

/* Later polls make up for this much lateness. The rest of a longer delay is a gap. */
#define LATE_NS (20 * NSEC_PER_MSEC)

/* A round takes one part in this many of the backlog, so that no poll outweighs the others. */
#define CATCH_UP_SHARE 16

/*
 * The usual cost is a mean over about this many rounds. One slow round, such as the first in a new
 * trace, counts for no more than a few usual ones, or the least that any round takes.
 */
#define COST_ROUNDS 8
#define COST_RATIO_MAX 4
#define COST_MIN_NS 20000

static void plan_slot(struct poll_pace *pace, uint64_t periods)
{
	double length_ns = (double)(periods * pace->period_ns);

	pace->slot_periods = periods;
	pace->due_ns = pace->slot_ns + (uint64_t)g_random_double_range(0, length_ns);
}

void poll_pace_start(struct poll_pace *pace, uint64_t period_ns, uint64_t now_ns)
{
	*pace = (struct poll_pace){ .period_ns = period_ns, .share = 2, .slot_ns = now_ns };
	plan_slot(pace, 1);
}

struct poll_round poll_pace_begin(struct poll_pace *pace, uint64_t now_ns)
{
	/* A round in a long slot may be held up by the one before it, which is no gap. */
	uint64_t late_max = LATE_NS / pace->period_ns + pace->slot_periods - 1;
	uint64_t missed = (now_ns - MIN(now_ns, pace->due_ns)) / pace->period_ns;
	uint64_t late = MIN(missed, late_max);
	uint64_t made_up = (pace->backlog + late + CATCH_UP_SHARE - 1) / CATCH_UP_SHARE;

	pace->backlog += late - made_up;
	pace->slot_ns += (pace->slot_periods + missed) * pace->period_ns;
	return (struct poll_round){ .periods = pace->slot_periods + made_up,
				    .gap_ns = (missed - late) * pace->period_ns };
}

/*
 * What a round finds decides how long it takes. If that decided when the next one comes, some code
 * would hide what runs after it. So the least distance between rounds comes from their usual cost.
 */
uint64_t poll_pace_end(struct poll_pace *pace, uint64_t now_ns, uint64_t cost_ns)
{
	uint64_t counted_ns = MIN(cost_ns, COST_RATIO_MAX * MAX(pace->cost_ns, COST_MIN_NS));
	uint64_t earliest_ns = now_ns - cost_ns + pace->cost_ns * 7 / 4;

	plan_slot(pace, 1 + pace->share * pace->cost_ns / pace->period_ns);
	earliest_ns = MAX(earliest_ns, now_ns + pace->cost_ns / 8 + 1);
	pace->cost_ns = (pace->cost_ns * (COST_ROUNDS - 1) + counted_ns) / COST_ROUNDS;
	return MAX(pace->due_ns, earliest_ns) - now_ns;
}

int poll_timer_new(GError **error)
{
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);

	if (timer < 0)
		(void)fail(error, "cannot make a timer: %s. Raise the limit with ulimit -n",
			   g_strerror(errno));
	return timer;
}

/* The time is relative, as a time namespace moves the timer's clock. */
void poll_timer_set(int timer, uint64_t ns)
{
	struct itimerspec once = { .it_value = { (time_t)(ns / NSEC_PER_SEC),
						 (long)(ns % NSEC_PER_SEC) } };

	timerfd_settime(timer, 0, &once, NULL);
}
