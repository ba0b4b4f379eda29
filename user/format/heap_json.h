/* SPDX-License-Identifier: GPL-2.0-only */
/* A census as JSON, written and read back. */
#ifndef FORMAT_HEAP_JSON_H
#define FORMAT_HEAP_JSON_H

#include "profile/heap.h"

#include <jansson.h>

json_t *heap_to_json(const struct heap *heap);

/* Reads what a comparison needs. "-" is standard input. */
struct heap *heap_read(const char *path, GError **error);

#endif
