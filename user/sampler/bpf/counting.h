/* SPDX-License-Identifier: GPL-2.0-only */
/* What the bpf back end does for --event alloc and calls in place of running clocks. */
#ifndef SAMPLER_BPF_COUNTING_H
#define SAMPLER_BPF_COUNTING_H

#include "runtime/site.h"
#include "sampler/sampler.h"

struct bpf_program;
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

/* Call before the program is loaded. */
void uprobes_prepare(struct bpf_program *program);

/* The uprobes of one process. Freeing the set removes them. */
struct uprobes *uprobes_new(const struct bpf_program *program);
void uprobes_free(struct uprobes *uprobes);

/* Places a uprobe on each of @sites that has none yet. */
bool uprobes_add(struct uprobes *uprobes, struct process *process, const GArray *sites,
		 GError **error);

#endif
