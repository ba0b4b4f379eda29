// SPDX-License-Identifier: GPL-2.0-only
#include "session/threads/chosen.h"

#include "base/error.h"
#include "process/schedstat.h"
#include "profile/filter.h"

struct chosen_thread {
	pid_t tid;
	bool has_ended;
	struct cpu_reading cpu;
	uint64_t unread_ns; /* what its samples since that reading stand for */
};

/* Whether a process is one of @pids, or a descendant that the target would take in. */
static bool is_within(const struct target_options *target, pid_t pid)
{
	struct proc_stat stat;

	while (!thread_is_listed(target->pids, pid)) {
		if (target->no_children || !proc_stat(pid, &stat))
			return false;
		pid = stat.parent;
	}
	return true;
}

static bool add_thread(struct process_set *set, pid_t tid, GError **error)
{
	struct chosen_thread thread = { tid };
	struct proc_stat stat;
	struct member *member;

	if (!proc_stat(tid, &stat))
		return fail(error,
			    "no such thread: %d. vmtop dump -p PID lists a process's threads", tid);
	member = process_set_add(set, tid, error);
	if (!member)
		return false;
	if (!is_within(set->target, member->process->pid))
		return fail(error,
			    "thread %d is of process %d, which -p does not name: give -t alone",
			    tid, member->process->pid);
	member->is_root = true;
	if (!member->threads)
		member->threads = g_array_new(FALSE, FALSE, sizeof(thread));
	g_array_append_val(member->threads, thread);
	return true;
}

bool chosen_add_all(struct process_set *set, GError **error)
{
	for_each_item(const pid_t, tid, set->target->tids)
		if (!add_thread(set, *tid, error))
			return false;
	return true;
}

uint64_t chosen_cpu_ns(struct member *member)
{
	uint64_t sum = 0;

	for_each_item(struct chosen_thread, thread, member->threads) {
		uint64_t now_ns = monotonic_ns();
		struct schedstat totals;

		/* Once it has ended, its id may be another thread's. */
		if (!thread->has_ended)
			thread->has_ended = !schedstat_read_thread(member->process->pid,
								   thread->tid, false, &totals);
		if (!thread->has_ended)
			*thread = (struct chosen_thread){ thread->tid,
							  .cpu = { totals.cpu_ns, now_ns } };
		sum += thread->cpu.cpu_ns + thread->unread_ns;
	}
	return sum;
}

void chosen_note_sample(struct member *member, pid_t tid, uint64_t time_ns, uint64_t used_ns)
{
	for_each_item(struct chosen_thread, thread, member->threads)
		if (thread->tid == tid && time_ns > thread->cpu.time_ns)
			thread->unread_ns += used_ns;
}

bool chosen_are_alive(const struct member *member)
{
	for_each_item(const struct chosen_thread, thread, member->threads)
		if (!thread->has_ended)
			return true;
	return false;
}

void chosen_list_alive(const struct member *member, GArray *tids)
{
	for_each_item(const struct chosen_thread, thread, member->threads)
		if (!thread->has_ended)
			g_array_append_val(tids, thread->tid);
}

void chosen_note(struct profile *profile, const GArray *tids)
{
	g_autofree char *which = filter_describe(&(struct filter){ .tids = (GArray *)tids });
	g_autofree char *note = g_strdup_printf("Only samples of %s were kept.", which);

	profile_note(profile, note);
}
