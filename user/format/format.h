/* SPDX-License-Identifier: GPL-2.0-only */
/* Profiles as files. */
#ifndef FORMAT_FORMAT_H
#define FORMAT_FORMAT_H

#include "profile/profile.h"

#include <stdio.h>

#define DEFAULT_RECORDING "vmtop.pb.gz"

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

#endif
