/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a session's stalls as they happen, and the threads that are stuck in one. */
#ifndef SESSION_STALLS_STALLS_H
#define SESSION_STALLS_STALLS_H

#include "session/session.h"

/* A thread is stuck once it has kept its host waiting for this long. */
#define STUCK_SECONDS 1

struct stall_length {
	uint32_t pid;
	double seconds;
};

struct stall_news {
	GArray *ended, *stuck; /* of struct stall_length */
	double shortest;       /* in seconds: a shorter stall may be missed, or be an illusion */
	double resolution;     /* in seconds: how far out either end of a stall may be */
};

/* NULL if the session does not sample the time of threads. Free it before the session. */
struct stall_watch *stall_watch_new(struct session *session);
void stall_watch_free(struct stall_watch *watch);

/*
 * Takes a profile that the session has fed for about a second since the previous one. The news
 * lasts until the next call.
 */
const struct stall_news *stall_watch_update(struct stall_watch *watch,
					    const struct profile *profile);

#endif
