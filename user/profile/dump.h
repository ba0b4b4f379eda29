/* SPDX-License-Identifier: GPL-2.0-only */
/* The result of vmtop dump: what every thread, VM and coroutine was doing at one moment. */
#ifndef PROFILE_DUMP_H
#define PROFILE_DUMP_H

#include "profile/profile.h"

enum dump_activity {
	DUMP_RUNNING, /* on a CPU, or waiting for one */
	DUMP_BLOCKED,
	DUMP_STOPPED, /* by a signal or a debugger */
	DUMP_ENDED,
	DUMP_IDLE, /* a VM that no thread is in */
};

/* A thread in one VM or in none, or a VM with no thread. */
struct dump_stack {
	pid_t tid; /* or 0 */
	const char *thread_name;
	enum dump_activity activity;
	long system_call; /* or -1 */
	uint64_t vm;	  /* or 0 */
	struct labels labels;
	bool has_registers;
	/* If no line is known: 1 + the frame where the compiled code starts. Otherwise 0. */
	uint32_t trace_frame;
};

/* How many of a group's fibers have one name. */
struct dump_name {
	const char *name;
	uint32_t count;
};

/* The coroutines of one kind that have the same stack. */
struct dump_group {
	const char *kind; /* "suspended", "fiber" or "new" */
	uint32_t stack, count;
	uint64_t example; /* the address of one of them */
	GArray *names;	  /* of struct dump_name, the commonest first */
};

struct dump_process {
	struct profile_process about;
	struct process *process; /* opaque here; it lasts only while the target is attached */
	GArray *stacks;		 /* of struct dump_stack: the threads, then the other VMs */
	GArray *groups;		 /* largest first; NULL unless coroutines were looked for */
};

struct dump {
	struct profile *profile; /* holds the stacks and all text */
	GPtrArray *processes;
	GPtrArray *notes;
	const char *backend;
};

#endif
