// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each thread has at most one open stall, which a sample in the VM opens or extends. It ends at a
 * sample in the host, at one of another request, at a wait between two rounds of the thread's own
 * loop (see idling.c), and at a long gap between samples. Any other wait lengthens it, and so does
 * being preempted.
 *
 * Samples of waiting are delivered at once, and those of the CPU some milliseconds late. So each
 * thread's ticks first wait in a short queue, which is kept in order of time.
 */
#include "profile/stalls/finder.h"

#include "profile/identity.h"
#include "profile/stalls/idling.h"

/*
 * With --wall a return to the host would have been sampled, so a gap only means that the sampler was
 * held up, and the limit is generous. Without --wall, a gap may be a sleep in the host. At low rates
 * the limit is at least SILENT_PERIODS sampling periods.
 */
#define WALL_SILENCE_US 250000
#define CPU_SILENCE_US 10000
#define SILENT_PERIODS 2.5

#define FORGET_US (60 * (int64_t)G_USEC_PER_SEC)

/* A queue that reaches this length gives up its older half. */
#define QUEUE_MAX 4096

struct thread_state {
	GArray *queue; /* of struct tick_facts */
	struct idling idling;
	int64_t seen_us;    /* the time of the last tick that has left the queue */
	bool is_idle;	    /* that tick was at the loop's wait */
	int64_t awake_us;   /* until then, a span has said that silence is no idling */
	struct stall stall; /* open if it has samples */
	struct request_key request;
	uint64_t waited_path; /* where the open stall was last blocked, or 0 */
};

struct stall_finder {
	uint64_t period_ns, fed;
	int64_t silence_us;
	bool has_learnt;
	GHashTable *threads; /* from a pid and tid to its struct thread_state */
	stall_fn *on_stall;
	void *data;
};

int64_t stall_silence_us(uint64_t period_ns, bool wall)
{
	return MAX(wall ? WALL_SILENCE_US : CPU_SILENCE_US,
		   (int64_t)(SILENT_PERIODS * (double)period_ns / 1000));
}

static void thread_state_free(void *data)
{
	struct thread_state *thread = data;

	g_array_unref(thread->queue);
	g_free(thread);
}

struct stall_finder *stall_finder_new(uint64_t period_ns, bool wall, stall_fn *on_stall, void *data)
{
	struct stall_finder *finder = g_new0(struct stall_finder, 1);

	finder->period_ns = period_ns;
	finder->silence_us = stall_silence_us(period_ns, wall);
	finder->threads = g_hash_table_new_full(hash_packed_pair, NULL, NULL, thread_state_free);
	finder->on_stall = on_stall;
	finder->data = data;
	return finder;
}

void stall_finder_free(struct stall_finder *finder)
{
	if (!finder)
		return;
	g_hash_table_unref(finder->threads);
	g_free(finder);
}

static void drop_stall(struct thread_state *thread)
{
	thread->stall.samples = 0;
	thread->request = (struct request_key){};
	thread->waited_path = 0;
}

static void end_stall(struct stall_finder *finder, struct thread_state *thread)
{
	if (thread->stall.samples)
		finder->on_stall(&thread->stall, finder->data);
	drop_stall(thread);
}

/* The wait includes its system call, and the time that it takes to get a CPU again. */
static bool is_idle(const struct thread_state *thread, const struct tick_facts *tick)
{
	if (!tick->place.path)
		return thread->is_idle && tick->flags & LABEL_WAITING && !tick->in_host;
	return idling_is_at(&thread->idling, &tick->place);
}

static void extend_stall(struct thread_state *thread, const struct tick_facts *tick)
{
	struct stall *stall = &thread->stall;

	if (!stall->samples++) {
		stall->first = tick->number;
		stall->start_us = MAX(tick->start_us, thread->seen_us);
	}
	stall->last = tick->number;
	stall->end_us = tick->end_us;
	stall->is_waiting = is_blocked(tick->flags);
	stall->is_hosted = idling_is_hosted(&thread->idling);
	request_key_update(&thread->request, tick->request);
	if (stall->is_waiting)
		thread->waited_path = tick->place.path;
}

static bool has_been_silent(const struct stall_finder *finder, const struct thread_state *thread,
			    int64_t until_us)
{
	return until_us - finder->silence_us > MAX(thread->seen_us, thread->awake_us);
}

static void follow_span(struct stall_finder *finder, struct thread_state *thread,
			const struct tick_facts *span)
{
	if (span->span == SPAN_IDLE || requests_differ(thread->request, span->request) ||
	    has_been_silent(finder, thread, span->start_us))
		end_stall(finder, thread);
	if (span->span == SPAN_IDLE)
		thread->seen_us = MAX(thread->seen_us, span->span_end_us);
	else
		thread->awake_us = span->span_end_us;
	if (span->span == SPAN_HELD_UP) {
		extend_stall(thread, span);
		thread->stall.end_us = span->span_end_us;
	}
}

static void follow(struct stall_finder *finder, struct thread_state *thread,
		   const struct tick_facts *tick)
{
	if (tick->span)
		return follow_span(finder, thread, tick);
	/* It lies in a span of idling. */
	if (tick->end_us < thread->seen_us)
		return;
	if (!finder->has_learnt)
		idling_learn(&thread->idling, tick);
	thread->is_idle = is_idle(thread, tick);
	/* It has only now turned out to be a loop, so what is open is several rounds and their waits. */
	if (thread->is_idle && thread->waited_path && thread->waited_path == tick->place.path)
		drop_stall(thread);
	if (tick->in_host || thread->is_idle || requests_differ(thread->request, tick->request) ||
	    has_been_silent(finder, thread, tick->start_us))
		end_stall(finder, thread);
	if (!tick->in_host && !thread->is_idle)
		extend_stall(thread, tick);
	thread->seen_us = tick->end_us;
}

