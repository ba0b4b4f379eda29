/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes a dump of live processes. profile/dump.h has the result. */
#ifndef SESSION_DUMP_H
#define SESSION_DUMP_H

#include "runtime/inspector.h"
#include "profile/dump.h"
#include "session/oneshot.h"

/* @backend is as for a session. This fails only if a back end was named and does not work. */
struct dump *dump_take(const struct oneshot *oneshot, const char *backend, GError **error);
void dump_add_coroutines(struct dump *dump);
void dump_free(struct dump *dump);

#endif
