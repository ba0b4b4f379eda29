// SPDX-License-Identifier: GPL-2.0-only
/* A session's start and end, and what its owner can ask of it. */
#include "session/state.h"

#include "base/pidfd.h"
#include "process/symbols.h"
#include "sampler/kmod/teacher.h"
#include "session/latency/latency.h"
#include "session/threads/chosen.h"
#include "session/watch/watch.h"

#include <glib-unix.h>
#include <unistd.h>

static gboolean on_command_end(int fd, GIOCondition condition, void *data)
{
	struct session *session = data;
	struct member *member =
		process_set_member(session->processes, session->processes->launch->pid);

	if (member)
		member->due_ns = 0;
	session->launch_source = 0;
	session_hurry(session);
	return G_SOURCE_REMOVE;
}

static bool launch(struct session *session, GError **error)
{
	if (!process_set_launch(session->processes, session->options.target.command_output, error))
		return false;
	session->launch_fd = pidfd_of(session->processes->launch->pid);
	if (session->launch_fd >= 0)
		session->launch_source =
			g_unix_fd_add(session->launch_fd, G_IO_IN, on_command_end, session);
	return true;
}

/*
 * The back end is opened before a command is launched, so that a brief one is not missed. It is
 * opened after attaching to running processes, as their runtimes decide which back end will do.
 */
static bool begin(struct session *session, GError **error)
{
	const struct session_options *options = &session->options;
	g_autoptr(GPtrArray) attached = NULL;

	if ((!options->target.command || options->target.all) &&
	    !process_set_attach_all(session->processes, error))
		return false;
	attached = process_set_attached(session->processes);
	for_each_pointer(const struct member, member, attached)
		session->runtimes |= 1U << member->process->runtime->info->id;
	if (options->on_sample ? !session_open_borrower(session, error) :
				 !session_open_sampler(session, 0, error))
		return false;
	if (options->unit != UNIT_SAMPLES)
		session->events = events_new(options, session->sampler, session->feeds);
	if (options->wall || options->latency) {
		session->waiting = waiting_backend.open(&session->request, error);
		if (!session->waiting)
			return false;
	}
	if (options->latency) {
		session->latency = latency_new(session, error);
		if (!session->latency)
			return false;
	}
	session->watch = jit_watch_new(session);
	session->processes->leaving = session_on_detach;
	session->processes->client = session;
	session->began_ns = monotonic_ns();
	if (options->target.command)
		return launch(session, error) && session_follow_all(session, error);
	if (!session_follow_all(session, error))
		return false;
	/* Following many threads on a busy machine is slow, and is no part of the run. */
	if (!session->events)
		session_open_accounts(session);
	return true;
}

static gboolean dispatch(GSource *source, GSourceFunc callback, void *data)
{
	return callback(data);
}

struct session *session_start(const struct session_options *options, GError **error)
{
	static GSourceFuncs when_ready = { .dispatch = dispatch };
	struct session *session;
	unsigned int frequency = options->frequency ?: DEFAULT_FREQUENCY;

	if (!launch_raise_file_limit(error))
		return NULL;
	/* Reading kallsyms is slow. Done later, it would delay the naming of the first samples. */
	if (options->native)
		kallsyms_running();
	session = g_new0(struct session, 1);
	session->options = *options;
	session->request = (struct sampler_request){
		.frequency = frequency,
		.period_ns = sampler_period(frequency),
		.poll_share = options->latency ? latency_poll_share(frequency) : 0,
		.unit = options->unit,
		.event = options->event,
		.event_period = options->event_period,
		.event_frequency = options->frequency,
		.native = options->native,
		.children = target_has_children(&options->target),
		.launches = options->target.command,
		.borrows_events = options->on_sample,
		.tids = options->target.tids,
		.deadline_ns = &session->deadline_ns,
		.deliver = session_take_record,
		.count = session_take_count,
		.client = session,
	};
	session->uevents = uevent_count();
	session->books.period_ns = session->request.period_ns;
	session->processes = process_set_new(&session->options.target);
	session->processes->wants_native = options->native;
	session->processes->wants_audiences = options->audiences;
	session->feeds = g_array_new(FALSE, FALSE, sizeof(struct feed));
	g_array_set_clear_func(session->feeds, feed_clear);
	session->forks = g_array_new(FALSE, FALSE, sizeof(pid_t));
	session->launch_fd = -1;
	session->deadline_ns = UINT64_MAX;
	session->epoch_offset_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - monotonic_ns());
	session->upkeep = g_source_new(&when_ready, sizeof(GSource));
	g_source_set_callback(session->upkeep, session_upkeep, session, NULL);
	g_source_attach(session->upkeep, NULL);
	if (!events_check(&session->options, error) || !begin(session, error)) {
		session_free(session);
		return NULL;
	}
	if (session->options.duration)
		session->deadline_ns =
			session->began_ns + (uint64_t)(session->options.duration * NSEC_PER_SEC);
	if (session->latency)
		latency_start(session->latency);
	session_hurry(session);
	return session;
}

