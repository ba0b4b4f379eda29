// SPDX-License-Identifier: GPL-2.0-only
/* Polling on a fake clock, with seeded chance: whole runs over made-up threads. */
#include "fake_clock.h"
#include "unit.h"

#include "sampler/poller.h"

#include <unistd.h>

#define US 1000ULL
#define MS NSEC_PER_MSEC
#define PERIOD (5 * MS)
#define START (1000 * NSEC_PER_SEC)
#define STEP (50 * US)
#define TICK (4 * MS)
#define THREADS_MAX 256

/* A made-up thread. As in the kernel, its times are reported only at a switch or a tick. */
struct actor {
	struct thread reported;
	enum thread_activity activity;
	uint64_t born_ns, cpu_ns, queued_ns;
	bool is_hidden; /* a poll cannot tell that it runs */
};

static struct actor actors[THREADS_MAX]; /* those with a tid of 0 are not there */
static void (*script)(uint64_t ns);	 /* directs them, so long after the start */
static unsigned int place;		 /* where in its code the script says they are */
static pid_t last_pid;
static uint64_t process_ns, off_cpu_ns, observations;

static struct process *process;
static struct sampler *sampler;
static uint64_t period_ns, round_ns, deadline_ns = UINT64_MAX;
static uint64_t samples, runnable, without_runtime, by_place[2], by_first_thread;

static void report(struct actor *actor)
{
	process_ns += actor->cpu_ns - actor->reported.cpu_ns;
	actor->reported.cpu_ns = actor->cpu_ns;
}

static void act(struct actor *actor, enum thread_activity activity)
{
	if (activity == actor->activity)
		return;
	report(actor);
	if (activity == THREAD_RUNNING) {
		actor->reported.runs++;
		actor->reported.queued_ns = actor->queued_ns;
	}
	actor->activity = activity;
}

static void begin_thread(struct actor *actor, enum thread_activity activity)
{
	*actor = (struct actor){ .reported = { .tid = ++last_pid, .runs = 1 },
				 .activity = activity,
				 .born_ns = monotonic_ns() };
}

static void end_thread(struct actor *actor)
{
	report(actor);
	actor->reported.tid = 0;
}

static struct actor *find_actor(pid_t tid)
{
	for (int i = 0; i < THREADS_MAX; i++)
		if (actors[i].reported.tid == tid)
			return &actors[i];
	return NULL;
}

static bool read_stat(struct process *unused, struct proc_stat *stat)
{
	return true;
}

static bool read_thread_stat(const struct process *unused, pid_t tid, struct proc_stat *stat)
{
	const struct actor *actor = find_actor(tid);

	stat->state = actor->activity == THREAD_SLEEPING ? 'S' : 'R';
	stat->start_ticks = actor->born_ns / PROC_TICK_NS;
	return true;
}

static uint64_t cpu_ns(const struct process *unused)
{
	return process_ns;
}

static GArray *thread_ids(const struct process *unused)
{
	GArray *tids = g_array_new(FALSE, FALSE, sizeof(pid_t));

	for (int i = 0; i < THREADS_MAX; i++)
		if (actors[i].reported.tid)
			g_array_append_val(tids, actors[i].reported.tid);
	return tids;
}

static bool observe_thread(const struct process *unused, struct thread *thread)
{
	const struct actor *actor = find_actor(thread->tid);

	observations++;
	if (!actor)
		return false;
	/* As with a live thread, a waking does not show until it has led to a run. */
	if (thread->runs != actor->reported.runs || actor->activity != THREAD_WOKEN)
		thread->activity = actor->is_hidden ? THREAD_PREEMPTED : actor->activity;
	thread->cpu_ns = actor->reported.cpu_ns;
	thread->queued_ns = actor->reported.queued_ns;
	thread->runs = actor->reported.runs;
	return true;
}

static bool blocked_at(const struct process *unused, pid_t tid, struct vmtop_registers *registers,
		       long *system_call)
{
	return false;
}

static uint64_t robust_list(const struct process *unused, pid_t tid)
{
	return 0x1000ULL * tid;
}

