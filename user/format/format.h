/* SPDX-License-Identifier: GPL-2.0-only */
/* Profiles as files. */
#ifndef FORMAT_FORMAT_H
#define FORMAT_FORMAT_H

#include "profile/profile.h"

#include <dirent.h>
#include <stdio.h>

#define DEFAULT_RECORDING "vmtop.pb.gz"

/* A file's counts may add up to this much, so that no sum in a view overflows. */
#define PROFILE_MAX_TOTAL (UINT64_C(1) << 62)
#define TOTAL_TOO_LARGE "the counts add up to more than the limit of 2^62"

#define CUT_OFF_NOTE "The file was cut off, or is still being written: its end is missing."

/* Reads any known input, told by its content. "-" is standard input. */
struct profile *profile_read(const char *path, GError **error);

/* Writes the whole profile as a recording. */
bool pprof_write(const struct profile *profile, FILE *out, GError **error);

/*
 * Opens @path ("-" is standard output) for a result, safely even as root in a shared folder.
 * With @keep_old, a file already there is renamed to PATH.old.
 */
FILE *output_open(const char *path, bool keep_old, GError **error);
bool output_close(FILE *out, const char *path, GError **error);

/* Fails if output_open() is sure to, and changes nothing: for use before a long run. */
bool output_check(const char *path, GError **error);

/* Whether @path is standard output, under any name. */
bool output_is_stdout(const char *path);

/* Opens a folder that holds results, with the same care. */
DIR *output_open_folder(const char *path, GError **error);

#endif
