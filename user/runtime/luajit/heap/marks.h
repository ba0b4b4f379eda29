/* SPDX-License-Identifier: GPL-2.0-only */
/* Two sets of object addresses, kept in vmtop's memory at one bit each for 8 bytes of heap. */
#ifndef RUNTIME_LUAJIT_HEAP_MARKS_H
#define RUNTIME_LUAJIT_HEAP_MARKS_H

#include "process/memory.h"

enum mark {
	MARK_SEEN,   /* counted, or waiting in the tree to be counted */
	MARK_LISTED, /* the head of a collector's list, or a counted object's nextgc */
	MARKS
};

enum mark_result {
	MARK_NEW,
	MARK_OLD,
	MARK_REFUSED, /* the address is misaligned or not mapped */
};

struct marks *marks_new(const struct process *process);
void marks_free(struct marks *marks);

enum mark_result marks_set(struct marks *marks, uint64_t address, enum mark mark);
bool marks_has(struct marks *marks, uint64_t address, enum mark mark);

/*
 * Calls @visit for each address that is listed but not seen, in ascending order, until it returns
 * false. Addresses that @visit lists may be left for the next sweep. Returns whether another sweep
 * is needed: this one visited something, and was not stopped.
 */
bool marks_sweep(struct marks *marks, bool (*visit)(void *client, uint64_t address), void *client);

#endif
