/* SPDX-License-Identifier: GPL-2.0-only */
/* Source text for annotation. File names come from a target or a recording, so are hostile. */
#ifndef PROFILE_SOURCE_H
#define PROFILE_SOURCE_H

#include "base/input_file.h"
#include "profile/profile.h"

#include <sys/types.h>

#define SOURCE_MAX_BYTES (16 << 20)

/*
 * Says that @profile is being fed from this machine, so that its pids are real. Call it again as
 * processes appear: it notes their roots and rights, which then outlast them.
 */
void source_follow(const struct profile *profile);
void source_forget(const struct profile *profile);

/*
 * Returns the text of a function's @file with LF line ends and no BOM, for the caller to free.
 * Pass each line through text_clean() before showing it.
 *
 * With @source_dir the file is looked for there, by ever shorter ends of its path. Otherwise a
 * followed profile's file is read inside its process's root, with that process's rights; and a
 * recording's is read where it says, unless vmtop runs as root.
 */
char *source_read(const struct profile *profile, const char *file, const char *source_dir,
		  GError **error);

/*
 * The same, with the root and rights that a live process has now; or NULL. Also gives the time since
 * the epoch at which the file was last written to or put in its place.
 */
char *source_read_as(pid_t pid, const char *file, int64_t *written_ns);

/* The same, with a root and rights that were noted earlier; or NULL. */
char *source_read_in(const struct fs_context *fs_context, const char *file);

#endif
