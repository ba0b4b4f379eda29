/* SPDX-License-Identifier: GPL-2.0-only */
/* A process that is being looked at. */
#ifndef PROCESS_PROCESS_H
#define PROCESS_PROCESS_H

#include "process/maps.h"
#include "process/memory.h"
#include "process/procfs.h"

#include <vmtop/config.h>

struct process {
	pid_t pid;
	struct proc_stat stat; /* as of process_refresh() */
	uint64_t born_ns;      /* when it began, or last called exec */
	struct memory memory;
	GArray *maps; /* as of process_read_maps(), or NULL */
	uint64_t maps_ns;
	bool is_closed;		 /* ...which was refused for want of permission */
	struct symbols *symbols; /* see symbols.h */

	/* The rest is set by the runtime that has attached. */
	const struct runtime *runtime;
	void *instance;
	char *build;
	unsigned int vms;
	struct vmtop_config config;
	uint64_t libraries_kb, rivals_due_ns; /* runtime_refresh()'s own */
	bool changed; /* any of those: the back end and the profiles are yet to be told */
};

/* @pid may be any of its threads. */
struct process *process_open(pid_t pid, GError **error);
void process_close(struct process *process);

/* Reads its stat again. False once it has ended, also if another process has its pid by now. */
bool process_refresh(struct process *process);

/* Whether it has given up its memory, which comes some time before it shows as ended. */
bool process_is_ending(const struct process *process);

/* Fails, with the remedy, if its memory may not be read. */
bool process_read_maps(struct process *process, GError **error);

/* The mapping around an address. The maps are read again if it is missing and they are not new. */
const struct mapping *process_mapping(struct process *process, uint64_t address);

/* The CPU time of all its threads; 0 once it is gone. */
uint64_t process_cpu_ns(const struct process *process);

#endif
