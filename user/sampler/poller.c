// SPDX-License-Identifier: GPL-2.0-only
/*
 * The poll back end, which needs no right but to read the target's memory, and the sampler that
 * runs beside any back end for --wall. poller.h explains the method.
 */
#include "sampler/poller.h"

#include "base/error.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* A bank may be overdrawn by the time that is not reported yet: one scheduler tick at 250 Hz. */
#define OVERDRAFT_NS (4 * (int64_t)NSEC_PER_MSEC)

/* A bank holds the larger of these. Time beyond that is too old to charge to a poll, and is lost. */
#define SAVINGS_NS (100 * (int64_t)NSEC_PER_MSEC)
#define SAVED_PERIODS 16

/* Listing threads reads a directory, which is too slow for every poll at a high rate. */
#define THREAD_LIST_NS (20 * NSEC_PER_MSEC)

/* The threads of a process whose CPU clock has stood still for this long are not read. */
#define IDLE_NS NSEC_PER_SEC

/* Later polls make up for this much lateness. The rest of a longer gap is counted as lost. */
#define LATE_NS (20 * NSEC_PER_MSEC)

/* A round takes one part in this many of the backlog, so that no poll outweighs the others. */
#define CATCH_UP_SHARE 16

/*
 * After this many polls of threads that another task had just preempted, the timer's phase moves.
 * A task with the same period, such as a second vmtop, could otherwise come first every time.
 */
#define FOREIGN_PREEMPTIONS_MAX 8

struct polled {
	struct process *process;
	GArray *threads;
	GHashTable *banks; /* nanoseconds, by tid */
	uint64_t listed_ns, cpu_ns, active_ns;
};

struct timer_source {
	GSource source;
	struct poller *poller;
};

static void polled_free(void *data)
{
	struct polled *polled = data;

	g_clear_pointer(&polled->threads, g_array_unref);
	g_hash_table_unref(polled->banks);
	g_free(polled);
}

struct poll_round poll_plan_round(uint64_t *backlog, uint64_t expirations, uint64_t period_ns)
{
	uint64_t missed = expirations - 1, late = MIN(missed, LATE_NS / period_ns);
	uint64_t made_up = (*backlog + late + CATCH_UP_SHARE - 1) / CATCH_UP_SHARE;

	*backlog += late - made_up;
	return (struct poll_round){ period_ns, 1 + made_up, missed - late };
}

struct poll_due poll_spend(const struct poll_round *round, int64_t *bank_ns, uint64_t earned_ns,
			   bool is_in_state)
{
	int64_t period = (int64_t)round->period_ns;
	int64_t limit = MAX(SAVINGS_NS, SAVED_PERIODS * period);
	struct poll_due due = { .lost = MIN(round->gap, earned_ns / period) };
	int64_t bank = *bank_ns + (int64_t)(earned_ns - due.lost * period);
	int64_t affordable = (bank + OVERDRAFT_NS + period / 2) / period;

	if (is_in_state)
		due.samples = CLAMP(affordable, 0, (int64_t)round->periods);
	bank -= (int64_t)due.samples * period;
	if (bank > limit) {
		due.lost += (bank - limit) / period;
		bank = limit + (bank - limit) % period;
	}
	*bank_ns = bank;
	return due;
}

/* A thread is at work if it is on a CPU, or was until the poller's own waking preempted it. */
static struct poll_due cpu_due(struct poller *poller, const struct process *process,
			       const struct thread *before, const struct thread *now,
			       int64_t *bank_ns)
{
	bool at_work = now->activity == THREAD_RUNNING;

	if (now->activity == THREAD_PREEMPTED && now->preemptions != before->preemptions) {
		at_work = waking_interrupted(&poller->waking, process, now);
		if (!at_work && ++poller->foreign_preemptions % FOREIGN_PREEMPTIONS_MAX == 0)
			poller->shifts_phase = true;
	}
	return poll_spend(&poller->round, bank_ns, before->runs ? now->cpu_ns - before->cpu_ns : 0,
			  at_work);
}

struct poll_due wall_due(const struct poll_round *round, const struct thread *before,
			 const struct thread *now, int64_t *bank_ns)
{
	uint64_t ran_ns = now->cpu_ns - before->cpu_ns;
	uint64_t queued_ns = before->runs ? now->queued_ns - before->queued_ns : 0;
	struct poll_due due = { .samples = round->periods };

	/* The poller itself may be what preempted a thread, so only measured queueing counts. */
	if (now->activity != THREAD_SLEEPING && now->activity != THREAD_WOKEN)
		due = poll_spend(round, bank_ns, round->gap ? 0 : queued_ns,
				 now->activity == THREAD_PREEMPTED);
	/* For whatever part of a gap the thread did not run, it was asleep or queueing. */
	if (before->runs)
		due.lost += round->gap - MIN(round->gap, ran_ns / round->period_ns);
	return due;
}

