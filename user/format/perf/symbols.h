/* SPDX-License-Identifier: GPL-2.0-only */
/* An ELF file with no code, only names: perf takes every name that it shows from such a file. */
#ifndef FORMAT_PERF_SYMBOLS_H
#define FORMAT_PERF_SYMBOLS_H

#include "base/error.h"

/* Name number i is a function of one byte, at this offset in the file plus i. */
#define SYMBOLS_FIRST_OFFSET 4096

GBytes *symbols_to_elf(const GPtrArray *names);

#endif
