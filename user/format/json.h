/* SPDX-License-Identifier: GPL-2.0-only */
/* Reports, samples, dumps and heap censuses as JSON. */
#ifndef FORMAT_JSON_H
#define FORMAT_JSON_H

#include "view/view.h"

#define JSON_FORMAT_VERSION 1

/* The totals of a selection: its back end, unit, duration, samples and so on. */
json_t *json_from_totals(const struct selection *selection);

/* The rows of a small table, as an array of objects. */
json_t *json_from_table(const struct table *table);

/* Writes @object with the report's sentences, own keys and tables added, and releases it. */
void json_write_report(json_t *object, const struct report *report, FILE *out);

/* Writes a line of JSON for each tick, and flushes. A failure leaves its cause in errno too. */
bool jsonl_write(const struct profile *profile, FILE *out, GError **error);

/* The names of a zone and of those around it, outermost first. */
json_t *json_from_zones(const struct profile *profile, uint32_t zone);

struct dump;
json_t *dump_to_json(const struct dump *dump);

struct heap;
json_t *heap_to_json(const struct heap *heap);

/* Reads back as much of a census as a comparison needs. "-" is standard input. */
struct heap *heap_read(const char *path, GError **error);

#endif
