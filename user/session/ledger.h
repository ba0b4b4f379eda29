/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns readings of the kernel's counters into samples: see sampler/count.h. */
#ifndef SESSION_LEDGER_H
#define SESSION_LEDGER_H

#include "sampler/count.h"
#include "session/feed.h"

struct ledger *ledger_new(GArray *feeds);
void ledger_free(struct ledger *ledger);

/* Feeds what the counter has gained. From here on its stack is @sample's, unless that is NULL. */
void ledger_enter(struct ledger *ledger, const struct count_reading *reading,
		  const struct sample *sample, uint64_t time_ns);

void ledger_forget(struct ledger *ledger, pid_t pid);

#endif
