// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading through a view: first the copies in a record, then a cache of small blocks.
 *
 * A system call costs far more than the bytes that it copies, and one sample needs much the same
 * blocks as the one before. So the cache lists the blocks that are read from. When a view first
 * finds a block too old, one call reads every listed block again, and that serves all the samples
 * that were taken before the call.
 */
#include "process/memory.h"

#include <string.h>

#define BUCKET_BYTES 128

/* A block is within one page, so it can be read either whole or not at all. */
#define BLOCK_SIZE 1024
#define BLOCKS_MAX 2048
#define LISTED_MAX 64

struct block {
	uint64_t read_ns;
	bool is_listed;
	uint8_t bytes[BLOCK_SIZE];
};

struct block_cache {
	GHashTable *blocks;	     /* by number: the address over BLOCK_SIZE */
	uint64_t listed[LISTED_MAX]; /* the numbers of those used since the last refresh */
	size_t listed_count;
	uint64_t refreshed_ns;
};

static size_t bucket_of(uint64_t address)
{
	return address / BUCKET_BYTES % COPY_INDEX_BUCKETS;
}

static const void *find_indexed(const struct copy_index *index, const struct vmtop_record *record,
				uint64_t address, size_t size)
{
	const struct copy_span *span = &index->spans[bucket_of(address)];

	for (size_t at = span->start; at < span->end;) {
		const struct vmtop_range *range = (const void *)(record->data + at);
		const void *copy = vmtop_range_copy(range, address, size);

		if (copy)
			return copy;
		at += sizeof(*range) + VMTOP_PADDED(range->size);
	}
	return NULL;
}

const struct copy_index *copy_index_fill(struct copy_index *index,
					 const struct vmtop_record *record)
{
	for (const struct vmtop_range *range = NULL; (range = vmtop_next_range(record, range));) {
		size_t offset = (const uint8_t *)range - record->data;

		/*
		 * A recursive function is copied for each frame, and only the first copy is read.
		 */
		if (find_indexed(index, record, range->address, range->size))
			continue;
		for (uint64_t at = 0; at < range->size + BUCKET_BYTES; at += BUCKET_BYTES) {
			struct copy_span *span =
				&index->spans[bucket_of(range->address + MIN(at, range->size))];

			if (!span->end)
				span->start = offset;
			span->end = offset + 1;
		}
	}
	return index;
}

static const void *find_copy(const struct memory_view *view, uint64_t address, size_t size)
{
	if (view->index)
		return find_indexed(view->index, view->copies, address, size);
	return view->copies ? vmtop_copied(view->copies, address, size) : NULL;
}

struct block_cache *block_cache_new(void)
{
	struct block_cache *cache = g_new0(struct block_cache, 1);

	cache->blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return cache;
}

void block_cache_free(struct block_cache *cache)
{
	g_hash_table_unref(cache->blocks);
	g_free(cache);
}

static gboolean was_read_by(void *number, void *block, void *time_ns)
{
	return ((struct block *)block)->read_ns <= *(uint64_t *)time_ns;
}

void block_cache_trim(struct block_cache *cache, uint64_t age_ns)
{
	uint64_t now = monotonic_ns(), limit = age_ns ? now - MIN(now, age_ns) : UINT64_MAX;

	g_hash_table_foreach_remove(cache->blocks, was_read_by, &limit);
}

/*
 * A block that has just been read must count as new enough, even for a view that is in the future.
 */
static uint64_t read_time_ns(const struct memory_view *view)
{
	return MAX(monotonic_ns(), view->moment_ns);
}

/* New bytes for the listed blocks, which the cache has not taken yet. */
struct refresh {
	uint64_t read_ns;
	size_t count, read_count;
	struct block *blocks[LISTED_MAX];
	uint8_t bytes[LISTED_MAX][BLOCK_SIZE];
};

