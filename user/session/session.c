// SPDX-License-Identifier: GPL-2.0-only
#include "session/session.h"

#include "error.h"
#include "sampler/sampler.h"
#include "session/census.h"
#include "session/events.h"
#include "session/feed.h"
#include "session/launch.h"
#include "target/kallsyms.h"

#include <glib-unix.h>
#include <sys/pidfd.h>
#include <unistd.h>

#define GAUGE_NS (250 * NSEC_PER_MSEC)

/* How often /proc is watched for what no back end reports. A launched command's children are brief. */
#define DISCOVER_NS (100 * NSEC_PER_MSEC)
#define DISCOVER_LAUNCHED_NS (4 * NSEC_PER_MSEC)
#define REDISCOVER_NS (2 * NSEC_PER_SEC)

struct session {
	struct session_options options;
	struct sampler_request request;
	struct census *census;
	struct launch *launch;
	struct sampler *sampler, *waiting;
	unsigned int runtimes; /* that the sampler must serve */
	GArray *feeds;
	GArray *births;	       /* forks and execs that are yet to be acted on */
	struct events *events; /* NULL for CPU time */
	struct sample sample;
	GError *no_routes; /* under --uri, the first reason why a process has none */
	bool has_routes;

	uint64_t began_ns, deadline_ns, ended_ns;
	int64_t epoch_offset_ns;
	uint64_t gauged_ns, discovered_ns, rediscovered_ns, lost;
	GSource *upkeep;
	int launch_fd;
	guint launch_source;
	bool has_run, stopping;
	enum session_end end;
	void (*ended)(void *data);
	void *ended_data;
};

static void hurry(struct session *session)
{
	g_source_set_ready_time(session->upkeep, 0);
}

/* The member that a sample is of. It may be a fork whose first sample came before any upkeep. */
static struct member *find_sampled(struct session *session, const struct vmtop_record *record)
{
	struct member *member = census_member(session->census, (pid_t)record->pid) ?:
					census_add(session->census, (pid_t)record->pid, NULL);

	if (member && !member->process->runtime && record->state != VMTOP_HOST &&
	    process_refresh(member->process))
		census_attach(session->census, member);
	return member;
}

static void on_record(void *client, const struct vmtop_record *record)
{
	struct session *session = client;
	struct member *member;

	if (record->kind == VMTOP_PAUSED) {
		events_pause(session->events, session->census, record);
		return hurry(session);
	}
	if (record->kind != VMTOP_SAMPLE) {
		member = census_member(session->census, (pid_t)record->pid);
		/* It may have been attached to, as the new program, before this was read. */
		if (member && record->kind == VMTOP_EXEC) {
			census_exec(member);
			/* The back end has seen to the target itself. */
			member->process->changed = false;
		} else {
			g_array_append_val(session->births, record->pid);
		}
		return hurry(session);
	}
	if (session->end || record->time_ns > session->deadline_ns)
		return;
	member = find_sampled(session, record);
	runtime_name(member ? member->process : NULL, record, &session->sample);
	feeds_add_sample(session->feeds, &session->sample, record->time_ns);
	if (member && member->process->changed)
		hurry(session);
}

static void on_count(void *client, const struct count_reading *reading,
		     const struct vmtop_record *record)
{
	struct session *session = client;
	struct member *member = record ? find_sampled(session, record) : NULL;

	if (record)
		runtime_name(member ? member->process : NULL, record, &session->sample);
	ledger_enter(session->events->ledger, reading, record ? &session->sample : NULL,
		     MIN(session->ended_ns ?: monotonic_ns(), session->deadline_ns));
	if (member && member->process->changed)
		hurry(session);
}

static void drain(struct session *session)
{
	uint64_t lost, now;

	session->sampler->backend->drain(session->sampler);
	lost = session->sampler->lost;
	now = MIN(session->ended_ns ?: monotonic_ns(), session->deadline_ns);
	feeds_advance(session->feeds, now, lost - session->lost);
	session->lost = lost;
	if (session->events) {
		session->events->has_skipped = session->sampler->skipped;
		events_note(session->events);
	}
}

