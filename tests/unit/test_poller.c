// SPDX-License-Identifier: GPL-2.0-only
/* Polling on a fake clock: its arithmetic, and whole rounds over a made-up process. */
#include "fake_clock.h"
#include "unit.h"

#include "sampler/poller.h"

#include <unistd.h>

#define MS NSEC_PER_MSEC
#define PERIOD (5 * MS)

static uint64_t samples;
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

static struct thread state; /* what every thread of the made-up process is doing */
static pid_t thread_count = 1;
static uint64_t observations, deadline_ns = UINT64_MAX;

static bool read_stat(struct process *process, struct proc_stat *stat)
{
	return true;
}

static uint64_t cpu_ns(const struct process *process)
{
	return state.cpu_ns;
}

static GArray *thread_ids(const struct process *process)
{
	GArray *tids = g_array_new(FALSE, FALSE, sizeof(pid_t));

	for (pid_t tid = 1; tid <= thread_count; tid++)
		g_array_append_val(tids, tid);
	return tids;
}

static bool observe_thread(const struct process *process, struct thread *thread)
{
	observations++;
	thread->activity = state.activity;
	thread->cpu_ns = state.cpu_ns;
	thread->runs = 1;
	return true;
}

static uint64_t robust_list(const struct process *process, pid_t tid)
{
	return 0;
}

static void capture(struct process *process, const GArray *threads, struct vmtop_probe *probe)
{
}

static void deliver(void *client, const struct vmtop_record *record)
{
	samples += record->value;
}

static struct process *process;
static struct sampler *sampler;

/* Lets so many periods pass, and then runs a round. */
static void pass(uint64_t periods)
{
	fake_clock_advance(periods * PERIOD);
	if (state.activity == THREAD_RUNNING)
		state.cpu_ns += periods * PERIOD;
	poller_run_round((struct poller *)sampler, periods, true);
}

/* A running process is given to the poll back end, and a waiting one to --wall. */
static void start(enum thread_activity activity)
{
	static const struct process_source source = { .read_stat = read_stat,
						      .cpu_ns = cpu_ns,
						      .thread_ids = thread_ids,
						      .observe_thread = observe_thread,
						      .robust_list = robust_list };
	static const struct runtime_info info = { .name = "made-up" };
	static const struct runtime runtime = { .info = &info, .poll = capture };
	struct sampler_request request = { .period_ns = PERIOD,
					   .deadline_ns = &deadline_ns,
					   .deliver = deliver };

	fake_clock_start(1000 * NSEC_PER_SEC);
	state.activity = activity;
	process = process_new(&source, 1);
	process->runtime = &runtime;
	sampler = activity == THREAD_RUNNING ? sampler_open("poll", 0, &request, NULL) :
					       waiting_backend.open(&request, NULL);
	ck_assert(sampler->backend->follow(sampler, process, NULL));
	pass(1);
}

static void end(void)
{
	sampler->backend->close(sampler);
	process_close(process);
}

static void check_books_across_a_gap(enum thread_activity activity)
{
	start(activity);
	pass(400);
	for (int i = 0; i < 99; i++)
		pass(1);
	ck_assert_uint_eq(sampler->lost, 395);
	ck_assert_uint_eq(samples, 105);
	end();
}

START_TEST(samples_and_losses_add_up_to_the_cpu_time)
{
	check_books_across_a_gap(THREAD_RUNNING);
}
END_TEST

START_TEST(samples_and_losses_add_up_to_the_waiting_time)
{
	check_books_across_a_gap(THREAD_WOKEN);
}
END_TEST

START_TEST(nothing_is_lost_after_the_deadline)
{
	start(THREAD_WOKEN);
	deadline_ns = monotonic_ns() + 100 * PERIOD;
	pass(400);
	ck_assert_uint_eq(sampler->lost, 395 / 4);
	pass(400);
	ck_assert_uint_eq(sampler->lost, 395 / 4);
	end();
}
END_TEST

START_TEST(a_new_thread_is_found_after_20_ms)
{
	start(THREAD_RUNNING);
	thread_count = 2;
	for (int i = 0; i < 4; i++)
		pass(1);
	ck_assert_uint_eq(observations, 5);
	pass(1);
	ck_assert_uint_eq(observations, 7);
	end();
}
END_TEST

START_TEST(a_process_that_has_been_idle_for_a_second_is_not_read)
{
	start(THREAD_RUNNING);
	state.activity = THREAD_SLEEPING;
	for (int i = 0; i < 300; i++)
		pass(1);
	ck_assert_uint_eq(observations, 1 + 200);
	ck_assert_uint_eq(samples, 1);
	state.activity = THREAD_RUNNING;
	pass(1);
	ck_assert_uint_eq(observations, 1 + 200 + 1);
	end();
}
END_TEST

/* The state S is seen for a moment in a thread that gets ready to sleep and then need not. */
START_TEST(a_thread_that_seemed_asleep_and_kept_its_cpu_is_running)
{
	struct process *own = process_open(getpid(), NULL);
	struct thread before, now = { .tid = getpid() };

	do {
		ck_assert(live_source.observe_thread(own, &now));
		now.activity = THREAD_SLEEPING;
		before = now;
		/* Reading a thread's own clock brings its CPU time up to date. */
		clock_ns(CLOCK_THREAD_CPUTIME_ID);
		ck_assert(live_source.observe_thread(own, &now));
	} while (now.runs != before.runs || now.preemptions != before.preemptions);
	ck_assert_int_eq(now.activity, THREAD_RUNNING);
	process_close(own);
}
END_TEST

START_TEST(a_thread_whose_runs_the_kernel_has_undercounted_is_seen_to_run)
{
	struct process *own = process_open(getpid(), NULL);
	struct thread before, now;

	do {
		/* This puts the count as far behind the switches as five missed runs would. */
		now = (struct thread){ .tid = getpid(), .missed_runs = -5 };
		ck_assert(live_source.observe_thread(own, &now));
		before = now;
		clock_ns(CLOCK_THREAD_CPUTIME_ID);
		ck_assert(live_source.observe_thread(own, &now));
	} while (now.sleeps != before.sleeps || now.preemptions != before.preemptions);
	ck_assert_int_eq(now.activity, THREAD_RUNNING);
	/* No more were made up than it takes, or it would also seem to run when it is preempted. */
	ck_assert_int_le(now.runs + now.missed_runs, now.sleeps + now.preemptions + 1);
	process_close(own);
}
END_TEST

START_TEST(round_rates_get_a_longer_period)
{
	ck_assert_uint_eq(sampler_period(199), 5025125);
	ck_assert_uint_eq(sampler_period(125), 8080000);
	ck_assert_uint_eq(sampler_period(64), 15781250);
}
END_TEST

UNIT_TESTS(every_period_is_polled_or_in_a_gap, a_round_takes_a_sixteenth_of_the_backlog,
	   time_is_spent_only_on_polls_that_find_work, a_full_bank_overflows_into_lost_samples,
	   cpu_time_in_a_gap_is_lost_and_not_banked, waiting_in_a_gap_is_lost_once,
	   samples_and_losses_add_up_to_the_cpu_time, samples_and_losses_add_up_to_the_waiting_time,
	   nothing_is_lost_after_the_deadline, a_new_thread_is_found_after_20_ms,
	   a_process_that_has_been_idle_for_a_second_is_not_read,
	   a_thread_that_seemed_asleep_and_kept_its_cpu_is_running,
	   a_thread_whose_runs_the_kernel_has_undercounted_is_seen_to_run,
	   round_rates_get_a_longer_period)