static void capture(struct process *unused, const GArray *threads, struct vmtop_probe *probe)
{
}

static void deliver(void *client, const struct vmtop_record *record)
{
	samples += record->value;
	by_place[place] += record->value;
	runnable += record->flags & VMTOP_RUNNABLE ? record->value : 0;
	by_first_thread += record->tid == 1 ? record->value : 0;
	if (record->runtime == VMTOP_NO_RUNTIME) {
		ck_assert(record->state == VMTOP_HOST && !record->data_size);
		without_runtime += record->value;
	}
}

static const struct runtime_info info = { .name = "made-up", .id = VMTOP_LUAJIT };
static const struct runtime runtime = { .info = &info, .poll = capture };

static void step(void)
{
	if (script)
		script(monotonic_ns() - START);
	fake_clock_advance(STEP);
	for (struct actor *actor = actors; actor < actors + THREADS_MAX; actor++) {
		if (!actor->reported.tid)
			continue;
		if (actor->activity == THREAD_RUNNING)
			actor->cpu_ns += STEP;
		else if (monotonic_ns() <= deadline_ns)
			off_cpu_ns += STEP;
		if (actor->activity == THREAD_WOKEN || actor->activity == THREAD_PREEMPTED)
			actor->queued_ns += STEP;
		if (monotonic_ns() % TICK == 0)
			report(actor);
	}
}

/* Lets time pass while vmtop is stopped. */
static void stall(uint64_t ns)
{
	for (uint64_t i = 0; i < ns / STEP; i++)
		step();
}

static void run(uint64_t ns)
{
	for (uint64_t i = 0; i < ns / STEP; i++) {
		step();
		while (monotonic_ns() >= round_ns) {
			uint64_t rest_ns =
				poller_run_round((struct poller *)sampler, last_pid, true);

			round_ns = monotonic_ns() + rest_ns;
		}
	}
}

static void start(bool is_wall, uint64_t period, enum thread_activity first_thread)
{
	static const struct process_source source = { .read_stat = read_stat,
						      .read_thread_stat = read_thread_stat,
						      .cpu_ns = cpu_ns,
						      .thread_ids = thread_ids,
						      .observe_thread = observe_thread,
						      .blocked_at = blocked_at,
						      .robust_list = robust_list };
	struct sampler_request request = { .period_ns = period,
					   .deadline_ns = &deadline_ns,
					   .deliver = deliver };

	g_random_set_seed(1);
	fake_clock_start(START);
	period_ns = period;
	begin_thread(&actors[0], first_thread);
	actors[0].born_ns = 0;
	process = process_new(&source, 1);
	process->runtime = &runtime;
	sampler = is_wall ? waiting_backend.open(&request, NULL) :
			    sampler_open("poll", 0, &request, NULL);
	round_ns = ((struct poller *)sampler)->pace.due_ns;
	ck_assert(sampler->backend->follow(sampler, process, NULL));
}

static void end(void)
{
	sampler->backend->close(sampler);
	process_close(process);
}

#define assert_near(value, wanted, tolerance)                                                      \
	ck_assert_double_eq_tol((double)(value), (double)(wanted), (tolerance) + 1e-9)

static double share(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)whole;
}

/* Ends a run for CPU time, whose samples must be within 2% of the process's clock. */
static void end_with_all_cpu_time(void)
{
	assert_near(share(samples * period_ns, process_ns), 100, 2);
	end();
}

/* Ends a run for --wall, and returns how many samples it has lost. */
static uint64_t end_balanced(double tolerance)
{
	uint64_t lost;

	sampler->backend->stop(sampler);
	lost = sampler->lost;
	assert_near(samples + lost, (double)off_cpu_ns / (double)period_ns, tolerance);
	end();
	return lost;
}

