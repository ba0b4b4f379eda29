/* SPDX-License-Identifier: GPL-2.0-only */
/* Launches luajit with its compiler off, as a compiled trace makes calls that no uprobe sees. */
#ifndef SESSION_JIT_OFF_H
#define SESSION_JIT_OFF_H

#include "profile/sample.h"
#include "session/session.h"

/* Call this once, before the launch. It changes vmtop's environment, and may change the command. */
void jit_off_prepare(struct target_options *target);

/* Whether a call is one that vmtop had the command make, and so must not be counted. */
bool jit_off_claims(const struct sample *call);

/* A sentence on what was done, once that is known to have had an effect; or NULL. */
const char *jit_off_note(void);

#endif
