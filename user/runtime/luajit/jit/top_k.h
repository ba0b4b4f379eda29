/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the most frequent keys of a stream in bounded memory. */
#ifndef RUNTIME_LUAJIT_JIT_TOP_K_H
#define RUNTIME_LUAJIT_JIT_TOP_K_H

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

/* A function or a trace. The fields after the count start as 0, and are the caller's to set. */
struct top_k_entry {
	uint64_t key;
	uint64_t count; /* never less than the times that the key has come, but maybe more */
	json_t *facts;	/* released with the entry; NULL if there is nothing to say */
	uint64_t global, address; /* the VM and the GCproto to inspect next time, or 0 */
};

/* A set of struct top_k_entry, to be looked up by a pointer to a key. */
GHashTable *top_k_new(void);

/* Counts @key once and returns its entry. To stay within @limit entries, it may free another. */
struct top_k_entry *top_k_count(GHashTable *entries, uint64_t key, unsigned int limit);

#endif
