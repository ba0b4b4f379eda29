/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens perf events on every CPU, and reads all of their ring buffers in order of time. */
#ifndef SAMPLER_KMOD_RINGS_H
#define SAMPLER_KMOD_RINGS_H

#include <glib-unix.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

struct rings_reader {
	/* Gives a record's time. Within one ring the times must not decrease. */
	uint64_t (*time_of)(const struct perf_event_header *record);
	/* The record is valid until the call returns. */
	void (*take)(void *client, const struct perf_event_header *record);
	/* Called from the main loop when the kernel asks for a ring to be read. */
	GUnixFDSourceFunc wake;
	void *client;
};

struct rings *rings_new(const struct rings_reader *reader);
void rings_free(struct rings *rings);

/* Opens and starts an event. @size is that of each ring: a power of two. Fails with errno. */
bool rings_add(struct rings *rings, struct perf_event_attr attr, size_t size);

/* Hands over the records up to @until_ns, of all the events, oldest first. */
void rings_drain(struct rings *rings, uint64_t until_ns);

/* How many records found their ring full. Only events with PERF_FORMAT_LOST count them. */
uint64_t rings_lost(const struct rings *rings);

#endif
