// SPDX-License-Identifier: GPL-2.0-only
/*
 * The poll back end, and the sampler of waiting time: both read threads from outside on a timer.
 *
 * A poll sees wall time, and the kernel reports CPU time late, in scheduler ticks. So that time
 * is banked, and spent a period at a time on polls that find the thread at work.
 */
#include "base/error.h"
#include "runtime/runtime.h"
#include "sampler/sampler.h"
#include "sampler/waking.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define OVERDRAFT_NS (4 * (int64_t)NSEC_PER_MSEC)
#define SAVINGS_NS (100 * (int64_t)NSEC_PER_MSEC)
#define SAVED_PERIODS 16
#define THREAD_LIST_NS (20 * NSEC_PER_MSEC)

/* After a longer gap, one look says too little about what went on. */
#define LATE_NS (20 * NSEC_PER_MSEC)

/* A look makes up for this part of the missed periods: had it all, it would outweigh the others. */
#define CATCH_UP_SHARE 16

/* So many looks at threads that something else had just stopped, and the timer's phase moves. */
#define FOREIGN_STOPS 8

struct polled {
	struct process *process;
	GArray *threads;
	GHashTable *banks; /* nanoseconds, by tid */
	uint64_t listed_ns, cpu_ns, active_ns;
};

struct poller {
	struct sampler sampler;
	bool counts_waiting;
	int timer;
	uint64_t missed_periods, foreign_stops;
	struct waking waking;
	GSource *source;
	GHashTable *processes; /* to struct polled */
	struct vmtop_probe probe;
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

/* Adds @earned to a thread's bank, and returns how many of @wanted periods it can pay for. */
static uint64_t spend(struct poller *poller, struct polled *polled, pid_t tid, uint64_t earned,
		      uint64_t wanted)
{
	int64_t period = (int64_t)poller->sampler.request.period_ns;
	int64_t limit = MAX(SAVINGS_NS, SAVED_PERIODS * period);
	int64_t bank = (intptr_t)g_hash_table_lookup(polled->banks, GINT_TO_POINTER(tid)) +
		       (int64_t)earned;
	int64_t paid = CLAMP((bank + OVERDRAFT_NS + period / 2) / period, 0, (int64_t)wanted);

	bank -= paid * period;
	if (bank > limit) {
		poller->sampler.lost += (bank - limit) / period;
		bank = limit + (bank - limit) % period;
	}
	g_hash_table_insert(polled->banks, GINT_TO_POINTER(tid), GSIZE_TO_POINTER(bank));
	return paid;
}

/* How many samples the thread is due, of the @periods that have passed. */
static uint64_t samples_due(struct poller *poller, struct polled *polled,
			    const struct thread *before, const struct thread *now, uint64_t periods)
{
	if (!poller->counts_waiting) {
		bool at_work = now->activity == THREAD_RUNNING;

		if (now->activity == THREAD_PREEMPTED && now->preemptions != before->preemptions) {
			at_work = waking_interrupted(&poller->waking, polled->process, now);
			poller->foreign_stops += !at_work;
		}
		return spend(poller, polled, now->tid,
			     before->runs ? now->cpu_ns - before->cpu_ns : 0,
			     at_work ? periods : 0);
	}
	if (now->activity == THREAD_SLEEPING || now->activity == THREAD_WOKEN)
		return periods;
	/* The poller itself may be what preempted it, so only measured waiting counts. */
	return spend(poller, polled, now->tid,
		     before->runs ? now->queued_ns - before->queued_ns : 0,
		     now->activity == THREAD_PREEMPTED ? periods : 0);
}

static void poll_process(struct poller *poller, struct polled *polled, uint64_t periods)
{
	const struct sampler_request *request = &poller->sampler.request;
	struct vmtop_record *record = &poller->probe.record;
	struct process *process = polled->process;
	uint64_t now = monotonic_ns(), cpu = process_cpu_ns(process);

	/* One cheap clock spares looking at each thread of an idle process. */
	if (cpu != polled->cpu_ns)
		polled->active_ns = now;
	polled->cpu_ns = cpu;
	if (!process->runtime ||
	    (!poller->counts_waiting && now - polled->active_ns > NSEC_PER_SEC))
		return;
	if (now - polled->listed_ns > THREAD_LIST_NS) {
		g_autoptr(GArray) known = polled->threads;

		polled->threads = threads_read(process, known);
		polled->listed_ns = now;
	}
	for (guint i = 0; i < polled->threads->len && process->runtime; i++) {
		struct thread *thread = &g_array_index(polled->threads, struct thread, i),
			      before = *thread;
		uint64_t due;

		if (!thread_observe(process, thread)) {
			g_hash_table_remove(polled->banks, GINT_TO_POINTER(thread->tid));
			continue;
		}
		due = samples_due(poller, polled, &before, thread, periods);
		if (!due)
			continue;
		runtime_poll(process, polled->threads, thread, &poller->probe);
		record->value = due;
		record->flags |= poller->counts_waiting ? VMTOP_WAITING : 0;
		request->deliver(request->client, record);
	}
}

/* Runs before each sleep of the main loop, whose other wake-ups are not to count. */
static gboolean before_sleep(GSource *source, int *timeout)
{
	waking_before_sleep(&((struct timer_source *)source)->poller->waking);
	*timeout = -1;
	return FALSE;
}

static struct timespec timespec_of(uint64_t ns)
{
	return (struct timespec){ (time_t)(ns / NSEC_PER_SEC), (long)(ns % NSEC_PER_SEC) };
}

/* A task with the same period, such as a second vmtop, could otherwise come first every time. */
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
	poller->foreign_stops = 0;
}

