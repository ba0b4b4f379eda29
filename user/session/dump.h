/* SPDX-License-Identifier: GPL-2.0-only */
/* What every thread, VM and coroutine of a target is doing at one moment. */
#ifndef SESSION_DUMP_H
#define SESSION_DUMP_H

#include "runtime/inspector.h"
#include "session/oneshot.h"

#include <stdio.h>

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
	uint32_t
		trace_frame; /* 1 + the frame where its compiled code starts, if no line is known */
};

struct dump_group {
	enum coroutine_kind kind;
	uint32_t stack, count;
	uint64_t example; /* the address of one */
};

struct dump_process {
	struct process *process;
	GArray *threads;    /* of struct thread */
	GPtrArray *records; /* one for each, or NULL while it is awaited */
	GArray *stacks;	    /* one for each thread, in their order, and then those of other VMs */
	GArray *groups;	    /* largest first; NULL unless coroutines were looked for */
};

struct dump {
	struct profile *profile; /* holds the stacks and all text */
	GPtrArray *processes;
	GPtrArray *notes;
	const char *backend;
};

/* @backend is as for a session. It fails only if one was named and does not work. */
struct dump *dump_take(const struct oneshot *oneshot, const char *backend, GError **error);
void dump_add_coroutines(struct dump *dump);
void dump_free(struct dump *dump);

void dump_note(struct dump *dump, const char *format, ...) G_GNUC_PRINTF(2, 3);

json_t *dump_to_json(const struct dump *dump);

/* Prints what dump_to_json() has made. */
void dump_write_text(const json_t *document, FILE *out);

#endif
