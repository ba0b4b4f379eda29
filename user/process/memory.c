// SPDX-License-Identifier: GPL-2.0-only
#include "process/memory.h"

#include <string.h>

#define GRAIN 128
#define BLOCK_SIZE 1024
#define BLOCKS_MAX 2048
#define BLOCK_LIFE_NS (2 * NSEC_PER_SEC)

struct block {
	uint64_t read_ns;
	bool is_used; /* it is in the memory's list */
	uint8_t bytes[BLOCK_SIZE];
};

void memory_init(struct memory *memory, pid_t pid)
{
	*memory = (struct memory){ .pid = pid };
	memory->blocks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

void memory_clear(struct memory *memory)
{
	g_clear_pointer(&memory->blocks, g_hash_table_unref);
}

bool memory_read_live(const struct memory *memory, void *to, uint64_t address, size_t size)
{
	struct iovec local = { to, size }, remote = { GSIZE_TO_POINTER(address), size };

	return memory_gather(memory, &local, 1, &remote, 1) == (ssize_t)size;
}

static struct range_span *span_of(struct memory *memory, uint64_t address)
{
	return &memory->spans[address / GRAIN % MEMORY_GRAINS];
}

/* A deep stack's record has hundreds of ranges, and naming it takes thousands of reads. */
static const void *find_copy(struct memory *memory, uint64_t address, size_t size)
{
	const struct vmtop_record *record = memory->record;
	const struct range_span *span = span_of(memory, address);

	if (!record)
		return NULL;
	if (record != memory->viewed)
		return vmtop_copied(record, address, size);
	for (size_t at = span->start; at < span->end;) {
		const struct vmtop_range *range = (const void *)(record->data + at);
		const void *copy = vmtop_range_copy(range, address, size);

		if (copy)
			return copy;
		at += sizeof(*range) + VMTOP_PADDED(range->size);
	}
	return NULL;
}

static void index_range(struct memory *memory, const struct vmtop_range *range)
{
	size_t offset = (const uint8_t *)range - memory->viewed->data;

	/* A recursive function is copied once for each frame, and only the first copy is read. */
	if (find_copy(memory, range->address, range->size))
		return;
	for (uint64_t at = 0; at < range->size + GRAIN; at += GRAIN) {
		struct range_span *span = span_of(memory, range->address + MIN(at, range->size));

		if (!span->end)
			span->start = offset;
		span->end = offset + 1;
	}
}

void memory_view(struct memory *memory, const struct vmtop_record *record)
{
	const struct vmtop_range *range = NULL;

	memory->record = memory->viewed = record;
	memory->fresh_ns = record ? record->time_ns : monotonic_ns();
	memory->is_held = false;
	memset(memory->spans, 0, sizeof(memory->spans));
	while (record && (range = vmtop_next_range(record, range)))
		index_range(memory, range);
}

/* Those that the last view needed are likely to be needed again, and one call fetches them all. */
static void refresh_used(struct memory *memory)
{
	struct iovec local[MEMORY_USED_MAX], remote[MEMORY_USED_MAX];
	uint64_t now = MAX(monotonic_ns(), memory->fresh_ns);
	struct block *blocks[MEMORY_USED_MAX];
	size_t count = 0;
	ssize_t size;

	for (size_t i = 0; i < memory->used_count; i++) {
		uint64_t number = memory->used[i];
		struct block *block = g_hash_table_lookup(memory->blocks, GSIZE_TO_POINTER(number));

		if (!block)
			continue;
		block->is_used = false;
		local[count] = (struct iovec){ block->bytes, BLOCK_SIZE };
		remote[count] = (struct iovec){ GSIZE_TO_POINTER(number * BLOCK_SIZE), BLOCK_SIZE };
		blocks[count++] = block;
	}
	size = count ? memory_gather(memory, local, count, remote, count) : 0;
	for (ssize_t i = 0; i < size / BLOCK_SIZE; i++)
		blocks[i]->read_ns = now;
	memory->used_count = 0;
	memory->refreshed_ns = now;
}

/* Lists a block for the next refresh. Returns whether it is as new as the view. */
static bool use_block(struct memory *memory, struct block *block, uint64_t number)
{
	if (block->read_ns < memory->fresh_ns && memory->refreshed_ns < memory->fresh_ns)
		refresh_used(memory);
	if (!block->is_used && memory->used_count < MEMORY_USED_MAX) {
		memory->used[memory->used_count++] = number;
		block->is_used = true;
	}
	return block->read_ns >= memory->fresh_ns;
}

static const struct block *find_block(struct memory *memory, uint64_t number)
{
	struct block *block = g_hash_table_lookup(memory->blocks, GSIZE_TO_POINTER(number));
	struct block fresh;

	if (block && (memory->is_held || use_block(memory, block, number)))
		return block;
	fresh.is_used = block && block->is_used;
	fresh.read_ns = MAX(monotonic_ns(), memory->fresh_ns);
	if (!memory_read_live(memory, fresh.bytes, number * BLOCK_SIZE, BLOCK_SIZE))
		return block;
	if (!block) {
		if (g_hash_table_size(memory->blocks) >= BLOCKS_MAX)
			g_hash_table_remove_all(memory->blocks);
		block = g_new(struct block, 1);
		g_hash_table_insert(memory->blocks, GSIZE_TO_POINTER(number), block);
	}
	*block = fresh;
	return block;
}

bool memory_read(struct memory *memory, void *to, uint64_t address, size_t size)
{
	const void *copy = find_copy(memory, address, size);

	if (address < VMTOP_PAGE_SIZE || address >> 47)
		return false;
	if (copy) {
		memcpy(to, copy, size);
		return true;
	}
	if (memory->uncached || size > VMTOP_PAGE_SIZE)
		return memory_read_live(memory, to, address, size);
	while (size) {
		const struct block *block = find_block(memory, address / BLOCK_SIZE);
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

uint64_t memory_number(struct memory *memory, uint64_t address, size_t size)
{
	return vmtop_read_number(memory, address, size);
}

static gboolean is_older(void *number, void *block, void *limit)
{
	return ((struct block *)block)->read_ns + BLOCK_LIFE_NS < *(uint64_t *)limit;
}

void memory_trim(struct memory *memory)
{
	uint64_t now = monotonic_ns();

	g_hash_table_foreach_remove(memory->blocks, is_older, &now);
}

ssize_t memory_gather(const struct memory *memory, const struct iovec *to, size_t to_count,
		      const struct iovec *ranges, size_t count)
{
	return process_vm_readv(memory->pid, to, to_count, ranges, count, 0);
}
