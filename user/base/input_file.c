// SPDX-License-Identifier: GPL-2.0-only
#include "base/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

int locate_in_root(int root, const char *path, unsigned int resolve)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = resolve | RESOLVE_NO_MAGICLINKS };
	long fd;

	if (root != AT_FDCWD)
		how.resolve |= RESOLVE_IN_ROOT;
	fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
	return fd < 0 ? -errno : (int)fd;
}

/*
 * The kernel's own files look regular, but reading one may block, or take data from the reader
 * that it was meant for, as with /proc/kmsg and trace_pipe. In /proc, "self" would also be vmtop.
 */
static bool holds_data(int located)
{
	struct statfs system;
	struct stat file;

	if (fstat(located, &file) || !S_ISREG(file.st_mode) || fstatfs(located, &system))
		return false;
	switch (system.f_type) {
	case PROC_SUPER_MAGIC:
	case SYSFS_MAGIC:
	case DEBUGFS_MAGIC:
	case TRACEFS_MAGIC:
		return false;
	default:
		return true;
	}
}

int reopen_regular(int located)
{
	/* Unlike the file's name, this link cannot be pointed at another file after the check. */
	g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", located);
	int fd = -ENOTSUP;

	if (located < 0)
		return located;
	if (holds_data(located)) {
		fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
		if (fd < 0)
			fd = -errno;
	}
	close(located);
	return fd;
}
