// SPDX-License-Identifier: GPL-2.0-only
/*
 * Samples the lives of requests. At any moment a request is in one of three places, and each has
 * one source of samples, so that none is counted twice:
 *
 *   on a CPU                        the back end
 *   on a thread that is off a CPU   the sampler of --wall
 *   suspended                       the rounds of this file
 *
 * The first two give samples of threads, and those that serve no request are dropped. They keep
 * their books in threads' time too, so of what they lose, only the part that requests have had of
 * their samples is lost here. Nothing counts suspended time but the rounds themselves. So the loss
 * in a gap between rounds is its length, times the requests that the next round finds.
 *
 * Rounds have the pace of a poller (poll_pace.h), on a much smaller budget. Each costs about the
 * same however many requests and processes there are, as it reads only a random part of both.
 */
#include "session/latency/latency.h"

#include "base/error.h"
#include "runtime/flight.h"
#include "sampler/poll_pace.h"

#include <glib-unix.h>
#include <math.h>
#include <unistd.h>

/*
 * At the default rate, the rounds take one part in this many of the time, and so does each poller of
 * threads. Merely keeping track of a crowd of requests takes a good part of that, so it gets more.
 */
#define ROUND_SHARE 85
#define CROWD_SHARE 50
#define POLL_SHARE 250
#define CROWD 3000

/* Searching dozens of workers for VMs in one go would leave a gap between two rounds. */
#define UPKEEP_TURN_NS (5 * NSEC_PER_MSEC)

/* The usual cost is a mean over rounds, which would take seconds to come down from slow ones. */
#define COST_DROP_MAX 8

/*
 * Up to so many requests of a process are all read. Of more, fewer are: requests often move in step,
 * so many small rounds tell more than a few large ones.
 */
#define STACKS_OF_FEW 48
#define STACKS_OF_MANY 16
#define STACKS_PER_ROUND 96
#define PROCESSES_PER_ROUND 8

/* The requests' part of the samples of threads is that of about this many of the latest. */
#define PART_MEMORY 2048

#define NOTHING_NOTE                                                                               \
	"No request, fiber or coroutine was in flight. For the time of threads, on the CPU and off it, use --wall in place of --event latency."

struct requests_part {
	double requests, all;
};

struct latency {
	struct session *session;
	struct poll_pace pace;
	int timer;
	guint source;
	uint64_t covered_ns; /* rounds and gaps stand for the time up to this */
	guint next_member;
	double most_requests;	       /* that one process had in the last round */
	struct requests_part parts[2]; /* on a CPU, and off it */
	bool has_followed, has_samples;
	char *refusal; /* of the last process that has another runtime, or NULL */

	/* For the round that is under way. */
	uint64_t time_ns;
	double periods;	 /* how many of them one request stands for */
	double requests; /* found so far */
};

/* A user who asks for a higher rate has more time to spare. */
static unsigned int share_at(unsigned int frequency, unsigned int share)
{
	return MAX(share * DEFAULT_FREQUENCY / MAX(frequency, DEFAULT_FREQUENCY), 2);
}

unsigned int latency_poll_share(unsigned int frequency)
{
	return share_at(frequency, POLL_SHARE);
}

bool latency_follow(struct latency *latency, struct process *process, GError **error)
{
	const struct runtime *runtime = process->runtime;

	if (!runtime)
		return true;
	if (runtime->flight) {
		latency->has_followed = true;
		runtime->flight->prepare(process);
		return true;
	}
	g_free(latency->refusal);
	latency->refusal = g_strdup_printf(
		"process %d (%s) runs %s, and --event latency finds requests only in LuaJIT: use --wall for the time of its threads",
		process->pid, process->stat.command, runtime->info->title);
	return fail(error, "%s", latency->refusal);
}

