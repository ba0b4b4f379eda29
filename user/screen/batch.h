/* SPDX-License-Identifier: GPL-2.0-only */
/* The screen as plain text, one frame after another. */
#ifndef SCREEN_BATCH_H
#define SCREEN_BATCH_H

#include "screen/watch.h"

/* Prints @count frames, or with 0 until the target ends. A recording has one. */
bool batch_run(struct watch *watch, unsigned long count, GError **error);

#endif
