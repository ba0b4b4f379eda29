// SPDX-License-Identifier: GPL-2.0-only
/*
 * The poll back end, which needs no right but to read the target's memory, and the sampler that
 * runs beside any back end for --wall. poller.h explains the method.
 */
#include "sampler/poller.h"

#include "base/error.h"

#include <string.h>
#include <unistd.h>

/*
 * Threads are listed now and then even if no pid seems to be new, as a container may hide that. It
 * takes at most one part in this many of the time.
 */
#define THREAD_LIST_NS (20 * NSEC_PER_MSEC)
#define THREAD_LIST_SHARE 200

/* A thread has its id a moment before it is listed, so one round after a new pid may miss it. */
#define LISTING_ROUNDS 2

/* Reviews of the banks are this far apart at least. The kernel reports time up to 10 ms late. */
#define REVIEW_NS (10 * NSEC_PER_MSEC)
#define REVIEW_ROUNDS 4

/* A thread is young for this long. Only the newest count, as few can be on a CPU at once. */
#define YOUNG_NS (2 * NSEC_PER_MSEC)
#define YOUNG_THREADS_MAX 4

/* With less delay than this, the next round is left to the timer. */
#define OVERDUE_NS (20 * NSEC_PER_MSEC)

struct timer_source {
	GSource source;
	struct poller *poller;
};

static void polled_free(void *data)
{
	struct polled *polled = data;

	g_clear_pointer(&polled->threads, g_array_unref);
	g_hash_table_unref(polled->accounts);
	g_free(polled);
}

static struct poll_account *account_of(const struct polled *polled, const struct thread *thread)
{
	return g_hash_table_lookup(polled->accounts, GINT_TO_POINTER(thread->tid));
}

/* Also opens accounts for new threads, and closes those of threads that have gone. */
static void list_threads(struct poller *poller, struct polled *polled)
{
	g_autoptr(GArray) known = polled->threads;
	struct poll_account *account;
	GHashTableIter each;

	throttle_begin(&polled->listing);
	polled->threads = threads_read(polled->process, known);
	throttle_end(&polled->listing);
	polled->listings++;
	for_each_item(const struct thread, thread, polled->threads) {
		account = account_of(polled, thread);
		if (!account) {
			account = g_new0(struct poll_account, 1);
			account->bank = EMPTY_BANK;
			account->found_ns = known ? monotonic_ns() : 0;
			g_hash_table_insert(polled->accounts, GINT_TO_POINTER(thread->tid),
					    account);
		}
		account->listing = polled->listings;
	}
	g_hash_table_iter_init(&each, polled->accounts);
	while (g_hash_table_iter_next(&each, NULL, (void **)&account)) {
		if (account->listing == polled->listings)
			continue;
		poller->rule->settle(poller, polled, account, true);
		g_hash_table_iter_remove(&each);
	}
}

/* A process that has no runtime gets a record too, which is only a header. */
static void capture(struct poller *poller, struct polled *polled, const struct thread *thread)
{
	struct vmtop_record *record = &poller->probe.record;

	if (polled->process->runtime)
		return runtime_poll(polled->process, polled->threads, thread, &poller->probe);
	memset(record, 0, VMTOP_RECORD_HEADER_SIZE);
	vmtop_begin(record, VMTOP_NO_RUNTIME);
	record->time_ns = monotonic_ns();
	record->pid = polled->process->pid;
	record->tid = thread->tid;
	record->flags = VMTOP_NO_REGISTERS;
}

static void deliver(struct poller *poller, const struct thread *thread, struct poll_due due)
{
	const struct sampler_request *request = &poller->sampler.request;
	struct vmtop_record *record = &poller->probe.record;

	/* A young thread is captured before it is observed, which is what tells its name. */
	g_strlcpy(record->thread_name, thread->name, sizeof(record->thread_name));
	record->value = due.samples;
	record->flags |= due.flags;
	request->deliver(request->client, record);
}

/*
 * Observing a thread takes tens of microseconds, and longest the first time. A capture after that
 * would never see the start of a brief thread, and would often come after its end. So a young
 * thread is captured first, and the capture is thrown away if it proves not to have been at work.
 */
static bool capture_first(struct poller *poller, struct polled *polled, const struct thread *thread)
{
	const struct thread *end =
		&g_array_index(polled->threads, struct thread, polled->threads->len);
	const struct poll_account *account = account_of(polled, thread);
	struct thread running = *thread;

	if (poller->rule != &cpu_rule || end - thread > YOUNG_THREADS_MAX ||
	    monotonic_ns() - account->found_ns > YOUNG_NS)
		return false;
	/* Without the top of its stack, it has not started yet, or cannot be told from others. */
	if (!thread->stack_top || thread->activity == THREAD_ENDED ||
	    (account->seen_ns && thread->activity == THREAD_SLEEPING))
		return false;
	running.activity = THREAD_RUNNING;
	capture(poller, polled, &running);
	return true;
}

