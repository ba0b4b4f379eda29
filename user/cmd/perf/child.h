/* SPDX-License-Identifier: GPL-2.0-only */
/* A perf record that vmtop runs, and gives orders to through its --control. */
#ifndef CMD_PERF_CHILD_H
#define CMD_PERF_CHILD_H

#include "session/process_set.h"

struct perf_child {
	struct launch *launch;
	int control_fd; /* takes orders, and gives their answers */
	int message_fd; /* perf's standard error, or -1 once that is closed */
	guint message_source;
	GString *line; /* the unfinished last one */
};

/* Fails unless there is a perf to run. */
bool perf_child_check(GError **error);

/* perf's messages go to standard error from the main loop, but for those that our orders cause. */
struct perf_child *perf_child_start(char **line, GError **error);

/* Sends "enable" or "stop", and does not wait. */
void perf_child_tell(struct perf_child *child, const char *order);

/*
 * Sends an order, and waits until it has been carried out, with no main loop. perf takes its first
 * once it has opened its events. False if it ends instead.
 */
bool perf_child_order(struct perf_child *child, const char *order);

/* Stops it if it still runs, and waits for that. Returns its exit status, and frees @child. */
int perf_child_finish(struct perf_child *child);

#endif
