/* SPDX-License-Identifier: GPL-2.0-only */
/* Small facts from /proc and /sys. */
#ifndef PROCESS_PROCFS_H
#define PROCESS_PROCFS_H

#include "base/clock.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define COMMAND_SIZE 16

struct proc_stat {
	char command[COMMAND_SIZE];
	char state;
	bool is_kernel;
	pid_t parent;
	unsigned int threads;
	uint64_t start_ticks; /* since boot: with the pid, a process's identity */
	uint64_t stack_top;
};

/* Opens /proc/PID/@file for reading. */
int proc_open(pid_t pid, const char *file);

/* An O_PATH descriptor for what the link /proc/PID/@file leads to, or -1. */
int proc_locate(pid_t pid, const char *file);

/* Reads the start of /proc/PID/@file as a string. Fails with errno. */
bool proc_read(pid_t pid, const char *file, char *text, size_t size);

/* The same for /proc/PID/task/TID/@file. */
bool proc_read_thread(pid_t pid, pid_t tid, const char *file, char *text, size_t size);

/* The number after @key in the text of a status file, or 0. */
uint64_t proc_status_number(const char *status, const char *key);

bool proc_stat(pid_t pid, struct proc_stat *stat);
bool proc_thread_stat(pid_t pid, pid_t tid, struct proc_stat *stat);

/* Whether the process is a fork of its parent that has not called exec. It fills in @parent. */
bool proc_is_fork(const struct proc_stat *stat, struct proc_stat *parent);

/* The start is known only in whole clock ticks, so this is up to PROC_TICK_NS too much. */
uint64_t proc_age_ns(const struct proc_stat *stat);

/* USER_HZ is 100 on every architecture that Linux runs on, but for Alpha. */
#define PROC_TICK_NS (10 * NSEC_PER_MSEC)

/* Arrays of pid_t: every process, and the threads of one. */
GArray *proc_processes(void);
GArray *proc_threads(pid_t pid);

/* Enough of a thread's "sched" file for proc_charged_at(). */
#define SCHED_TEXT_SIZE 256

/*
 * When the scheduler last charged a thread for time, by its CPU's own clock: at a switch to it or
 * from it, or at a tick. @sched is the text of its "sched" file. 0 where the kernel does not tell.
 */
uint64_t proc_charged_at(const char *sched);

/* That time, for a thread that is off the CPU. */
uint64_t proc_stopped_at(pid_t pid, pid_t tid);

/* The last pid that was given out. If it has not changed, no process or thread has started. */
pid_t proc_last_pid(void);

/* The inode of one of a process's namespaces, or 0. */
uint64_t proc_namespace(pid_t pid, const char *kind);

/* A short container id, the pid namespace if it is not ours, or "". The caller frees it. */
char *proc_container(pid_t pid);

/* A setting under /proc/sys, or @otherwise if there is none. */
long proc_setting(const char *name, long otherwise);

/* How many times a device has come, gone or changed since boot; 0 if that is not known. */
uint64_t uevent_count(void);

#endif
