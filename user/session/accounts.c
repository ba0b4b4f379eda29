// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps an account for each member of a session, and settles the books (books.h) with them. Every
 * process has one from its start, but it is entered only once the process has had a VM.
 */
#include "session/state.h"

#include "session/latency/latency.h"
#include "session/threads/chosen.h"

/* A process's birth is known only to a hundredth of a second, and rounded down. */
#define BIRTH_DOUBT_NS (20 * NSEC_PER_MSEC)

/* The most that is put down to a reading's having been taken after the deadline. */
#define OVERSHOOT_DOUBT_NS (50 * NSEC_PER_MSEC)

/* A back end's clocks are opened again at most this often. */
#define RESTART_NS NSEC_PER_SEC

struct account *session_account(struct session *session, struct member *member)
{
	struct account *account = &member->account;

	if (!account->last.time_ns) {
		bool is_launched = member->is_root && session->processes->launch;
		bool is_new = session->has_run &&
			      member->process->born_ns + BIRTH_DOUBT_NS > session->began_ns;

		process_set_read_cpu(member);
		account->last = member->cpu;
		if (is_launched || is_new)
			account->last = (struct cpu_reading){ .time_ns = session->began_ns };
	}
	account_read(account, member->cpu, session->deadline_ns);
	return account;
}

void session_open_accounts(struct session *session)
{
	g_autoptr(GPtrArray) members = process_set_members(session->processes);

	session->began_ns = monotonic_ns();
	for_each_pointer(struct member, member, members) {
		member->account = (struct account){};
		g_clear_pointer(&member->held, g_array_unref);
		session_account(session, member);
	}
}

void session_pay(struct session *session, struct member *member, const struct vmtop_record *record)
{
	uint64_t samples = record->value ?: 1, period_ns = session->request.period_ns;

	if (record->flags & VMTOP_WAITING || session->events)
		return;
	account_pay(session_account(session, member), record->time_ns, samples, period_ns,
		    record->flags & VMTOP_BY_CHANCE);
	if (member->threads)
		chosen_note_sample(member, (pid_t)record->tid, record->time_ns,
				   samples * period_ns);
}

void session_gauge_cpu(struct session *session, pid_t pid, uint64_t used_ns)
{
	/* Gauges have whole milliseconds. The rest is carried on, or brief processes would vanish. */
	session->ungauged_ns += used_ns;
	feeds_add_gauge(session->feeds, pid, GAUGE_CPU_MS, session->ungauged_ns / NSEC_PER_MSEC);
	session->ungauged_ns %= NSEC_PER_MSEC;
}

static void enter(struct session *session, struct member *member)
{
	struct account *account = session_account(session, member);

	session_gauge_cpu(session, member->process->pid, account->used_ns);
	account->used_ns = 0;
	/* A process whose requests cannot be found is left out, and has none to lose. */
	if (session->latency && member->process->runtime && !member->process->runtime->flight)
		account->debt_ns = 0;
	books_enter(&session->books, account);
}

void session_close_account(struct session *session, struct member *member)
{
	account_close(session_account(session, member));
	enter(session, member);
}

unsigned int session_read_accounts(struct session *session)
{
	g_autoptr(GPtrArray) members = process_set_counted(session->processes);
	g_autoptr(GPtrArray) after_drain = NULL;
	unsigned int threads = 0;

	/* The clocks are read first, so that every sample that they cover has been taken. */
	for_each_pointer(struct member, member, members)
		process_set_read_cpu(member);
	if (!session->events || session->ended_ns)
		session_drain(session);
	after_drain = process_set_counted(session->processes);
	for_each_pointer(struct member, member, after_drain) {
		/* It may have ended too late to be dropped. */
		if (session->ended_ns && !process_cpu_ns(member->process))
			account_close(session_account(session, member));
		enter(session, member);
		threads += member->process->stat.threads;
	}
	return threads;
}

/* How far the readings of the CPU clocks can be out, with @threads in the target. */
static uint64_t doubt_ns(const struct session *session, unsigned int threads)
{
	uint64_t overshoot_ns = session->ended_ns - MIN(session->ended_ns, session->deadline_ns);
	struct timespec jiffy;

	/* The kernel adds a running thread's time only at each tick of the scheduler. */
	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	return CLAMP(threads, 1, g_get_num_processors()) *
	       (timespec_ns(jiffy) + MIN(overshoot_ns, OVERSHOOT_DOUBT_NS));
}

/* A CPU that comes online sends a uevent, so none has if the kernel's count of those is the same. */
static bool may_have_new_cpu(struct session *session)
{
	uint64_t before = session->uevents;

	session->uevents = uevent_count();
	return !before || session->uevents != before;
}

/* Mends or names the cause of a loss, for the causes that vmtop can know. */
static void look_into_loss(struct session *session)
{
	const struct backend *backend = session->sampler->backend;
	g_autoptr(GError) throttled = NULL;

	if (!backend->restart || monotonic_ns() - session->restarted_ns < RESTART_NS)
		return;
	session->restarted_ns = monotonic_ns();
	if (!sampler_rate_allowed(&session->request, &throttled))
		feeds_note(session->feeds, throttled->message);
	else if (!session->ended_ns && may_have_new_cpu(session))
		backend->restart(session->sampler);
}

void session_settle(struct session *session)
{
	uint64_t doubt = doubt_ns(session, session_read_accounts(session)), lost;

	/* Events have no books that would show a loss. */
	if (session->request.unit == UNIT_EVENTS && may_have_new_cpu(session))
		session->sampler->backend->restart(session->sampler);
	if (!has_clock(&session->request))
		return;
	if (books_are_short(&session->books, doubt))
		look_into_loss(session);
	lost = books_settle(&session->books, doubt, session->ended_ns);
	feeds_advance(session->feeds, session_now_ns(session),
		      latency_scale_loss(session->latency, false, lost));
}