static void poll_thread(struct poller *poller, struct polled *polled, struct thread *thread)
{
	struct poll_account *account = account_of(polled, thread);
	struct process *process = polled->process;
	struct thread before = *thread;
	struct sighting sighting = { account, &before, thread };
	bool is_captured = capture_first(poller, polled, thread);
	bool has_ended = !process->source->observe_thread(process, thread);
	struct poll_due due;

	if (has_ended && !is_captured)
		return poller->rule->settle(poller, polled, account, true);
	/* It takes a CPU to end. */
	if (has_ended)
		thread->activity = THREAD_RUNNING;
	/* A thread that calls exec takes over the first thread's id, and brings its own counters. */
	if (thread->cpu_ns < before.cpu_ns || before.activity == THREAD_ENDED) {
		before = *thread;
		thread->missed_runs = 0;
		account->seen_ns = 0;
	}
	sighting.time_ns = monotonic_ns();
	due = poller->rule->count(poller, polled, &sighting);
	account->seen_ns = sighting.time_ns;
	if (has_ended)
		thread->activity = THREAD_ENDED;
	if (due.samples && !is_captured)
		capture(poller, polled, thread);
	if (due.samples)
		deliver(poller, thread, due);
	if (poller->is_review)
		poller->rule->review(poller, polled, account);
}

static void settle_accounts(struct poller *poller, struct polled *polled)
{
	for_each_item(const struct thread, thread, polled->threads)
		poller->rule->settle(poller, polled, account_of(polled, thread), false);
	polled->pool = EMPTY_BANK;
}

/* A process that never has a runtime is no part of the profile, so nothing of it is lost. */
static void collect_losses(struct poller *poller, struct polled *polled)
{
	uint64_t lost;

	polled->has_had_runtime |= !!polled->process->runtime;
	if (!polled->has_had_runtime)
		return;
	poller->lost_ns += polled->lost_ns;
	polled->lost_ns = 0;
	/* An overdrawn account takes from the sum, but a count that was given out must stand. */
	lost = MAX(poller->lost_ns, 0) / poller->pace.period_ns;
	poller->sampler.lost = MAX(poller->sampler.lost, lost);
}

static bool is_listing_due(const struct poller *poller, const struct polled *polled, uint64_t now)
{
	return poller->listing_rounds || (now - polled->listing.began_ns > THREAD_LIST_NS &&
					  throttle_allows(&polled->listing, THREAD_LIST_SHARE));
}

static void poll_process(void *key, void *data, void *owner)
{
	const struct process *process = key;
	struct poller *poller = owner;
	struct polled *polled = data;
	uint64_t now = monotonic_ns(), elapsed_ns = MAX(now - polled->polled_ns, 1);

	polled->watched = 1 - (double)MIN(poller->round.gap_ns, elapsed_ns) / (double)elapsed_ns;
	/* The time of one program, or from before its VM, must not be spent on what runs next. */
	if (process->runtime != polled->runtime || process->born_ns != polled->born_ns) {
		settle_accounts(poller, polled);
		polled->runtime = process->runtime;
		polled->born_ns = process->born_ns;
	}
	if (poller->rule->begin(poller, polled)) {
		if (is_listing_due(poller, polled, now))
			list_threads(poller, polled);
		/* The newest come last in the list, and are the most likely to end soon. */
		for (guint i = polled->threads->len; i--;) {
			struct thread *thread = &g_array_index(polled->threads, struct thread, i);

			if (poller_wants(poller, thread))
				poll_thread(poller, polled, thread);
		}
	}
	polled->polled_ns = now;
	collect_losses(poller, polled);
}

static void plan_review(struct poller *poller, uint64_t now)
{
	poller->reviewed_ns = MIN(poller->reviewed_ns + poller->round.gap_ns, now);
	poller->review = (struct bank_review){
		.elapsed_ns = now - poller->reviewed_ns,
		.slack_ns = poller->pace.slot_periods * poller->pace.period_ns,
		.weight_max = poller->rule->weight_max,
	};
	poller->is_review = ++poller->unreviewed_rounds >= REVIEW_ROUNDS &&
			    poller->review.elapsed_ns >= REVIEW_NS;
	if (poller->is_review) {
		poller->reviewed_ns = now;
		poller->unreviewed_rounds = 0;
	}
}

uint64_t poller_run_round(struct poller *poller, pid_t last_pid, bool takes_samples)
{
	uint64_t began = monotonic_ns(), ended;

	poller->round = poll_pace_begin(&poller->pace, began);
	if (!takes_samples) {
		poller->pace.backlog += poller->round.periods;
		poller->round.periods = 0;
	}
	plan_review(poller, began);
	if (last_pid != poller->last_pid)
		poller->listing_rounds = LISTING_ROUNDS;
	else if (poller->listing_rounds)
		poller->listing_rounds--;
	poller->last_pid = last_pid;
	g_hash_table_foreach(poller->processes, poll_process, poller);
	ended = monotonic_ns();
	return poll_pace_end(&poller->pace, ended, ended - began);
}

