/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns readings of the kernel's counters into samples: see sampler/count.h. */
#ifndef SESSION_COUNTERS_H
#define SESSION_COUNTERS_H

#include "sampler/count.h"
#include "session/feed.h"

struct counters *counters_new(GArray *feeds);
void counters_free(struct counters *counters);

/* Feeds what the counter has gained. From here on its stack is @sample's, unless that is NULL. */
void counters_enter(struct counters *counters, const struct count_reading *reading,
		    const struct sample *sample, uint64_t time_ns);

void counters_forget(struct counters *counters, pid_t pid);

#endif