static void read_gauges(struct session *session, struct member *member)
{
	struct process *process = member->process;
	uint64_t cpu = process_cpu_ns(process), value;

	/* Whole milliseconds are counted, and the rest is kept for the next reading. */
	if (cpu >= member->cpu_ns && member->cpu_ns)
		feeds_add_gauge(session->feeds, process->pid, GAUGE_CPU_MS,
				cpu / NSEC_PER_MSEC - member->cpu_ns / NSEC_PER_MSEC);
	member->cpu_ns = cpu;
	if (session->events)
		events_inspect(session->events, process, session->ended_ns);
	feeds_set_jit_facts(session->feeds, process, session->ended_ns);
	memory_view(&process->memory, NULL);
	for (int kind = 0; process->runtime->gauge && kind < GAUGE_KINDS; kind++)
		if (process->runtime->gauge(process, kind, &value))
			feeds_add_gauge(session->feeds, process->pid, kind, value);
}

static void on_leaving(void *client, struct member *member, bool ended)
{
	struct session *session = client;

	/* Its last samples can still be named from what has been read of it. */
	if (member->process->runtime || (session->events && member->cpu_ns))
		drain(session);
	feeds_set_jit_facts(session->feeds, member->process, false);
	if (!ended)
		return;
	feeds_set_process(session->feeds, member->process, true);
	if (session->events)
		ledger_forget(session->events->ledger, member->process->pid);
	if (member->followed || session->events)
		session->sampler->backend->forget(session->sampler, member->process);
	if (member->followed && session->waiting)
		session->waiting->backend->forget(session->waiting, member->process);
}

/* Under --backend auto, a runtime that the back end cannot sample brings in another. */
static bool open_sampler(struct session *session, unsigned int runtimes, GError **error)
{
	struct sampler *sampler;
	struct member *member;
	GHashTableIter each;

	if (session->sampler && !(runtimes & ~session->sampler->backend->runtimes))
		return true;
	sampler = sampler_open(session->options.backend, session->runtimes | runtimes,
			       &session->request, error);
	if (!sampler)
		return false;
	if (session->sampler)
		session->sampler->backend->close(session->sampler);
	session->sampler = sampler;
	session->lost = 0;
	for (guint i = 0; i < session->feeds->len; i++) {
		struct profile *profile = g_array_index(session->feeds, struct feed, i).profile;

		profile->backend = profile_text(profile, sampler->backend->name);
	}
	g_hash_table_iter_init(&each, session->census->members);
	while (g_hash_table_iter_next(&each, NULL, (void **)&member))
		member->followed = false;
	return true;
}

static void find_routes(struct session *session, struct process *process)
{
	GError **error = session->no_routes ? NULL : &session->no_routes;

	if (process->runtime->find_routes)
		session->has_routes |= process->runtime->find_routes(process, error);
	else
		(void)fail(error, "process %d (%s) is not nginx", process->pid,
			   process->stat.command);
}

static bool can_sample(struct session *session, struct process *process, GError **error)
{
	const struct runtime *runtime = process->runtime;
	const char *note = NULL;

	if (!runtime || !runtime->can_poll || !session->sampler->backend->polls)
		return true;
	if (!runtime->can_poll(process, &note, error))
		return false;
	if (note)
		feeds_note(session->feeds, note);
	return true;
}

static bool follow(struct session *session, struct member *member, GError **error)
{
	struct process *process = member->process;
	unsigned int runtimes = process->runtime ? 1U << process->runtime->id : 0;
	bool followed;

	/* Under -a, only those with a VM: marking every process would report every fork. */
	if (!member->is_wanted || (member->followed && !process->changed) ||
	    (!member->followed && !runtimes && session->options.target.all))
		return true;
	if (session->options.native)
		process->target.flags |= VMTOP_WANT_NATIVE;
	if (session->options.uri && runtimes)
		find_routes(session, process);
	followed = open_sampler(session, runtimes, error) && can_sample(session, process, error) &&
		   session->sampler->backend->follow(session->sampler, process, error) &&
		   (!session->waiting ||
		    session->waiting->backend->follow(session->waiting, process, error));
	session->runtimes |= followed ? runtimes : 0;
	if (session->events && runtimes && !session->launch && process->born_ns > session->began_ns)
		session->events->has_latecomer = true;
	member->followed = true;
	process->changed = false;
	if (runtimes && !member->cpu_ns)
		member->cpu_ns = process_cpu_ns(process);
	feeds_set_process(session->feeds, process, false);
	return followed;
}