bool latency_check(const struct latency *latency, GError **error)
{
	return latency->has_followed || !latency->refusal || fail(error, "%s", latency->refusal);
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

static void lose(struct latency *latency, uint64_t periods)
{
	feeds_advance(latency->session->feeds, session_now_ns(latency->session), periods);
}

uint64_t latency_scale_loss(struct latency *latency, bool is_off_cpu, uint64_t lost)
{
	const struct requests_part *part = latency ? &latency->parts[is_off_cpu] : NULL;

	return part && part->all ? round_at_random((double)lost * part->requests / part->all) :
				   lost;
}

bool latency_name_running(struct latency *latency, struct process *process,
			  const struct vmtop_record *record)
{
	struct sample *sample = &latency->session->sample;
	bool is_off_cpu = record->flags & VMTOP_WAITING;
	struct requests_part *part = &latency->parts[is_off_cpu];
	const struct runtime *runtime = process ? process->runtime : NULL;
	double requests = record->state == VMTOP_HOST ? 0 : FLIGHT_UNKNOWN;

	if (runtime && runtime->flight)
		requests = runtime->flight->name_running(process, record, sample);
	else
		runtime_name(process, record, sample);
	if (runtime && !runtime->flight)
		return false;
	if (requests == FLIGHT_UNKNOWN) {
		lose(latency, latency_scale_loss(latency, is_off_cpu, sample->value));
		return false;
	}
	if (part->all > PART_MEMORY)
		*part = (struct requests_part){ part->requests / 2, part->all / 2 };
	part->requests += requests * sample->value;
	part->all += sample->value;
	return weigh(latency, requests * sample->value);
}

static void take_waiting(void *client, double requests)
{
	struct latency *latency = client;
	struct session *session = latency->session;

	latency->requests += requests;
	if (!session->options.uri)
		session->sample.route = NULL;
	if (weigh(latency, requests * latency->periods))
		session_emit(session, latency->time_ns);
}

static void look_at(struct latency *latency, struct member *member, unsigned int limit)
{
	struct session *session = latency->session;
	struct process *process = member->process;
	struct flight_round round = { limit, &session->sample, take_waiting, latency };

	/* Whose process it is decides which profiles may have its samples. */
	if (!member->followed || !member->is_announced || !process->runtime->flight)
		return;
	latency->time_ns = session_now_ns(session);
	process->runtime->flight->look(process, &round);
	lose(latency, round_at_random(round.unread * latency->periods));
	latency->requests += round.unread;
	if (round.gap)
		feeds_note(session->feeds, round.gap);
	if (process->changed)
		session_hurry(session);
}

/* Takes up to @ns more of the run, and returns that as a number of periods. */
static double cover(struct latency *latency, uint64_t ns)
{
	const struct session *session = latency->session;

	ns = MIN(ns, session->deadline_ns - latency->covered_ns);
	latency->covered_ns += ns;
	return (double)ns / (double)session->request.period_ns;
}

/* Many processes take turns, and those of one round stand for the others too. */
static void run_round(struct latency *latency, uint64_t length_ns, uint64_t gap_ns)
{
	g_autoptr(GPtrArray) members = process_set_attached(latency->session->processes);
	guint count = MIN(members->len, PROCESSES_PER_ROUND);
	double weight = (double)members->len / MAX(count, 1);
	guint limit = latency->most_requests > STACKS_OF_FEW ? STACKS_OF_MANY : STACKS_OF_FEW;
	double missed = weight * cover(latency, gap_ns);

	latency->periods = weight * cover(latency, length_ns);
	latency->requests = 0;
	latency->most_requests = 0;
	for (guint i = 0; i < count; i++) {
		double before = latency->requests;

		look_at(latency, members->pdata[latency->next_member++ % members->len],
			MIN(STACKS_PER_ROUND / count, limit));
		latency->most_requests = MAX(latency->most_requests, latency->requests - before);
	}
	lose(latency, round_at_random(latency->requests * missed));
}

/* A round's cost is its CPU time, so that a busy machine does not also make rounds rare. */
static gboolean on_timer(int timer, GIOCondition condition, void *data)
{
	struct latency *latency = data;
	struct poll_round round = poll_pace_begin(&latency->pace, monotonic_ns());
	uint64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	run_round(latency, round.periods * latency->pace.period_ns, round.gap_ns);
	cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	latency->pace.share = share_at(latency->session->request.frequency,
				       latency->requests > CROWD ? CROWD_SHARE : ROUND_SHARE);
	latency->pace.cost_ns = MIN(latency->pace.cost_ns, COST_DROP_MAX * cpu_ns);
	poll_timer_set(timer, poll_pace_end(&latency->pace, monotonic_ns(), cpu_ns));
	return G_SOURCE_CONTINUE;
}

struct latency *latency_new(struct session *session, GError **error)
{
	int timer = poll_timer_new(error);
	struct latency *latency;

	if (timer < 0)
		return NULL;
	latency = g_new0(struct latency, 1);
	latency->session = session;
	latency->timer = timer;
	latency->next_member = g_random_int() / 2;
	session->processes->turn_ns = UPKEEP_TURN_NS;
	return latency;
}

void latency_start(struct latency *latency)
{
	const struct session *session = latency->session;
	struct poll_pace *pace = &latency->pace;

	latency->covered_ns = session->began_ns;
	poll_pace_start(pace, session->request.period_ns, session->began_ns);
	poll_timer_set(latency->timer, pace->due_ns - MIN(pace->due_ns, monotonic_ns()) + 1);
	latency->source = g_unix_fd_add(latency->timer, G_IO_IN, on_timer, latency);
}

/*
 * A run that is cut off at a random moment has had its last slot's round as often as it should.
 * With a deadline, that round was kept from standing for more than was left, so it must be made.
 */
void latency_stop(struct latency *latency)
{
	const struct session *session = latency->session;
	const struct poll_pace *pace = &latency->pace;
	uint64_t end_ns = session_now_ns(session), left_ns, length_ns;

	g_clear_handle_id(&latency->source, g_source_remove);
	left_ns = end_ns - MIN(end_ns, latency->covered_ns);
	length_ns = MIN(left_ns, (pace->slot_periods + pace->backlog) * pace->period_ns);
	if (left_ns && (end_ns == session->deadline_ns || end_ns > pace->due_ns))
		run_round(latency, length_ns, left_ns - length_ns);
	if (latency->has_followed && !latency->has_samples)
		feeds_note(session->feeds, NOTHING_NOTE);
}

void latency_free(struct latency *latency)
{
	g_clear_handle_id(&latency->source, g_source_remove);
	close(latency->timer);
	g_free(latency->refusal);
	g_free(latency);
}
