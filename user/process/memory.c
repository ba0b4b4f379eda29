// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reading through a view: first the copies in a record, then a cache of small blocks.
 *
 * A system call costs far more than the bytes that it copies, and one sample needs much the same
 * blocks as the one before. So the cache lists the blocks that are read from. When a view first
 * finds a block too old, one call reads every listed block again, and that serves all the samples
 * that were taken before the call.
 *
 * A process may spoil its memory while samples still wait to be named from it. So a block has the
 * guard of the last sample that used it, and whoever reads it again then reads that guard too. If
 * the guard is set, the block keeps its old bytes beside the new, for the samples alone.
 */
#include "process/memory.h"

#include <string.h>

#define BUCKET_BYTES 128

/* A block is within one page, so it can be read either whole or not at all. */
#define BLOCK_SIZE 1024
#define BLOCKS_MAX 2048
#define LISTED_MAX 64

/* Bits of a byte of the process. The address is 0 if there is no guard. */
struct guard {
	uint64_t address;
	uint8_t mask;
};

struct block {
	uint64_t read_ns;
	bool is_listed;
	struct guard guard;
	uint8_t *bytes;
	uint8_t *unspoilt; /* the bytes from before the guard was set, or NULL */
};

struct block_cache {
	GHashTable *blocks;	     /* by number: the address over BLOCK_SIZE */
	uint64_t listed[LISTED_MAX]; /* the numbers of those used since the last refresh */
	size_t listed_count;
	uint64_t refreshed_ns;

	struct guard guard; /* for the views of this moment: */
	uint64_t guarded_ns;
	uint64_t clear_ns; /* when that guard was last seen to be clear */
};

/* Blocks are read into these, and then change buffers with them. */
static uint8_t *spares[LISTED_MAX];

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

static void block_free(void *data)
{
	struct block *block = data;

	g_free(block->bytes);
	g_free(block->unspoilt);
	g_free(block);
}

struct block_cache *block_cache_new(void)
{
	struct block_cache *cache = g_new0(struct block_cache, 1);

	cache->blocks = g_hash_table_new_full(NULL, NULL, NULL, block_free);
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

/* A guard that cannot be read has been unmapped, which spoils memory too. */
static bool is_set(const struct process *process, struct guard guard)
{
	uint8_t flags;

	return guard.address &&
	       (!process_read(process, &flags, guard.address, sizeof(flags)) || flags & guard.mask);
}

static uint8_t *spare(size_t index)
{
	if (!spares[index])
		spares[index] = g_malloc(BLOCK_SIZE);
	return spares[index];
}

/* Gives a block the bytes that have been read into a spare buffer. */
static void renew(struct block *block, size_t index, uint64_t read_ns, bool is_spoilt)
{
	uint8_t *old = block->bytes;

	block->bytes = spares[index];
	block->read_ns = read_ns;
	if (is_spoilt && !block->unspoilt)
		block->unspoilt = g_steal_pointer(&old);
	else if (!is_spoilt)
		g_clear_pointer(&block->unspoilt, g_free);
	spares[index] = old;
}

static void refresh_listed(const struct memory_view *view)
{
	struct block_cache *cache = view->process->cache;
	struct iovec local[LISTED_MAX], remote[LISTED_MAX];
	struct block *blocks[LISTED_MAX];
	uint64_t last_guard = 0;
	bool is_spoilt = false;
	size_t count = 0;
	ssize_t size;

	cache->refreshed_ns = read_time_ns(view);
	for (size_t i = 0; i < cache->listed_count; i++) {
		uint64_t number = cache->listed[i];
		struct block *block = g_hash_table_lookup(cache->blocks, GSIZE_TO_POINTER(number));

		if (!block)
			continue;
		block->is_listed = false;
		local[count] = (struct iovec){ spare(count), BLOCK_SIZE };
		remote[count] = (struct iovec){ GSIZE_TO_POINTER(number * BLOCK_SIZE), BLOCK_SIZE };
		blocks[count++] = block;
	}
	cache->listed_count = 0;
	size = count ? process_gather(view->process, local, count, remote, count) : 0;
	for (size_t i = 0; i < MIN(count, (size_t)MAX(size, 0) / BLOCK_SIZE); i++) {
		if (blocks[i]->guard.address != last_guard)
			is_spoilt = is_set(view->process, blocks[i]->guard);
		last_guard = blocks[i]->guard.address;
		renew(blocks[i], i, cache->refreshed_ns, is_spoilt);
	}
}

bool memory_guard(const struct memory_view *view, uint64_t address, uint8_t mask)
{
	struct block_cache *cache = view->process->cache;
	uint64_t now = monotonic_ns();

	if (cache->guard.address != address)
		cache->clear_ns = 0;
	cache->guard = (struct guard){ address, mask };
	cache->guarded_ns = view->moment_ns;
	if (cache->clear_ns > view->moment_ns)
		return true;
	if (is_set(view->process, cache->guard))
		return false;
	cache->clear_ns = now;
	if (cache->refreshed_ns < view->moment_ns)
		refresh_listed(view);
	return true;
}

static bool is_guarded(const struct memory_view *view)
{
	const struct block_cache *cache = view->process->cache;

	return cache->guard.address && cache->guarded_ns == view->moment_ns;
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

/* Reads a block, which is NULL if it is not in the cache yet. If that fails, it stays as it is. */
static struct block *read_block(const struct memory_view *view, struct block *block,
				uint64_t number)
{
	GHashTable *blocks = view->process->cache->blocks;
	uint64_t read_ns = read_time_ns(view);

	if (!process_read(view->process, spare(0), number * BLOCK_SIZE, BLOCK_SIZE))
		return block;
	if (!block) {
		if (g_hash_table_size(blocks) >= BLOCKS_MAX)
			g_hash_table_remove_all(blocks);
		block = g_new0(struct block, 1);
		g_hash_table_insert(blocks, GSIZE_TO_POINTER(number), block);
	}
	renew(block, 0, read_ns, is_set(view->process, block->guard));
	return block;
}

static const uint8_t *find_bytes(const struct memory_view *view, uint64_t number)
{
	const struct block_cache *cache = view->process->cache;
	struct block *block = g_hash_table_lookup(cache->blocks, GSIZE_TO_POINTER(number));

	if (!block || (view->caching != MEMORY_LAST_SEEN && !use_block(view, block, number)))
		block = read_block(view, block, number);
	if (!block || !is_guarded(view))
		return block ? block->bytes : NULL;
	/* The memory has gone to another owner, to whom the old bytes mean nothing. */
	if (block->guard.address != cache->guard.address)
		g_clear_pointer(&block->unspoilt, g_free);
	block->guard = cache->guard;
	return block->unspoilt ?: block->bytes;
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
		const uint8_t *bytes = find_bytes(view, address / BLOCK_SIZE);
		size_t offset = address % BLOCK_SIZE, part = MIN(size, BLOCK_SIZE - offset);

		if (!bytes)
			return false;
		/* For memcpy() GCC puts in a string instruction, which is slow for a few bytes. */
		to = (uint8_t *)memmove(to, bytes + offset, part) + part;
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
