// SPDX-License-Identifier: GPL-2.0-only
#include "process/process.h"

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

pid_t threads_stack_owner(struct process *process, const GArray *threads, uint64_t address)
{
	const struct mapping *stack = threads->len > 1 ? process_mapping(process, address) : NULL;
	uint64_t nearest = stack ? stack->end : 0;
	pid_t owner = process->pid;

	for_each_item(const struct thread, thread, threads) {
		if (thread->stack_top > address && thread->stack_top < nearest) {
			nearest = thread->stack_top;
			owner = thread->tid;
		}
	}
	return owner;
}
