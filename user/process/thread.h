/* SPDX-License-Identifier: GPL-2.0-only */
/* What can be told of a thread from outside, with no right but to read its process's memory. */
#ifndef PROCESS_THREAD_H
#define PROCESS_THREAD_H

#include "process/process.h"

enum thread_activity {
	THREAD_SLEEPING,
	THREAD_WOKEN, /* it may run, but is still where it slept */
	THREAD_PREEMPTED,
	THREAD_RUNNING,
};

struct thread {
	pid_t tid;
	uint64_t stack_top; /* near the C library's thread pointer; 0 for the first thread */

	/* As of thread_observe(). The times move in scheduler ticks. */
	enum thread_activity activity;
	uint64_t cpu_ns, queued_ns;
	uint64_t runs, sleeps, preemptions;
};

/* An array of struct thread, keeping what @known, which may be NULL, has on each. */
GArray *threads_read(const struct process *process, const GArray *known);

/* False once the thread has ended. */
bool thread_observe(const struct process *process, struct thread *thread);

/* Enough of a thread's "sched" file for thread_charged_at(). */
#define SCHED_TEXT_SIZE 256

/*
 * When the scheduler last charged a thread for time, by its CPU's own clock: at a switch to it or
 * from it, or at a tick. 0 where the kernel does not tell.
 */
uint64_t thread_charged_at(const char *sched);

/* That time, for a thread that is off the CPU. */
uint64_t thread_stopped_at(const struct process *process, const struct thread *thread);

/* The thread on whose stack an address lies. Fibers' stacks count as the first thread's. */
pid_t threads_stack_owner(struct process *process, const GArray *threads, uint64_t address);

/* Where a thread's own variables are, as its FS base has it; 0 if its C library hides that. */
uint64_t thread_pointer(struct process *process, pid_t tid);

/* A thread's id as the thread itself knows it, in a pid namespace of its own. */
pid_t thread_own_id(const struct process *process, pid_t tid);

/* Gives the stack and instruction pointers of a sleeping thread, and its system call or -1. */
bool thread_blocked_at(const struct process *process, const struct thread *thread,
		       struct vmtop_registers *registers, long *system_call);

#endif
