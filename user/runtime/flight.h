/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The requests that a process has in flight, for --event latency. What counts as a request is up to
 * the runtime and its host. At any moment, one is either on a thread or suspended. Those on a
 * thread are in the ordinary samples, and the suspended ones are found by a round.
 */
#ifndef RUNTIME_FLIGHT_H
#define RUNTIME_FLIGHT_H

#include "runtime/runtime.h"

/* One look at the suspended requests of a process. */
struct flight_round {
	unsigned int limit; /* about this many stacks are read at most, chosen at random */
	struct sample *sample;
	/* Takes @sample, which stands for so many requests. It may change only value and objects. */
	void (*visit)(void *client, double requests);
	void *client;

	/* The round adds to these. */
	double unread; /* requests that were waiting, and moved on before their stacks were read */
	const char *gap; /* a note on requests that may be missing and cannot be counted */
};

#define FLIGHT_UNKNOWN (-1.0)

struct flight_reader {
	/* Does the slow work that the first round would otherwise begin with. */
	void (*prepare)(struct process *process);
	void (*look)(struct process *process, struct flight_round *round);

	/*
	 * In place of runtime_name(), for the record of a thread. Returns how many requests the
	 * sample stands for, which is 0 if the thread was serving none; or FLIGHT_UNKNOWN.
	 */
	double (*name_running)(struct process *process, const struct vmtop_record *record,
			       struct sample *sample);

	/*
	 * A number that changes whenever the event loop of the process's first thread serves something
	 * else, and perhaps more often; or 0 if there is none.
	 */
	uint64_t (*turn)(struct process *process);
};

#endif
