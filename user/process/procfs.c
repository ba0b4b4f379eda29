// SPDX-License-Identifier: GPL-2.0-only
#include "process/procfs.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000 /* from include/linux/sched.h */

/* Fields of /proc/PID/stat, counted from 1. */
enum {
	PARENT = 4,
	FLAGS = 9,
	THREADS = 20,
	START = 22,
	STACK_TOP = 28
};

static int open_with(pid_t pid, const char *file, int flags)
{
	char path[128];

	g_snprintf(path, sizeof(path), "/proc/%d/%s", pid, file);
	return open(path, flags | O_CLOEXEC);
}

int proc_open(pid_t pid, const char *file)
{
	return open_with(pid, file, O_RDONLY);
}

int proc_locate(pid_t pid, const char *file)
{
	return open_with(pid, file, O_PATH);
}

static bool read_and_close(int fd, char *text, size_t size)
{
	ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

	if (fd >= 0)
		close(fd);
	text[MAX(length, 0)] = '\0';
	return length > 0;
}

bool proc_read(pid_t pid, const char *file, char *text, size_t size)
{
	return read_and_close(proc_open(pid, file), text, size);
}

bool proc_read_thread(pid_t pid, pid_t tid, const char *file, char *text, size_t size)
{
	char path[64];

	g_snprintf(path, sizeof(path), "task/%d/%s", tid, file);
	return proc_read(pid, path, text, size);
}

uint64_t proc_status_number(const char *status, const char *key)
{
	size_t length = strlen(key);

	for (const char *line = status; (line = strchr(line, '\n'));)
		if (!strncmp(++line, key, length) && line[length] == ':')
			return strtoull(line + length + 1, NULL, 10);
	return 0;
}

static bool parse_stat(char *text, struct proc_stat *stat)
{
	uint64_t fields[STACK_TOP + 1];
	char *name, *at;

	/* The command may itself hold brackets and spaces. */
	name = strchr(text, '(');
	at = strrchr(text, ')');
	if (!name || !at || strlen(at) < 4)
		return false;
	*at = '\0';
	g_strlcpy(stat->command, name + 1, sizeof(stat->command));
	stat->state = at[2];
	at += 3;
	for (int i = PARENT; i <= STACK_TOP; i++)
		fields[i] = strtoull(at, &at, 10);
	stat->parent = (pid_t)fields[PARENT];
	stat->is_kernel = fields[FLAGS] & PF_KTHREAD;
	stat->threads = fields[THREADS];
	stat->start_ticks = fields[START];
	stat->stack_top = fields[STACK_TOP];
	return true;
}

bool proc_stat(pid_t pid, struct proc_stat *stat)
{
	char text[1024];

	return proc_read(pid, "stat", text, sizeof(text)) && parse_stat(text, stat);
}

bool proc_thread_stat(pid_t pid, pid_t tid, struct proc_stat *stat)
{
	char text[1024];

	return proc_read_thread(pid, tid, "stat", text, sizeof(text)) && parse_stat(text, stat);
}

/*
 * The kernel moves both the start and CLOCK_BOOTTIME by the offset of the reader's time namespace.
 * That can put the start before zero, where it wraps around, and so the difference is signed.
 */
/* A fork has its stack at its parent's address. The kernel shows 0 to those who may not look. */
bool proc_is_fork(const struct proc_stat *stat, struct proc_stat *parent)
{
	return stat->stack_top && proc_stat(stat->parent, parent) &&
	       parent->stack_top == stat->stack_top;
}

uint64_t proc_age_ns(const struct proc_stat *stat)
{
	int64_t age = (int64_t)(clock_ns(CLOCK_BOOTTIME) - stat->start_ticks * PROC_TICK_NS);

	return MAX(age, 0);
}

static GArray *numbered_entries(const char *path)
{
	GArray *ids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);

	for (const char *name; folder && (name = g_dir_read_name(folder));) {
		pid_t id = (pid_t)strtol(name, NULL, 10);

		if (id > 0)
			g_array_append_val(ids, id);
	}
	return ids;
}

GArray *proc_processes(void)
{
	return numbered_entries("/proc");
}

GArray *proc_threads(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);

	return numbered_entries(path);
}

/* The line reads "se.exec_start : 1234.567890", which is in milliseconds. */
uint64_t proc_charged_at(const char *sched)
{
	char *at = strstr(sched, "\nse.exec_start ");
	uint64_t milliseconds;

	at = at ? strchr(at, ':') : NULL;
	if (!at)
		return 0;
	milliseconds = strtoull(at + 1, &at, 10);
	return *at == '.' ? milliseconds * NSEC_PER_MSEC + strtoull(at + 1, NULL, 10) : 0;
}

uint64_t proc_stopped_at(pid_t pid, pid_t tid)
{
	char text[SCHED_TEXT_SIZE];

	proc_read_thread(pid, tid, "sched", text, sizeof(text));
	return proc_charged_at(text);
}

pid_t proc_last_pid(void)
{
	char text[128], *last;

	read_and_close(open("/proc/loadavg", O_RDONLY | O_CLOEXEC), text, sizeof(text));
	last = strrchr(text, ' ');
	return last ? (pid_t)strtol(last, NULL, 10) : 0;
}

uint64_t proc_namespace(pid_t pid, const char *kind)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/%s", pid, kind);
	struct stat file;

	return stat(path, &file) ? 0 : file.st_ino;
}

char *proc_container(pid_t pid)
{
	const size_t id_length = 64, shown = 12;
	uint64_t theirs = proc_namespace(pid, "pid");
	const char *id = NULL;
	char groups[4096];

	/* Docker, containerd, CRI-O and Podman all put the id in the control group's path. */
	proc_read(pid, "cgroup", groups, sizeof(groups));
	for (const char *at = groups; *at;) {
		size_t length = strspn(at, "0123456789abcdef");

		if (length == id_length)
			id = at;
		at += length ?: 1;
	}
	if (id)
		return g_strndup(id, shown);
	if (theirs && theirs != proc_namespace(getpid(), "pid"))
		return g_strdup_printf("pid:[%" G_GUINT64_FORMAT "]", theirs);
	return g_strdup("");
}

static long read_number(const char *path, long otherwise)
{
	char text[64];

	if (!read_and_close(open(path, O_RDONLY | O_CLOEXEC), text, sizeof(text)))
		return otherwise;
	return strtol(text, NULL, 10);
}

long proc_setting(const char *name, long otherwise)
{
	g_autofree char *path = g_strconcat("/proc/sys/", name, NULL);

	return read_number(path, otherwise);
}

uint64_t uevent_count(void)
{
	return read_number("/sys/kernel/uevent_seqnum", 0);
}
