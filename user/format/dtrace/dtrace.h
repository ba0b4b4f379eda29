/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads DTrace function traces. Each call counts once, on its stack. The order of the calls and
 * their times go into the facts FLOW_TOPIC and TIMES_TOPIC, which view/tables.h describes.
 */
#ifndef FORMAT_DTRACE_DTRACE_H
#define FORMAT_DTRACE_DTRACE_H

#include "view/tables.h"

/* Rebuilds the calls from the entries and returns, in the order that they are read. */
struct flow;

struct flow *flow_new(struct profile *profile);
void flow_enter(struct flow *flow, const char *name, const char *file, uint32_t line);
void flow_return(struct flow *flow, const char *name, const char *file, uint32_t line);

/* Leaves FLOW_TOPIC and any notes in the profile, and frees @flow. */
void flow_finish(struct flow *flow);

#endif
