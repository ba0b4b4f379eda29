// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes in what happens to the target: the samples, forks and execs that a back end delivers, the
 * gauges, and the end of a process. Samples and gauges go on to the profiles.
 */
#include "session/state.h"

#include "profile/filter.h"
#include "runtime/inspector.h"
#include "session/latency/latency.h"
#include "session/watch/watch.h"

/* With these, the record of a perf event names its process's runtime, and yet has no stack. */
#define NO_CAPTURE (VMTOP_EXITING | VMTOP_IN_INTERRUPT | VMTOP_UNREADABLE)

/* Counting the requests in flight of all processes takes one part in this many of the time. */
#define COUNTING_SHARE 100

/* The member that a sample belongs to. A fork's first sample can arrive before it is a member. */
static struct member *find_sampled(struct session *session, const struct vmtop_record *record)
{
	struct member *member =
		process_set_member(session->processes, (pid_t)record->pid) ?:
			process_set_add(session->processes, (pid_t)record->pid, NULL);

	if (member && !member->process->runtime && record->state != VMTOP_HOST &&
	    process_refresh(member->process))
		process_set_attach(session->processes, member);
	/* Whose process it is decides which profiles may have the sample. */
	if (member && member->process->runtime && !member->is_announced)
		feeds_set_process(session->feeds, member, false);
	return member;
}

/* A new program may be sampled for a moment as if it still had the last one's VM. */
static bool knew_a_vm(const struct member *member, const struct vmtop_record *record)
{
	if (member && member->has_called_exec && !member->process->runtime &&
	    record->state == VMTOP_HOST)
		return false;
	return record->runtime != VMTOP_NO_RUNTIME;
}

void session_emit(struct session *session, uint64_t time_ns)
{
	if (session->options.on_sample)
		session->options.on_sample(session->options.client, &session->sample, time_ns);
	else
		feeds_add_sample(session->feeds, &session->sample, time_ns);
}

/* Returns whether the sample belongs in the profiles. */
static bool name_sample(struct session *session, struct process *process,
			const struct vmtop_record *record)
{
	if (session->latency)
		return latency_name_running(session->latency, process, record);
	runtime_name(process, record, &session->sample);
	session->sample.objects = session->request.unit == UNIT_EVENTS;
	return true;
}

bool session_take_sample(struct session *session, const struct vmtop_record *record)
{
	struct member *member = find_sampled(session, record);
	bool has_capture = knew_a_vm(member, record), is_counted;

	if (member && !has_capture)
		session_hold(session, member, record);
	if (member)
		session_release(session, member, false);
	if (!has_capture)
		return false;
	if (session->events && record->flags & NO_CAPTURE) {
		session_feed_uncaptured(session, record);
		return true;
	}
	is_counted = name_sample(session, member ? member->process : NULL, record);
	if (member)
		jit_watch_note_sample(session->watch, member, record, &session->sample.labels);
	if (is_counted)
		session_emit(session, record->time_ns);
	if (!member) {
		/* The process has gone, and its CPU clock with it. */
		if (!session->events)
			session_gauge_cpu(session, (pid_t)record->pid,
					  (record->value ?: 1) * session->request.period_ns);
		return true;
	}
	session_pay(session, member, record);
	if (member->process->changed)
		session_hurry(session);
	return true;
}

/* A fork stops being counted at an exec, but the time of the samples that it has had must be. */
static void close_fork_account(struct session *session, struct member *member)
{
	if (member->history == VM_IN_FORK && member->account.has_samples)
		session_close_account(session, member);
}

void session_take_record(void *client, const struct vmtop_record *record)
{
	struct session *session = client;
	struct member *member;

	if (record->kind == VMTOP_PAUSED) {
		events_pause(session->events, session->processes, record);
		return session_hurry(session);
	}
	if (record->kind != VMTOP_SAMPLE) {
		member = process_set_member(session->processes, (pid_t)record->pid);
		/* Detach even if the new program was attached to before this record was read. */
		if (member && record->kind == VMTOP_EXEC) {
			close_fork_account(session, member);
			jit_watch_forget(session->watch, member);
			process_set_exec(member);
			/* The back end has already reset its own configuration for the process. */
			member->process->changed = false;
		} else {
			/* An exec by a process that is not yet a member is news of it too. */
			g_array_append_val(session->forks, record->pid);
		}
		return session_hurry(session);
	}
	if (!thread_is_listed(session->options.target.tids, record->tid))
		return;
	if (!session->end && record->time_ns >= session->began_ns &&
	    record->time_ns <= session->deadline_ns)
		session_take_sample(session, record);
}

