/* SPDX-License-Identifier: GPL-2.0-only */
/* Two sets of object addresses, at a bit each for every eight bytes of the heap. */
#ifndef RUNTIME_LUAJIT_HEAP_MARKS_H
#define RUNTIME_LUAJIT_HEAP_MARKS_H

#include "process/memory.h"

enum mark {
	MARK_SEEN,   /* counted, or about to be */
	MARK_LISTED, /* on one of the collector's lists */
	MARKS
};

enum mark_result {
	MARK_NEW,
	MARK_OLD,
	MARK_REFUSED, /* no object can be at that address */
};

struct marks *marks_new(const struct process *process);
void marks_free(struct marks *marks);

enum mark_result marks_set(struct marks *marks, uint64_t address, enum mark mark);
bool marks_has(struct marks *marks, uint64_t address, enum mark mark);

/*
 * Visits, by address, what is listed and not seen, until @visit gives false. What is listed
 * meanwhile may be left to the next sweep. Returns whether there may be more.
 */
bool marks_sweep(struct marks *marks, bool (*visit)(void *client, uint64_t address), void *client);

#endif
