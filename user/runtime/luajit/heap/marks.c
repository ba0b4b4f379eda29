// SPDX-License-Identifier: GPL-2.0-only
/*
 * A sparse bitmap. The address space is cut into regions of 256 KiB, and a region gets its bits
 * when an address in it is first used. Regions are found through a hash table, with a direct-mapped
 * cache in front because there is a lookup for every reference in the heap. The words of the two
 * sets lie side by side, so one AND NOT finds the listed and unseen among 64 addresses.
 */
#include "runtime/luajit/heap/heap.h"

#define GRAIN 8UL /* the alignment of objects */
#define WORD_SPAN (64 * GRAIN)
#define REGION_WORDS 512
#define REGION_SPAN (REGION_WORDS * WORD_SPAN)
#define RECENT 16384 /* entries in the cache of regions */

struct region {
	uint64_t number;
	bool unswept; /* a bit has been set since the last sweep */
	uint64_t words[REGION_WORDS][MARKS];
};

struct marks {
	const struct process *process;
	GHashTable *by_number;
	GPtrArray *regions;
	struct {
		uint64_t number;
		struct region *region;
	} recent[RECENT];
};

struct marks *marks_new(const struct process *process)
{
	struct marks *marks = g_new0(struct marks, 1);

	marks->process = process;
	marks->by_number = g_hash_table_new(NULL, NULL);
	marks->regions = g_ptr_array_new_with_free_func(g_free);
	return marks;
}

void marks_free(struct marks *marks)
{
	g_hash_table_unref(marks->by_number);
	g_ptr_array_unref(marks->regions);
	g_free(marks);
}

/* Only mapped memory gets a region, so wild pointers cannot make the bitmap grow. */
static struct region *find_region(struct marks *marks, uint64_t address)
{
	uint64_t number = address / REGION_SPAN;
	struct region *region = marks->recent[number % RECENT].region;
	uint8_t byte;

	if (address % GRAIN || !address)
		return NULL;
	if (G_LIKELY(region && marks->recent[number % RECENT].number == number))
		return region;
	region = g_hash_table_lookup(marks->by_number, GSIZE_TO_POINTER(number));
	if (!region) {
		if (!process_read(marks->process, &byte, address, 1))
			return NULL;
		region = g_new0(struct region, 1);
		region->number = number;
		g_hash_table_insert(marks->by_number, GSIZE_TO_POINTER(number), region);
		g_ptr_array_add(marks->regions, region);
	}
	marks->recent[number % RECENT].number = number;
	marks->recent[number % RECENT].region = region;
	return region;
}

static uint64_t *word_of(struct region *region, uint64_t address, enum mark mark)
{
	return &region->words[address % REGION_SPAN / WORD_SPAN][mark];
}

static uint64_t bit_of(uint64_t address)
{
	return 1ULL << (address % WORD_SPAN / GRAIN);
}

enum mark_result marks_set(struct marks *marks, uint64_t address, enum mark mark)
{
	struct region *region = find_region(marks, address);

	if (!region)
		return MARK_REFUSED;
	if (*word_of(region, address, mark) & bit_of(address))
		return MARK_OLD;
	*word_of(region, address, mark) |= bit_of(address);
	region->unswept = true;
	return MARK_NEW;
}

bool marks_has(struct marks *marks, uint64_t address, enum mark mark)
{
	struct region *region = find_region(marks, address);

	return region && *word_of(region, address, mark) & bit_of(address);
}

static int compare_regions(const void *one, const void *other)
{
	const struct region *a = *(struct region *const *)one, *b = *(struct region *const *)other;

	return (a->number > b->number) - (a->number < b->number);
}

bool marks_sweep(struct marks *marks, bool (*visit)(void *client, uint64_t address), void *client)
{
	bool visited = false;

	g_ptr_array_sort(marks->regions, compare_regions);
	for (guint i = 0, count = marks->regions->len; i < count; i++) {
		struct region *region = marks->regions->pdata[i];

		if (!region->unswept)
			continue;
		region->unswept = false;
		for (size_t at = 0; at < REGION_WORDS; at++) {
			const uint64_t *word = region->words[at];
			uint64_t first = region->number * REGION_SPAN + at * WORD_SPAN;
			uint64_t left = word[MARK_LISTED] & ~word[MARK_SEEN];

			while (left) {
				if (!visit(client, first + GRAIN * __builtin_ctzll(left)))
					return false;
				visited = true;
				/* Drop this address, and any that the visit has seen. */
				left &= (left - 1) & ~word[MARK_SEEN];
			}
		}
	}
	return visited;
}
