/* SPDX-License-Identifier: GPL-2.0-only */
/* What a session does for any --event but cpu. */
#ifndef SESSION_EVENTS_H
#define SESSION_EVENTS_H

#include "sampler/sampler.h"
#include "session/process_set.h"

struct session;

/* events.c */

struct events {
	enum unit unit;
	bool launches;
	struct sampler *sampler;
	GArray *feeds;
	struct counters *counters;
	GHashTable *runs; /* for one of perf's events: what runs.c keeps, by thread id */
	GArray *paused;	  /* of struct pause: launched processes that wait for vmtop */
	/* Each of these adds a note to the profiles. */
	bool has_compiled, has_hidden_caller, has_late_process, has_skipped;
};

/* Checks the options, and settles the duration and the command. True at once for --event cpu. */
bool events_check(struct session_options *options, GError **error);

/* Also prints the warning about uprobes. */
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

/* counts/counters.c */
struct counters *counters_new(struct events *events);
void counters_free(struct counters *counters);

/*
 * Feeds what a counter has gained since its last reading, under the stack of its previous sample.
 * Later gains are charged to @sample, unless that is NULL.
 */
void counters_update(struct counters *counters, const struct count_reading *reading,
		     const struct sample *sample, uint64_t time_ns);

void counters_forget(struct counters *counters, pid_t pid);

/* A copy that ends at its last frame, with its text in @texts. Free it with g_free(). */
struct sample *counters_copy_sample(struct counters *counters, GStringChunk *texts,
				    const struct sample *named);

/*
 * Moves @fed up to @reading, or as far as one sample can, and returns by how much. Readings come
 * both from the map and with samples, so one may be older than the last.
 */
uint32_t counter_take_gain(uint64_t *fed, uint64_t reading);

/* counts/runs.c */

/* Feeds what a thread's counts have gained, and then its next sample, unless that is NULL. */
void session_take_run(struct session *session, const struct count_reading *reading,
		      const struct vmtop_record *record);
void run_state_free(void *data);

/* intake.c. Returns whether the sample was named, into session->sample, rather than held. */
bool session_take_sample(struct session *session, const struct vmtop_record *record);

/* held.c */

struct held_sample {
	uint64_t time_ns;
	uint32_t tid, value, flags;
	bool is_taken; /* it is a record's, and not counted beside one */
	char thread_name[VMTOP_THREAD_NAME_SIZE];
};

/* Feeds a record that has no capture, and that needs no waiting as its process has a VM. */
void session_feed_uncaptured(struct session *session, const struct vmtop_record *record);

/* Holds events that have no record. If there is no room, they are lost. */
void session_hold_sample(struct member *member, const struct held_sample *sample);

#endif
