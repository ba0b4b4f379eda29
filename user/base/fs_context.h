/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens files as another process would: in its root and folder, and with its rights. */
#ifndef BASE_FS_CONTEXT_H
#define BASE_FS_CONTEXT_H

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

/* It outlasts the process. Returns NULL if the process has gone, or is not ours to look at. */
struct fs_context *fs_context_new(pid_t pid);
void fs_context_free(struct fs_context *fs_context);

/* Whether its user is root. Any other's rights are kept: what it runs later must not add any. */
bool fs_context_is_privileged(const struct fs_context *fs_context);

/* As open_regular(), from this standpoint. */
int fs_context_open(const struct fs_context *fs_context, const char *path);

/*
 * Opens a regular file for reading, as if @root were "/" unless it is AT_FDCWD. Returns a negative
 * errno on failure: -ENOTSUP for a device, a pipe or a file of the kernel's own making.
 */
int open_regular(int root, const char *path);

#endif
