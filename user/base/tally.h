/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A sum of samples that remembers their states, and the unit that it counts. Profiles add these up
 * and tables draw them, and neither knows of the other.
 */
#ifndef BASE_TALLY_H
#define BASE_TALLY_H

#include <stdbool.h>
#include <stdint.h>
#include <vmtop/state.h>

/* Recordings store these numbers. */
enum unit {
	UNIT_SAMPLES,
	UNIT_BYTES,
	UNIT_CALLS,
	UNIT_EVENTS /* one of perf's, such as page faults */
};

#define UNITS (UNIT_EVENTS + 1)

/* Whether it is counted by probes in the VM's code, rather than by a perf event's interrupts. */
static inline bool unit_is_probed(enum unit unit)
{
	return unit == UNIT_BYTES || unit == UNIT_CALLS;
}

/* Other tools' files carry no state. */
#define STATE_UNKNOWN VMTOP_STATES

struct tally {
	uint64_t value;
	uint64_t objects;
	uint64_t waiting;			    /* the part of value that was off the CPU */
	uint64_t runnable;			    /* the part of waiting that wanted a CPU */
	uint64_t states[STATE_UNKNOWN + 1];	    /* add up to value */
	uint64_t waiting_states[STATE_UNKNOWN + 1]; /* add up to waiting */
};

static inline void tally_merge(struct tally *tally, const struct tally *more)
{
	tally->value += more->value;
	tally->objects += more->objects;
	tally->waiting += more->waiting;
	tally->runnable += more->runnable;
	for (int state = 0; state <= STATE_UNKNOWN; state++) {
		tally->states[state] += more->states[state];
		tally->waiting_states[state] += more->waiting_states[state];
	}
}

/* A tally is drawn in parts: its time on the CPU in each state, then its waiting time. */
#define PART_WAITING (STATE_UNKNOWN + 1)
#define PARTS (PART_WAITING + 1)

static inline uint64_t part_value(const struct tally *tally, unsigned int part)
{
	return part == PART_WAITING ? tally->waiting :
				      tally->states[part] - tally->waiting_states[part];
}

static inline double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

#endif