static gboolean on_timer(GSource *source, GSourceFunc unused, void *data)
{
	struct poller *poller = ((struct timer_source *)source)->poller;
	GHashTableIter each;
	uint64_t periods;
	void *polled;

	if (!poller->counts_waiting)
		waking_after_sleep(&poller->waking);
	if (read(poller->timer, &periods, sizeof(periods)) != sizeof(periods))
		return G_SOURCE_CONTINUE;
	if (poller->foreign_stops >= FOREIGN_STOPS)
		shift_phase(poller);
	poller->missed_periods += MIN(periods - 1, LATE_NS / poller->sampler.request.period_ns);
	periods = 1 + (poller->missed_periods + CATCH_UP_SHARE - 1) / CATCH_UP_SHARE;
	poller->missed_periods -= periods - 1;
	g_hash_table_iter_init(&each, poller->processes);
	while (g_hash_table_iter_next(&each, NULL, &polled))
		poll_process(poller, polled, periods);
	return G_SOURCE_CONTINUE;
}

static struct poller *poller_new(const struct sampler_request *request, GError **error)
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
	poller->sampler.request = *request;
	poller->timer = timer;
	waking_init(&poller->waking);
	poller->source = g_source_new(&functions, sizeof(struct timer_source));
	((struct timer_source *)poller->source)->poller = poller;
	g_source_add_unix_fd(poller->source, timer, G_IO_IN);
	g_source_attach(poller->source, NULL);
	poller->processes = g_hash_table_new_full(NULL, NULL, NULL, polled_free);
	return poller;
}

static struct sampler *poll_open(const struct sampler_request *request, GError **error)
{
	if (request->unit != UNIT_SAMPLES)
		(void)fail(
			error,
			"the poll back end cannot count events: run vmtop with sudo, for --backend bpf");
	else if (request->native)
		(void)fail(
			error,
			"the poll back end has no registers to unwind C frames from: run vmtop with sudo, or leave out --native");
	else
		return (struct sampler *)poller_new(request, error);
	return NULL;
}

static struct sampler *waiting_open(const struct sampler_request *request, GError **error)
{
	struct poller *poller = poller_new(request, error);

	if (poller) {
		poller->sampler.backend = &waiting_backend;
		poller->counts_waiting = true;
	}
	return (struct sampler *)poller;
}

static void poll_close(struct sampler *sampler)
{
	struct poller *poller = (struct poller *)sampler;

	g_source_destroy(poller->source);
	g_source_unref(poller->source);
	close(poller->timer);
	waking_clear(&poller->waking);
	g_hash_table_unref(poller->processes);
	g_free(poller);
}

static bool poll_follow(struct sampler *sampler, struct process *process, GError **error)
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

static void poll_forget(struct sampler *sampler, struct process *process)
{
	g_hash_table_remove(((struct poller *)sampler)->processes, process);
}

/* A poll is delivered as it is made. */
static void poll_drain(struct sampler *sampler)
{
}

static const struct backend poll_backend = {
	.name = "poll",
	.preference = 30,
	.polls = true,
	.runtimes = ALL_RUNTIMES,
	.open = poll_open,
	.close = poll_close,
	.follow = poll_follow,
	.forget = poll_forget,
	.drain = poll_drain,
};

REGISTER(backends, poll_backend);

const struct backend waiting_backend = {
	.name = "waiting",
	.runtimes = ALL_RUNTIMES,
	.open = waiting_open,
	.close = poll_close,
	.follow = poll_follow,
	.forget = poll_forget,
	.drain = poll_drain,
};
