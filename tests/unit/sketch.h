/* SPDX-License-Identifier: GPL-2.0-only */
/* Profiles written down in a few words, and tables read back as text. */
#ifndef TESTS_SKETCH_H
#define TESTS_SKETCH_H

#include "view/view.h"

struct sketch {
	uint32_t value;
	char state; /* N, I, C, G, J, h for host, or ? */
	/* Root first, joined by ';'. A frame is FILE:NAME:FIRST_LINE[:LINE], or a builtin's or marker's name. */
	const char *stack;
	const char *zones; /* outermost first, joined by '/' */
	uint32_t ms, pid, tid, objects;
	uint16_t flags;
	uint8_t detail;
	const char *route, *fiber;
	uint32_t request;
};

void sketch_add(struct profile *profile, const struct sketch *sketch);

/* @sketches ends with an empty one. The profile is sampled at 1000 Hz. */
struct profile *sketch_profile(const struct sketch *sketches);

#define SKETCH(...) sketch_profile((const struct sketch[]){ __VA_ARGS__, {} })

/* The cells with these keys: "a 3|.b 1" has two rows, and a dot for each level of depth. */
char *sketch_rows(const struct table *table, const char *keys);

/* What vmtop report would write. A @view that starts with '=' is a mode. NULL on failure. */
char *sketch_report(const struct profile *profile, const struct filter *filter, const char *view,
		    const char *format, struct view_options options);

#define assert_rows(made, keys, expected)                                                          \
	do {                                                                                       \
		g_autoptr(table_t) checked = (made);                                               \
		g_autofree char *rows = sketch_rows(checked, keys);                                \
		ck_assert_str_eq(rows, expected);                                                  \
	} while (0)

#endif
