/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where a function can go back to an earlier line. Outside those places, a sample at an earlier line
 * than the last one is of a new call. They go into the fact "loops", and so into recordings.
 */
#ifndef PROFILE_SOURCE_LOOPS_H
#define PROFILE_SOURCE_LOOPS_H

#include "profile/profile.h"

#define LOOPS_TOPIC "loops"
#define LOOPS_MAX 16

/* Lines that may run in any order: a loop, or else an expression that takes several lines. */
struct line_range {
	uint32_t first, last;
	uint32_t is_loop;
};

/* Those of one function. It has no padding, as landmarks are compared by their bytes. */
struct loops {
	uint32_t is_known, count;
	struct line_range ranges[LOOPS_MAX];
};

/* With no room left, the last range grows to hold the new one. */
void loops_add(struct loops *loops, struct line_range range);

/* Keeps the loops of function @id, which a live sample of process @pid has just added. */
void profile_note_loops(struct profile *profile, uint32_t id, uint32_t pid,
			const struct loops *loops);

/* The result is not is_known for a runtime or a recording that does not tell. */
struct loops profile_loops(const struct profile *profile, uint32_t function);

/* Whether one call can run line @to after line @from. True if that is not known. */
bool loops_allow(const struct loops *loops, uint32_t from, uint32_t to);

/* The innermost loop that holds the line, or NULL. */
const struct line_range *loops_around(const struct loops *loops, uint32_t line);

#endif