START_TEST(every_period_is_polled_or_in_a_gap)
{
	struct poll_pace pace;
	struct poll_round round;

	poll_pace_start(&pace, PERIOD, START);
	round = poll_pace_begin(&pace, pace.due_ns + 400 * PERIOD);
	/* 20 ms are made up for, a period at a time. */
	ck_assert_uint_eq(round.gap_ns, 396 * PERIOD);
	ck_assert_uint_eq(round.periods, 2);
	for (int i = 0; i < 5; i++) {
		poll_pace_end(&pace, pace.slot_ns, 0);
		round = poll_pace_begin(&pace, pace.due_ns);
		ck_assert_uint_eq(round.periods, i < 3 ? 2 : 1);
		ck_assert_uint_eq(round.gap_ns, 0);
	}
	ck_assert_uint_eq(pace.slot_ns, START + 406 * PERIOD);
}
END_TEST

START_TEST(slow_rounds_stand_for_more_and_leave_time_to_sleep)
{
	uint64_t now = START, periods = 0, rounds = 0;
	struct poll_pace pace;

	poll_pace_start(&pace, 100 * US, now);
	for (now = pace.due_ns; now < START + 10 * NSEC_PER_SEC; rounds++) {
		periods += poll_pace_begin(&pace, now).periods;
		now += 3 * MS;
		now += poll_pace_end(&pace, now, 3 * MS);
	}
	assert_near(periods, 100000, 200);
	assert_near(share(rounds * 3 * MS, now - START), 45, 5);
}
END_TEST

START_TEST(a_thread_that_always_runs_has_a_sample_for_each_period)
{
	start(false, PERIOD, THREAD_RUNNING);
	run(500 * PERIOD);
	assert_near(samples, 500, 1);
	end();
}
END_TEST

START_TEST(cpu_time_in_a_gap_is_not_spent_later)
{
	start(false, PERIOD, THREAD_RUNNING);
	run(100 * PERIOD);
	stall(400 * PERIOD);
	run(100 * PERIOD);
	/* The first 20 ms of the gap are only lateness. */
	assert_near(samples, 205, 2);
	end();
}
END_TEST

/* The first fifth of each period is in one place, and the rest in the other. */
static void keep_step(uint64_t ns)
{
	place = ns % PERIOD >= PERIOD / 5;
}

START_TEST(polls_do_not_keep_step_with_work_of_their_own_period)
{
	script = keep_step;
	start(false, PERIOD, THREAD_RUNNING);
	run(2000 * PERIOD);
	assert_near(share(by_place[0], samples), 20, 3);
	end_with_all_cpu_time();
}
END_TEST

/* 3 ms in each place and 5 ms asleep, on a machine so busy that half of the polls are unfair. */
static void burst(uint64_t ns)
{
	act(&actors[0], ns % (11 * MS) < 6 * MS ? THREAD_RUNNING : THREAD_SLEEPING);
	place = ns % (11 * MS) >= 3 * MS;
	actors[0].is_hidden = g_random_boolean();
}

START_TEST(polls_that_are_missed_are_made_up_for_evenly)
{
	script = burst;
	start(false, 500 * US, THREAD_RUNNING);
	run(10 * NSEC_PER_SEC);
	assert_near(share(by_place[0], samples), 50, 1.5);
	end_with_all_cpu_time();
}
END_TEST

static void hide_first_thread(uint64_t ns)
{
	actors[0].is_hidden = g_random_boolean();
}

START_TEST(a_thread_that_is_harder_to_find_keeps_its_share)
{
	script = hide_first_thread;
	start(false, PERIOD, THREAD_RUNNING);
	begin_thread(&actors[1], THREAD_RUNNING);
	run(5 * NSEC_PER_SEC);
	assert_near(share(by_first_thread, samples), 50, 1);
	end_with_all_cpu_time();
}
END_TEST

START_TEST(the_time_of_a_thread_that_is_never_found_goes_to_no_other)
{
	start(false, PERIOD, THREAD_RUNNING);
	begin_thread(&actors[1], THREAD_RUNNING);
	actors[1].is_hidden = true;
	run(400 * PERIOD);
	assert_near(samples, 400, 2);
	end();
}
END_TEST

/* Every 0.5 ms a thread is born, which lives for 0.3 ms. */
static void churn(uint64_t ns)
{
	if (ns % (500 * US) == 0)
		begin_thread(&actors[1], THREAD_RUNNING);
	else if (ns % (500 * US) == 300 * US)
		end_thread(&actors[1]);
}

