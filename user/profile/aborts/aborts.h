/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds and adds up the documents of ABORTS_TOPIC, which profile/jit_facts.h describes. */
#ifndef PROFILE_ABORTS_ABORTS_H
#define PROFILE_ABORTS_ABORTS_H

#include "profile/jit_facts.h"

#include <jansson.h>
#include <stdbool.h>

/* The most entries that a process's "aborts" has. Further ones make its counts "at least". */
#define ABORTS_MAX 2048

/* A document that has counted nothing yet. */
json_t *aborts_new(void);

/* Takes an entry that has no "count". It is appended, and aborts_add() joins those that are alike. */
void aborts_count(json_t *document, json_t *abort);
void aborts_count_flush(json_t *document, const char *cause);

/* Notes that counts may be short. The first reason stays. */
void aborts_note_gap(json_t *document, const char *gap);

bool aborts_are_watched(const json_t *document);

/* Whether they are watched, and none can have been missed. */
bool aborts_are_exact(const json_t *document);

/* How many aborts, and how many flushes, a document has counted. It may be NULL. */
uint64_t aborts_total(const json_t *document);
uint64_t aborts_flushes(const json_t *document);

/* The flushes that inspections have found between two documents of JIT_TOPIC, in the VMs of both. */
uint64_t flushes_found_since(const json_t *before, json_t *now);

/* Adds to a document what happened later. Either may have come from a file, and be malformed. */
void aborts_add(json_t *document, const json_t *later);

#endif
