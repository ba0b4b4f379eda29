// SPDX-License-Identifier: GPL-2.0-only
#include "process/process.h"

#define FIRST_STACK_MAX (64 << 20) /* eight times the usual limit */

/*
 * The C library registers each thread's list of robust futexes with the kernel, which tells anyone
 * who may read the process. The list's head is a field of the thread's control block (robust_head
 * in glibc's struct pthread, nptl/descr.h), and that block is at the top of the thread's stack.
 */
GArray *threads_read(const struct process *process, const GArray *known)
{
	GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct thread));
	g_autoptr(GArray) tids = process->source->thread_ids(process);

	for_each_item(pid_t, tid, tids) {
		struct thread thread = { .tid = *tid };

		for (guint j = 0; known && j < known->len; j++)
			if (g_array_index(known, struct thread, j).tid == thread.tid)
				thread = g_array_index(known, struct thread, j);
		if (!thread.stack_top && thread.tid != process->pid)
			thread.stack_top = process->source->robust_list(process, thread.tid);
		g_array_append_val(threads, thread);
	}
	return threads;
}

/* The first thread's stack may have grown since the maps were read, into the gap below it. */
static bool is_on_first_stack(const struct process *process, uint64_t address)
{
	const struct mapping *stack = maps_find(process->maps, process->stat.stack_top);
	bool is_lowest = stack == (const struct mapping *)process->maps->data;

	return stack && address < stack->end && stack->end - address <= FIRST_STACK_MAX &&
	       (is_lowest || address >= stack[-1].end);
}

pid_t threads_stack_owner(struct process *process, const GArray *threads, uint64_t address)
{
	const struct mapping *stack;
	uint64_t nearest;
	pid_t owner = 0;

	if (is_on_first_stack(process, address))
		return process->pid;
	stack = process_mapping(process, address);
	nearest = stack ? stack->end : 0;
	for_each_item(const struct thread, thread, threads) {
		if (thread->stack_top > address && thread->stack_top < nearest) {
			nearest = thread->stack_top;
			owner = thread->tid;
		}
	}
	return owner;
}
