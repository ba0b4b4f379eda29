/* SPDX-License-Identifier: GPL-2.0-only */
/* Rewrites a perf.data so that the call chains of its samples have Lua frames. */
#ifndef FORMAT_PERF_INJECT_H
#define FORMAT_PERF_INJECT_H

#include "base/error.h"
#include "format/perf/captures.h"

#include <stdio.h>

#define NOT_CAPTURED INCOMPLETE_PREFIX "no stack captured]"

/* Each sample is in one of these. */
struct injection_counts {
	size_t captured;
	size_t from_event; /* it has the stack that vmtop:sample itself gives */
	size_t unknown;	   /* of a process that had a VM: it has the frame NOT_CAPTURED */
	size_t others;	   /* left as they were */
};

static inline size_t injected_samples(const struct injection_counts *counts)
{
	return counts->captured + counts->from_event + counts->unknown;
}

struct injection;

/*
 * Checks the whole file and gathers its frames. Borrows @bytes and @captures. Without @captures, the
 * stacks are vmtop:sample's own, unless the file has had captures before and only needs copying.
 */
struct injection *injection_new(const void *bytes, size_t size, struct captures *captures,
				GError **error);
void injection_free(struct injection *injection);

typedef struct injection injection_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(injection_t, injection_free)

const struct injection_counts *injection_counts(const struct injection *injection);

/* The ELF file that names the frames. It lasts as long as the injection. */
GBytes *injection_symbols(const struct injection *injection);

/*
 * perf will look for that file in its build-id cache, and then at @symbols_path, which may be NULL.
 * @out must be able to seek, and the caller checks it for errors.
 */
void injection_write(struct injection *injection, const char *symbols_path, FILE *out);

#endif
