// SPDX-License-Identifier: GPL-2.0-only
/* How long ago a process may have loaded its code. */
#include "runtime/runtime.h"

#define ANCESTORS_MAX 16
#define REMEMBERED 256

/* A fork has its parent's code. */
static uint64_t age_of_code(const struct process *process)
{
	struct proc_stat oldest = process->stat, parent;

	for (int i = 0; i < ANCESTORS_MAX && proc_is_fork(&oldest, &parent); i++)
		oldest = parent;
	return proc_age_ns(&oldest);
}

int64_t runtime_began_ns(const struct process *process)
{
	static struct {
		pid_t pid;
		uint64_t start_ticks;
		int64_t began_ns;
	} known[REMEMBERED], *entry;

	entry = &known[(unsigned int)process->pid % REMEMBERED];
	if (entry->pid != process->pid || entry->start_ticks != process->stat.start_ticks) {
		uint64_t age_ns = age_of_code(process);

		entry->pid = process->pid;
		entry->start_ticks = process->stat.start_ticks;
		entry->began_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - age_ns);
	}
	return entry->began_ns;
}
