/* SPDX-License-Identifier: GPL-2.0-only */
/* Names the Lua functions that another tool's file, such as perf.data, gives only by their lines. */
#ifndef PROFILE_LINE_NAMES_H
#define PROFILE_LINE_NAMES_H

#include "profile/profile.h"

/* Does nothing if @source_dir is NULL. A file that is not found there leaves its functions alone. */
void source_name_lines(struct profile *profile, const char *source_dir);

#endif
