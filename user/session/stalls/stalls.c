// SPDX-License-Identifier: GPL-2.0-only
/*
 * Feeds a finder of stalls with the session's samples and, unless --wall samples the waits too, with
 * what checks.c finds between them.
 *
 * A long stall is a fault only where a host is waiting to get its thread back. A batch job or a
 * game's main loop never returns, and is healthy. So a thread can be stuck only if it is hosted: it
 * serves requests, or it has been seen to go back and forth between the VM and its host.
 */
#include "session/stalls/stalls.h"

#include "session/stalls/checks.h"
#include "session/state.h"

/* The checks take at most one part in this many of a core, and come less often if they must. */
#define CHECK_SHARE 50
#define COST_ROUNDS 16 /* their usual cost is a mean over about this many */

/* Of all the threads that sleep only briefly, one is examined in each such time. */
#define EXAMINE_US 4000

/* A return is an update with time in the VM, and a sleep or this much time in the host. */
#define RETURN_US 100000
#define RETURNS_IF_HOSTED 2

/* Samples or checks that are closer together than this many of their periods tell little. */
#define SHORTEST_PERIODS 2.25

struct stall_watch {
	struct session *session;
	struct checker checker;
	GHashTable *processes; /* of struct checked_process, by pid */
	struct stall_news news;

	guint timer;	    /* 0 under --wall */
	int64_t checked_us; /* when the last round of checks began */
	uint64_t cost_ns;   /* the CPU time that a round usually takes */
};

static struct checked_process *checked_of(struct stall_watch *watch, struct process *process)
{
	void *pid = GINT_TO_POINTER(process->pid);
	struct checked_process *checked = g_hash_table_lookup(watch->processes, pid);

	if (checked && checked->born_ns == process->born_ns)
		return checked;
	checked = checked_process_new(process);
	g_hash_table_insert(watch->processes, pid, checked);
	return checked;
}

static struct checked_thread *find_thread(const struct stall_watch *watch, uint32_t pid,
					  uint32_t tid)
{
	const struct checked_process *checked =
		g_hash_table_lookup(watch->processes, GUINT_TO_POINTER(pid));

	return checked ? g_hash_table_lookup(checked->by_tid, GUINT_TO_POINTER(tid)) : NULL;
}

static unsigned int interval_us(const struct stall_watch *watch)
{
	return MAX(CHECK_INTERVAL_US, watch->cost_ns * CHECK_SHARE / 1000);
}

static gboolean check_all(void *data)
{
	struct stall_watch *watch = data;
	uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID), cost_ns;
	g_autoptr(GPtrArray) members = process_set_attached(watch->session->processes);

	watch->checked_us = (int64_t)(monotonic_ns() / 1000);
	for_each_pointer(struct member, member, members)
		checker_check(&watch->checker, checked_of(watch, member->process), member->process);
	cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
	watch->cost_ns = (watch->cost_ns * (COST_ROUNDS - 1) + cost_ns) / COST_ROUNDS;
	watch->timer = g_timeout_add(interval_us(watch) / 1000, check_all, watch);
	return G_SOURCE_REMOVE;
}

static struct stall_length length_of(const struct stall *stall)
{
	return (struct stall_length){ stall->pid,
				      (double)(stall->end_us - stall->start_us) / G_USEC_PER_SEC };
}

static void note_ended(const struct stall *stall, void *data)
{
	struct stall_watch *watch = data;
	struct stall_length length = length_of(stall);

	if (length.seconds >= watch->news.shortest)
		g_array_append_val(watch->news.ended, length);
}

static void note_if_stuck(const struct stall *stall, void *data)
{
	struct stall_watch *watch = data;
	const struct checked_thread *thread = find_thread(watch, stall->pid, stall->tid);
	struct stall_length length = length_of(stall);

	if (thread && thread->is_hosted && length.seconds >= STUCK_SECONDS)
		g_array_append_val(watch->news.stuck, length);
}

struct stall_watch *stall_watch_new(struct session *session)
{
	const struct session_options *options = &session->options;
	uint64_t period_ns = session->request.period_ns;
	struct stall_watch *watch;

