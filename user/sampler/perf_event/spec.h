/* SPDX-License-Identifier: GPL-2.0-only */
/* From the name of one of perf's events to what perf_event_open() needs. */
#ifndef SAMPLER_PERF_EVENT_SPEC_H
#define SAMPLER_PERF_EVENT_SPEC_H

#include "base/error.h"

#include <linux/perf_event.h>

struct event_spec {
	const char *name; /* one spelling for all of its aliases; it is never freed */
	struct perf_event_attr attr;
};

/* spec.c */

/* Fails as a misuse if there is no such event. Only opening it shows if the machine has it. */
bool event_spec_parse(const char *text, struct event_spec *spec, GError **error);

/* Whether it is a timer, whose events are nanoseconds. */
bool event_is_clock(const struct event_spec *spec);

/* Whether the kernel tells of each event, rather than interrupting after a number of them. */
bool event_comes_singly(const struct event_spec *spec);

/* Whether it is an event of the scheduler, of which waking another task would cause more. */
bool event_is_of_scheduler(const struct event_spec *spec);

/* names.c: the events that have the same name and number on every machine. */
bool event_find_generic(const char *name, struct event_spec *spec);

/* tracepoint.c */
bool event_find_tracepoint(const char *system, const char *name, struct event_spec *spec,
			   GError **error);

/* pmu.c: "PMU/TERMS/", where a term is "field=number", "field" or the name of an event. */
bool event_find_in_pmu(const char *pmu, const char *terms, struct event_spec *spec, GError **error);

#endif
