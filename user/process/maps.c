// SPDX-License-Identifier: GPL-2.0-only
#include "process/maps.h"

#include "base/clock.h"
#include "base/input_file.h"
#include "process/procfs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define DELETED " (deleted)"

static void mapping_clear(void *mapping)
{
	g_free(((struct mapping *)mapping)->path);
}

/* Parses a line of /proc/PID/maps: START-END rwxp OFFSET MAJOR:MINOR INODE PATH */
static struct mapping parse_mapping(char *at)
{
	struct mapping mapping = { .start = strtoull(at, &at, 16) };
	unsigned int major;

	mapping.end = strtoull(at + 1, &at, 16);
	mapping.link_start = mapping.start;
	mapping.link_end = mapping.end;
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

/*
 * Whether @located is the file that is mapped. Devices are not compared, because overlayfs and
 * btrfs give stat() another one than the maps. AT_STATX_DONT_SYNC keeps a dead file server from
 * blocking.
 */
static bool is_mapped_file(int located, const struct mapping *mapping, struct statx *file)
{
	if (located < 0 || statx(located, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
				 STATX_INO | STATX_SIZE | STATX_MTIME, file))
		return false;
	return file->stx_ino == mapping->inode;
}

static int keep_if_mapped(int located, const struct mapping *mapping)
{
	if (is_mapped_file(located, mapping, &(struct statx){}))
		return located;
	if (located >= 0)
		close(located);
	return -1;
}

int mapping_locate_in_root(int root, const struct mapping *mapping)
{
	return keep_if_mapped(locate_in_root(root, mapping->path, 0), mapping);
}

int mapping_locate(pid_t pid, const struct mapping *mapping)
{
	char link[64];
	int located, root;

	if (!mapping->inode)
		return -1;
	/* The first link needs privilege, and the second serves only for the program itself. */
	g_snprintf(link, sizeof(link), "map_files/%lx-%lx", mapping->link_start, mapping->link_end);
	located = keep_if_mapped(proc_locate(pid, link), mapping);
	if (located < 0)
		located = keep_if_mapped(proc_locate(pid, "exe"), mapping);
	root = located < 0 ? proc_locate(pid, "root") : -1;
	if (root >= 0) {
		located = mapping_locate_in_root(root, mapping);
		close(root);
	}
	return located;
}

/* Notes the size and time of @located, if it is the file that is mapped, and closes it. */
static bool note_file(int located, struct mapping *mapping)
{
	struct statx file;
	bool is_mapped = is_mapped_file(located, mapping, &file);

	if (is_mapped) {
		mapping->file_size = file.stx_size;
		mapping->modified_ns =
			file.stx_mtime.tv_sec * NSEC_PER_SEC + file.stx_mtime.tv_nsec;
	}
	if (located >= 0)
		close(located);
	return is_mapped;
}

/*
 * This is done for every library of every process, and a link in /proc/PID/map_files is slow to
 * look up, so the path is tried first. With RESOLVE_CACHED that cannot wait for any file system.
 */
static void identify_files(pid_t pid, GArray *maps)
{
	int root = proc_locate(pid, "root");

	for_each_item(struct mapping, mapping, maps) {
		if (!mapping->executable || !mapping->inode)
			continue;
		if (!note_file(locate_in_root(root, mapping->path, RESOLVE_CACHED), mapping))
			note_file(mapping_locate(pid, mapping), mapping);
	}
	if (root >= 0)
		close(root);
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
	maps_restore_moved_code(pid, maps);
	identify_files(pid, maps);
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
