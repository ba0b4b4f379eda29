/* SPDX-License-Identifier: GPL-2.0-only */
/* A process's mappings, and the files behind them. */
#ifndef PROCESS_MAPS_H
#define PROCESS_MAPS_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define VDSO_PATH "[vdso]"

struct mapping {
	uint64_t start, end, offset;
	uint64_t device, inode; /* inode 0: no file */
	bool readable, writable, executable, shared;
	char *path; /* as the process sees it, "[heap]" or "" */
};

/* An array of struct mapping, by address; NULL and errno on failure. */
GArray *maps_read(pid_t pid);

const struct mapping *maps_find(const GArray *maps, uint64_t address);

/*
 * Opens the regular file that is mapped, even if it has been deleted or lies in another mount
 * namespace, and never another file that has taken its name. Returns -1 if it cannot be had.
 */
int mapping_open(pid_t pid, const struct mapping *mapping);

/* Opens a regular file that holds data, by a path that cannot lead out of @root; or gives -1. */
int root_open(int root, const char *path);

#endif
