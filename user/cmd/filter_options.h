/* SPDX-License-Identifier: GPL-2.0-only */
/* The options that narrow and regroup a profile. */
#ifndef CMD_FILTER_OPTIONS_H
#define CMD_FILTER_OPTIONS_H

#include "profile/filter.h"

#include <argp.h>

/*
 * Children for a command's argp, whose input is a zeroed struct filter. The first parses --state,
 * --zone, --route, --focus,
 * --only-pid, --from and --to, and includes the second: --group and --path-map.
 */
extern const struct argp filter_argp, grouping_argp;

/* Frees what those parsers put in a filter. */
void filter_options_clear(struct filter *filter);

#endif
