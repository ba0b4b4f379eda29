/* SPDX-License-Identifier: GPL-2.0-only */
/* The profiles that a session is filling, each on its own clock. */
#ifndef SESSION_FEED_H
#define SESSION_FEED_H

#include "process/process.h"
#include "profile/sample.h"

struct feed {
	struct profile *profile;
	uint64_t origin_ns; /* its millisecond 0 */
};

/* All take an array of struct feed. */
void feeds_add_sample(GArray *feeds, const struct sample *sample, uint64_t time_ns);
void feeds_add_gauge(GArray *feeds, pid_t pid, enum gauge_kind kind, uint64_t value);
void feeds_set_process(GArray *feeds, const struct process *process, bool ended);
void feeds_set_jit_facts(GArray *feeds, struct process *process, bool is_last);
void feeds_note(GArray *feeds, const char *sentence);

/* Sets their durations, and adds to their lost samples. */
void feeds_advance(GArray *feeds, uint64_t now_ns, uint64_t lost);

#endif
