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
};

struct session {
	struct session_options options;
	struct sampler_request request;
	struct process_set *processes;
	struct sampler *sampler;
	struct sampler *waiting; /* for --wall, or NULL */
	unsigned int runtimes;	 /* a bit for each enum vmtop_runtime that the sampler must serve */
	GArray *feeds;		 /* of struct feed */
	GArray *forks;		 /* of pid_t: reported forks that are not yet members */
	struct events *events;	 /* NULL for CPU time */
	struct sample sample;
	GError *no_routes; /* under --uri, the first reason why a process has none */
	bool has_routes;

	uint64_t began_ns, deadline_ns, ended_ns;
	int64_t epoch_offset_ns; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
	uint64_t gauged_ns, discovered_ns, rediscovered_ns;
	GSource *upkeep;
	int launch_fd;
	guint launch_source;
	bool has_run, stopping;
	enum session_end end;
	void (*ended)(void *data);
	void *ended_data;
};

/* intake.c */
void session_take_record(void *client, const struct vmtop_record *record);
void session_take_count(void *client, const struct count_reading *reading,
			const struct vmtop_record *record);
void session_take_leave(void *client, struct member *member, bool ended);
void session_drain(struct session *session);
void session_read_gauges(struct session *session);

/* follow.c */
bool session_open_sampler(struct session *session, unsigned int runtimes, GError **error);
bool session_follow_all(struct session *session, GError **error);
void session_note_gaps(struct session *session);
/* Notes in a new profile which of @members the back end cannot sample, and why. */
void session_note_limits(struct session *session, const GPtrArray *members,
			 struct profile *profile);

/* upkeep.c */
gboolean session_upkeep(void *data);
/* Asks for a round of upkeep as soon as the main loop is free. */
void session_hurry(struct session *session);

/* feed.c: each of these applies to every profile in an array of struct feed. */
void feeds_add_sample(GArray *feeds, const struct sample *sample, uint64_t time_ns);
void feeds_add_gauge(GArray *feeds, pid_t pid, enum gauge_kind kind, uint64_t value);
void feeds_set_process(GArray *feeds, const struct process *process, bool ended);
void feeds_set_jit_facts(GArray *feeds, struct process *process, bool is_last);
void feeds_note(GArray *feeds, const char *sentence);

/* Sets their durations, and adds to their lost samples. */
void feeds_advance(GArray *feeds, uint64_t now_ns, uint64_t lost);

#endif
