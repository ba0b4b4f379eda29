/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes /tmp/perf-PID.map for a target's processes, by which other tools name compiled code. */
#ifndef SESSION_PERF_MAP_PERF_MAP_H
#define SESSION_PERF_MAP_PERF_MAP_H

#include "session/session.h"

struct perf_map_options {
	const struct target_options *target;
	bool is_once;
	double duration; /* in seconds; 0 for no limit */
	bool is_precise; /* as in struct code_request */

	/* Gets a sentence for the user, which is safe to show. */
	void (*tell)(const char *sentence);
};

/*
 * Runs until the target ends, the time is up or a signal comes. Fails if a map could not be left
 * current. @status is the launched command's exit status, if that has ended by itself.
 */
bool perf_map_run(const struct perf_map_options *options, int *status, GError **error);

#endif
