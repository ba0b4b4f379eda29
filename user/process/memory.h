/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads another process's memory, without stopping it. */
#ifndef PROCESS_MEMORY_H
#define PROCESS_MEMORY_H

#include "base/clock.h"

#include <glib.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <vmtop/probe.h>

#define MEMORY_USED_MAX 64
#define MEMORY_GRAINS 512

/* The ranges that start at these offsets of a record's data, from @start to before @end. */
struct range_span {
	uint32_t start, end;
};

struct memory {
	pid_t pid;
	/* What memory_read() tries before the process itself. */
	const struct vmtop_record *record;
	GHashTable *blocks;
	uint64_t fresh_ns; /* blocks read before this are read again */
	bool is_held;	   /* ...unless this is set, until the next view */
	bool uncached;
	/* The blocks that have been read from since they were last fetched together. */
	uint64_t used[MEMORY_USED_MAX], used_count, refreshed_ns;
	/* An index, by a hash of the address, of the record last given to memory_view(). */
	const struct vmtop_record *viewed;
	struct range_span spans[MEMORY_GRAINS];
};

void memory_init(struct memory *memory, pid_t pid);
void memory_clear(struct memory *memory);

/* The one system call. Fills @to from each range in turn; returns the bytes read, or -1 and errno. */
ssize_t memory_gather(const struct memory *memory, const struct iovec *to, size_t to_count,
		      const struct iovec *ranges, size_t count);

/* Reads the process as it is now. */
bool memory_read_live(const struct memory *memory, void *to, uint64_t address, size_t size);

/*
 * Sets the moment that memory_read() is to show: that of a record, whose copies come first, or
 * for NULL the present.
 */
void memory_view(struct memory *memory, const struct vmtop_record *record);

/*
 * Reads through a cache of small blocks, none older than the view. Memory that has gone, as
 * with a process that has ended, is given as it was last seen.
 */
bool memory_read(struct memory *memory, void *to, uint64_t address, size_t size);

/* A number of up to 8 bytes, or 0. */
uint64_t memory_number(struct memory *memory, uint64_t address, size_t size);

/* Drops blocks that have not been used lately. */
void memory_trim(struct memory *memory);

/* The probe's primitive: in user space its reader is a struct memory. */
static inline bool vmtop_read(void *reader, void *to, __u64 address, __u32 size)
{
	return memory_read(reader, to, address, size);
}

#endif