START_TEST(threads_that_are_shorter_than_a_period_add_up)
{
	script = churn;
	start(false, PERIOD, THREAD_SLEEPING);
	run(5 * NSEC_PER_SEC);
	ck_assert_uint_eq(by_first_thread, 0);
	end_with_all_cpu_time();
}
END_TEST

/* Each of the threads runs for 1 ms in turn, and a third of the polls are unfair. */
static void take_turns(uint64_t ns)
{
	struct actor *next = &actors[ns / MS % THREADS_MAX];

	act(&actors[(ns / MS + THREADS_MAX - 1) % THREADS_MAX], THREAD_SLEEPING);
	act(next, THREAD_RUNNING);
	next->is_hidden = !g_random_int_range(0, 3);
}

START_TEST(hundreds_of_threads_add_up)
{
	script = take_turns;
	start(false, PERIOD, THREAD_SLEEPING);
	for (int i = 1; i < THREADS_MAX; i++)
		begin_thread(&actors[i], THREAD_SLEEPING);
	run(2 * NSEC_PER_SEC);
	end_with_all_cpu_time();
}
END_TEST

START_TEST(a_process_is_polled_before_its_vm_and_after_it)
{
	start(false, PERIOD, THREAD_RUNNING);
	process->runtime = NULL;
	run(100 * PERIOD);
	process->runtime = &runtime;
	run(100 * PERIOD);
	process->runtime = NULL;
	run(100 * PERIOD);
	assert_near(without_runtime, 200, 2);
	end_with_all_cpu_time();
}
END_TEST

START_TEST(time_from_before_an_exec_is_not_spent_after_it)
{
	start(false, PERIOD, THREAD_RUNNING);
	actors[0].is_hidden = true;
	run(100 * PERIOD);
	process->born_ns = monotonic_ns();
	actors[0].is_hidden = false;
	run(100 * PERIOD);
	assert_near(samples, 100, 1);
	end();
}
END_TEST

START_TEST(a_process_that_has_been_idle_for_a_second_is_not_read)
{
	start(false, PERIOD, THREAD_SLEEPING);
	run(2 * NSEC_PER_SEC);
	assert_near(observations, 1 + 200, 1);
	act(&actors[0], THREAD_RUNNING);
	run(20 * PERIOD);
	assert_near(samples, 20, 1);

	/* Having woken once, it is watched for longer. */
	act(&actors[0], THREAD_SLEEPING);
	observations = 0;
	run(5 * NSEC_PER_SEC);
	assert_near(observations, 800, 2);
	end();
}
END_TEST

START_TEST(waiting_in_a_gap_is_lost)
{
	start(true, PERIOD, THREAD_SLEEPING);
	run(100 * PERIOD);
	stall(400 * PERIOD);
	run(100 * PERIOD);
	ck_assert_uint_eq(runnable, 0);
	assert_near(end_balanced(1), 395, 2);
}
END_TEST

START_TEST(running_in_a_gap_is_not_lost_waiting)
{
	start(true, PERIOD, THREAD_RUNNING);
	stall(400 * PERIOD);
	run(100 * PERIOD);
	ck_assert_uint_eq(samples + end_balanced(0), 0);
}
END_TEST

START_TEST(a_thread_that_is_born_in_a_gap_has_lost_the_time_since)
{
	start(true, PERIOD, THREAD_RUNNING);
	stall(100 * PERIOD);
	begin_thread(&actors[1], THREAD_SLEEPING);
	stall(300 * PERIOD);
	run(100 * PERIOD);
	assert_near(end_balanced(2), 300, 5);
}
END_TEST

START_TEST(nothing_is_lost_after_the_deadline)
{
	start(true, PERIOD, THREAD_SLEEPING);
	deadline_ns = START + 200 * PERIOD;
	run(100 * PERIOD);
	stall(400 * PERIOD);
	run(100 * PERIOD);
	assert_near(end_balanced(1), 100, 1);
}
END_TEST

