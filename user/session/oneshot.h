/* SPDX-License-Identifier: GPL-2.0-only */
/* Attaches to a target once, for the commands that do not sample it: list, dump and heap. */
#ifndef SESSION_ONESHOT_H
#define SESSION_ONESHOT_H

#include "profile/dump.h"
#include "profile/heap/heap.h"
#include "session/process_set.h"

struct oneshot {
	struct process_set *processes;
	GPtrArray *attached; /* of struct member, by pid */
	GPtrArray *refused;  /* likewise: each has, or may have, a VM that cannot be read */
};

/*
 * Attaches to the target's processes. A command is launched, given a moment to start, and ended
 * by oneshot_clear(). Fails as process_set_attach_all() does, and needs clearing even then.
 */
bool oneshot_attach(struct oneshot *oneshot, const struct target_options *target, GError **error);
void oneshot_clear(struct oneshot *oneshot);

typedef struct oneshot oneshot_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(oneshot_t, oneshot_clear)

/* Sentences, made safe to show, on the processes that were refused. Free with g_strfreev(). */
char **oneshot_omissions(const struct oneshot *oneshot);

/* dump.c: takes a dump of live processes. profile/dump.h has the result. */

/* @backend is as for a session. This fails only if a back end was named and does not work. */
struct dump *dump_take(const struct oneshot *oneshot, const char *backend, GError **error);
void dump_add_coroutines(struct dump *dump);
void dump_free(struct dump *dump);

/* heap_peak.c */

#define HEAP_COMMAND_SECONDS 10

/*
 * Lets a launched command run for @seconds, and then takes a census of its heap. With 0 it runs
 * until it falls idle, or for HEAP_COMMAND_SECONDS. If it ends first, or on SIGINT, the result is
 * the census that found the most memory held.
 */
struct heap *heap_of_command(struct oneshot *oneshot, double seconds, GError **error);

#endif