void session_free(struct session *session)
{
	if (!session)
		return;
	if (session->events) {
		/* Drain once more: the ring may report a paused process, which must be resumed. */
		g_array_set_size(session->feeds, 0);
		session->sampler->backend->stop(session->sampler);
		session_drain(session);
		events_free(session->events);
	}
	g_clear_pointer(&session->latency, latency_free);
	jit_watch_free(session->watch);
	if (session->sampler)
		session->sampler->backend->close(session->sampler);
	g_clear_pointer(&session->waiting, waiting_backend.close);
	g_clear_pointer(&session->teacher, kmod_teacher_free);
	g_clear_handle_id(&session->launch_source, g_source_remove);
	if (session->launch_fd >= 0)
		close(session->launch_fd);
	process_set_free(session->processes);
	g_source_destroy(session->upkeep);
	g_source_unref(session->upkeep);
	g_array_unref(session->feeds);
	g_array_unref(session->forks);
	g_clear_error(&session->no_routes);
	g_free(session);
}

void session_feed(struct session *session, struct profile *profile)
{
	session_feed_some(session, profile, NULL, NULL);
}

void session_feed_some(struct session *session, struct profile *profile, process_test *wants,
		       void *data)
{
	g_autoptr(GPtrArray) members = NULL;
	struct feed feed = { profile, session->began_ns, wants, data,
			     .tids = session->options.target.tids };

	if (wants)
		feed.pids = g_hash_table_new(NULL, NULL);
	if (profile->start_ns) {
		feed.origin_ns = profile->start_ns - session->epoch_offset_ns;
	} else if (session->has_run) {
		session_sync(session);
		feed.origin_ns = monotonic_ns();
	}
	profile->start_ns = (int64_t)feed.origin_ns + session->epoch_offset_ns;
	profile->unit = session->request.unit;
	profile->backend = profile_text(profile, session->sampler->backend->name);
	profile->frequency = session->request.frequency;
	profile->period_ns = session->request.period_ns;
	profile->wall = session->options.wall || session->options.latency;
	profile->latency = session->options.latency;
	if (profile->unit == UNIT_EVENTS) {
		profile->event = profile_text(profile, session->request.event);
		profile->event_period = session->request.event_period;
		profile->frequency = session->request.event_frequency;
		profile->period_ns = 0;
	}
	g_array_append_val(session->feeds, feed);
	members = process_set_counted(session->processes);
	for_each_pointer(struct member, member, members)
		feeds_set_process(session->feeds, member, false);
	session_note_limits(session, members, profile);
	if (feed.tids)
		chosen_note(profile, feed.tids);
}

void session_unfeed(struct session *session, struct profile *profile)
{
	for (guint i = session->feeds->len; i--;)
		if (g_array_index(session->feeds, struct feed, i).profile == profile)
			g_array_remove_index(session->feeds, i);
}

void session_sync(struct session *session)
{
	if (session->end)
		return;
	if (session->ended_ns)
		session_read_gauges(session);
	else if (session->events)
		session_drain(session);
	else
		session_read_accounts(session);
	jit_watch_sync(session->watch);
}

void session_on_end(struct session *session, void (*ended)(void *data), void *data)
{
	session->ended = ended;
	session->ended_data = data;
}

void session_stop(struct session *session)
{
	session->stopping = true;
	session_hurry(session);
}

enum session_end session_end(const struct session *session)
{
	return session->end;
}

static gboolean on_signal(void *session)
{
	session_stop(session);
	return G_SOURCE_CONTINUE;
}

bool session_run(struct session *session, GError **error)
{
	interrupt_catch(on_signal, session);
	while (!session->end)
		g_main_context_iteration(NULL, TRUE);
	interrupt_release();
	return session_check(session, error);
}

bool session_check(const struct session *session, GError **error)
{
	if (!session->end)
		return true;
	return process_set_check(session->processes, error) &&
	       (!session->latency || latency_check(session->latency, error));
}

int session_command_status(const struct session *session)
{
	const struct launch *launch = session->processes->launch;

	return launch && session->end != SESSION_STOPPED ? launch->status : 0;
}

const char *session_command_output(const struct session *session)
{
	return session->processes->launch ? session->processes->launch->output->str : "";
}