static gboolean before_sleep(GSource *source, int *timeout)
{
	struct poller *poller = ((struct timer_source *)source)->poller;

	if (poller->rule == &cpu_rule)
		waking_read_totals(&poller->waking);
	*timeout = -1;
	return FALSE;
}

static gboolean on_timer(GSource *source, GSourceFunc unused, void *data)
{
	struct poller *poller = ((struct timer_source *)source)->poller;
	uint64_t expirations;

	if (poller->rule == &cpu_rule)
		waking_after_sleep(&poller->waking);
	/* A drain may have run the round since the timer woke the main loop. */
	if (read(poller->timer, &expirations, sizeof(expirations)) == sizeof(expirations))
		poll_timer_set(poller->timer, poller_run_round(poller, proc_last_pid(), true));
	return G_SOURCE_CONTINUE;
}

/* Polls are delivered as they are made, but a session or a process may end in a gap. */
static void poller_drain(struct sampler *sampler)
{
	struct poller *poller = (struct poller *)sampler;

	if (monotonic_ns() > poller->pace.due_ns + OVERDUE_NS + poller->pace.period_ns)
		poll_timer_set(poller->timer, poller_run_round(poller, proc_last_pid(), false));
}

static struct sampler *poller_open(const struct sampler_request *request,
				   const struct poll_rule *rule, GError **error)
{
	static GSourceFuncs functions = { .prepare = before_sleep, .dispatch = on_timer };
	int timer = poll_timer_new(error);
	struct poller *poller;

	if (timer < 0)
		return NULL;
	poller = g_new0(struct poller, 1);
	poller->rule = rule;
	poller->sampler.request = *request;
	poller->timer = timer;
	poller->opened_ns = poller->reviewed_ns = monotonic_ns();
	poll_pace_start(&poller->pace, request->period_ns, poller->opened_ns);
	poller->pace.share = request->poll_share ?: poller->pace.share;
	poll_timer_set(poller->timer, poller->pace.due_ns - poller->opened_ns + 1);
	waking_ask_to_preempt();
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
	waking_clear(&poller->waking);
	g_hash_table_unref(poller->processes);
	g_free(poller);
}

static bool poller_follow(struct sampler *sampler, struct process *process, GError **error)
{
	struct poller *poller = (struct poller *)sampler;
	struct polled *polled = g_hash_table_lookup(poller->processes, process);

	if (polled) {
		collect_losses(poller, polled);
		return true;
	}
	polled = g_new0(struct polled, 1);
	polled->process = process;
	polled->accounts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	polled->runtime = process->runtime;
	polled->born_ns = process->born_ns;
	polled->pool = EMPTY_BANK;
	polled->polled_ns = monotonic_ns();
	g_hash_table_insert(poller->processes, process, polled);

	list_threads(poller, polled);
	for_each_item(struct thread, thread, polled->threads)
		if (process->source->observe_thread(process, thread))
			account_of(polled, thread)->seen_ns = polled->polled_ns;
	poller->rule->start(poller, polled);
	collect_losses(poller, polled);
	return true;
}

static void poller_forget(struct sampler *sampler, struct process *process)
{
	struct poller *poller = (struct poller *)sampler;
	struct polled *polled = g_hash_table_lookup(poller->processes, process);

	if (!polled)
		return;
	settle_accounts(poller, polled);
	collect_losses(poller, polled);
	g_hash_table_remove(poller->processes, process);
}

static void settle_process(void *process, void *polled, void *poller)
{
	settle_accounts(poller, polled);
	collect_losses(poller, polled);
}

/* No more polls will come, so what is in the banks is lost. */
static void waiting_stop(struct sampler *sampler)
{
	struct poller *poller = (struct poller *)sampler;

	poller_run_round(poller, proc_last_pid(), false);
	g_hash_table_foreach(poller->processes, settle_process, poller);
}

static bool can_serve(const struct sampler_request *request, GError **error)
{
	if (request->unit == UNIT_EVENTS)
		return fail(
			error,
			"the poll back end cannot sample %s: run vmtop with sudo, for --backend bpf",
			request->event);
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
	return can_serve(request, error) ? poller_open(request, &cpu_rule, error) : NULL;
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
	struct sampler *sampler = poller_open(request, &wall_rule, error);

	if (sampler)
		sampler->backend = &waiting_backend;
	return sampler;
}

const struct backend waiting_backend = {
	.name = "waiting",
	.polls = true,
	.open = waiting_open,
	.stop = waiting_stop,
	.close = poller_close,
	.follow = poller_follow,
	.forget = poller_forget,
	.drain = poller_drain,
};