static void read_listed(const struct memory_view *view, struct refresh *refresh)
{
	const struct block_cache *cache = view->process->cache;
	struct iovec local, remote[LISTED_MAX];
	size_t count = 0;
	ssize_t size;

	refresh->read_ns = read_time_ns(view);
	for (size_t i = 0; i < cache->listed_count; i++) {
		uint64_t number = cache->listed[i];
		struct block *block = g_hash_table_lookup(cache->blocks, GSIZE_TO_POINTER(number));

		if (!block)
			continue;
		remote[count] = (struct iovec){ GSIZE_TO_POINTER(number * BLOCK_SIZE), BLOCK_SIZE };
		refresh->blocks[count++] = block;
	}
	local = (struct iovec){ refresh->bytes, count * BLOCK_SIZE };
	size = count ? process_gather(view->process, &local, 1, remote, count) : 0;
	refresh->count = count;
	refresh->read_count = MAX(size, 0) / BLOCK_SIZE;
}

static void take_refresh(struct block_cache *cache, const struct refresh *refresh)
{
	for (size_t i = 0; i < refresh->count; i++)
		refresh->blocks[i]->is_listed = false;
	for (size_t i = 0; i < refresh->read_count; i++) {
		memcpy(refresh->blocks[i]->bytes, refresh->bytes[i], BLOCK_SIZE);
		refresh->blocks[i]->read_ns = refresh->read_ns;
	}
	cache->listed_count = 0;
	cache->refreshed_ns = refresh->read_ns;
}

static void refresh_listed(const struct memory_view *view)
{
	struct refresh refresh;

	read_listed(view, &refresh);
	take_refresh(view->process->cache, &refresh);
}

bool memory_refresh_if_clear(const struct memory_view *view, uint64_t address, uint8_t mask)
{
	bool is_due = view->process->cache->refreshed_ns < view->moment_ns;
	struct refresh refresh;
	uint8_t flags;

	if (is_due)
		read_listed(view, &refresh);
	if (!process_read(view->process, &flags, address, sizeof(flags)) || flags & mask)
		return false;
	if (is_due)
		take_refresh(view->process->cache, &refresh);
	return true;
}

/* Lists a block for the next refresh. Returns whether it is as new as the view. */
static bool use_block(const struct memory_view *view, struct block *block, uint64_t number)
{
	struct block_cache *cache = view->process->cache;

	if (block->read_ns < view->moment_ns && cache->refreshed_ns < view->moment_ns)
		refresh_listed(view);
	if (!block->is_listed && cache->listed_count < LISTED_MAX) {
		cache->listed[cache->listed_count++] = number;
		block->is_listed = true;
	}
	return block->read_ns >= view->moment_ns;
}

static const struct block *find_block(const struct memory_view *view, uint64_t number)
{
	GHashTable *blocks = view->process->cache->blocks;
	struct block *block = g_hash_table_lookup(blocks, GSIZE_TO_POINTER(number));
	struct block fresh;

	if (block && (view->caching == MEMORY_LAST_SEEN || use_block(view, block, number)))
		return block;
	fresh.is_listed = block && block->is_listed;
	fresh.read_ns = read_time_ns(view);
	if (!process_read(view->process, fresh.bytes, number * BLOCK_SIZE, BLOCK_SIZE))
		return block;
	if (!block) {
		if (g_hash_table_size(blocks) >= BLOCKS_MAX)
			g_hash_table_remove_all(blocks);
		block = g_new(struct block, 1);
		g_hash_table_insert(blocks, GSIZE_TO_POINTER(number), block);
	}
	*block = fresh;
	return block;
}

bool memory_read(const struct memory_view *view, void *to, uint64_t address, size_t size)
{
	const void *copy = find_copy(view, address, size);

	if (!vmtop_is_user_address(address))
		return false;
	if (copy) {
		memcpy(to, copy, size);
		return true;
	}
	if (view->caching == MEMORY_UNCACHED || size > VMTOP_PAGE_SIZE)
		return process_read(view->process, to, address, size);
	while (size) {
		const struct block *block = find_block(view, address / BLOCK_SIZE);
		size_t offset = address % BLOCK_SIZE, part = MIN(size, BLOCK_SIZE - offset);

		if (!block)
			return false;
		/* For memcpy() GCC puts in a string instruction, which is slow for a few bytes. */
		to = (uint8_t *)memmove(to, block->bytes + offset, part) + part;
		address += part;
		size -= part;
	}
	return true;
}

uint64_t memory_number(const struct memory_view *view, uint64_t address, size_t size)
{
	uint64_t number = 0;

	return memory_read(view, &number, address, size) ? number : 0;
}