/* Tells the back end and the profiles what has changed. One process's failure is only noted. */
static bool follow_all(struct session *session, GError **error)
{
	g_autoptr(GError) last = NULL;
	unsigned int working = 0;
	struct member *member;
	GHashTableIter each;

	g_hash_table_iter_init(&each, session->census->members);
	while (g_hash_table_iter_next(&each, NULL, (void **)&member)) {
		g_autoptr(GError) reason = NULL;

		if (follow(session, member, &reason)) {
			working += !!member->process->runtime;
			continue;
		}
		feeds_note(session->feeds, reason->message);
		g_clear_error(&last);
		last = g_steal_pointer(&reason);
	}
	if (working || !last)
		return true;
	g_propagate_error(error, g_steal_pointer(&last));
	return false;
}

/* Returns when to look again. */
static uint64_t discover(struct session *session, uint64_t now)
{
	const struct target_options *target = &session->options.target;
	bool is_reported =
		session->sampler->backend->reports_forks && !target->all && !target->name;
	uint64_t interval = is_reported	    ? REDISCOVER_NS :
			    target->command ? DISCOVER_LAUNCHED_NS :
					      DISCOVER_NS;

	for (guint i = 0; i < session->births->len; i++)
		census_add(session->census, g_array_index(session->births, pid_t, i), NULL);
	g_array_set_size(session->births, 0);

	/* Now and then in any case: a report can be lost, and a container may fake its last pid. */
	if (now - session->discovered_ns >= interval) {
		bool in_any_case = now - session->rediscovered_ns >= REDISCOVER_NS;

		census_discover(session->census, in_any_case);
		session->discovered_ns = now;
		session->rediscovered_ns = in_any_case ? now : session->rediscovered_ns;
	}
	return session->discovered_ns + interval;
}

static void gauge_all(struct session *session)
{
	g_autoptr(GPtrArray) members = census_attached(session->census);

	for (guint i = 0; i < members->len; i++)
		read_gauges(session, members->pdata[i]);
	session->gauged_ns = monotonic_ns();
}

/* A process that vmtop could not read is left out, and reports must not hide that. */
static void note_unread(struct session *session)
{
	struct census *census = session->census;
	struct member *member;
	GHashTableIter each;

	g_hash_table_iter_init(&each, census->members);
	while (census->found_vm && g_hash_table_iter_next(&each, NULL, (void **)&member)) {
		/* A young one has yet to open its VM; and most of a machine is closed to a user. */
		if (member->announced || !census_has_refused(census, member) ||
		    (monotonic_ns() - member->process->born_ns < NSEC_PER_SEC &&
		     (session->launch || !member->is_root)) ||
		    (census->target->all && !member->has_code))
			continue;
		feeds_note(session->feeds, member->error->message);
		member->announced = true;
	}
}

static void note_no_routes(struct session *session)
{
	g_autofree char *sentence = NULL;

	if (!session->no_routes || session->has_routes)
		return;
	sentence = g_strdup_printf("--uri found no requests: %s.", session->no_routes->message);
	feeds_note(session->feeds, sentence);
}

static void finish(struct session *session, enum session_end end)
{
	session->ended_ns = monotonic_ns();
	if (session->events)
		session->sampler->backend->stop(session->sampler);
	session_sync(session);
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
	if (session->launch)
		launch_reap(session->launch);
	if (census_is_alive(session->census) || (session->launch && !session->launch->ended))
		return false;
	/* A daemon's first process ends as soon as it has forked. */
	drain(session);
	return !session->births->len && !census_discover(session->census, true);
}

