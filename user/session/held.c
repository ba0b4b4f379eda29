// SPDX-License-Identifier: GPL-2.0-only
/*
 * The samples of a process in which no VM is known.
 *
 * They are held until two things are known. The first is whether the process ever has a VM: if it
 * has, it is counted from its start to its end, and if not, as with a shell, it is not counted at
 * all. The second is whether a VM existed at the time. A sample is the host's if a later search
 * found none. If the next search did find one, or the process ended before it, Lua may have been
 * running, and the sample's state is unknown.
 */
#include "session/state.h"

#include <string.h>

/* Five minutes of one CPU at the default rate. Later ones are lost. */
#define HELD_MAX 65536

static void hold(struct member *member, struct held_sample sample)
{
	if (!member->held)
		member->held = g_array_new(FALSE, FALSE, sizeof(sample));
	g_array_append_val(member->held, sample);
}

static struct held_sample sample_of(const struct vmtop_record *record)
{
	struct held_sample held = { record->time_ns, record->tid, record->value ?: 1, record->flags,
				    .is_taken = true };

	memcpy(held.thread_name, record->thread_name, sizeof(held.thread_name));
	return held;
}

static bool is_full(const struct member *member)
{
	return member->held && member->held->len >= HELD_MAX;
}

void session_hold_sample(struct member *member, const struct held_sample *sample)
{
	if (is_full(member))
		member->unheld += sample->value;
	else
		hold(member, *sample);
}

void session_hold(struct session *session, struct member *member, const struct vmtop_record *record)
{
	if (is_full(member)) {
		/* The books miss the CPU time by themselves, but know nothing of the rest. */
		if (record->flags & VMTOP_WAITING || session->request.unit == UNIT_EVENTS)
			member->unheld += record->value ?: 1;
		return;
	}
	session_pay(session, member, record);
	hold(member, sample_of(record));
}

static void hold_unsampled(struct session *session, struct member *member, uint64_t time_ns,
			   int64_t unsampled_ns)
{
	uint64_t period_ns = session->request.period_ns;
	uint32_t value = CLAMP(unsampled_ns / (int64_t)period_ns, 0, UINT32_MAX);

	if (!value)
		return;
	account_pay(&member->account, time_ns, value, period_ns, false);
	hold(member, (struct held_sample){ time_ns, member->process->pid, value });
}

void session_hold_unsampled(struct session *session, struct member *member)
{
	const struct account *account = &member->account;
	int64_t since_search_ns;

	process_set_read_cpu(member);
	session_account(session, member);
	since_search_ns = (int64_t)(member->cpu.cpu_ns - member->without_vm.cpu_ns);
	hold_unsampled(session, member, member->without_vm.time_ns,
		       account->debt_ns - since_search_ns);
	hold_unsampled(session, member, member->cpu.time_ns, account->debt_ns);
}

/* NULL for a sample that is known to be the host's. */
static const char *why_unknown(const struct held_sample *held, bool is_host)
{
	if (held->flags & VMTOP_IN_INTERRUPT)
		return INCOMPLETE("in an interrupt");
	if (is_host || held->flags & VMTOP_EXITING)
		return NULL;
	if (held->flags & VMTOP_UNREADABLE)
		return INCOMPLETE("memory not readable");
	return INCOMPLETE("VM not found yet");
}

static void feed(struct session *session, pid_t pid, const struct held_sample *held, bool is_host)
{
	/* A record is too large for the stack. */
	static struct vmtop_record record = { .state = VMTOP_HOST };
	const char *marker = why_unknown(held, is_host);
	struct sample *sample = &session->sample;

	record.pid = pid;
	record.tid = held->tid;
	memcpy(record.thread_name, held->thread_name, sizeof(record.thread_name));
	record.value = held->value;
	record.flags = held->flags;
	runtime_name(NULL, &record, sample);
	sample->objects = session->request.unit == UNIT_EVENTS && held->is_taken;
	if (marker) {
		sample->labels.state = STATE_UNKNOWN;
		sample_add_marker(sample, marker);
	}
	session_emit(session, held->time_ns);
}

void session_feed_uncaptured(struct session *session, const struct vmtop_record *record)
{
	struct held_sample held = sample_of(record);

	feed(session, (pid_t)record->pid, &held, false);
}

void session_search_last(struct session *session, struct member *member)
{
	bool is_waiting = member->held && member->held->len && !member->process->runtime;

	if (is_waiting && process_refresh(member->process))
		process_set_attach(session->processes, member);
}

void session_release(struct session *session, struct member *member, bool is_last)
{
	uint64_t searched_ns = member->without_vm.time_ns;
	bool has_vm = member->process->runtime || member->is_unreadable;
	guint done = 0;

	if (!member_is_counted(member))
		return;
	/* There are no requests before there is a VM. */
	if (session->latency) {
		g_clear_pointer(&member->held, g_array_unref);
		return;
	}
	if (member->unheld)
		feeds_advance(session->feeds, session_now_ns(session), member->unheld);
	member->unheld = 0;
	if (!member->held)
		return;
	for_each_item(const struct held_sample, held, member->held) {
		if (held->time_ns > searched_ns && !has_vm && !is_last)
			break;
		feed(session, member->process->pid, held, held->time_ns <= searched_ns);
		done++;
	}
	g_array_remove_range(member->held, 0, done);
}
