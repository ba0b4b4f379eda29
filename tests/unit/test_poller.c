// SPDX-License-Identifier: GPL-2.0-only
/* The arithmetic of polling, fed with made-up readings. */
#include "unit.h"

#include "sampler/poller.h"

#define MS NSEC_PER_MSEC
#define PERIOD (5 * MS)

static const struct poll_round on_time = { PERIOD, 1, 0 }, after_gap = { PERIOD, 1, 400 };

START_TEST(every_period_is_polled_or_in_a_gap)
{
	uint64_t backlog = 0;
	struct poll_round round = poll_plan_round(&backlog, 401, PERIOD);

	/* 20 ms are made up for, a period at a time. */
	ck_assert_uint_eq(round.gap, 396);
	ck_assert_uint_eq(round.periods, 2);
	for (int i = 0; i < 5; i++) {
		round = poll_plan_round(&backlog, 1, PERIOD);
		ck_assert_uint_eq(round.periods, i < 3 ? 2 : 1);
		ck_assert_uint_eq(round.gap, 0);
	}
}
END_TEST

START_TEST(a_round_takes_a_sixteenth_of_the_backlog)
{
	uint64_t backlog = 0;
	struct poll_round round = poll_plan_round(&backlog, 161, MS / 10);

	ck_assert_uint_eq(round.periods, 11);
	ck_assert_uint_eq(round.gap, 0);
	ck_assert_uint_eq(backlog, 150);
}
END_TEST

START_TEST(time_is_spent_only_on_polls_that_find_work)
{
	int64_t bank = 0;
	uint64_t samples = 0;

	ck_assert_uint_eq(poll_spend(&on_time, &bank, 10 * PERIOD, false).samples, 0);
	for (int i = 0; i < 50; i++)
		samples += poll_spend(&on_time, &bank, 0, true).samples;
	/* One more than was earned, for the scheduler tick that is yet to be reported. */
	ck_assert_uint_eq(samples, 11);
	ck_assert_int_eq(bank, -(int64_t)PERIOD);
}
END_TEST

START_TEST(a_full_bank_overflows_into_lost_samples)
{
	const struct poll_round slow = { 100 * MS, 1, 0 };
	int64_t bank = 0;

	ck_assert_uint_eq(poll_spend(&on_time, &bank, 100 * MS, false).lost, 0);
	ck_assert_uint_eq(poll_spend(&on_time, &bank, 52 * MS, false).lost, 10);
	ck_assert_int_eq(bank, 102 * MS);
	bank = 0;
	ck_assert_uint_eq(poll_spend(&slow, &bank, 2000 * MS, false).lost, 4);
}
END_TEST

START_TEST(cpu_time_in_a_gap_is_lost_and_not_banked)
{
	int64_t bank = 0;
	struct poll_due due = poll_spend(&after_gap, &bank, 401 * PERIOD, true);

	ck_assert_uint_eq(due.lost, 400);
	ck_assert_uint_eq(due.samples, 1);
	ck_assert_int_eq(bank, 0);
	ck_assert_uint_eq(poll_spend(&after_gap, &bank, 10 * PERIOD, false).lost, 10);
	ck_assert_uint_eq(poll_spend(&after_gap, &bank, 0, false).lost, 0);
}
END_TEST

START_TEST(waiting_in_a_gap_is_lost_once)
{
	struct thread before = { .runs = 1 }, now = { .runs = 1, .activity = THREAD_SLEEPING };
	int64_t bank = 0;

	ck_assert_uint_eq(wall_due(&after_gap, &before, &now, &bank).lost, 400);
	ck_assert_uint_eq(wall_due(&on_time, &before, &now, &bank).lost, 0);
	ck_assert_uint_eq(wall_due(&on_time, &before, &now, &bank).samples, 1);
	ck_assert_uint_eq(wall_due(&after_gap, &(struct thread){}, &now, &bank).lost, 0);

	now.activity = THREAD_RUNNING;
	now.cpu_ns = 100 * PERIOD;
	now.queued_ns = 300 * PERIOD;
	ck_assert_uint_eq(wall_due(&after_gap, &before, &now, &bank).lost, 300);
	ck_assert_int_eq(bank, 0);
}
END_TEST

UNIT_TESTS(every_period_is_polled_or_in_a_gap, a_round_takes_a_sixteenth_of_the_backlog,
	   time_is_spent_only_on_polls_that_find_work, a_full_bank_overflows_into_lost_samples,
	   cpu_time_in_a_gap_is_lost_and_not_banked, waiting_in_a_gap_is_lost_once)
