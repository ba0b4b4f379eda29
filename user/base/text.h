/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes foreign bytes safe to show, and measures and wraps text for a terminal. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include <glib.h>
#include <stdbool.h>

/* In bytes: the limit for names, such as those of functions and commands. */
#define TEXT_NAME_MAX 256

/*
 * Returns @text as valid UTF-8 with no control or direction-changing characters, cut at a
 * character boundary to @limit bytes. Escaping for markup, CSV and so on is the format's job.
 */
char *text_clean(const char *text, size_t limit);

/* As text_clean() with no limit, and frees @text. */
char *text_clean_take(char *text);

/* How many columns of a terminal a character, or clean text, takes. */
int text_char_width(gunichar c);
int text_width(const char *text);

/*
 * Breaks clean @text into lines of at most @width columns, at spaces and newlines. A word that is
 * longer than a line overflows it, unless @split_words. Free the lines with g_strfreev().
 */
char **text_wrap(const char *text, int width, bool split_words);

/* Appends a frame to a folded stack ("a;b;c"), changing what that syntax cannot hold. */
void folded_append(GString *stack, const char *frame);

#endif
