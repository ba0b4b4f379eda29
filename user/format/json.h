/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports as JSON. */
#ifndef FORMAT_JSON_H
#define FORMAT_JSON_H

#include "report/view.h"

#define JSON_FORMAT_VERSION 1

/* An array with an object for each row. In a tree each has its "depth". */
json_t *json_from_table(const struct table *table);

/* The totals of a selection: its back end, unit, duration, samples and so on. */
json_t *json_from_totals(const struct selection *selection);

/* Adds the report's tables, sentences, notes and own keys. */
void json_add_report(json_t *object, const struct report *report);

/* Writes the document, and takes over the reference to it. */
void json_write(json_t *document, FILE *out);

#endif
