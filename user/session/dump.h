/* SPDX-License-Identifier: GPL-2.0-only */
/* What every thread, VM and coroutine of a target is doing at one moment. */
#ifndef SESSION_DUMP_H
#define SESSION_DUMP_H

#include "runtime/inspector.h"
#include "profile/dump.h"
#include "session/oneshot.h"

/* @backend is as for a session. It fails only if one was named and does not work. */
struct dump *dump_take(const struct oneshot *oneshot, const char *backend, GError **error);
void dump_add_coroutines(struct dump *dump);
void dump_free(struct dump *dump);

#endif
