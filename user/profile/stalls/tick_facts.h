/* SPDX-License-Identifier: GPL-2.0-only */
/* What stalls are found from: a tick, without the ids that tie it to one profile. */
#ifndef PROFILE_STALLS_TICK_FACTS_H
#define PROFILE_STALLS_TICK_FACTS_H

#include "profile/profile.h"

/* The request that a sample worked for. Either part is 0 if it is not known. */
struct request_key {
	uint32_t id;
	uint32_t route; /* a hash */
};

/* A place in the program, down to the line of each caller. */
struct wait_place {
	uint64_t path;	 /* a hash of it all; 0 if the innermost frames are not known */
	uint32_t callee; /* a hash of the name of the C function that Lua has called */
	uint32_t depth;	 /* how many frames have source */
};

/* What is known of a thread for a span of time, from other evidence than samples. */
enum span_kind {
	NO_SPAN,
	SPAN_AWAKE,   /* it did not idle, whatever gaps its samples have */
	SPAN_HELD_UP, /* it was blocked in the VM, and not idle */
	SPAN_IDLE,    /* it idled at some time, so no stall includes any of this */
};

struct tick_facts {
	int64_t start_us, end_us;
	uint64_t number;
	struct request_key request;
	struct wait_place place; /* only if it is off the CPU or in the kernel */
	uint16_t flags;		 /* enum label_flag */
	bool in_host;
	/* A span is queued as a tick of no length, at its start. */
	enum span_kind span;
	int64_t span_end_us;
};

static inline bool is_blocked(uint16_t flags)
{
	return flags & LABEL_WAITING && !(flags & LABEL_RUNNABLE);
}

/* A file may claim any value, and sums of times must not overflow. */
#define TICK_MAX_US 3.6e9

/* A tick stands for as many periods as its value, ending at its time. */
static inline int64_t tick_start_us(const struct tick *tick, uint64_t period_ns)
{
	double length_us = (double)tick->value * (double)period_ns / 1000;

	return (int64_t)tick_time_us(tick) - (int64_t)MIN(length_us, TICK_MAX_US);
}

struct request_key request_key_of(const struct profile *profile, const struct tick *tick);

/* Whether the two are known to be different requests. */
bool requests_differ(struct request_key a, struct request_key b);

/* Takes the parts of @seen that are known into @known. */
void request_key_update(struct request_key *known, struct request_key seen);

struct wait_place wait_place_of(const struct profile *profile, const struct labels *labels);

#endif
