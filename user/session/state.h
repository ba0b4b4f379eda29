/* SPDX-License-Identifier: GPL-2.0-only */
/* What the parts of a session share. */
#ifndef SESSION_STATE_H
#define SESSION_STATE_H

#include "sampler/sampler.h"
#include "session/events.h"
#include "session/process_set.h"

struct session {
	struct session_options options;
	struct sampler_request request;
	struct process_set *processes;
	struct sampler *sampler, *waiting;
	unsigned int runtimes; /* that the sampler must serve */
	GArray *feeds;
	GArray *births;	       /* forks and execs that are yet to be acted on */
	struct events *events; /* NULL for CPU time */
	struct sample sample;
	GError *no_routes; /* under --uri, the first reason why a process has none */
	bool has_routes;

	uint64_t began_ns, deadline_ns, ended_ns;
	int64_t epoch_offset_ns;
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
/* Tells a new profile what was noted of @members before there was one to hold it. */
void session_note_limits(struct session *session, const GPtrArray *members,
			 struct profile *profile);

/* upkeep.c */
gboolean session_upkeep(void *data);
/* Asks for an upkeep as soon as the main loop is free. */
void session_hurry(struct session *session);

#endif
