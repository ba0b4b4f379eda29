/* SPDX-License-Identifier: GPL-2.0-only */
/* What a session does for --event alloc and calls. */
#ifndef SESSION_EVENTS_H
#define SESSION_EVENTS_H

#include "sampler/sampler.h"
#include "session/process_set.h"

/* events.c */

struct events {
	enum unit unit;
	bool launches;
	struct sampler *sampler;
	GArray *feeds;
	struct counters *counters;
	GArray *paused; /* of struct pause: launched processes that wait for vmtop */
	/* Each of these adds a note to the profiles. */
	bool has_compiled, has_hidden_caller, has_late_process, has_skipped;
};

/* Checks the options, and settles the duration and the command. True at once for --event cpu. */
bool events_check(struct session_options *options, GError **error);

/* Also prints the warning. */
struct events *events_new(const struct session_options *options, struct sampler *sampler,
			  GArray *feeds);
void events_free(struct events *events);

/* Takes a VMTOP_PAUSED record. The process waits until events_resume(). */
void events_pause(struct events *events, struct process_set *set,
		  const struct vmtop_record *record);

/* Resumes up to @count processes, in the order that they were paused. */
void events_resume(struct events *events, guint count);

/* Finds out whether compiled code may have made calls that were not counted. */
void events_inspect(struct events *events, struct process *process, bool at_end);

/* Gives each feed the notes that it lacks. */
void events_note(struct events *events);

/* counters.c */
struct counters *counters_new(struct events *events);
void counters_free(struct counters *counters);

/*
 * Feeds what a counter has gained since its last reading, under the stack of its previous sample.
 * Later gains are charged to @sample, unless that is NULL.
 */
void counters_update(struct counters *counters, const struct count_reading *reading,
		     const struct sample *sample, uint64_t time_ns);

void counters_forget(struct counters *counters, pid_t pid);

#endif
