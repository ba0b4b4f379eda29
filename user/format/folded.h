/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORMAT_FOLDED_H
#define FORMAT_FOLDED_H

#include <glib.h>

/* Appends a frame to a folded stack, changing what the format cannot hold. */
void folded_append(GString *stack, const char *frame);

#endif
