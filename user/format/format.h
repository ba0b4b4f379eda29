/* SPDX-License-Identifier: GPL-2.0-only */
/* Reading a profile from a file of any known format, and writing one as a recording. */
#ifndef FORMAT_FORMAT_H
#define FORMAT_FORMAT_H

#include "profile/profile.h"

#include <stdio.h>

#define DEFAULT_RECORDING "vmtop.pb.gz"

/* A file's counts may add up to this much, so that no sum in a view overflows. */
#define PROFILE_MAX_TOTAL (UINT64_C(1) << 62)
#define TOTAL_TOO_LARGE "the counts add up to more than the limit of 2^62"

#define CUT_OFF_NOTE "The file was cut off, or is still being written: its end is missing."

/* Reads a file in any known format, which its content decides. "-" is standard input. */
struct profile *profile_read(const char *path, GError **error);

/*
 * Reads each of the @paths, of which there is at least one, and merges them. Their routes and
 * the @wanted_routes of a filter, which may be NULL, are made alike by routes_align().
 */
struct profile *profile_read_all(const GPtrArray *paths, GPtrArray *wanted_routes, GError **error);

/* Writes the whole profile as a recording. */
bool pprof_write(const struct profile *profile, FILE *out, GError **error);

/* The same, with as much detail as Pyroscope's default limits allow. Every sample is counted. */
bool pprof_write_for_store(const struct profile *profile, FILE *out, GError **error);

#endif
