// SPDX-License-Identifier: GPL-2.0-only
/* The weights of ticks and the arithmetic of the books, on made-up clocks. */
#include "unit.h"

#include "base/clock.h"
#include "session/books.h"

#include <vmtop/weight.h>

#define MS NSEC_PER_MSEC
#define NEVER UINT64_MAX

static struct vmtop_earnings earnings;
static struct vmtop_tick tick = { .interval_ns = MS, .tid = 7 };

/* The next tick, after the thread has been charged @cpu_ns and has queued for @queued_ns. */
static uint64_t weigh_after(uint64_t passed_ns, uint64_t cpu_ns, uint64_t queued_ns)
{
	tick.time_ns += passed_ns;
	tick.cpu_ns += cpu_ns;
	tick.queued_ns += queued_ns;
	tick.preemptions += queued_ns != 0;
	return vmtop_weigh(&earnings, &tick, MS, VMTOP_LATE_NS);
}

START_TEST(uneven_ticks_of_a_thread_that_keeps_its_cpu_count_for_one_each)
{
	for (int i = 0; i < 100; i++)
		ck_assert_uint_eq(weigh_after(i % 2 ? MS / 4 : 7 * MS / 4, i % 4 ? 0 : 4 * MS, 0),
				  1);
}
END_TEST

START_TEST(a_thread_that_vmtop_displaces_earns_what_it_ran)
{
	uint64_t samples = 0;

	weigh_after(MS, 0, 0);
	for (int i = 0; i < 100; i++)
		samples += weigh_after(MS, 7 * MS / 10, 3 * MS / 10);
	ck_assert_uint_eq(samples, 70);
	/* It also ran in slices that fell between ticks. */
	ck_assert_uint_eq(weigh_after(10 * MS, 3 * MS, 7 * MS), 3);
}
END_TEST

START_TEST(bursts_before_a_sleep_are_not_charged_to_the_next_tick)
{
	weigh_after(MS, 0, 0);
	tick.sleeps += 5;
	ck_assert_uint_eq(weigh_after(50 * MS, 4 * MS, 0), 1);
	ck_assert_uint_eq(weigh_after(MS, 4 * MS, 0), 1);
}
END_TEST

START_TEST(a_late_tick_is_made_up_for_only_if_the_kernel_charges_the_time)
{
	weigh_after(MS, 0, 0);
	ck_assert_uint_eq(weigh_after(10 * MS, 0, 0), 1);
	ck_assert_uint_eq(weigh_after(MS, 11 * MS, 0), 10);
	/* This time was stolen. */
	ck_assert_uint_eq(weigh_after(10 * MS, MS, 0), 1);
	ck_assert_uint_eq(weigh_after(MS, MS, 0), 1);
	/* This is too long to put down to one moment. */
	ck_assert_uint_eq(weigh_after(500 * MS, 500 * MS, 0), 1 + VMTOP_LATE_NS / MS);
}
END_TEST

START_TEST(time_that_is_stolen_between_ticks_is_not_counted)
{
	uint64_t samples = 0;

	/* The scheduler ticks every 4 ms, and the thread has had three of them. */
	weigh_after(MS, 0, 0);
	for (int i = 1; i <= 1000; i++)
		samples += weigh_after(MS, i % 4 ? 0 : 3 * MS, 0);
	ck_assert_uint_ge(samples, 750);
	ck_assert_uint_le(samples, 753);
}
END_TEST

START_TEST(a_count_that_the_kernel_seldom_moves_is_no_sign_of_theft)
{
	for (int i = 0; i <= 3000; i++)
		ck_assert_uint_eq(weigh_after(MS, i % 1000 ? 0 : 1000 * MS, 0), 1);
}
END_TEST

START_TEST(a_slow_clocks_tick_counts_for_its_interval_on_average)
{
	uint64_t samples = 0;

	tick.interval_ns = 5 * MS / 2;
	for (tick.lot = 0; tick.lot < MS; tick.lot += MS / 100) {
		tick.tid++;
		samples += weigh_after(MS, 0, 0);
	}
	ck_assert_uint_eq(samples, 250);
}
END_TEST

static struct books books = { .period_ns = MS };
static struct account account;

/* A quarter of a second with this much CPU time and so many samples. Returns what is lost. */
static uint64_t settle(uint64_t cpu_ms, uint64_t samples, bool by_chance, bool is_last)
{
	struct cpu_reading reading = { account.last.cpu_ns + cpu_ms * MS,
				       account.last.time_ns + 250 * MS };

	for (uint64_t i = 0; i < samples; i++)
		account_pay(&account, reading.time_ns, 1, MS, by_chance);
	account_read(&account, reading, NEVER);
	books_enter(&books, &account);
	return books_settle(&books, 0, is_last);
}

START_TEST(a_shortfall_is_lost_once_it_has_lasted_a_round)
{
	ck_assert_uint_eq(settle(250, 150, false, false), 0);
	ck_assert_uint_eq(settle(250, 280, false, false), 70);
	ck_assert_uint_eq(settle(250, 247, false, true), 3);
}
END_TEST

START_TEST(what_chance_explains_is_not_lost)
{
	ck_assert_uint_eq(settle(130, 100, true, false), 0);
	ck_assert_uint_eq(settle(0, 0, true, true), 0);
	ck_assert_uint_eq(settle(200, 100, true, true), 130);
}
END_TEST

START_TEST(a_known_loss_is_not_counted_twice)
{
	books_excuse(&books, 100);
	ck_assert_uint_eq(settle(250, 150, false, true), 0);
}
END_TEST

START_TEST(a_surplus_does_not_hide_a_later_loss)
{
	for (int i = 0; i < 1000; i++)
		ck_assert_uint_eq(settle(250, 251, false, false), 0);
	ck_assert_uint_eq(settle(250, 0, false, true), 244);
}
END_TEST

START_TEST(time_after_the_deadline_is_not_owed)
{
	account_read(&account, (struct cpu_reading){ 1000 * MS, 2000 * MS }, 500 * MS);
	account_read(&account, (struct cpu_reading){ 2000 * MS, 3000 * MS }, 500 * MS);
	ck_assert_uint_eq(account.used_ns, 250 * MS);
	ck_assert_int_eq(account.debt_ns, 250 * MS);
}
END_TEST

START_TEST(samples_stand_in_for_the_last_reading_of_an_ended_process)
{
	account_read(&account, (struct cpu_reading){ 10 * MS, 10 * MS }, NEVER);
	account_pay(&account, 9 * MS, 10, MS, false);
	account_pay(&account, 15 * MS, 5, MS, false);
	account_close(&account);
	ck_assert_uint_eq(account.used_ns, 15 * MS);
	ck_assert_int_eq(account.debt_ns, 0);
}
END_TEST

UNIT_TESTS(uneven_ticks_of_a_thread_that_keeps_its_cpu_count_for_one_each,
	   a_thread_that_vmtop_displaces_earns_what_it_ran,
	   bursts_before_a_sleep_are_not_charged_to_the_next_tick,
	   time_that_is_stolen_between_ticks_is_not_counted,
	   a_count_that_the_kernel_seldom_moves_is_no_sign_of_theft,
	   a_late_tick_is_made_up_for_only_if_the_kernel_charges_the_time,
	   a_slow_clocks_tick_counts_for_its_interval_on_average,
	   a_shortfall_is_lost_once_it_has_lasted_a_round, what_chance_explains_is_not_lost,
	   a_known_loss_is_not_counted_twice, a_surplus_does_not_hide_a_later_loss,
	   time_after_the_deadline_is_not_owed,
	   samples_stand_in_for_the_last_reading_of_an_ended_process)
