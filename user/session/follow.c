// SPDX-License-Identifier: GPL-2.0-only
/* Tells the back end which processes to sample, and notes in the profiles what is left out. */
#include "session/state.h"

#include "base/error.h"
#include "session/latency/latency.h"

/* Under --backend auto, a back end is replaced if a runtime appears that it cannot sample. */
bool session_open_sampler(struct session *session, unsigned int runtimes, GError **error)
{
	struct sampler *sampler;
	g_autoptr(GPtrArray) members = NULL;

	if (session->sampler && !(runtimes & ~session->sampler->backend->runtimes))
		return true;
	sampler = sampler_open(session->options.backend, session->runtimes | runtimes,
			       &session->request, error);
	if (!sampler)
		return false;
	if (session->sampler) {
		session_drain(session);
		session->sampler->backend->close(session->sampler);
		/* The members that this round has already passed need following again. */
		session_hurry(session);
	}
	session->sampler = sampler;
	for_each_item(const struct feed, feed, session->feeds)
		feed->profile->backend = profile_text(feed->profile, sampler->backend->name);
	members = process_set_members(session->processes);
	for_each_pointer(struct member, member, members)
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

	if (session->latency && !latency_follow(session->latency, process, error))
		return false;
	if (!runtime || !runtime->can_poll || !session->sampler->backend->polls)
		return true;
	if (!runtime->can_poll(process, &note, error))
		return false;
	if (note)
		feeds_note(session->feeds, note);
	return true;
}

void session_note_limits(struct session *session, const GPtrArray *members, struct profile *profile)
{
	for_each_pointer(struct member, member, members) {
		g_autoptr(GError) reason = NULL;

		if (!can_sample(session, member->process, &reason))
			profile_note(profile, reason->message);
	}
}

/* Whether it may have run unsampled. A kernel back end samples a member's forks from birth. */
static bool is_followed_late(const struct session *session, const struct member *member)
{
	const struct target_options *target = &session->options.target;

	if (!has_clock(&session->request) || member->account.has_samples)
		return false;
	if (target->all || target->name)
		return true;
	return member->is_root && !session->sampler->backend->polls;
}

/* The same for a run that counts events, where nothing can make up for those that were missed. */
static bool is_counted_late(const struct session *session, const struct member *member)
{
	const struct target_options *target = &session->options.target;

	if (member->process->born_ns <= session->began_ns)
		return false;
	/* Only the processes of a launched command are paused until their uprobes are in place. */
	if (unit_is_probed(session->request.unit))
		return !session->processes->launch;
	return (target->all || target->name) && member->history != VM_IN_FORK;
}

static bool follow(struct session *session, struct member *member, GError **error)
{
	struct process *process = member->process;
	unsigned int runtimes = process->runtime ? 1U << process->runtime->info->id : 0;
	bool followed;

	session_account(session, member);
	/* Under -a, follow only processes with a VM, or every fork on the machine is reported. */
	if (!member->followed && !runtimes && session->options.target.all && !member->is_launched)
		return true;
	if (!member->is_wanted || (member->followed && !process->changed))
		return true;
	if (session->options.uri && runtimes)
		find_routes(session, process);
	followed = session_open_sampler(session, runtimes, error) &&
		   can_sample(session, process, error) &&
		   session->sampler->backend->follow(session->sampler, process, error) &&
		   (!session->waiting ||
		    session->waiting->backend->follow(session->waiting, process, error));
	if (followed)
		session->runtimes |= runtimes;
	session_follow_for_perf(session, process);
	if (session->events && runtimes)
		session->events->has_late_process |= is_counted_late(session, member);
	if (!member->followed && is_followed_late(session, member))
		session_hold_unsampled(session, member);
	member->followed = true;
	process->changed = false;
	feeds_set_process(session->feeds, member, false);
	return followed;
}

/* Tells the back end and the profiles what has changed. Fails only if no VM can be sampled. */
bool session_follow_all(struct session *session, GError **error)
{
	g_autoptr(GError) last = NULL;
	/* A copy, as a change of back end drains the old one, and that may add members. */
	g_autoptr(GPtrArray) members = process_set_members(session->processes);
	unsigned int working = 0;

	for_each_pointer(struct member, member, members) {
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

/* A process that vmtop could not read is left out, and reports must not hide that. */
static void note_unread(struct session *session)
{
	struct process_set *set = session->processes;
	g_autoptr(GPtrArray) members = process_set_members(set);

	for_each_pointer(struct member, member, members) {
		bool is_young = monotonic_ns() - member->process->born_ns < START_UP_NS;

		if (member->refusal_noted || !process_set_has_refused(set, member))
			continue;
		/* A young process may yet open its VM. */
		if (is_young && (set->launch || !member->is_root))
			continue;
		/* Under -a, most of the machine is closed to an ordinary user. */
		if (set->target->all && !member->has_code)
			continue;
		feeds_note(session->feeds, member->error->message);
		member->refusal_noted = true;
	}
}

void session_note_gaps(struct session *session)
{
	if (session->processes->found_vm)
		note_unread(session);
	if (session->no_routes && !session->has_routes && !session->options.uri_is_optional) {
		g_autofree char *sentence = g_strdup_printf("--uri found no requests: %s.",
							    session->no_routes->message);

		feeds_note(session->feeds, sentence);
	}
}
