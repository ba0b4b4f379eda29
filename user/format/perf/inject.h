/* SPDX-License-Identifier: GPL-2.0-only */
/* Rewrites a perf.data so that the stack field of each vmtop:sample is also its call chain. */
#ifndef FORMAT_PERF_INJECT_H
#define FORMAT_PERF_INJECT_H

#include "base/error.h"

#include <stdio.h>

struct injection;

/* Checks the whole file and gathers its frames. Borrows @bytes. */
struct injection *injection_new(const void *bytes, size_t size, GError **error);
void injection_free(struct injection *injection);

size_t injection_samples(const struct injection *injection);

/* The ELF file that names the frames. */
GBytes *injection_symbols(const struct injection *injection);

/* perf will look for that file at @symbols_path. The caller checks @out for errors. */
void injection_write(struct injection *injection, const char *symbols_path, FILE *out);

/* Makes the ELF file. Name i is a function of one byte, at file offset SYMBOLS_FIRST_OFFSET + i. */
#define SYMBOLS_FIRST_OFFSET 4096

GBytes *symbols_to_elf(const GPtrArray *names);

#endif
