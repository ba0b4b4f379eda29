/* SPDX-License-Identifier: GPL-2.0-only */
/* A perf event on every CPU, each with a ring, for reading in order of time. */
#ifndef SAMPLER_KMOD_RINGS_H
#define SAMPLER_KMOD_RINGS_H

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

struct rings_reader {
	/* Each ring's records must be in this order already. */
	uint64_t (*time_of)(const struct perf_event_header *record);
	/* The record is valid until the call returns. */
	void (*take)(void *client, const struct perf_event_header *record);
	/* Called from the main loop when the kernel asks for a ring to be read. */
	GSourceFunc wake;
	void *client;
};

struct rings *rings_new(const struct rings_reader *reader);
void rings_free(struct rings *rings);

/* Opens and starts an event. @size is that of each ring: a power of two. Fails with errno. */
bool rings_add(struct rings *rings, struct perf_event_attr attr, size_t size);

/* Hands over the records up to @until_ns, of all the events, oldest first. */
void rings_drain(struct rings *rings, uint64_t until_ns);

/* How many records have not fitted, of the events that asked for PERF_FORMAT_LOST. */
uint64_t rings_lost(const struct rings *rings);

#endif
