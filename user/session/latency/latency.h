/* SPDX-License-Identifier: GPL-2.0-only */
/* A session's part in --event latency: see latency.c. */
#ifndef SESSION_LATENCY_LATENCY_H
#define SESSION_LATENCY_LATENCY_H

#include "session/state.h"

/* Fails if the options do not go with --event latency. */
bool latency_check(const struct session_options *options, GError **error);

/* Fails if the process has a runtime whose requests vmtop cannot find. */
bool latency_can_follow(const struct process *process, GError **error);

/* Starts the rounds, which go on by themselves from a source on the default main context. */
struct latency *latency_new(struct session *session);
void latency_free(struct latency *latency);

/* Ends the rounds, and notes in the profiles if there was nothing to find. */
void latency_stop(struct latency *latency);

/* Names a thread's record in session->sample. False if it counts for no request. */
bool latency_name_running(struct latency *latency, struct process *process,
			  const struct vmtop_record *record);

#endif
