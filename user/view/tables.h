/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The tables behind the views, for the screen to draw. Each comment gives the rows' subject and
 * the keys of the main columns, which table_column() finds. Rows come busiest first.
 */
#ifndef VIEW_TABLES_H
#define VIEW_TABLES_H

#include "view/view.h"

/*
 * Subject: the state. All six, in their usual order, at depth 0. With @details, each is followed
 * by its details and its time in the kernel, at depth 1. name, share, value, waiting_share.
 */
struct table *states_table(const struct selection *selection, bool details);

/*
 * Subject: an id in selection->zones. A tree; the tally includes inner zones.
 * name, total_share, self_share, total, self, waiting_share, states.
 */
struct table *zones_table(const struct selection *selection);

/*
 * Subject: the function, or NO_FUNCTION. The tally is of self.
 * label, self_share, total_share, self, total, children, waiting_share, states.
 */
struct table *functions_table(const struct selection *selection);

/*
 * Subject: the function; line 0 is unknown. label, line, self_share, total_share, self, total.
 * Lines that only call others are included, with no self. The flag uncertain is set where most of
 * the samples that end on the line, or in C code that it calls, have one of LABELS_UNCERTAIN.
 */
struct table *lines_table(const struct selection *selection);

/* How such a line is marked in its source, and what people are told of that. */
#define UNCERTAIN_MARK "~"
#define UNCERTAIN_MEANING "Compiled code placed by order or roughly: it may be a nearby line's"

/* Subject: a function that calls, or is called by, @function. label, share, value, states. */
struct table *callers_table(const struct selection *selection, uint32_t function);
struct table *callees_table(const struct selection *selection, uint32_t function);

/*
 * Subject: the function. A tree, less the calls under @min_percent; the tally is of the total.
 * label, total_share, self_share, total, self, states.
 */
struct table *tree_table(const struct selection *selection, double min_percent);

/* Subject: the pid. Idle processes too. pid, command, share, samples, build, container, states. */
struct table *processes_table(const struct selection *selection);

/* Subject: the route. name, share, value, states. */
struct table *routes_table(const struct selection *selection);

/* A round number of milliseconds that cuts the selection's time into at most @steps. */
uint32_t timeline_step(const struct selection *selection, unsigned int steps);
/* Likewise, but long enough to hold several samples. */
uint32_t timeline_steady_step(const struct selection *selection, unsigned int steps);

/*
 * Subject: the step's start, a multiple of @step_ms. A row for each step, empty ones too, oldest
 * first. time, value, a share for each state, and heap (the last size read, of all processes).
 */
struct table *timeline_table(const struct selection *selection, uint32_t step_ms);

/* The index after the last gauge that was read before @end_ms. */
guint gauges_before(const struct profile *profile, uint64_t end_ms);

/* The sum of the selected processes' last heap sizes before @end_ms, or NO_CELL if none has one. */
uint64_t heap_size_before(const struct selection *selection, uint64_t end_ms);

/* The value of the samples whose times were not kept. @all is set to that of all samples. */
uint64_t untimed_value(const struct profile *profile, uint64_t *all);

bool selection_has_zones(const struct selection *selection);

/* What some processes have in common, for a heading. Start with all zero, and add each. */
struct process_summary {
	const struct profile_process *first;
	unsigned int count;
	bool several_commands, several_builds;
};

void process_summary_add(struct process_summary *summary, const struct profile_process *process);

/*
 * The views flow and times show what a call trace has besides its stacks, from two facts of pid 0:
 *
 * FLOW_TOPIC: { "functions": [[name, file, line]...], "calls": [[function, callee, repeats...]...] }
 * Equal calls, with equal calls inside, are stored once. A callee is an earlier call's index.
 * The last call stands for the whole trace, and its function is -1.
 *
 * TIMES_TOPIC: [{ "file", "name", "count", "inclusive", "exclusive" }...], as the trace's tables
 * have them, in microseconds. A key is absent if its table is.
 */
#define FLOW_TOPIC "flow"
#define TIMES_TOPIC "call_times"

#endif
