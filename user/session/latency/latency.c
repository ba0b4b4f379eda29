// SPDX-License-Identifier: GPL-2.0-only
/*
 * Samples the lives of requests. At any moment a request is in one of three places, and each has
 * one source of samples, so that none is counted twice:
 *
 *   on a CPU                        the back end
 *   on a thread that is off a CPU   the sampler of --wall
 *   suspended                       the rounds of this file
 *
 * The first two give samples of threads, and those that serve no request are dropped.
 */
#include "session/latency/latency.h"

#include "base/error.h"
#include "runtime/flight.h"
#include "session/latency/pace.h"

#include <math.h>

#define NOTHING_NOTE                                                                               \
	"No request, fiber or coroutine was in flight. For the time of threads, on the CPU and off it, use --wall in place of --event latency."

struct latency {
	struct session *session;
	struct latency_pace pace;
	GSource *timer;
	guint next_member;
	bool has_samples;

	/* For the round that is under way. */
	double periods; /* how many of them one request stands for */
	uint64_t time_ns;
	unsigned int stacks;
	double requests;

	double lost; /* periods, under one, that are not yet in the profiles */
};

bool latency_check(const struct session_options *options, GError **error)
{
	if (options->latency && options->native)
		return fail(
			error,
			"a suspended request has no C frames: leave out --native, or use --wall in place of --event latency");
	return true;
}

bool latency_can_follow(const struct process *process, GError **error)
{
	if (!process->runtime || process->runtime->flight)
		return true;
	return fail(
		error,
		"process %d (%s) runs %s, and --event latency finds requests only in LuaJIT: use --wall for the time of its threads",
		process->pid, process->stat.command, process->runtime->info->title);
}

/* Rounds up with the chance of the fraction, so that the mean is exact. */
static uint32_t round_at_random(double periods)
{
	return (uint32_t)MIN(floor(periods + g_random_double()), UINT32_MAX);
}

static bool weigh(struct latency *latency, double periods)
{
	struct sample *sample = &latency->session->sample;

	sample->value = round_at_random(periods);
	sample->objects = 1;
	latency->has_samples |= !!sample->value;
	return sample->value;
}

bool latency_name_running(struct latency *latency, struct process *process,
			  const struct vmtop_record *record)
{
	struct sample *sample = &latency->session->sample;
	double requests;

	if (!process || !process->runtime || !process->runtime->flight) {
		runtime_name(process, record, sample);
		return false;
	}
	requests = process->runtime->flight->name_running(process, record, sample);
	return weigh(latency, requests * sample->value);
}

static void take_waiting(void *client, double requests)
{
	struct latency *latency = client;
	struct session *session = latency->session;

	latency->stacks++;
	latency->requests += requests;
	if (!session->options.uri)
		session->sample.route = NULL;
	if (weigh(latency, requests * latency->periods))
		session_emit(session, latency->time_ns);
}

static void add_lost(struct latency *latency, double periods)
{
	struct session *session = latency->session;
	double whole;

	latency->lost = modf(latency->lost + periods, &whole);
	feeds_advance(session->feeds, session_now_ns(session), (uint64_t)whole);
}

static void look_at(struct latency *latency, struct member *member, unsigned int limit)
{
	struct session *session = latency->session;
	struct process *process = member->process;
	struct flight_round round = { limit, &session->sample, take_waiting, latency };

	if (!member->followed || !member->is_announced || !process->runtime->flight)
		return;
	latency->time_ns = session_now_ns(session);
	process->runtime->flight->look(process, &round);
	add_lost(latency, round.unread * latency->periods);
	latency->requests += round.unread;
	if (round.gap)
		feeds_note(session->feeds, round.gap);
	if (process->changed)
		session_hurry(session);
}

static void run_round(struct latency *latency)
{
	struct session *session = latency->session;
	g_autoptr(GPtrArray) members = process_set_attached(session->processes);
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	struct latency_slot slot =
		latency_pace_begin(&latency->pace, monotonic_ns(), session->deadline_ns);

	latency->periods = (double)slot.length_ns / (double)session->request.period_ns;
	latency->requests = latency->stacks = 0;
	for_each_pointer(struct member, member, members)
		look_at(latency, member, 64);
	add_lost(latency,
		 latency->requests * (double)slot.gap_ns / (double)session->request.period_ns);
	latency_pace_end(&latency->pace, clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
}

static gboolean on_timer(GSource *source, GSourceFunc callback, void *data)
{
	struct latency *latency = data;

	if (latency->session->has_run)
		run_round(latency);
	g_source_set_ready_time(source, main_loop_time(latency->pace.due_ns));
	return G_SOURCE_CONTINUE;
}

struct latency *latency_new(struct session *session)
{
	static GSourceFuncs functions = { .dispatch = on_timer };
	struct latency *latency = g_new0(struct latency, 1);

	latency->session = session;
	latency_pace_start(&latency->pace, session->request.period_ns, session->began_ns);
	latency->timer = g_source_new(&functions, sizeof(GSource));
	g_source_set_callback(latency->timer, NULL, latency, NULL);
	g_source_set_ready_time(latency->timer, main_loop_time(latency->pace.due_ns));
	g_source_attach(latency->timer, NULL);
	return latency;
}

void latency_stop(struct latency *latency)
{
	g_source_destroy(latency->timer);
	if (!latency->has_samples)
		feeds_note(latency->session->feeds, NOTHING_NOTE);
}

void latency_free(struct latency *latency)
{
	g_source_destroy(latency->timer);
	g_source_unref(latency->timer);
	g_free(latency);
}
