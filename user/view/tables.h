/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The tables behind the views, for the screen and the formats to use too. Each comment says what a
 * row's subject is, and lists the keys of the main columns, for table_column(). Unless it says
 * otherwise, the busiest row comes first.
 */
#ifndef VIEW_TABLES_H
#define VIEW_TABLES_H

#include "view/view.h"

/*
 * Subject: the state. Each state that the runtimes have is at depth 0, in the order of enum
 * vmtop_state. With @details, its details and its time in the kernel follow at depth 1.
 * Keys: name, share, value, waiting_share.
 */
struct table *states_table(const struct selection *selection, bool details);

/*
 * Subject: an id in selection->zones. A tree; the tally includes inner zones.
 * Keys: name, total_share, self_share, total, self, waiting_share, states.
 */
struct table *zones_table(const struct selection *selection);

/*
 * Subject: the function, or NO_FUNCTION. The tally counts the function itself, without its callees.
 * Keys: label, self_share, total_share, self, total, children, waiting_share, states.
 */
struct table *functions_table(const struct selection *selection);

/*
 * Subject: the function. Line 0 stands for an unknown line. Lines that only call others are
 * included, with a self of 0. Self takes in the code without source that the line calls: see
 * line_callees.h. "uncertain" is set where most of those samples have one of LABELS_UNCERTAIN.
 * Keys: label, line, self_share, total_share, self, total, uncertain, callee, callees.
 */
struct table *lines_table(const struct selection *selection);

/* The mark of an uncertain line in a source listing, and its explanation. */
#define UNCERTAIN_MARK "~"
#define UNCERTAIN_MEANING "Compiled code placed by order or roughly: it may be a nearby line's"

/* Subject: a function that calls, or is called by, @function. Keys: label, share, value, states. */
struct table *callers_table(const struct selection *selection, uint32_t function);
struct table *callees_table(const struct selection *selection, uint32_t function);

/*
 * Subject: the function. A tree without the calls under @min_percent. The tally includes callees.
 * Keys: label, total_share, self_share, total, self, states.
 */
struct table *tree_table(const struct selection *selection, double min_percent);

/*
 * Subject: the pid. Idle processes have rows too.
 * Keys: pid, command, share, samples, build, container, states.
 */
struct table *processes_table(const struct selection *selection);

/* Subject: the tid, or 0 for samples that have none. Keys: tid, name, share, samples, pid, states. */
struct table *threads_table(const struct selection *selection);

/* Subject: the fiber's name, for profile_fiber_at(). Keys: name, share, value, states. */
struct table *fibers_table(const struct selection *selection);

/* Subject: the route. Keys: name, share, value, states. */
struct table *routes_table(const struct selection *selection);

/* A round number of milliseconds that cuts the selection's time into at most @steps. */
uint32_t timeline_step(const struct selection *selection, unsigned int steps);
/* As timeline_step(), but long enough for each step to hold several samples. */
uint32_t timeline_steady_step(const struct selection *selection, unsigned int steps);

/*
 * Subject: the step's start, a multiple of @step_ms. A row for each step, empty ones too, oldest
 * first.
 * Keys: time, value, a share for each state, and heap (the last size read, of all processes).
 */
struct table *timeline_table(const struct selection *selection, uint32_t step_ms);

/* The index after the last gauge that was read before @end_ms. */
guint gauges_before(const struct profile *profile, uint64_t end_ms);

/* The sum of the selected processes' last heap sizes before @end_ms, or NO_CELL if none has one. */
uint64_t heap_size_before(const struct selection *selection, uint64_t end_ms);

/* The value of the samples whose times were not kept. @all is set to that of all samples. */
uint64_t untimed_value(const struct profile *profile, uint64_t *all);

bool selection_has_zones(const struct selection *selection);

/* Why there are no samples. @filter is as from filter_describe(). The caller frees the text. */
char *selection_why_empty(const struct selection *selection, const char *filter);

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
