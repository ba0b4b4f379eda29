// SPDX-License-Identifier: GPL-2.0-only
#include "process/memory.h"

#include <string.h>

#define for_each_part(range, snapshot)                                                             \
	for (const struct vmtop_range *range = NULL;                                               \
	     (range = vmtop_next_range(&(snapshot)->copies, range));)

void memory_gather_each(const struct process *process, const struct iovec *to,
			const struct iovec *from, size_t count)
{
	for (size_t next = 0; next < count; next++) {
		size_t left = count - next;
		ssize_t result = process_gather(process, to + next, left, from + next, left);

		for (size_t size = MAX(result, 0); next < count && size >= to[next].iov_len; next++)
			size -= to[next].iov_len;
		if (next < count)
			memset(to[next].iov_base, 0, to[next].iov_len);
	}
}

void snapshot_begin(struct snapshot *snapshot)
{
	snapshot->copies.data_size = 0;
	snapshot->count = 0;
}

void *snapshot_add(struct snapshot *snapshot, uint64_t address, size_t size)
{
	struct vmtop_record *copies = &snapshot->copies;
	struct vmtop_range *range = (struct vmtop_range *)&copies->data[copies->data_size];

	if (snapshot->count == SNAPSHOT_RANGES_MAX || size > VMTOP_RANGE_MAX ||
	    copies->data_size + sizeof(*range) + VMTOP_PADDED(size) > VMTOP_DATA_MAX ||
	    vmtop_copied(copies, address, size))
		return NULL;
	*range = (struct vmtop_range){ address, size };
	copies->data_size += sizeof(*range) + VMTOP_PADDED(size);
	snapshot->count++;
	return range + 1;
}

/* Keeps the ranges that @filled bytes cover, and returns how many bytes are left for the next. */
static size_t keep_filled(struct snapshot *snapshot, size_t filled)
{
	snapshot->count = 0;
	for_each_part(range, snapshot) {
		if (range->size > filled) {
			snapshot->copies.data_size = (const uint8_t *)range - snapshot->copies.data;
			return 0;
		}
		filled -= range->size;
		snapshot->count++;
	}
	return filled;
}

void snapshot_take(const struct process *process, struct snapshot *snapshots, size_t count)
{
	struct iovec to[SNAPSHOT_RANGES_MAX], from[SNAPSHOT_RANGES_MAX];
	size_t ranges = 0, filled;
	ssize_t result;

	for (size_t i = 0; i < count; i++) {
		for_each_part(range, &snapshots[i]) {
			if (ranges == SNAPSHOT_RANGES_MAX)
				break;
			to[ranges] = (struct iovec){ (void *)(range + 1), range->size };
			from[ranges++] =
				(struct iovec){ GSIZE_TO_POINTER(range->address), range->size };
		}
	}
	result = ranges ? process_gather(process, to, ranges, from, ranges) : 0;
	filled = MAX(result, 0);
	for (size_t i = 0; i < count; i++)
		filled = keep_filled(&snapshots[i], filled);
}
