/* SPDX-License-Identifier: GPL-2.0-only */
/* Samples as JSON, one a line. */
#ifndef FORMAT_JSONL_H
#define FORMAT_JSONL_H

#include "profile/profile.h"

#include <stdio.h>

/* Writes a line for each tick, and flushes. Failure sets errno too. */
bool jsonl_write(const struct profile *profile, FILE *out, GError **error);

#endif
