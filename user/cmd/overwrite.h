/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef CMD_OVERWRITE_H
#define CMD_OVERWRITE_H

#include "base/error.h"

#include <string.h>
#include <sys/stat.h>

/* Fails if writing to @output would destroy @input, which may be NULL. */
static inline bool output_spares(const char *output, const char *input, GError **error)
{
	struct stat written, read;

	if (!input || !strcmp(output, "-") || stat(output, &written) || stat(input, &read) ||
	    !S_ISREG(read.st_mode) || written.st_dev != read.st_dev ||
	    written.st_ino != read.st_ino)
		return true;
	return misuse(error, "-o %s would overwrite the input: choose another name", output);
}

#endif