START_TEST(a_process_loses_nothing_until_it_has_a_runtime)
{
	start(true, PERIOD, THREAD_SLEEPING);
	sampler->backend->forget(sampler, process);
	process->runtime = NULL;
	ck_assert(sampler->backend->follow(sampler, process, NULL));
	stall(400 * PERIOD);
	run(100 * PERIOD);
	ck_assert_uint_eq(sampler->lost, 0);
	ck_assert_uint_eq(without_runtime, samples);
	process->runtime = &runtime;
	run(100 * PERIOD);
	assert_near(end_balanced(1), 395, 2);
}
END_TEST

/* In each 13 ms it runs for 3, sleeps for 4, and then waits 6 for a CPU. */
static void queue_after_sleep(uint64_t ns)
{
	uint64_t ms = ns / MS % 13;

	act(&actors[0], ms < 3 ? THREAD_RUNNING : ms < 7 ? THREAD_SLEEPING : THREAD_WOKEN);
}

START_TEST(a_thread_that_has_been_woken_is_runnable)
{
	script = queue_after_sleep;
	start(true, MS, THREAD_RUNNING);
	run(5 * NSEC_PER_SEC);
	assert_near(share(runnable, samples), 60, 1);
	ck_assert_uint_le(end_balanced(4), 10);
}
END_TEST

START_TEST(a_thread_that_never_gets_a_cpu_is_runnable)
{
	start(true, PERIOD, THREAD_PREEMPTED);
	run(400 * PERIOD);
	ck_assert_uint_eq(runnable, samples);
	ck_assert_uint_le(end_balanced(1), 1);
}
END_TEST

START_TEST(a_thread_that_only_the_poller_preempts_is_not_waiting)
{
	start(true, PERIOD, THREAD_RUNNING);
	actors[0].is_hidden = true;
	for (uint64_t i = 0; i < 400 * PERIOD / STEP; i++) {
		actors[0].reported.runs++;
		run(STEP);
	}
	ck_assert_uint_eq(samples + end_balanced(0), 0);
}
END_TEST

START_TEST(a_start_before_the_zero_of_a_time_namespace_still_has_its_age)
{
	struct proc_stat stat = { .start_ticks = (0 - 100 * NSEC_PER_SEC) / PROC_TICK_NS };

	fake_clock_start(20 * NSEC_PER_SEC);
	assert_near(proc_age_ns(&stat), 120 * NSEC_PER_SEC, PROC_TICK_NS);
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

UNIT_TESTS(every_period_is_polled_or_in_a_gap, slow_rounds_stand_for_more_and_leave_time_to_sleep,
	   a_thread_that_always_runs_has_a_sample_for_each_period,
	   cpu_time_in_a_gap_is_not_spent_later,
	   polls_do_not_keep_step_with_work_of_their_own_period,
	   polls_that_are_missed_are_made_up_for_evenly,
	   a_thread_that_is_harder_to_find_keeps_its_share,
	   the_time_of_a_thread_that_is_never_found_goes_to_no_other,
	   threads_that_are_shorter_than_a_period_add_up, hundreds_of_threads_add_up,
	   a_process_is_polled_before_its_vm_and_after_it,
	   time_from_before_an_exec_is_not_spent_after_it,
	   a_process_that_has_been_idle_for_a_second_is_not_read, waiting_in_a_gap_is_lost,
	   running_in_a_gap_is_not_lost_waiting,
	   a_thread_that_is_born_in_a_gap_has_lost_the_time_since,
	   nothing_is_lost_after_the_deadline, a_process_loses_nothing_until_it_has_a_runtime,
	   a_thread_that_has_been_woken_is_runnable, a_thread_that_never_gets_a_cpu_is_runnable,
	   a_thread_that_only_the_poller_preempts_is_not_waiting,
	   a_start_before_the_zero_of_a_time_namespace_still_has_its_age,
	   a_thread_that_seemed_asleep_and_kept_its_cpu_is_running,
	   a_thread_whose_runs_the_kernel_has_undercounted_is_seen_to_run,
	   round_rates_get_a_longer_period)
