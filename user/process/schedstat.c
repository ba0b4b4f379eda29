// SPDX-License-Identifier: GPL-2.0-only
/* Opening the file takes several times as long as reading it, so descriptors are kept. */
#include "process/schedstat.h"

#include "process/procfs.h"

#include <stdlib.h>
#include <unistd.h>

/* They take at most one part in this many of the descriptors that vmtop may have. */
#define DESCRIPTOR_SHARE 4

/* The kernel holds a page for each. */
#define KEPT_MAX 8192

/* A file that was not read between two sweeps is closed. */
#define SWEEP_NS NSEC_PER_SEC

struct kept_file {
	int fd;
	pid_t pid;
	bool was_read;
};

static GHashTable *kept_files; /* by tid */
static uint64_t swept_ns;

bool schedstat_read(int fd, struct schedstat *totals)
{
	char text[96] = "", *at;

	if (pread(fd, text, sizeof(text) - 1, 0) <= 0)
		return false;
	totals->cpu_ns = strtoull(text, &at, 10);
	totals->queued_ns = strtoull(at, &at, 10);
	totals->runs = strtoull(at, NULL, 10);
	return true;
}

static void kept_file_free(void *file)
{
	close(((struct kept_file *)file)->fd);
	g_free(file);
}

static gboolean is_unused(void *tid, void *data, void *unused)
{
	struct kept_file *file = data;
	bool was_read = file->was_read;

	file->was_read = false;
	return !was_read;
}

static bool read_kept(pid_t pid, pid_t tid, struct schedstat *totals)
{
	uint64_t now = monotonic_ns();
	struct kept_file *file;

	if (!kept_files)
		kept_files = g_hash_table_new_full(NULL, NULL, NULL, kept_file_free);
	if (now - swept_ns > SWEEP_NS) {
		g_hash_table_foreach_remove(kept_files, is_unused, NULL);
		swept_ns = now;
	}
	file = g_hash_table_lookup(kept_files, GINT_TO_POINTER(tid));
	if (file && file->pid == pid && schedstat_read(file->fd, totals)) {
		file->was_read = true;
		return true;
	}
	/* Its thread has ended, though another may have the id by now. */
	g_hash_table_remove(kept_files, GINT_TO_POINTER(tid));
	return false;
}

static bool has_room(void)
{
	return g_hash_table_size(kept_files) <
	       MIN(sysconf(_SC_OPEN_MAX) / DESCRIPTOR_SHARE, KEPT_MAX);
}

bool schedstat_read_thread(pid_t pid, pid_t tid, bool keeps_open, struct schedstat *totals)
{
	struct kept_file file = { .pid = pid, .was_read = true };
	char path[64];
	bool is_read;

	if (read_kept(pid, tid, totals))
		return true;
	g_snprintf(path, sizeof(path), "task/%d/schedstat", tid);
	file.fd = proc_open(pid, path);
	if (file.fd < 0)
		return false;
	is_read = schedstat_read(file.fd, totals);
	if (is_read && keeps_open && has_room())
		g_hash_table_insert(kept_files, GINT_TO_POINTER(tid),
				    g_memdup2(&file, sizeof(file)));
	else
		close(file.fd);
	return is_read;
}
