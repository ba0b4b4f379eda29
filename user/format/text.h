/* SPDX-License-Identifier: GPL-2.0-only */
/* Tables as aligned text. */
#ifndef FORMAT_TEXT_H
#define FORMAT_TEXT_H

#include "view/view.h"

/* Uses colour if @out is a terminal, and line drawing if the locale has it. */
void text_write_table(const struct table *table, FILE *out);

/* The report's tables and sentences, then its notes. */
void text_write_parts(const struct report *report, FILE *out);

/* Breaks the sentence at spaces to fit a terminal. */
void text_write_sentence(const char *sentence, FILE *out);

/* The notes on standard error, for formats that have no place for them. */
void text_warn_notes(const struct report *report);

#endif
