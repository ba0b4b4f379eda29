/* SPDX-License-Identifier: GPL-2.0-only */
/* The state and the functions that the files of a session share. */
#ifndef SESSION_STATE_H
#define SESSION_STATE_H

#include "sampler/sampler.h"
#include "session/events.h"
#include "session/process_set.h"

/* A profile that the session is filling. Each has its own start. */
struct feed {
	struct profile *profile;
	uint64_t origin_ns; /* its millisecond 0 */
	/* Unless it takes every process: which it wants, and the pids of those that it has now. */
	process_test *wants;
	void *data;
	GHashTable *pids;
	const GArray *tids; /* the only threads whose samples it takes, or NULL */
};

static inline bool feed_takes(const struct feed *feed, pid_t pid)
{
	return !feed->pids || g_hash_table_contains(feed->pids, GINT_TO_POINTER(pid));
}

struct session {
	struct session_options options;
	struct sampler_request request;
	struct process_set *processes;
	struct sampler *sampler;
	struct sampler *waiting; /* for --wall and --event latency, or NULL */
	unsigned int runtimes;	 /* a bit for each enum vmtop_runtime that the sampler must serve */
	GArray *feeds;		 /* of struct feed */
	GArray *forks;		 /* of pid_t: reported forks that are not yet members */
	struct events *events;	 /* NULL for CPU time */
	struct latency *latency; /* NULL but for --event latency */
	struct jit_watch *watch; /* NULL if no compiler is to be watched */
	struct sample sample;
	struct books books;
	uint64_t uevents; /* uevent_count() from before the back end's clocks were last opened */
	uint64_t ungauged_ns; /* CPU time, under a millisecond, that is left for the next gauge */
	GError *no_routes;    /* under --uri, the first reason why a process has none */
	bool has_routes;

	/* Only for the events of stock perf. */
	struct kmod_teacher *teacher;	   /* NULL unless vmtop:sample is among them */
	pid_t lender;			   /* perf, once they have been borrowed */
	const struct backend *borrowed_by; /* the back end that has them */

	uint64_t began_ns, deadline_ns, ended_ns;
	int64_t epoch_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
	uint64_t gauged_ns, discovered_ns, rediscovered_ns, restarted_ns;
	GSource *upkeep;
	int launch_fd;
	guint launch_source;
	bool has_run, stopping;
	enum session_end end;
	void (*ended)(void *data);
	void *ended_data;
};

/* The time for the profiles, which stands still once the session is over. */
static inline uint64_t session_now_ns(const struct session *session)
{
	return MIN(session->ended_ns ?: monotonic_ns(), session->deadline_ns);
}

/* intake.c */
void session_take_record(void *client, const struct vmtop_record *record);
void session_take_count(void *client, const struct count_reading *reading,
			const struct vmtop_record *record);
/* Passes on session->sample. */
void session_emit(struct session *session, uint64_t time_ns);
void session_on_detach(void *client, struct member *member, bool ended);
void session_drain(struct session *session);
void session_read_gauges(struct session *session);

/* accounts.c */

/* The member's account, as of the last reading of its CPU clock. The first call opens it. */
struct account *session_account(struct session *session, struct member *member);

/* Starts the run, and every account, afresh from this moment. */
void session_open_accounts(struct session *session);
void session_pay(struct session *session, struct member *member, const struct vmtop_record *record);
void session_close_account(struct session *session, struct member *member);
void session_gauge_cpu(struct session *session, pid_t pid, uint64_t used_ns);

/* Brings the samples and the CPU time up to date. Returns how many threads are being counted. */
unsigned int session_read_accounts(struct session *session);

/* Does that, and then counts the CPU time that no sample stands for as lost. */
void session_settle(struct session *session);

/* held.c */
void session_hold(struct session *session, struct member *member,
		  const struct vmtop_record *record);

/* Holds samples for the CPU time that a member used before the back end was told of it. */
void session_hold_unsampled(struct session *session, struct member *member);

/* Looks for a VM once more as the run ends, if held samples wait for that. */
void session_search_last(struct session *session, struct member *member);

/* Feeds the held samples that can be judged by now, or with @is_last all that are to be counted. */
void session_release(struct session *session, struct member *member, bool is_last);

/* follow.c */
bool session_open_sampler(struct session *session, unsigned int runtimes, GError **error);
bool session_follow_all(struct session *session, GError **error);
void session_note_gaps(struct session *session);
/* Notes in a new profile which of @members the back end cannot sample, and why. */
void session_note_limits(struct session *session, const GPtrArray *members,
			 struct profile *profile);

/* perf/borrow.c */

/* Opens the first back end, and the module's device if perf records its event. */
bool session_open_borrower(struct session *session, GError **error);

/* Call when the back end has been told of a new or changed process. It does nothing without perf. */
void session_follow_for_perf(struct session *session, struct process *process);

/* upkeep.c */
gboolean session_upkeep(void *data);
/* Asks for a round of upkeep as soon as the main loop is free. */
void session_hurry(struct session *session);

/* feed.c */
void feed_clear(void *feed);

/* Each of these applies to every profile in an array of struct feed. */
void feeds_add_sample(GArray *feeds, const struct sample *sample, uint64_t time_ns);
void feeds_add_gauge(GArray *feeds, pid_t pid, enum gauge_kind kind, uint64_t value);
void feeds_add_flush(GArray *feeds, pid_t pid, uint64_t time_ns);
void feeds_set_process(GArray *feeds, struct member *member, bool ended);
void feeds_set_jit_facts(GArray *feeds, struct process *process, bool is_last);
void feeds_note(GArray *feeds, const char *sentence);

/* Sets their durations, and adds to their lost samples. */
void feeds_advance(GArray *feeds, uint64_t now_ns, uint64_t lost);

#endif
