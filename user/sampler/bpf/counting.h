/* SPDX-License-Identifier: GPL-2.0-only */
/* What the bpf back end does for --event alloc and calls in place of running clocks. */
#ifndef SAMPLER_BPF_COUNTING_H
#define SAMPLER_BPF_COUNTING_H

#include "sampler/sampler.h"

struct sample_bpf;

/* Before the programs are loaded, whatever the unit. */
void counting_prepare(struct sample_bpf *programs, const struct sampler_request *request);

struct counting *counting_new(struct sample_bpf *programs, struct sampler *sampler);
void counting_free(struct counting *counting);

/* Puts probes where the process needs them now. */
bool counting_follow(struct counting *counting, struct process *process, GError **error);
void counting_forget(struct counting *counting, pid_t pid);

/* Removes all probes. What has been counted can still be read. */
void counting_stop(struct counting *counting);

/* The counters as they are now: an array of struct count_reading. */
GArray *counting_read(struct counting *counting);

/* Hits that were counted and can never be named, as no sample of them got through. */
uint64_t counting_unnamed(const struct counting *counting);

#endif
