// SPDX-License-Identifier: GPL-2.0-only
/*
 * The Space-Saving algorithm of Metwally, Agrawal and El Abbadi.
 *
 * When the set is full, a new key evicts the entry with the lowest count and inherits that count.
 * Starting from 1 instead, a key that becomes frequent late would be evicted again by every rare
 * key that follows it. As it is, the counts add up to the length N of the stream, so the lowest is
 * at most N / limit, and every key that has come more often than that is in the set.
 */
#include "runtime/luajit/jit/top_k.h"

static void entry_free(void *entry)
{
	json_decref(((struct top_k_entry *)entry)->facts);
	g_free(entry);
}

GHashTable *top_k_new(void)
{
	return g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, entry_free);
}

/* Between equal counts, an entry that has facts ranks higher. */
static uint64_t rank(const struct top_k_entry *entry)
{
	return 2 * entry->count + !!entry->facts;
}

/* Removes the entry of the lowest rank, and returns its count. */
static uint64_t evict(GHashTable *entries)
{
	struct top_k_entry *lowest = NULL, *entry;
	GHashTableIter each;
	uint64_t count;

	g_hash_table_iter_init(&each, entries);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
		if (!lowest || rank(entry) < rank(lowest))
			lowest = entry;
	count = lowest ? lowest->count : 0;
	g_hash_table_remove(entries, lowest);
	return count;
}

struct top_k_entry *top_k_count(GHashTable *entries, uint64_t key, unsigned int limit)
{
	struct top_k_entry *entry = g_hash_table_lookup(entries, &key);

	if (!entry) {
		entry = g_new0(struct top_k_entry, 1);
		entry->key = key;
		if (g_hash_table_size(entries) >= limit)
			entry->count = evict(entries);
		g_hash_table_add(entries, entry);
	}
	entry->count++;
	return entry;
}
