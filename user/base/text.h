/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes foreign bytes safe to show. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <stddef.h>

#define TEXT_NAME_MAX 256

/*
 * Returns @text as valid UTF-8 with no control or direction-changing characters, cut at a
 * character boundary to @limit bytes. Escaping for markup, CSV and so on is the format's job.
 */
char *text_clean(const char *text, size_t limit);

#endif
