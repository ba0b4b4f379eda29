// SPDX-License-Identifier: GPL-2.0-only
/*
 * In a gap between its samples of the CPU, a thread may have been idle, which ends a stall, or
 * blocked in the middle of a handler, or preempted. It may also sleep so briefly that there is no
 * gap at all. --wall settles that, but takes a stack of every sleeping thread at every period.
 *
 * A check costs one read of the thread's schedstat, which shows whether it has run, and for how
 * long it had a CPU or was queued for one. Most threads need no more:
 *
 * - One that has not run since it was found asleep is where it was.
 * - One that was busy for only a part of the time has slept, and is taken to have been idle.
 *
 * Of a busy thread, the count of voluntary switches tells whether it has slept at all. One that has
 * just fallen silent is asked for its stack pointer, and only a new one calls for a capture, which
 * shows whether it sleeps in the VM. A handler may also block in many short calls, so the other
 * threads are examined in this way too: each time if they are few, and else in turn. One that is
 * found in the VM is examined at every check.
 *
 * A wait in the VM holds something up only under a host. In a program that has its own loop, any
 * wait may be the idle one, and these few stacks are not enough to tell which.
 */
#include "session/stalls/checks.h"

#include "base/system_call.h"
#include "runtime/flight.h"

#define BUSY_PERCENT 75

/* The CPU time of a running thread is behind by up to one of these, at the usual 250 Hz. */
#define SCHEDULER_TICK_US 4000

#define UNKNOWN_SLEEPS UINT64_MAX

/* One check of one thread. */
struct check {
	struct checker *checker;
	struct checked_process *checked;
	struct process *process;
	struct thread *thread;
	struct checked_thread *state;
	struct checked_thread before; /* its state after the last check */
	int64_t before_us, now_us;
	int64_t busy_us; /* on a CPU or queued for one, between those */
	uint64_t sleeps; /* that began between those */
	bool has_run;
};

static struct checked_thread *state_of(const struct checked_process *checked, pid_t tid)
{
	return g_hash_table_lookup(checked->by_tid, GINT_TO_POINTER(tid));
}

void checked_process_list_threads(struct checked_process *checked, struct process *process)
{
	g_autoptr(GArray) known = checked->threads;
	g_autoptr(GHashTable) states = checked->by_tid;

	checked->threads = threads_read(process, known);
	checked->by_tid = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	for_each_item(const struct thread, thread, checked->threads) {
		void *tid = GINT_TO_POINTER(thread->tid);
		struct checked_thread *state;

		if (!g_hash_table_steal_extended(states, tid, NULL, (void **)&state)) {
			state = g_new0(struct checked_thread, 1);
			state->covered_us = checked->checked_us;
			schedstat_read_thread(process->pid, thread->tid, false, &state->totals);
		}
		g_hash_table_insert(checked->by_tid, tid, state);
	}
}

struct checked_process *checked_process_new(struct process *process)
{
	struct checked_process *checked = g_new0(struct checked_process, 1);

	checked->born_ns = process->born_ns;
	checked->checked_us = (int64_t)(monotonic_ns() / 1000);
	checked->by_tid = g_hash_table_new(NULL, NULL);
	checked_process_list_threads(checked, process);
	return checked;
}

void checked_process_free(void *data)
{
	struct checked_process *checked = data;

	g_array_unref(checked->threads);
	g_hash_table_unref(checked->by_tid);
	g_free(checked);
}

/* Each span takes up where the thread's last one ended. */
static void add_span(const struct check *check, enum span_kind kind, int64_t end_us)
{
	struct checked_thread *state = check->state;
	struct stall_span span = { .pid = check->process->pid,
				   .tid = check->thread->tid,
				   .kind = kind,
				   .start_us = state->covered_us,
				   .end_us = MAX(end_us, state->covered_us),
				   .request = state->request };

	stall_finder_add_span(check->checker->finder, &span);
	state->covered_us = span.end_us;
}

static bool is_on_time(const struct check *check)
{
	return check->now_us - check->before_us <= 2 * CHECK_INTERVAL_US;
}

static bool is_same_turn(const struct check *check)
{
	return check->state->turn && check->state->turn == check->before.turn;
}

static bool is_busy(const struct check *check)
{
	return 100 * check->busy_us >= BUSY_PERCENT * (check->now_us - check->before_us);
}