#define queued(thread, index) (&g_array_index((thread)->queue, struct tick_facts, index))

static void follow_until(struct stall_finder *finder, struct thread_state *thread, int64_t until_us)
{
	guint count = 0;

	while (count < thread->queue->len && queued(thread, count)->end_us <= until_us)
		follow(finder, thread, queued(thread, count++));
	g_array_remove_range(thread->queue, 0, count);
}

static void enqueue(struct stall_finder *finder, struct thread_state *thread,
		    const struct tick_facts *facts)
{
	guint at = thread->queue->len;

	while (at && queued(thread, at - 1)->end_us > facts->end_us)
		at--;
	g_array_insert_vals(thread->queue, at, facts, 1);
	if (thread->queue->len >= QUEUE_MAX)
		follow_until(finder, thread, queued(thread, QUEUE_MAX / 2)->end_us);
}

static struct thread_state *thread_of(struct stall_finder *finder, uint32_t pid, uint32_t tid)
{
	void *key = pack_pair(pid, tid);
	struct thread_state *thread = g_hash_table_lookup(finder->threads, key);

	if (thread)
		return thread;
	thread = g_new0(struct thread_state, 1);
	thread->queue = g_array_new(FALSE, FALSE, sizeof(struct tick_facts));
	thread->seen_us = thread->awake_us = INT64_MIN;
	thread->stall = (struct stall){ pid, tid };
	g_hash_table_insert(finder->threads, key, thread);
	return thread;
}

void stall_finder_add(struct stall_finder *finder, const struct profile *profile,
		      const struct tick *tick, int64_t origin_us)
{
	const struct labels *labels = &profile_bucket_at(profile, tick->bucket)->labels;
	struct tick_facts facts = {
		.start_us = origin_us + tick_start_us(tick, finder->period_ns),
		.end_us = origin_us + (int64_t)tick_time_us(tick),
		.number = finder->fed++,
		.request = request_key_of(profile, tick),
		.flags = labels->flags,
		.in_host = labels->state == VMTOP_HOST,
	};
	struct thread_state *thread;

	/* Nothing shows that this time was in Lua, nor that it was not. */
	if (labels->state == STATE_UNKNOWN)
		return;
	thread = thread_of(finder, labels->pid, labels->tid);
	/* Its moment has been judged without it. */
	if (facts.end_us < thread->seen_us)
		return;
	if (!facts.in_host && labels->flags & (LABEL_WAITING | LABEL_KERNEL))
		facts.place = wait_place_of(profile, labels);
	enqueue(finder, thread, &facts);
}

void stall_finder_add_span(struct stall_finder *finder, const struct stall_span *span)
{
	bool is_held_up = span->kind == SPAN_HELD_UP;
	struct tick_facts facts = { .start_us = span->start_us,
				    .end_us = span->start_us,
				    .request.id = is_held_up ? span->request : 0,
				    .flags = is_held_up ? LABEL_WAITING : 0,
				    .span = span->kind,
				    .span_end_us = span->end_us };

	enqueue(finder, thread_of(finder, span->pid, span->tid), &facts);
}

static void catch_up(struct stall_finder *finder, struct thread_state *thread, int64_t until_us)
{
	follow_until(finder, thread, until_us);
	if (!thread->queue->len && has_been_silent(finder, thread, until_us))
		end_stall(finder, thread);
}

void stall_finder_advance(struct stall_finder *finder, int64_t now_us)
{
	struct thread_state *thread;
	GHashTableIter each;

	g_hash_table_iter_init(&each, finder->threads);
	while (g_hash_table_iter_next(&each, NULL, (void **)&thread)) {
		catch_up(finder, thread, now_us - STALL_DISORDER_US);
		if (!thread->queue->len && has_been_silent(finder, thread, now_us - FORGET_US))
			g_hash_table_iter_remove(&each);
	}
}

void stall_finder_finish(struct stall_finder *finder, int64_t end_us)
{
	struct thread_state *thread;
	GHashTableIter each;

	g_hash_table_iter_init(&each, finder->threads);
	while (g_hash_table_iter_next(&each, NULL, (void **)&thread)) {
		follow_until(finder, thread, INT64_MAX);
		catch_up(finder, thread, end_us);
	}
}

void stall_finder_visit_open(const struct stall_finder *finder, stall_fn *visit, void *data)
{
	const struct thread_state *thread;
	GHashTableIter each;

	g_hash_table_iter_init(&each, finder->threads);
	while (g_hash_table_iter_next(&each, NULL, (void **)&thread))
		if (thread->stall.samples)
			visit(&thread->stall, data);
}

void stall_finder_rewind(struct stall_finder *finder)
{
	struct thread_state *thread;
	GHashTableIter each;

	finder->fed = 0;
	finder->has_learnt = true;
	g_hash_table_iter_init(&each, finder->threads);
	while (g_hash_table_iter_next(&each, NULL, (void **)&thread)) {
		drop_stall(thread);
		g_array_set_size(thread->queue, 0);
		thread->seen_us = INT64_MIN;
		thread->is_idle = false;
	}
}

bool stall_finder_cuts_at(const struct stall_finder *finder, const struct profile *profile,
			  const struct labels *labels)
{
	const struct thread_state *thread =
		g_hash_table_lookup(finder->threads, pack_pair(labels->pid, labels->tid));
	struct wait_place place;

	if (!thread || !is_blocked(labels->flags))
		return false;
	place = wait_place_of(profile, labels);
	return idling_is_at(&thread->idling, &place);
}
