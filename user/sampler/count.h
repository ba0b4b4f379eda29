/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Counters that the kernel keeps for --event alloc and calls. Hits that agree in all that must
 * be exact share a counter. A few send a sample too, and what is counted from then up to the
 * counter's next sample is charged to that sample's stack.
 */
#ifndef SAMPLER_COUNT_H
#define SAMPLER_COUNT_H

#include <vmtop/types.h>

#define COUNTERS_MAX (1 << 18)

/* Room for hits that are preempted, beyond one for each CPU. */
#define COUNT_SPARE_SCRATCHES 64

/* The hash under which a thread's freed bytes are counted. */
#define COUNT_FREED 0

struct count_key {
	__u64 hash;
	__u32 pid, tid; /* so a counter has one writer */
};

struct counter {
	__u64 value, objects, hits;
	__u64 sampled; /* whether a sample has been sent */
};

/* One follows the data of each sample, with the counter as it was before that hit. */
struct count_reading {
	struct count_key key;
	struct counter counter;
};

#endif