/* Also drops the banks of threads that have ended. */
static void list_threads(struct polled *polled)
{
	g_autoptr(GArray) known = polled->threads;
	g_autoptr(GHashTable) banks = polled->banks;

	polled->threads = threads_read(polled->process, known);
	polled->banks = g_hash_table_new(NULL, NULL);
	for (guint i = 0; i < polled->threads->len; i++) {
		void *tid = GINT_TO_POINTER(g_array_index(polled->threads, struct thread, i).tid);

		g_hash_table_insert(polled->banks, tid, g_hash_table_lookup(banks, tid));
	}
}

static void poll_thread(struct poller *poller, struct polled *polled, struct thread *thread)
{
	const struct sampler_request *request = &poller->sampler.request;
	struct vmtop_record *record = &poller->probe.record;
	void *tid = GINT_TO_POINTER(thread->tid);
	int64_t bank_ns = (intptr_t)g_hash_table_lookup(polled->banks, tid);
	struct thread before = *thread;
	struct poll_due due;

	if (!polled->process->source->observe_thread(polled->process, thread))
		return;
	if (poller->waiting)
		due = wall_due(&poller->round, &before, thread, &bank_ns);
	else
		due = cpu_due(poller, polled->process, &before, thread, &bank_ns);
	g_hash_table_insert(polled->banks, tid, GSIZE_TO_POINTER(bank_ns));
	poller->round_lost += due.lost;
	if (!due.samples)
		return;
	runtime_poll(polled->process, polled->threads, thread, &poller->probe);
	record->value = due.samples;
	record->flags |= poller->waiting ? VMTOP_WAITING : 0;
	request->deliver(request->client, record);
}

