/* SPDX-License-Identifier: GPL-2.0-only */
/* A thread's "schedstat" file in /proc, which a poller reads for every thread in every round. */
#ifndef PROCESS_SCHEDSTAT_H
#define PROCESS_SCHEDSTAT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The times move only at a switch or a scheduler tick. */
struct schedstat {
	uint64_t cpu_ns, queued_ns; /* its time on a CPU, and waiting for one */
	uint64_t runs;		    /* its turns on one */
};

/* Reads a file that is open. */
bool schedstat_read(int fd, struct schedstat *totals);

/* With @keeps_open, the file may stay open for as long as it is read again and again. */
bool schedstat_read_thread(pid_t pid, pid_t tid, bool keeps_open, struct schedstat *totals);

#endif
