/* SPDX-License-Identifier: GPL-2.0-only */
/* A process's mappings, and the files behind them. */
#ifndef PROCESS_MAPS_H
#define PROCESS_MAPS_H

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define VDSO_PATH "[vdso]"

struct mapping {
	uint64_t start, end, offset;
	uint64_t device, inode; /* inode 0: no file */
	bool readable, writable, executable, shared;
	bool is_moved; /* some of it is a copy of the file's code, to which no uprobe reaches */
	char *path;    /* as the process sees it, "[heap]" or "" */
	/* Of an executable mapping's file, when the maps were read. Both are 0 if not known. */
	uint64_t file_size, modified_ns;
	/* The range that names its file in /proc/PID/map_files: its own, unless it was moved. */
	uint64_t link_start, link_end;
};

/* An array of struct mapping, by address; NULL and errno on failure. */
GArray *maps_read(pid_t pid);

/* Part of maps_read(): makes code that was copied to huge pages a mapping of its file again. */
void maps_restore_moved_code(pid_t pid, GArray *maps);

const struct mapping *maps_find(const GArray *maps, uint64_t address);

/*
 * Both return an O_PATH descriptor for the file that is mapped, for reopen_regular(), or -1. They
 * never give another file that has taken its name. The first can also find a file that has been
 * deleted, and the second serves when the process has ended.
 */
int mapping_locate(pid_t pid, const struct mapping *mapping);
int mapping_locate_in_root(int root, const struct mapping *mapping);

#endif
