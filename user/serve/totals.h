/* SPDX-License-Identifier: GPL-2.0-only */
/* A set of Prometheus's series, and their text. metrics.c decides what goes into them. */
#ifndef SERVE_TOTALS_H
#define SERVE_TOTALS_H

#include "base/audience.h"

#include <glib.h>

enum family {
	INFO,
	RESTRICTED,
	CPU,
	ZONE_CPU,
	ROUTE_CPU,
	WAITING,
	REQUEST_TIME,
	ROUTE_REQUEST_TIME,
	ALLOCATED,
	CALLS,
	EVENTS,
	ZONE_EVENTS,
	ROUTE_EVENTS,
	TAKEN_EVENTS,
	INCOMPLETE_EVENTS,
	LOST_EVENTS,
	SAMPLES,
	INCOMPLETE,
	APPROXIMATE,
	LOST,
	PROCESSES,
	HEAP,
	TRACES,
	FLUSHES,
	ABORTS,
	UNWATCHED,
	IN_FLIGHT,
	STALLS,
	STALL_RESOLUTION,
	STUCK,
	STUCK_TIME,
	FAMILIES
};

struct totals {
	struct audience audience;
	unsigned int idle_updates;
	double shortest_stall;		       /* as given to totals_add_stall() */
	GTree *series[FAMILIES];	       /* from the text between the braces to its values */
	GHashTable *commands, *zones, *routes; /* the label text admitted so far */
};

struct totals *totals_new(void);
void totals_free(void *data);

/* Returns @labels with key="value" added. */
char *with_label(const char *labels, const char *key, const char *value);

/* Makes the series if it is new. That of STUCK_TIME keeps the greatest amount, and not the sum. */
void totals_add(struct totals *totals, enum family family, const char *labels, double amount);

/*
 * Counts a stall in the histogram, whose buckets are those that lie above @shortest. One that is too
 * short for any of them, such as 0, only makes the series.
 */
void totals_add_stall(struct totals *totals, const char *labels, double seconds, double shortest);

/* For gauges, which are added up afresh at each update. */
void totals_zero(struct totals *totals, enum family family);
void totals_remove(struct totals *totals, enum family family);

void totals_add_all(struct totals *sum, const struct totals *part);

/* In the text exposition format, version 0.0.4. The caller frees it. */
char *totals_text(const struct totals *totals);

#endif
