/* SPDX-License-Identifier: GPL-2.0-only */
/* What a running session can be asked for that it was not started with. */
#ifndef SESSION_DEMAND_DEMAND_H
#define SESSION_DEMAND_DEMAND_H

#include "session/session.h"

/* The options that the session runs with by now. */
const struct session_options *session_options_of(const struct session *session);

/* Whether a VM is being sampled now. */
bool session_has_vm(const struct session *session);

/*
 * Reads routes from now on, as under --uri, and marks earlier samples as profile/route/unread.h
 * says. Fails, and changes nothing, if no process has routes to read.
 */
bool session_read_routes(struct session *session, GError **error);

/*
 * Starts a second session on the same processes, at @frequency. It samples @latency, or else
 * threads with their waiting time. The first one's samples keep their rate and meaning. @pids is
 * filled for the new session's target, and must outlast it.
 */
struct session *session_start_beside(struct session *session, bool latency, unsigned int frequency,
				     GArray *pids, GError **error);

#endif