	if (options->unit != UNIT_SAMPLES || options->latency)
		return NULL;
	watch = g_new0(struct stall_watch, 1);
	watch->session = session;
	watch->checker.finder = stall_finder_new(period_ns, options->wall, note_ended, watch);
	watch->processes = g_hash_table_new_full(NULL, NULL, NULL, checked_process_free);
	watch->news.ended = g_array_new(FALSE, FALSE, sizeof(struct stall_length));
	watch->news.stuck = g_array_new(FALSE, FALSE, sizeof(struct stall_length));
	watch->news.shortest = SHORTEST_PERIODS * (double)period_ns / NSEC_PER_SEC;
	if (!options->wall) {
		watch->news.shortest = MAX(watch->news.shortest,
					   SHORTEST_PERIODS * CHECK_INTERVAL_US / G_USEC_PER_SEC);
		watch->timer = g_timeout_add(0, check_all, watch);
	}
	return watch;
}

void stall_watch_free(struct stall_watch *watch)
{
	if (!watch)
		return;
	g_clear_handle_id(&watch->timer, g_source_remove);
	stall_finder_free(watch->checker.finder);
	g_hash_table_unref(watch->processes);
	g_array_unref(watch->news.ended);
	g_array_unref(watch->news.stuck);
	g_free(watch);
}

static gboolean has_gone(void *pid, void *checked, void *session)
{
	const struct member *member =
		process_set_member(((struct session *)session)->processes, GPOINTER_TO_INT(pid));

	return !member || !member->process->runtime;
}

static void follow_processes(struct stall_watch *watch)
{
	g_autoptr(GPtrArray) members = process_set_attached(watch->session->processes);

	g_hash_table_foreach_remove(watch->processes, has_gone, watch->session);
	watch->checker.examine_us = 0;
	for_each_pointer(struct member, member, members) {
		struct checked_process *checked = checked_of(watch, member->process);

		if (member->process->stat.threads > 1 || checked->threads->len != 1)
			checked_process_list_threads(checked, member->process);
		watch->checker.examine_us += (int64_t)checked->threads->len * EXAMINE_US;
		checker_flush(&watch->checker, checked, member->process);
	}
}

static void follow_tick(struct stall_watch *watch, const struct profile *profile,
			const struct tick *tick)
{
	const struct labels *labels = &profile_bucket_at(profile, tick->bucket)->labels;
	struct checked_thread *thread = find_thread(watch, labels->pid, labels->tid);
	int64_t origin_ns = profile->start_ns - watch->session->epoch_offset_ns;

	stall_finder_add(watch->checker.finder, profile, tick, origin_ns / 1000);
	if (!thread || labels->state == STATE_UNKNOWN)
		return;
	thread->is_hosted |= tick->request != 0;
	if (labels->state == VMTOP_HOST)
		thread->host_us += (int64_t)(tick->value * profile->period_ns / 1000);
	else
		thread->was_in_vm = true;
}

static void count_return(void *tid, void *data, void *unused)
{
	struct checked_thread *thread = data;

	if (thread->was_in_vm && (thread->was_in_host || thread->host_us >= RETURN_US))
		thread->is_hosted |= ++thread->returns >= RETURNS_IF_HOSTED;
	thread->was_in_vm = thread->was_in_host = false;
	thread->host_us = 0;
}

static void count_returns(void *pid, void *checked, void *unused)
{
	g_hash_table_foreach(((struct checked_process *)checked)->by_tid, count_return, NULL);
}

const struct stall_news *stall_watch_update(struct stall_watch *watch,
					    const struct profile *profile)
{
	struct stall_news *news = &watch->news;
	int64_t now_us = watch->timer ? watch->checked_us : (int64_t)(monotonic_ns() / 1000);

	g_array_set_size(news->ended, 0);
	g_array_set_size(news->stuck, 0);
	follow_processes(watch);
	for_each_item(const struct tick, tick, profile->ticks)
		follow_tick(watch, profile, tick);
	g_hash_table_foreach(watch->processes, count_returns, NULL);
	stall_finder_advance(watch->checker.finder, now_us);
	stall_finder_visit_open(watch->checker.finder, note_if_stuck, watch);
	news->resolution = (double)profile->period_ns / NSEC_PER_SEC;
	if (watch->timer)
		news->resolution =
			MAX(news->resolution, (double)interval_us(watch) / G_USEC_PER_SEC);
	return news;
}