static void poll_process(void *process, void *data, void *owner)
{
	struct poller *poller = owner;
	struct polled *polled = data;
	uint64_t now = monotonic_ns(), cpu = process_cpu_ns(process);

	if (cpu != polled->cpu_ns)
		polled->active_ns = now;
	polled->cpu_ns = cpu;
	if (!polled->process->runtime || (!poller->waiting && now - polled->active_ns > IDLE_NS))
		return;
	if (now - polled->listed_ns > THREAD_LIST_NS) {
		list_threads(polled);
		polled->listed_ns = now;
	}
	for (guint i = 0; i < polled->threads->len && polled->process->runtime; i++)
		poll_thread(poller, polled, &g_array_index(polled->threads, struct thread, i));
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

/* Setting a timerfd discards its expirations, so they must have been read. */
static void shift_phase(struct poller *poller)
{
	double period = (double)poller->sampler.request.period_ns;
	struct itimerspec timer;
	int64_t left;

	timerfd_gettime(poller->timer, &timer);
	left = (int64_t)timespec_ns(timer.it_value) +
	       (int64_t)g_random_double_range(-period / 2, period / 2);
	timer.it_value = timespec_of(MAX(left, 1));
	timerfd_settime(poller->timer, 0, &timer, NULL);
	poller->shifts_phase = false;
}

void poller_run_round(struct poller *poller, uint64_t expirations, bool takes_samples)
{
	struct sampler *sampler = &poller->sampler;
	uint64_t previous_ns = poller->round_ns, deadline_ns = *sampler->request.deadline_ns;

	poller->round_ns = monotonic_ns();
	poller->round = poll_plan_round(&poller->backlog, expirations, sampler->request.period_ns);
	if (!takes_samples) {
		poller->backlog += poller->round.periods;
		poller->round.periods = 0;
	}
	poller->round_lost = 0;
	g_hash_table_foreach(poller->processes, poll_process, poller);

	/* Of a gap that reaches past the deadline, only the part before it was lost. */
	if (poller->round_ns <= deadline_ns) {
		sampler->lost += poller->round_lost;
	} else if (previous_ns < deadline_ns) {
		double share = (double)(deadline_ns - previous_ns) /
			       (double)(poller->round_ns - previous_ns);

		sampler->lost += (uint64_t)(share * (double)poller->round_lost);
	}
}

static void read_timer(struct poller *poller, bool takes_samples)
{
	uint64_t expirations;

	if (read(poller->timer, &expirations, sizeof(expirations)) != sizeof(expirations))
		return;
	if (poller->shifts_phase)
		shift_phase(poller);
	poller_run_round(poller, expirations, takes_samples);
}

static gboolean before_sleep(GSource *source, int *timeout)
{
	struct poller *poller = ((struct timer_source *)source)->poller;

	if (!poller->waiting)
		waking_read_totals(&poller->waking);
	*timeout = -1;
	return FALSE;
}

static gboolean on_timer(GSource *source, GSourceFunc unused, void *data)
{
	struct poller *poller = ((struct timer_source *)source)->poller;

	if (!poller->waiting)
		waking_after_sleep(&poller->waking);
	read_timer(poller, true);
	return G_SOURCE_CONTINUE;
}

/* Polls are delivered as they are made, but a session that ends in a gap has no later round. */
static void poller_drain(struct sampler *sampler)
{
	struct poller *poller = (struct poller *)sampler;

	if (monotonic_ns() - poller->round_ns > LATE_NS + 2 * sampler->request.period_ns)
		read_timer(poller, false);
}

static struct sampler *poller_open(const struct sampler_request *request, bool waiting,
				   GError **error)
{
	static GSourceFuncs functions = { .prepare = before_sleep, .dispatch = on_timer };
	struct timespec period = timespec_of(request->period_ns);
	int timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	struct poller *poller;

	if (timer < 0) {
		(void)fail(error, "cannot make a timer: %s. Raise the limit with ulimit -n",
			   g_strerror(errno));
		return NULL;
	}
	timerfd_settime(timer, 0, &(struct itimerspec){ period, period }, NULL);
	poller = g_new0(struct poller, 1);
	poller->waiting = waiting;
	poller->sampler.request = *request;
	poller->timer = timer;
	poller->round_ns = monotonic_ns();
	waking_ask_to_preempt();
	if (!waiting)
		waking_init(&poller->waking);
	poller->source = g_source_new(&functions, sizeof(struct timer_source));
	((struct timer_source *)poller->source)->poller = poller;
	g_source_add_unix_fd(poller->source, timer, G_IO_IN);
	g_source_attach(poller->source, NULL);
	poller->processes = g_hash_table_new_full(NULL, NULL, NULL, polled_free);
	return &poller->sampler;
}

static void poller_close(struct sampler *sampler)
{
	struct poller *poller = (struct poller *)sampler;

	g_source_destroy(poller->source);
	g_source_unref(poller->source);
	close(poller->timer);
	if (!poller->waiting)
		waking_clear(&poller->waking);
	g_hash_table_unref(poller->processes);
	g_free(poller);
}

static bool poller_follow(struct sampler *sampler, struct process *process, GError **error)
{
	struct poller *poller = (struct poller *)sampler;
	struct polled *polled;

	if (g_hash_table_contains(poller->processes, process))
		return true;
	polled = g_new0(struct polled, 1);
	polled->process = process;
	polled->banks = g_hash_table_new(NULL, NULL);
	g_hash_table_insert(poller->processes, process, polled);
	return true;
}

static void poller_forget(struct sampler *sampler, struct process *process)
{
	g_hash_table_remove(((struct poller *)sampler)->processes, process);
}

static bool can_serve(const struct sampler_request *request, GError **error)
{
	if (request->unit != UNIT_SAMPLES)
		return fail(
			error,
			"the poll back end cannot count events: run vmtop with sudo, for --backend bpf");
	return !request->native ||
	       fail(error,
		    "the poll back end has no registers to unwind C frames from: run vmtop with sudo, or leave out --native");
}

static struct sampler *poll_open(const struct sampler_request *request, GError **error)
{
	return can_serve(request, error) ? poller_open(request, false, error) : NULL;
}

static const struct backend poll_backend = {
	.name = "poll",
	.preference = 30,
	.polls = true,
	.runtimes = ALL_RUNTIMES,
	.open = poll_open,
	.close = poller_close,
	.follow = poller_follow,
	.forget = poller_forget,
	.drain = poller_drain,
};

REGISTER(backends, poll_backend);

static struct sampler *waiting_open(const struct sampler_request *request, GError **error)
{
	struct sampler *sampler = poller_open(request, true, error);

	if (sampler)
		sampler->backend = &waiting_backend;
	return sampler;
}

const struct backend waiting_backend = {
	.name = "waiting",
	.polls = true,
	.open = waiting_open,
	.close = poller_close,
	.follow = poller_follow,
	.forget = poller_forget,
	.drain = poller_drain,
};
