/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * DTrace function traces. Each call counts once, on its stack. What stacks cannot hold is in two
 * facts of pid 0:
 *
 * FLOW_TOPIC: { "functions": [[name, file, line]...], "calls": [[function, callee, repeats...]...] }
 * Equal calls, with equal calls inside, are stored once. A callee is an earlier call's index.
 * The last call stands for the whole trace, and its function is -1.
 *
 * TIMES_TOPIC: [{ "file", "name", "count", "inclusive", "exclusive" }...], as the trace's tables
 * have them, in microseconds. A key is absent if its table is.
 */
#ifndef FORMAT_DTRACE_DTRACE_H
#define FORMAT_DTRACE_DTRACE_H

#include "profile/profile.h"

#define FLOW_TOPIC "flow"
#define TIMES_TOPIC "call_times"

/* Follows entries and returns as they stream past. */
struct flow;

struct flow *flow_new(struct profile *profile);
void flow_enter(struct flow *flow, const char *name, const char *file, uint32_t line);
void flow_return(struct flow *flow, const char *name, const char *file, uint32_t line);

/* Leaves FLOW_TOPIC and any notes in the profile, and frees @flow. */
void flow_finish(struct flow *flow);

#endif
