/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of all code that a process has had, by address. ranges.c says how they add up. */
#ifndef SESSION_PERF_MAP_RANGES_H
#define SESSION_PERF_MAP_RANGES_H

#include "session/perf_map/owners.h"

/* No more are kept, whatever a process does. */
#define RANGES_MAX (1 << 20)

struct ranges {
	GArray *all; /* in order, and with no overlaps */
	struct owners *owners;
	uint64_t number; /* of the changes so far */
	bool has_reuse;	 /* an address has had two owners */
	bool is_full;
};

void ranges_init(struct ranges *ranges);
void ranges_clear(struct ranges *ranges);

/* @pieces are in order and do not overlap. */
void ranges_add(struct ranges *ranges, const struct code_piece *pieces, unsigned int count);

/* Marks every range as old. Adding it again, as live code is, takes the mark away. */
void ranges_age(struct ranges *ranges);

/* Makes room by joining old ranges under one name. If that leaves over @most, they go. */
void ranges_blur_old(struct ranges *ranges, unsigned int most);

/* Makes room by keeping only the owners' names, and only those in use. No range stays old. */
void ranges_keep_names(struct ranges *ranges);

/* The lines of a map: "START SIZE NAME", with numbers in hex. */
GString *ranges_format(struct ranges *ranges);

/* Adds the ranges of such lines, up to the first that ranges_format() cannot have made. */
void ranges_parse(struct ranges *ranges, const char *text);

#endif