void session_take_count(void *client, const struct count_reading *reading,
			const struct vmtop_record *record)
{
	struct session *session = client;
	struct member *member;

	if (session->request.unit == UNIT_EVENTS)
		return session_take_run(session, reading, record);
	member = record ? find_sampled(session, record) : NULL;
	if (record)
		runtime_name(member ? member->process : NULL, record, &session->sample);
	counters_update(session->events->counters, reading, record ? &session->sample : NULL,
			session_now_ns(session));
	if (member && member->process->changed)
		session_hurry(session);
}

/* Returns how many samples the sampler has lost since it was last drained. */
static uint64_t drain(struct sampler *sampler)
{
	uint64_t before = sampler->lost_seen;

	sampler->backend->drain(sampler);
	sampler->lost_seen = sampler->lost;
	return sampler->lost - before;
}

void session_drain(struct session *session)
{
	uint64_t lost = drain(session->sampler);

	/* The back end cannot say whose samples it lost. The chosen threads' books will show theirs. */
	if (session->options.target.tids && has_clock(&session->request))
		lost = 0;
	books_excuse(&session->books, lost);
	lost = latency_scale_loss(session->latency, false, lost);
	if (session->waiting)
		lost += latency_scale_loss(session->latency, true, drain(session->waiting));
	feeds_advance(session->feeds, session_now_ns(session), lost);
	if (session->events) {
		session->events->has_skipped = session->sampler->skipped;
		events_note(session->events);
	}
}

static void note_left_out_vms(struct session *session, struct process *process)
{
	g_autofree char *sentence = runtime_left_out(process);

	if (sentence)
		feeds_note(session->feeds, sentence);
}

static void read_gauges(struct session *session, struct member *member)
{
	struct process *process = member->process;
	bool is_last = session->ended_ns;
	uint64_t value;

	if (is_last)
		session_search_last(session, member);
	session_release(session, member, is_last);
	if (!process->runtime)
		return;
	note_left_out_vms(session, process);
	if (session->events)
		events_inspect(session->events, process, is_last);
	feeds_set_jit_facts(session->feeds, process, is_last);
	for (int kind = 0; process->runtime->gauge && kind < GAUGE_KINDS; kind++)
		if (kind != GAUGE_IN_FLIGHT && process->runtime->gauge(process, kind, &value))
			feeds_add_gauge(session->feeds, process->pid, kind, value);
}

/* A process that has not run still has the requests that it had. */
static void count_in_flight(struct session *session, struct member *member, unsigned int members)
{
	struct process *process = member->process;
	bool is_first = !member->counting.began_ns;
	uint64_t began_ns, count;

	if (!process->runtime || !process->runtime->gauge ||
	    member->cpu.cpu_ns == member->counted_cpu_ns)
		return;
	if (!throttle_allows(&member->counting, COUNTING_SHARE * members))
		return;
	throttle_begin(&member->counting);
	began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	if (process->runtime->gauge(process, GAUGE_IN_FLIGHT, &count)) {
		feeds_add_gauge(session->feeds, process->pid, GAUGE_IN_FLIGHT, count);
		member->counted_cpu_ns = member->cpu.cpu_ns;
	}
	/* The first count also finds the process's host, so it says nothing of what the next costs. */
	if (!is_first)
		member->counting.cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

void session_read_gauges(struct session *session)
{
	g_autoptr(GPtrArray) members = NULL;

	session_settle(session);
	members = process_set_counted(session->processes);
	for_each_pointer(struct member, member, members) {
		read_gauges(session, member);
		if (session->options.counts_in_flight)
			count_in_flight(session, member, members->len);
	}
	session->gauged_ns = monotonic_ns();
}

void session_on_detach(void *client, struct member *member, bool ended)
{
	struct session *session = client;

	/*
	 * Drain now, while its cached memory can still name its last samples. A fork that was too
	 * brief to be attached to can have events too, whose samples must come before their tails.
	 */
	if (member_is_counted(member) || session->request.unit == UNIT_EVENTS)
		session_drain(session);
	/* Keep the facts that are known. Its VM has gone, so a last inspection would find nothing. */
	feeds_set_jit_facts(session->feeds, member->process, false);
	jit_watch_forget(session->watch, member);
	note_left_out_vms(session, member->process);
	if (!ended)
		return close_fork_account(session, member);
	/* This comes first, as it may give the process's last counts. */
	if (member->followed || session->events)
		session->sampler->backend->forget(session->sampler, member->process);
	if (member_is_counted(member)) {
		session_release(session, member, true);
		session_close_account(session, member);
	}
	feeds_set_process(session->feeds, member, true);
	if (session->events)
		counters_forget(session->events->counters, member->process->pid);
	if (session->waiting)
		session->waiting->backend->forget(session->waiting, member->process);
}
