/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens the files that results are written to. */
#ifndef BASE_OUTPUT_FILE_H
#define BASE_OUTPUT_FILE_H

#include "base/error.h"

#include <dirent.h>
#include <stdio.h>

/*
 * Opens @path ("-" is standard output) for a result, safely even as root in a shared folder.
 * With @keep_old, a file already there is renamed to PATH.old.
 */
FILE *output_open(const char *path, bool keep_old, GError **error);
bool output_close(FILE *out, const char *path, GError **error);

/* Why a write failed, given its errno. */
const char *output_failure(int number);

/* Fails if output_open() is sure to, and changes nothing: for use before a long run. */
bool output_check(const char *path, GError **error);

/* Whether @path is standard output, under any name. */
bool output_is_stdout(const char *path);

/* Opens a folder that holds results, with the same care. */
DIR *output_open_folder(const char *path, GError **error);

#endif
