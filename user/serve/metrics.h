/* SPDX-License-Identifier: GPL-2.0-only */
/* Running totals for Prometheus. One thread may add to them while others read. */
#ifndef SERVE_METRICS_H
#define SERVE_METRICS_H

#include "profile/filter.h"

/* Past these, a label's value is OTHER_ZONE_NAME. */
#define METRICS_MAX_COMMANDS 32
#define METRICS_MAX_NAMES 200 /* zones, and likewise routes, over all commands */

struct metrics;

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/* Adds a profile that takes up where the previous one ended. */
void metrics_add(struct metrics *metrics, const struct selection *selection);

/* Prometheus's text format. The caller frees it. */
char *metrics_text(struct metrics *metrics);

#endif
