// SPDX-License-Identifier: GPL-2.0-only
#include "session/demand/demand.h"
#include "session/state.h"

#include "base/error.h"
#include "profile/label.h"
#include "profile/route/unread.h"
#include "session/threads/chosen.h"

const struct session_options *session_options_of(const struct session *session)
{
	return &session->options;
}

bool session_has_vm(const struct session *session)
{
	g_autoptr(GPtrArray) attached = process_set_attached(session->processes);

	return attached->len;
}

/* Catching each event slows the target so much that its times mean little. */
static bool samples_time(const struct session *session, GError **error)
{
	return !session->events ||
	       fail(error, "this run counts %s, and not time", unit_name(session->options.unit));
}

static bool find_any_routes(struct session *session, GError **error)
{
	g_autoptr(GPtrArray) attached = process_set_attached(session->processes);
	g_autoptr(GError) first = NULL;
	bool found = false;

	for_each_pointer(struct member, member, attached) {
		struct process *process = member->process;

		if (process->runtime->find_routes &&
		    process->runtime->find_routes(process, first ? NULL : &first)) {
			process->changed = true;
			found = true;
		}
	}
	return found || fail(error, "%s", first ? first->message : "no process here is nginx");
}

bool session_read_routes(struct session *session, GError **error)
{
	if (session->options.uri)
		return true;
	/* Bytes and calls are counted by stack, but each sample of an event has its own route. */
	if (unit_is_probed(session->options.unit) && !samples_time(session, error))
		return false;
	if (!find_any_routes(session, error))
		return false;
	session->options.uri = true;
	/* The back end is told first, so that no sample without a route is still on its way. */
	session_follow_all(session, NULL);
	session_sync(session);
	for_each_item(const struct feed, feed, session->feeds)
		profile_mark_routes_unread(feed->profile);
	return true;
}

/*
 * The roots that still run, and the orphans that the others have left, as a daemon's does. If the
 * target is threads, it lists those that still run.
 */
static void list_roots(struct session *session, GArray *pids)
{
	g_autoptr(GPtrArray) members = process_set_members(session->processes);

	g_array_set_size(pids, 0);
	for_each_pointer(struct member, member, members) {
		const struct process *process = member->process;
		bool is_orphan = !process_set_member(session->processes, process->stat.parent);

		if (member->threads)
			chosen_list_alive(member, pids);
		else if (member->is_root || (is_orphan && member_is_counted(member)))
			g_array_append_val(pids, process->pid);
	}
}

struct session *session_start_beside(struct session *session, bool latency, unsigned int frequency,
				     GArray *pids, GError **error)
{
	struct session_options options = session->options;

	if (!samples_time(session, error))
		return NULL;
	if (options.target.tids) {
		list_roots(session, pids);
		options.target.pids = NULL;
		options.target.tids = pids;
	} else if (options.target.command || options.target.pids) {
		list_roots(session, pids);
		options.target.command = NULL;
		options.target.pids = pids;
	}
	if (options.duration) {
		uint64_t left_ns = session->deadline_ns - session_now_ns(session);

		options.duration = (double)MAX(left_ns, NSEC_PER_MSEC) / NSEC_PER_SEC;
	}
	options.frequency = frequency;
	options.wall = !latency;
	options.latency = latency;
	options.native &= !latency;
	/* A stall or a wait is shown with its route, where there is one. */
	options.uri_is_optional |= !options.uri;
	options.uri = true;
	options.no_watchpoints = true;
	return session_start(&options, error);
}
