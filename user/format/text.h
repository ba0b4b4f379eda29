/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports, tables and dumps as text and as CSV. view/view.h says how to add a format. */
#ifndef FORMAT_TEXT_H
#define FORMAT_TEXT_H

#include "view/view.h"

/* Uses colour if @out is a terminal, and line drawing if the locale has it. */
void text_write_table(const struct table *table, FILE *out);

/* The lines of @heading, which may be NULL, then the report's tables, sentences and notes. */
void text_write_report(char **heading, const struct report *report, FILE *out);

/* Breaks the sentence at spaces to fit a terminal. */
void text_write_sentence(const char *sentence, FILE *out);

/* The notes on standard error, for formats that have no place for them. */
void text_warn_notes(const struct report *report);

/* Writes CSV: a header of the columns' keys, then a line for each row. */
void csv_write_table(const struct table *table, FILE *out);

/* Writes the report of mode_view as luajit -jp does. It is not in the registry. */
extern const struct report_format mode_format;

struct dump;
void dump_write_text(const struct dump *dump, FILE *out);

#endif
