/* SPDX-License-Identifier: GPL-2.0-only */
/* What the code in a map belongs to. Each owner has a number, and gets its name only at the end. */
#ifndef SESSION_PERF_MAP_OWNERS_H
#define SESSION_PERF_MAP_OWNERS_H

#include "runtime/code.h"

enum {
	NO_OWNER,
	SEVERAL_OWNERS,	  /* one after another */
	FORGOTTEN_OWNERS, /* of flushed code, which has had to make room */
};

struct owners *owners_new(void);
void owners_free(struct owners *owners);

/* How many functions are known. */
unsigned int owners_count(const struct owners *owners);

uint32_t owner_of_piece(struct owners *owners, const struct code_piece *piece);

/* The owner that an earlier map has given this name. */
uint32_t owner_of_name(struct owners *owners, const char *name);

/* If @a and @b are one owner, the number under which more is known of it; or NO_OWNER. */
uint32_t owners_unite(const struct owners *owners, uint32_t a, uint32_t b);

/* A function is named as in the views. Call owners_relabel() first if any has been added. */
void owners_relabel(struct owners *owners);
void owner_append_name(const struct owners *owners, uint32_t owner, GString *text);

#endif