static gboolean on_upkeep(void *data)
{
	struct session *session = data;
	/* One that is heard of further on has not been seen to yet. */
	guint paused = session->events ? session->events->paused->len : 0;
	uint64_t now = monotonic_ns(), next;

	session->has_run = true;
	g_source_set_ready_time(session->upkeep, -1);
	if (session->end)
		return G_SOURCE_CONTINUE;
	if (session->stopping || now >= session->deadline_ns) {
		finish(session, session->stopping ? SESSION_STOPPED : SESSION_TIMED_OUT);
		return G_SOURCE_CONTINUE;
	}
	next = discover(session, now);
	next = MIN(next, census_visit(session->census));
	follow_all(session, NULL);
	if (paused)
		events_resume(session->events, paused);
	note_unread(session);
	note_no_routes(session);
	if (now - session->gauged_ns >= GAUGE_NS)
		gauge_all(session);
	if (target_has_ended(session))
		finish(session, SESSION_TARGET_ENDED);
	else if (g_source_get_ready_time(session->upkeep))
		g_source_set_ready_time(session->upkeep,
					(gint64)(MIN(MIN(next, session->gauged_ns + GAUGE_NS),
						     session->deadline_ns) /
							 1000 +
						 1));
	return G_SOURCE_CONTINUE;
}

static gboolean on_command_end(int fd, GIOCondition condition, void *data)
{
	struct session *session = data;
	struct member *member = census_member(session->census, session->launch->pid);

	if (member)
		member->due_ns = 0;
	session->launch_source = 0;
	hurry(session);
	return G_SOURCE_REMOVE;
}

static bool launch(struct session *session, GError **error)
{
	const struct target_options *target = &session->options.target;
	struct member *member;

	session->launch = launch_start(target->command, target->command_output, error);
	if (!session->launch)
		return false;
	session->census->adopter = getpid();
	member = census_add(session->census, session->launch->pid, NULL);
	if (member) {
		member->is_root = true;
		member->process->born_ns = monotonic_ns();
	}
	session->launch_fd = pidfd_open(session->launch->pid, 0);
	if (session->launch_fd >= 0)
		session->launch_source =
			g_unix_fd_add(session->launch_fd, G_IO_IN, on_command_end, session);
	return true;
}

/* The back end comes before a launched command, which may be brief, and after a named process. */
static bool begin(struct session *session, GError **error)
{
	const struct session_options *options = &session->options;
	g_autoptr(GPtrArray) attached = NULL;

	if (!options->target.command && !census_take(session->census, error))
		return false;
	attached = census_attached(session->census);
	for (guint i = 0; i < attached->len; i++)
		session->runtimes |= 1U
				     << ((struct member *)attached->pdata[i])->process->runtime->id;
	if (!open_sampler(session, 0, error))
		return false;
	if (options->unit != UNIT_SAMPLES)
		session->events = events_new(options, session->feeds);
	if (options->wall) {
		session->waiting = waiting_backend.open(&session->request, error);
		if (!session->waiting)
			return false;
	}
	session->census->leaving = on_leaving;
	session->census->client = session;
	session->began_ns = monotonic_ns();
	return (!options->target.command || launch(session, error)) && follow_all(session, error);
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
	/* Now, as the wait would let what the first samples refer to be freed. */
	if (options->native)
		kallsyms_running();
	session = g_new0(struct session, 1);
	session->options = *options;
	session->request = (struct sampler_request){
		.frequency = frequency,
		.period_ns = sampler_period(frequency),
		.unit = options->unit,
		.native = options->native,
		.children = !options->target.no_children,
		.launches = options->target.command,
		.deliver = on_record,
		.count = on_count,
		.client = session,
	};
	session->census = census_new(&session->options.target);
	session->feeds = g_array_new(FALSE, FALSE, sizeof(struct feed));
	session->births = g_array_new(FALSE, FALSE, sizeof(pid_t));
	session->launch_fd = -1;
	session->deadline_ns = UINT64_MAX;
	session->epoch_offset_ns = g_get_real_time() * 1000 - (int64_t)monotonic_ns();
	session->upkeep = g_source_new(&when_ready, sizeof(GSource));
	g_source_set_callback(session->upkeep, on_upkeep, session, NULL);
	g_source_attach(session->upkeep, NULL);
	if (!events_check(&session->options, error) || !begin(session, error)) {
		session_free(session);
		return NULL;
	}
	if (session->options.duration)
		session->deadline_ns =
			session->began_ns + (uint64_t)(session->options.duration * NSEC_PER_SEC);
	hurry(session);
	return session;
}

