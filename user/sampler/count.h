/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The counters that the BPF program keeps for --event alloc and calls.
 *
 * Taking a stack on every hit of a uprobe would be too slow. Each hit is added to a counter
 * instead, chosen by a hash of what must be exact, such as the function and the zones. A few hits
 * send a sample too. What a counter gains between one sample and its next is charged to the stack
 * of the first, so totals are exact and only their division among callers is an estimate.
 */
#ifndef SAMPLER_COUNT_H
#define SAMPLER_COUNT_H

#include <vmtop/types.h>

#define COUNTERS_MAX (1 << 18)

/* Scratch buffers beyond the one for each CPU, for hits that preempt another hit. */
#define COUNT_SPARE_SCRATCHES 64

/* The hash under which a thread's freed bytes are counted. */
#define COUNT_FREED 0
/* A reading with one of these hashes is of no thread, and says what is wrong with the others. */
#define COUNT_COMPILED 2      /* compiled code may have made calls */
#define COUNT_HIDDEN_CALLER 4 /* some allocations may be the host's */
/* A reading with one of these is of a thread's runs of a perf event: see bpf/event/run.h. */
#define COUNT_RUN 6
#define COUNT_LAST_RUN 8 /* the thread has no more */

/* The value of a VMTOP_PAUSED record is a ticket: a serial number above an enum vmtop_pause. */
#define PAUSE_TICKET(number, reason) ((number) << 8 | (reason))
#define PAUSE_REASON(ticket) ((__u8)(ticket))

struct count_key {
	__u64 hash;
	__u32 pid, tid; /* with the thread in the key, a counter has only one writer */
};

struct counter {
	union {
		struct {
			__u64 value, objects, hits;
			__u64 sampled; /* whether a sample has been sent */
		};
		struct {
			__u64 tails, unsampled; /* as in struct event_run */
			__u64 has_tail;		/* the sample that this reading follows */
			__u64 has_vm;		/* the process, as far as the program knew */
		};
	};
};

/* One follows the data of each sample, with the counter as it was before that hit. */
struct count_reading {
	struct count_key key;
	struct counter counter;
};

#endif
