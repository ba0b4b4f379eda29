/* SPDX-License-Identifier: GPL-2.0-only */
/* One look at a target, for commands that do not follow it over time. */
#ifndef SESSION_GLANCE_H
#define SESSION_GLANCE_H

#include "session/census.h"

struct glance {
	struct census *census;
	struct launch *launch;
	GPtrArray *attached; /* of struct member, by pid */
	GPtrArray *refused;  /* likewise: each has, or may have, a VM that cannot be read */
};

/*
 * Attaches to the target's processes. A command is launched, given a moment to start, and ended
 * by glance_clear(). Fails as census_take() does, and needs clearing even then.
 */
bool glance_take(struct glance *glance, const struct target_options *target, GError **error);
void glance_clear(struct glance *glance);

typedef struct glance glance_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(glance_t, glance_clear)

/* Sentences, made safe to show, on the processes that were refused. Free with g_strfreev(). */
char **glance_omissions(const struct glance *glance);

#endif
