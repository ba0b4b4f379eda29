// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds a thread's FS base without stopping it. On x86-64 that is the address of the thread's control
 * block, and the ABI has the block start with its own address. The head of the robust futex list is
 * in the same block, so the memory just below it is searched for such a word.
 */
#include "process/process.h"

/* offsetof(struct pthread, robust_head) and the structure's alignment, in glibc's nptl/descr.h. */
#define ROBUST_HEAD_OFFSET 736
#define CONTROL_BLOCK_ALIGNMENT 64

uint64_t thread_pointer(const struct process *process, pid_t tid)
{
	uint64_t list = process->source->robust_list(process, tid);
	uint64_t words[ROBUST_HEAD_OFFSET / 8], first = list - sizeof(words);

	if (!list || !process_read(process, words, first, sizeof(words)))
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (words[i] == first + 8 * i && words[i] % CONTROL_BLOCK_ALIGNMENT == 0)
			return words[i];
	return 0;
}