static void add_awake(const struct check *check, int64_t end_us)
{
	struct checked_thread *state = check->state;

	state->covered_us = MAX(state->covered_us, check->before_us - CHECK_INTERVAL_US);
	add_span(check, SPAN_AWAKE, end_us);
}

/*
 * The thread was idle at some time since the last check. If it has only fallen asleep, its busy time
 * says when. Otherwise the middle is taken, or all but the two ends if this check is late.
 */
static void add_idle(const struct check *check)
{
	int64_t elapsed_us = check->now_us - check->before_us;
	int64_t margin_us = MIN(elapsed_us, CHECK_INTERVAL_US) / 2;
	int64_t from_us = check->before_us + margin_us, to_us = check->now_us - margin_us;

	if (check->before.was_awake && check->state->is_asleep && check->sleeps == 1)
		from_us = check->before_us + MIN(check->busy_us, elapsed_us);
	if (check->before.was_awake)
		add_awake(check, from_us);
	check->state->covered_us = from_us;
	add_span(check, SPAN_IDLE, to_us);
}

static const struct sample *take_sample(const struct check *check, enum thread_activity activity)
{
	struct checker *checker = check->checker;
	struct thread thread = *check->thread;

	thread.activity = activity;
	runtime_poll(check->process, check->checked->threads, &thread, &checker->probe);
	runtime_name(check->process, &checker->probe.record, &checker->sample);
	return &checker->sample;
}

/* Finds out whether the thread's sleep holds something up. False if it has woken meanwhile. */
static bool capture(const struct check *check, uint64_t sp, bool may_be_idle)
{
	const struct sample *sample = take_sample(check, THREAD_SLEEPING);
	struct checked_thread *state = check->state;
	struct schedstat after;
	bool in_vm;

	if (!schedstat_read_thread(check->process->pid, check->thread->tid, true, &after) ||
	    after.runs != state->totals.runs)
		return false;
	in_vm = sample->labels.state != VMTOP_HOST && sample->labels.state != STATE_UNKNOWN;
	state->was_in_vm |= in_vm;
	state->is_hosted |= in_vm && sample->request;
	state->is_held_up = in_vm && (sample->request || !may_be_idle);
	state->request = sample->request;
	if (!state->is_held_up) {
		state->idle_sp = sp;
		state->idles_in_host = sample->labels.state == VMTOP_HOST;
	}
	return true;
}

/* Lua may run its host's event loop from inside a call, as Neovim does at a prompt. */
static bool is_event_loop(long system_call)
{
	g_autofree char *name = system_call_name(system_call);

	return name && g_str_has_prefix(name, "epoll_");
}

/* False if the thread is not asleep. */
static bool locate_sleep(const struct check *check)
{
	struct checked_thread *state = check->state;
	struct vmtop_registers registers;
	long system_call;
	bool may_be_idle;
	uint64_t sp;

	if (!check->process->source->blocked_at(check->process, check->thread->tid, &registers,
						&system_call))
		return false;
	sp = registers.value[VMTOP_SP];
	may_be_idle = !state->is_hosted || is_event_loop(system_call);
	if (sp == state->idle_sp && (state->idles_in_host || may_be_idle))
		state->is_held_up = false;
	else if (!capture(check, sp, may_be_idle))
		return false;
	state->was_in_host |= !state->is_held_up && state->idles_in_host;
	return true;
}

/* Whether a thread that is held up now has been at work ever since the last check. */
static bool has_gone_on(const struct check *check)
{
	const struct checked_thread *before = &check->before;

	if (!check->has_run || is_same_turn(check))
		return true;
	if (before->is_held_up && before->request && before->request == check->state->request)
		return true;
	return is_on_time(check) && (before->is_held_up || before->was_awake || is_busy(check));
}

/* Whether a thread that has slept, and is awake now, is still in what held it up. */
static bool is_between_waits(const struct check *check)
{
	const struct checked_thread *state = check->state;

	if (!state->is_held_up)
		return false;
	if (is_on_time(check))
		return true;
	return state->request && take_sample(check, THREAD_RUNNING)->request == state->request;
}

/*
 * How often the thread has fallen asleep since the last check. An older count that differs does not
 * say when it did, so then its times must do.
 */
static uint64_t count_sleeps(const struct check *check)
{
	uint64_t before = check->thread->sleeps;
	int64_t unaccounted_us = check->now_us - check->before_us - check->busy_us;

	if (!check->process->source->observe_thread(check->process, check->thread))
		return UNKNOWN_SLEEPS;
	check->state->knows_sleeps = true;
	if (check->before.knows_sleeps || check->thread->sleeps == before)
		return check->thread->sleeps - before;
	return check->has_run && unaccounted_us > SCHEDULER_TICK_US ? UNKNOWN_SLEEPS : 0;
}

