/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Opens files whose names come from a target or a recording.
 *
 * Such a name may lead to a FIFO, which would block, to a device, which an open alone can act on,
 * or out of a container. So a file is first found with O_PATH, which does not open it, and is
 * opened only if it holds ordinary data. Each function returns a descriptor or a negative errno.
 */
#ifndef BASE_INPUT_FILE_H
#define BASE_INPUT_FILE_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * An O_PATH descriptor for @path, resolved as if @root were "/", unless @root is AT_FDCWD.
 * @resolve has any further RESOLVE_* flags of openat2(2).
 */
int locate_in_root(int root, const char *path, unsigned int resolve);

/*
 * Opens for reading the file that the O_PATH descriptor @located refers to, and closes @located.
 * Gives -ENOTSUP unless it is a regular file that the kernel does not make up as it is read.
 * A negative @located is returned as it is.
 */
int reopen_regular(int located);

static inline int open_regular(int root, const char *path)
{
	return reopen_regular(locate_in_root(root, path, 0));
}

/* fs_context.c opens files as another process would: in its root and folder, and with its rights. */

/* The context outlasts the process. NULL if that has gone, or may not be looked at. */
struct fs_context *fs_context_new(pid_t pid);
void fs_context_free(struct fs_context *fs_context);

/*
 * Whether its user is root. Only such a context should be replaced by a newer one: any other
 * process could gain rights by running a set-user-ID program.
 */
bool fs_context_is_privileged(const struct fs_context *fs_context);

/*
 * Calls @work with the process's rights and its root folder, and waits for it. Returns its result,
 * or a negative errno if it could not be called.
 */
typedef int fs_work(int root, void *data);
int fs_context_run(const struct fs_context *fs_context, fs_work *work, void *data);

/* As open_regular(), but as the process would. */
int fs_context_open(const struct fs_context *fs_context, const char *path);

#endif
