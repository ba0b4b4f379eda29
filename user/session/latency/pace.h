/* SPDX-License-Identifier: GPL-2.0-only */
/* When the rounds of --event latency happen, and how much time each stands for. */
#ifndef SESSION_LATENCY_PACE_H
#define SESSION_LATENCY_PACE_H

#include <stdint.h>

struct latency_pace {
	uint64_t period_ns;
	uint64_t slot_ns, length_ns; /* the start and the length of the next round's slot */
	uint64_t due_ns;	     /* the moment in it */
	uint64_t cost_ns;	     /* the CPU time that a round usually takes */
};

struct latency_slot {
	uint64_t length_ns; /* the time that the round stands for */
	uint64_t gap_ns;    /* time that passed while vmtop was away, which no round stands for */
};

void latency_pace_start(struct latency_pace *pace, uint64_t period_ns, uint64_t now_ns);
struct latency_slot latency_pace_begin(struct latency_pace *pace, uint64_t now_ns,
				       uint64_t deadline_ns);
void latency_pace_end(struct latency_pace *pace, uint64_t cost_ns);

#endif
