// SPDX-License-Identifier: GPL-2.0-only
#include "process/maps.h"

#include "process/procfs.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DELETED " (deleted)"

static void mapping_clear(void *mapping)
{
	g_free(((struct mapping *)mapping)->path);
}

/* START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static struct mapping parse_mapping(char *at)
{
	struct mapping mapping = { .start = strtoull(at, &at, 16) };
	unsigned int major;

	mapping.end = strtoull(at + 1, &at, 16);
	mapping.readable = at[1] == 'r';
	mapping.writable = at[2] == 'w';
	mapping.executable = at[3] == 'x';
	mapping.shared = at[4] == 's';
	mapping.offset = strtoull(at + 5, &at, 16);
	major = strtoul(at, &at, 16);
	mapping.device = makedev(major, strtoul(at + 1, &at, 16));
	mapping.inode = strtoull(at, &at, 10);
	g_strstrip(at);
	if (g_str_has_suffix(at, DELETED))
		at[strlen(at) - strlen(DELETED)] = '\0';
	mapping.path = g_strdup(at);
	return mapping;
}

GArray *maps_read(pid_t pid)
{
	int fd = proc_open(pid, "maps");
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	char *line = NULL;
	size_t size = 0;
	GArray *maps;

	if (!file)
		return NULL;
	maps = g_array_new(FALSE, FALSE, sizeof(struct mapping));
	g_array_set_clear_func(maps, mapping_clear);
	/* A line is cut short if the process ends during the read. */
	for (ssize_t length;
	     (length = getline(&line, &size, file)) > 0 && line[length - 1] == '\n';) {
		struct mapping mapping = parse_mapping(line);

		g_array_append_val(maps, mapping);
	}
	free(line);
	fclose(file);
	return maps;
}

static int compare_address(const void *key, const void *item)
{
	const struct mapping *mapping = item;
	uint64_t address = *(const uint64_t *)key;

	return address < mapping->start ? -1 : address >= mapping->end;
}

const struct mapping *maps_find(const GArray *maps, uint64_t address)
{
	if (!maps || !maps->len)
		return NULL;
	return bsearch(&address, maps->data, maps->len, sizeof(struct mapping), compare_address);
}

/* The kernel's own files look regular, but reading one may block or take data from its owner. */
static bool holds_data(int place, const struct stat *file)
{
	struct statfs system;

	return S_ISREG(file->st_mode) && !fstatfs(place, &system) &&
	       system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC &&
	       system.f_type != DEBUGFS_MAGIC && system.f_type != TRACEFS_MAGIC;
}

/* Takes an O_PATH descriptor, so that a device or FIFO is never really opened. Inode 0 is any. */
static int open_regular(int place, uint64_t inode)
{
	g_autofree char *again = g_strdup_printf("/proc/self/fd/%d", place);
	struct stat file;
	int fd = -1;

	if (place < 0)
		return -1;
	/* Not the device too: overlayfs and btrfs give stat() another one. */
	if (!fstat(place, &file) && holds_data(place, &file) && (!inode || file.st_ino == inode))
		fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	close(place);
	return fd;
}

static int place_in_root(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };

	return (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
}

int root_open(int root, const char *path)
{
	return root < 0 ? -1 : open_regular(place_in_root(root, path), 0);
}

static G_GNUC_PRINTF(1, 2) int open_place(const char *format, ...)
{
	char path[128];
	va_list arguments;

	va_start(arguments, format);
	g_vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	return open(path, O_PATH | O_CLOEXEC);
}

int mapping_open(pid_t pid, const struct mapping *mapping)
{
	int fd, root;

	if (!mapping->inode)
		return -1;
	/* The first way needs privilege; the second serves only the program itself. */
	fd = open_regular(
		open_place("/proc/%d/map_files/%lx-%lx", pid, mapping->start, mapping->end),
		mapping->inode);
	if (fd < 0)
		fd = open_regular(open_place("/proc/%d/exe", pid), mapping->inode);
	root = fd < 0 ? open_place("/proc/%d/root", pid) : -1;
	if (root >= 0) {
		fd = open_regular(place_in_root(root, mapping->path), mapping->inode);
		close(root);
	}
	return fd;
}
