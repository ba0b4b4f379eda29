// SPDX-License-Identifier: GPL-2.0-only
#include "session/latency/pace.h"

#include "base/clock.h"

#include <glib.h>

#define SHARE 70
#define LATE_NS (50 * NSEC_PER_MSEC)
#define COST_ROUNDS 8

static void plan_slot(struct latency_pace *pace)
{
	pace->length_ns = (1 + pace->cost_ns * SHARE / pace->period_ns) * pace->period_ns;
	pace->due_ns = pace->slot_ns + (uint64_t)g_random_double_range(0, (double)pace->length_ns);
}

void latency_pace_start(struct latency_pace *pace, uint64_t period_ns, uint64_t now_ns)
{
	*pace = (struct latency_pace){ .period_ns = period_ns, .slot_ns = now_ns };
	plan_slot(pace);
}

struct latency_slot latency_pace_begin(struct latency_pace *pace, uint64_t now_ns,
				       uint64_t deadline_ns)
{
	uint64_t start_ns = MIN(pace->slot_ns, deadline_ns);
	uint64_t end_ns = MIN(MAX(pace->slot_ns + pace->length_ns, now_ns), deadline_ns);
	uint64_t length_ns = MIN(end_ns - start_ns, pace->length_ns + LATE_NS);

	pace->slot_ns = MAX(pace->slot_ns + pace->length_ns, now_ns);
	return (struct latency_slot){ length_ns, end_ns - start_ns - length_ns };
}

void latency_pace_end(struct latency_pace *pace, uint64_t cost_ns)
{
	pace->cost_ns = (pace->cost_ns * (COST_ROUNDS - 1) + cost_ns) / COST_ROUNDS;
	plan_slot(pace);
}