void session_free(struct session *session)
{
	if (!session)
		return;
	if (session->events) {
		/* The ring may tell of a process that is waiting. */
		g_array_set_size(session->feeds, 0);
		session->sampler->backend->stop(session->sampler);
		drain(session);
		events_free(session->events);
	}
	if (session->sampler)
		session->sampler->backend->close(session->sampler);
	g_clear_pointer(&session->waiting, waiting_backend.close);
	g_clear_handle_id(&session->launch_source, g_source_remove);
	if (session->launch_fd >= 0)
		close(session->launch_fd);
	launch_free(session->launch);
	census_free(session->census);
	g_source_destroy(session->upkeep);
	g_source_unref(session->upkeep);
	g_array_unref(session->feeds);
	g_array_unref(session->births);
	g_clear_error(&session->no_routes);
	g_free(session);
}

void session_feed(struct session *session, struct profile *profile)
{
	g_autoptr(GPtrArray) members = census_attached(session->census);
	struct feed feed = { profile, session->began_ns };

	if (profile->start_ns) {
		feed.origin_ns = profile->start_ns - session->epoch_offset_ns;
	} else if (session->has_run) {
		drain(session);
		feed.origin_ns = monotonic_ns();
	}
	profile->start_ns = (int64_t)feed.origin_ns + session->epoch_offset_ns;
	profile->unit = session->request.unit;
	profile->backend = profile_text(profile, session->sampler->backend->name);
	profile->frequency = session->request.frequency;
	profile->period_ns = session->request.period_ns;
	profile->wall = session->options.wall;
	g_array_append_val(session->feeds, feed);
	for (guint i = 0; i < members->len; i++)
		feeds_set_process(session->feeds, ((struct member *)members->pdata[i])->process,
				  false);
	/* What was noted before there was a profile to hold it. */
	for (guint i = 0; i < members->len; i++) {
		g_autoptr(GError) reason = NULL;

		if (!can_sample(session, ((struct member *)members->pdata[i])->process, &reason))
			profile_note(profile, reason->message);
	}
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
	drain(session);
	if (session->ended_ns)
		gauge_all(session);
}

void session_on_end(struct session *session, void (*ended)(void *data), void *data)
{
	session->ended = ended;
	session->ended_data = data;
}

void session_stop(struct session *session)
{
	session->stopping = true;
	hurry(session);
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
	const int signals[] = { SIGINT, SIGTERM, SIGHUP };
	guint sources[G_N_ELEMENTS(signals)] = {};
	struct sigaction old;

	/* Under nohup, a hang-up is to go on being ignored. */
	for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
		if (signals[i] != SIGHUP || sigaction(SIGHUP, NULL, &old) ||
		    old.sa_handler != SIG_IGN)
			sources[i] = g_unix_signal_add(signals[i], on_signal, session);
	while (!session->end)
		g_main_context_iteration(NULL, TRUE);
	for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
		g_clear_handle_id(&sources[i], g_source_remove);
	return session_check(session, error);
}

bool session_check(const struct session *session, GError **error)
{
	return !session->end || census_check(session->census, error);
}

int session_command_status(const struct session *session)
{
	return session->launch && session->end != SESSION_STOPPED ? session->launch->status : 0;
}

const char *session_command_output(const struct session *session)
{
	return session->launch ? session->launch->output->str : "";
}
