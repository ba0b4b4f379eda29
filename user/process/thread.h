/* SPDX-License-Identifier: GPL-2.0-only */
/* What can be told of a thread from outside, with no right but to read its process's memory. */
#ifndef PROCESS_THREAD_H
#define PROCESS_THREAD_H

#include "process/process.h"

/* An array of struct thread, keeping what @known, which may be NULL, has on each. */
GArray *threads_read(const struct process *process, const GArray *known);

/* Updates a thread's activity and counters. False once the thread has ended. */
static inline bool thread_observe(const struct process *process, struct thread *thread)
{
	return process->source->observe_thread(process, thread);
}

/* Gives the stack and instruction pointers of a sleeping thread, and its system call or -1. */
static inline bool thread_blocked_at(const struct process *process, const struct thread *thread,
				     struct vmtop_registers *registers, long *system_call)
{
	return process->source->blocked_at(process, thread->tid, registers, system_call);
}

/* The thread on whose stack an address lies. Fibers' stacks count as the first thread's. */
pid_t threads_stack_owner(struct process *process, const GArray *threads, uint64_t address);

/* The address that a thread's own variables are found from; 0 if its C library hides that. */
uint64_t thread_pointer(const struct process *process, pid_t tid);

#endif