static uint64_t read_turn(const struct check *check)
{
	const struct flight_reader *flight = check->process->runtime->flight;

	if (!flight || check->thread->tid != check->process->pid)
		return 0;
	return flight->turn(check->process);
}

/*
 * A handler that is stuck sleeps now and then too, as for a lock of the kernel's. That is no return
 * to the host if the host's loop has not turned. But the thread may be on its way out of the loop's
 * wait, so the next turn ends the stall even if no sleep comes with it.
 */
static bool has_stayed_at_work(const struct check *check)
{
	struct checked_thread *state = check->state;

	if (is_same_turn(check)) {
		state->has_excused_sleep = check->before.has_excused_sleep || check->sleeps;
		return true;
	}
	return !check->sleeps && !check->before.has_excused_sleep;
}

/* Whether it is worth finding out all that can be known of the thread. */
static bool is_of_interest(const struct check *check)
{
	const struct checked_thread *before = &check->before;

	if (is_busy(check) || before->was_awake || before->is_held_up)
		return true;
	return check->now_us - before->examined_us >= check->checker->examine_us;
}

static void examine(struct check *check)
{
	struct checked_thread *state = check->state;

	state->is_asleep = locate_sleep(check);
	if (!state->is_asleep || is_of_interest(check)) {
		check->sleeps = count_sleeps(check);
		state->examined_us = check->now_us;
	}
	if (!state->is_asleep || state->is_held_up)
		state->turn = read_turn(check);
	state->was_awake = !state->is_asleep && has_stayed_at_work(check);
	if (state->is_asleep) {
		if (!state->is_held_up || !has_gone_on(check))
			add_idle(check);
		if (state->is_held_up)
			add_span(check, SPAN_HELD_UP, check->now_us);
		return;
	}
	if (!state->was_awake && !is_between_waits(check))
		add_idle(check);
	add_awake(check, check->now_us);
}

static void check_thread(struct check *check, bool may_have_run)
{
	struct checked_thread *state = check->state;
	const struct schedstat before = state->totals;
	const struct schedstat *now = &state->totals;

	if (may_have_run &&
	    !schedstat_read_thread(check->process->pid, check->thread->tid, true, &state->totals))
		return;
	check->has_run = now->runs != before.runs || now->cpu_ns != before.cpu_ns;
	if (state->is_asleep && !check->has_run)
		return;
	/* It woke at some moment since the last check. */
	if (state->is_asleep && state->is_held_up)
		add_span(check, SPAN_HELD_UP, check->before_us + CHECK_INTERVAL_US / 2);
	check->before = *state;
	check->sleeps = UNKNOWN_SLEEPS;
	state->turn = 0;
	state->is_asleep = state->knows_sleeps = state->has_excused_sleep = false;
	check->busy_us =
		(int64_t)(now->cpu_ns - before.cpu_ns + now->queued_ns - before.queued_ns) / 1000;
	if (!check->has_run || is_of_interest(check))
		examine(check);
	else
		add_idle(check);
}

void checker_check(struct checker *checker, struct checked_process *checked,
		   struct process *process)
{
	struct check check = { checker, checked, process, .before_us = checked->checked_us,
			       .now_us = (int64_t)(monotonic_ns() / 1000) };
	bool may_have_run = true;

	/* One clock answers for all the threads of an idle process. */
	if (checked->threads->len > 1) {
		uint64_t cpu_ns = process_cpu_ns(process);

		may_have_run = cpu_ns != checked->cpu_ns;
		checked->cpu_ns = cpu_ns;
	}
	for_each_item(struct thread, thread, checked->threads) {
		check.thread = thread;
		check.state = state_of(checked, thread->tid);
		check_thread(&check, may_have_run);
	}
	checked->checked_us = check.now_us;
}

void checker_flush(struct checker *checker, struct checked_process *checked,
		   struct process *process)
{
	for_each_item(struct thread, thread, checked->threads) {
		struct checked_thread *state = state_of(checked, thread->tid);
		struct check check = { checker, checked, process, thread, state };

		if (state->is_asleep && state->is_held_up)
			add_span(&check, SPAN_HELD_UP, checked->checked_us);
		else if (state->is_asleep)
			state->was_in_host |= state->idles_in_host;
	}
}
