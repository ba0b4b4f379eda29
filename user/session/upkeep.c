// SPDX-License-Identifier: GPL-2.0-only
/*
 * The session's periodic work. One round drains the back end, takes in new processes, refreshes
 * those that are due, tells the back end what has changed, reads the gauges, and checks whether
 * the session is over. It then sleeps until the earliest of those is due again, or until a record
 * from the back end calls for a round at once.
 */
#include "session/state.h"

#include "session/latency/latency.h"
#include "session/watch/watch.h"

/* How often heap size, CPU time and JIT facts are read. */
#define GAUGE_NS (250 * NSEC_PER_MSEC)

/*
 * How often /proc is checked for new processes that the back end does not report. The children of
 * a launched command are often short-lived, so that case has a shorter interval.
 */
#define DISCOVER_NS (100 * NSEC_PER_MSEC)
#define DISCOVER_LAUNCHED_NS (4 * NSEC_PER_MSEC)

/*
 * How often /proc is listed even though nothing suggests a fork: the record of a fork can be lost,
 * and a container may show a false last pid.
 */
#define REDISCOVER_NS (2 * NSEC_PER_SEC)

void session_hurry(struct session *session)
{
	g_source_set_ready_time(session->upkeep, 0);
}

/* Adds new processes to the set. Returns when that is next due. */
static uint64_t discover(struct session *session, uint64_t now)
{
	const struct target_options *target = &session->options.target;
	bool is_reported =
		session->sampler->backend->reports_forks && !target->all && !target->name;
	uint64_t interval = target->command && !target->all ? DISCOVER_LAUNCHED_NS : DISCOVER_NS;

	if (is_reported)
		interval = REDISCOVER_NS;
	for (guint i = 0; i < session->forks->len; i++)
		process_set_add(session->processes, g_array_index(session->forks, pid_t, i), NULL);
	g_array_set_size(session->forks, 0);

	if (now - session->discovered_ns >= interval) {
		bool in_any_case = now - session->rediscovered_ns >= REDISCOVER_NS;

		process_set_discover(session->processes, in_any_case);
		session->discovered_ns = now;
		if (in_any_case)
			session->rediscovered_ns = now;
	}
	return session->discovered_ns + interval;
}

static void finish(struct session *session, enum session_end end)
{
	session->ended_ns = monotonic_ns();
	if (session->events)
		session->sampler->backend->stop(session->sampler);
	if (session->waiting)
		session->waiting->backend->stop(session->waiting);
	session_sync(session);
	if (session->latency)
		latency_stop(session->latency);
	if (session->events) {
		events_note(session->events);
		events_resume(session->events, G_MAXUINT);
	}
	session->end = end;
	g_clear_pointer(&session->waiting, waiting_backend.close);
	g_source_set_ready_time(session->upkeep, -1);
	if (session->ended)
		session->ended(session->ended_data);
}

static bool target_has_ended(struct session *session)
{
	struct launch *launch = session->processes->launch;

	if (launch)
		launch_reap(launch);
	if (process_set_is_alive(session->processes) || (launch && !launch->ended))
		return false;
	/* A daemon's first process ends as soon as it has forked, so look for children first. */
	session_drain(session);
	if (!session->forks->len && !process_set_discover(session->processes, true))
		return true;
	session_hurry(session);
	return false;
}

/* Schedules the next round, unless session_hurry() has already asked for one at once. */
static void schedule_round(struct session *session, uint64_t due_ns)
{
	due_ns = MIN(due_ns, session->gauged_ns + GAUGE_NS);
	due_ns = MIN(due_ns, session->deadline_ns);
	if (g_source_get_ready_time(session->upkeep))
		g_source_set_ready_time(session->upkeep, main_loop_time(due_ns) + 1);
}

gboolean session_upkeep(void *data)
{
	struct session *session = data;
	/* Resume only the processes paused before this round: later ones have no uprobes yet. */
	guint paused = session->events ? session->events->paused->len : 0;
	uint64_t now, next_discovery, next_refresh, next_watch;

	session->has_run = true;
	if (!session->end && (session->stopping || monotonic_ns() >= session->deadline_ns))
		finish(session, session->stopping ? SESSION_STOPPED : SESSION_TIMED_OUT);
	if (!session->end)
		jit_watch_begin_round(session->watch);
	/* Drain first: this round renews cached memory, which may be all that can name a sample. */
	if (!session->end && !unit_is_probed(session->request.unit))
		session_drain(session);
	g_source_set_ready_time(session->upkeep, -1);
	if (session->end)
		return G_SOURCE_CONTINUE;
	now = monotonic_ns();
	next_discovery = discover(session, now);
	next_refresh = process_set_refresh(session->processes);
	session_follow_all(session, NULL);
	next_watch = jit_watch_end_round(session->watch);
	if (paused)
		events_resume(session->events, paused);
	session_note_gaps(session);
	if (now - session->gauged_ns >= GAUGE_NS) {
		session_read_gauges(session);
		jit_watch_sync(session->watch);
	}
	if (target_has_ended(session))
		finish(session, SESSION_TARGET_ENDED);
	else
		schedule_round(session, MIN(MIN(next_discovery, next_refresh), next_watch));
	return G_SOURCE_CONTINUE;
}
