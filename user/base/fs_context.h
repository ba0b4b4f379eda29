/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens files as another process would: in its root and folder, and with its rights. */
#ifndef BASE_FS_CONTEXT_H
#define BASE_FS_CONTEXT_H

#include <stdbool.h>
#include <sys/types.h>

/* The context outlasts the process. NULL if that has gone, or may not be looked at. */
struct fs_context *fs_context_new(pid_t pid);
void fs_context_free(struct fs_context *fs_context);

/*
 * Whether its user is root. Only such a context should be replaced by a newer one: any other
 * process could gain rights by running a set-user-ID program.
 */
bool fs_context_is_privileged(const struct fs_context *fs_context);

/* As open_regular() in input_file.h, but as the process would. */
int fs_context_open(const struct fs_context *fs_context, const char *path);

#endif
