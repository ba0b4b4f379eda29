/* SPDX-License-Identifier: GPL-2.0-only */
/* One file /tmp/perf-PID.map. file.c says which files are replaced, and which are left alone. */
#ifndef SESSION_PERF_MAP_FILE_H
#define SESSION_PERF_MAP_FILE_H

#include "base/error.h"

#include <stdint.h>
#include <sys/stat.h>

/* The process that a map is for. */
struct map_subject {
	char *identity;	  /* tells it from every other process; part of the map's first line */
	int64_t began_ns; /* since the epoch */
	uid_t user;	  /* that it runs as */
	uid_t reader;	  /* the same, or root if the kernel hides its memory from that user */
	gid_t group;
};

enum map_claim {
	MAP_REFUSED,
	MAP_TAKEN, /* another vmtop keeps it current */
	MAP_CLAIMED,
	MAP_REMOVED, /* claimed again, as the file that vmtop wrote has gone */
};

struct map_file {
	const struct map_subject *subject;
	char *name;
	char *path;		   /* as the user can reach it */
	struct fs_context *rights; /* the process's, if it is in that one's own /tmp; or NULL */
	int fd;			   /* locks what is at the name, or is -1 */
	struct stat seen;	   /* of that; st_mode is 0 if nothing is there */
	bool is_written;	   /* by this vmtop */
};

/* The file in vmtop's own /tmp. */
struct map_file *map_file_new(const struct map_subject *subject, pid_t pid);

/* The one in the process's /tmp, under the pid that it knows. NULL if it has no /tmp of its own. */
struct map_file *map_file_new_inside(const struct map_subject *subject, pid_t pid, pid_t own_pid);

/* The file itself stays. */
void map_file_free(struct map_file *file);

/*
 * Looks at what is at the name now. It is cheap if that has not changed. If another run of vmtop
 * has left a map of the same process there, its lines are given in @earlier. The error is set for
 * MAP_REFUSED and MAP_TAKEN.
 */
enum map_claim map_file_claim(struct map_file *file, char **earlier, GError **error);

/* Replaces what has been claimed, in one step. Whatever fails, that stays as it was. */
bool map_file_write(struct map_file *file, const GString *lines, GError **error);

#endif
