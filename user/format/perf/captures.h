/* SPDX-License-Identifier: GPL-2.0-only */
/* The stacks that vmtop captured beside perf's samples, kept until perf has written its file. */
#ifndef FORMAT_PERF_CAPTURES_H
#define FORMAT_PERF_CAPTURES_H

#include "profile/sample.h"

struct captures;

/* They go into a nameless file in the folder of @path, so only distinct stacks take memory. */
struct captures *captures_new(const char *path);
void captures_free(struct captures *captures);

typedef struct captures captures_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(captures_t, captures_free)

/* @time_ns is of CLOCK_MONOTONIC. Captures may come in any order. */
void captures_add(struct captures *captures, const struct sample *sample, uint64_t time_ns);

/*
 * The profile that holds the stacks. A session that feeds it adds its processes, facts and notes,
 * which then go into the file for vmtop report. Whatever else it is fed is dropped.
 */
struct profile *captures_profile(struct captures *captures);

/* The rest is for the rewriting of the file. */

struct capture {
	uint64_t time;
	uint64_t ip; /* in user space, or 0 */
	uint32_t tid;
	uint32_t bucket;    /* in the profile */
	uint32_t addresses; /* for captures_address_at() */

	/* The sample that join.c has given it to. The time is 0 if there is none. */
	uint32_t sample_event;
	uint64_t sample_time;
};

/* The machine code of one frame, in a list that goes outwards in step with the bucket's stack. */
struct frame_address {
	uint64_t address;   /* or 0 */
	uint32_t parent;    /* entry 0 has no address, and is its own parent */
	uint32_t has_alias; /* as in struct sample_frame */
};

const struct frame_address *captures_address_at(const struct captures *captures, uint32_t id);

/* All of them, by thread and then time. The array lasts until the next call. NULL if there are none. */
struct capture *captures_sorted(struct captures *captures, size_t *count);

#endif
