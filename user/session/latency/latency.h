/* SPDX-License-Identifier: GPL-2.0-only */
/* A session's part in --event latency: see latency.c. */
#ifndef SESSION_LATENCY_LATENCY_H
#define SESSION_LATENCY_LATENCY_H

#include "session/state.h"

/* For sampler_request.poll_share. */
unsigned int latency_poll_share(unsigned int frequency);

struct latency *latency_new(struct session *session, GError **error);
void latency_free(struct latency *latency);

/* Fails if the process has a runtime whose requests vmtop cannot find. */
bool latency_follow(struct latency *latency, struct process *process, GError **error);

/* Fails likewise if every runtime that was found was such a one. */
bool latency_check(const struct latency *latency, GError **error);

/* Between these, rounds go on by themselves from a source on the default main context. */
void latency_start(struct latency *latency);
void latency_stop(struct latency *latency);

/* Names a thread's record in session->sample. False if it counts for no request. */
bool latency_name_running(struct latency *latency, struct process *process,
			  const struct vmtop_record *record);

/*
 * How many of @lost samples of threads, on a CPU or else @is_off_cpu, were those of requests. With
 * no @latency, all count.
 */
uint64_t latency_scale_loss(struct latency *latency, bool is_off_cpu, uint64_t lost);

#endif
