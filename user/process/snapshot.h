/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies ranges of a running process in one system call, so that they are nearly of one moment. */
#ifndef PROCESS_SNAPSHOT_H
#define PROCESS_SNAPSHOT_H

#include "process/memory.h"

#define SNAPSHOT_RANGES_MAX 128

struct snapshot {
	struct vmtop_record copies; /* for MEMORY_LIVE() */
	unsigned int count;
};

void snapshot_begin(struct snapshot *snapshot);

/* Asks for a range, unless it has been asked for or there is no room. */
void snapshot_add(struct snapshot *snapshot, uint64_t address, size_t size);

/*
 * Fills @count snapshots, range by range in the order of asking. A range that cannot be read is
 * dropped, with all that follow it.
 */
void snapshot_take(const struct process *process, struct snapshot *snapshots, size_t count);

#endif
