/* SPDX-License-Identifier: GPL-2.0-only */
/* What the fuzzers of the file readers share. */
#ifndef TESTS_FUZZ_READING_H
#define TESTS_FUZZ_READING_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/*
 * Gives the bytes to the reader called @name. A profile that results must keep the promises of
 * profile.h, go through every view, and survive being written and read again.
 */
int fuzz_reader(const char *name, const uint8_t *data, size_t size);

#endif
