/* SPDX-License-Identifier: GPL-2.0-only */
/* A census as JSON, written and read back. */
#ifndef HEAP_DOCUMENT_H
#define HEAP_DOCUMENT_H

#include "heap/heap.h"

#include <jansson.h>

json_t *heap_to_json(const struct heap *heap);

/* Reads what a comparison needs. "-" is standard input. */
struct heap *heap_read(const char *path, GError **error);

#endif
