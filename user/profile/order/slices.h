/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins the frames that a track's consecutive samples have in common into nested slices of time. */
#ifndef PROFILE_ORDER_SLICES_H
#define PROFILE_ORDER_SLICES_H

#include "profile/order/tracks.h"

/* From the outermost in. A sample has a slice for each of these that applies to it. */
enum slice_kind {
	SLICE_FIBER,
	SLICE_ROUTE,
	SLICE_FUNCTION,
	SLICE_GC,
	SLICE_COMPILER,
	SLICE_BLOCKED,
	SLICE_RUNNABLE,
};

#define SLICE_MAX_DEPTH (PROFILE_MAX_FRAMES + 3)

struct slice {
	enum slice_kind kind;
	uint32_t id;	      /* of its fiber, route or function */
	uint32_t caller_line; /* that called its function, or 0 */
	unsigned int depth;
	uint64_t start_us;

	/* These are known only at its end. */
	uint64_t end_us; /* always after its start */
	struct tally tally;
	uint32_t line, zone, route; /* each is 0 unless all its samples have the same */
};

/* Slices begin from the outside in and end from the inside out, in the order of time. */
struct slice_reader {
	void (*begin)(void *data, const struct slice *slice); /* or NULL */
	void (*end)(void *data, const struct slice *slice);
	void *data;
};

void track_slice(const struct tracks *tracks, const struct track *track,
		 const struct slice_reader *reader);

/* A function's label, a fiber's name, a route, or a marker such as "[GC]". */
const char *slice_name(const struct selection *selection, const struct slice *slice);

#endif
