/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Views of a process's memory.
 *
 * The target is never stopped, and a sample is named up to 20 ms after it was taken, so "what is
 * at this address?" has several answers: what the probe copied into the sample's record, what
 * vmtop has read since, and what is there now. A view says which of these a read gives. It never
 * changes once it is made, and whoever reads is handed one, so the result of a read cannot depend
 * on what another caller did before. The macros below make views that last to the end of the block.
 *
 * To read once, with no cache, use process_read().
 */
#ifndef PROCESS_MEMORY_H
#define PROCESS_MEMORY_H

#include "process/process.h"

#include <vmtop/probe.h>

enum memory_caching {
	MEMORY_UNCACHED,
	/*
	 * Uses cached blocks that were read at the view's moment or after it, and reads the others
	 * again. If that fails, as it does once the process has ended, the old block is used.
	 */
	MEMORY_CACHED,
	/* Uses a cached block however old it is. */
	MEMORY_LAST_SEEN,
};

struct memory_view {
	struct process *const process;
	const enum memory_caching caching;
	const uint64_t moment_ns;
	/* Ranges that were copied earlier, which come before the cache and the process; or NULL. */
	const struct vmtop_record *const copies;
	const struct copy_index *const index; /* of those ranges, or NULL */
};

/* Every read goes to the process, unless the record @copies, which may be NULL, has the bytes. */
#define MEMORY_LIVE(process, copies)                                                               \
	(&(struct memory_view){ process, MEMORY_UNCACHED, monotonic_ns(), copies })

/* The memory as it is now or a little later. */
#define MEMORY_NOW(process) (&(struct memory_view){ process, MEMORY_CACHED, monotonic_ns() })

/* As near as can be to the moment of a sample: its record's copies, and nothing older than it. */
#define MEMORY_AT_SAMPLE(process, record)                                                          \
	(&(struct memory_view){ process, MEMORY_CACHED, (record)->time_ns, record,                 \
				copy_index_fill(&(struct copy_index){}, record) })

/* The same as another view, but for its copies, or for its use of the cache. */
#define MEMORY_WITHOUT_COPIES(view)                                                                \
	(&(struct memory_view){ (view)->process, (view)->caching, (view)->moment_ns })
#define MEMORY_WITH_CACHING(view, caching)                                                         \
	(&(struct memory_view){ (view)->process, caching, (view)->moment_ns, (view)->copies,       \
				(view)->index })

/* Reads all of the bytes, or fails. */
bool memory_read(const struct memory_view *view, void *to, uint64_t address, size_t size);

/* Reads a number of up to 8 bytes, or gives 0. */
uint64_t memory_number(const struct memory_view *view, uint64_t address, size_t size);

/*
 * Guards the views of this one's moment with the bits @mask of the byte at @address, which the
 * process sets before it spoils its memory. Once they are set, such views get the blocks that they
 * have used as those last were before, whoever has read them since. Returns whether the bits were
 * still clear at the view's moment, and if so brings the blocks that are in use up to it.
 */
bool memory_guard(const struct memory_view *view, uint64_t address, uint8_t mask);

/* How the probe reads in user space, where its reader is a view. */
static inline bool vmtop_read(void *reader, void *to, __u64 address, __u32 size)
{
	return memory_read(reader, to, address, size);
}

/*
 * The record of a deep stack has hundreds of ranges, and naming it takes thousands of reads, so
 * they are not searched one by one. Addresses are hashed into buckets, and each bucket has the
 * offsets in the record's data between which its ranges begin.
 */
#define COPY_INDEX_BUCKETS 512

struct copy_index {
	struct copy_span {
		uint32_t start, end;
	} spans[COPY_INDEX_BUCKETS];
};

/* Fills in an index that is all zero, and returns it. */
const struct copy_index *copy_index_fill(struct copy_index *index,
					 const struct vmtop_record *record);

/* The blocks that a process's cached views share. */
struct block_cache *block_cache_new(void);
void block_cache_free(struct block_cache *cache);

/* Drops the blocks that have not been read for @age_ns, which for 0 is all of them. */
void block_cache_trim(struct block_cache *cache, uint64_t age_ns);

#define WINDOW_PEEK_MAX (12 << 10)

/* A window is a cache of its own, for going through much of a process's memory. g_free() it. */
struct window *window_new(const struct process *process);

/* Up to WINDOW_PEEK_MAX bytes, valid until the window's next use; or NULL. They may be old. */
const uint8_t *window_peek(struct window *window, uint64_t address, size_t size);

/* A number of up to 8 bytes, or 0. */
uint64_t window_number(struct window *window, uint64_t address, size_t size);

/* Makes the next use of these bytes read them from the process again. */
void window_forget(struct window *window, uint64_t address, size_t size);

/* As process_gather() with pairs of equal size, but a range that cannot be read is zeroed. */
void memory_gather_each(const struct process *process, const struct iovec *to,
			const struct iovec *from, size_t count);

#define SNAPSHOT_RANGES_MAX 128

/* Copies ranges of a running process in one system call, so that they are nearly of one moment. */
struct snapshot {
	struct vmtop_record copies; /* for MEMORY_LIVE() */
	unsigned int count;
};

void snapshot_begin(struct snapshot *snapshot);

/* Asks for a range, and returns its place. NULL if it has been asked for or there is no room. */
void *snapshot_add(struct snapshot *snapshot, uint64_t address, size_t size);

/*
 * Fills @count snapshots, range by range in the order of asking. A range that cannot be read is
 * dropped, with all that follow it.
 */
void snapshot_take(const struct process *process, struct snapshot *snapshots, size_t count);

#endif
