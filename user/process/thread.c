// SPDX-License-Identifier: GPL-2.0-only
#include "process/thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc's list of robust mutexes lies this far into a thread's control block. */
#define CONTROL_BLOCK_REACH 736
#define CONTROL_BLOCK_ALIGNMENT 64

static bool read_task_file(const struct process *process, const struct thread *thread,
			   const char *name, char *text, size_t size)
{
	char file[64];

	g_snprintf(file, sizeof(file), "task/%d/%s", thread->tid, name);
	return proc_read(process->pid, file, text, size);
}

/* The C library keeps a thread's list of robust mutexes in its control block, atop its stack. */
static uint64_t find_stack_top(pid_t tid)
{
	void *head = NULL;
	size_t size;

	syscall(SYS_get_robust_list, tid, &head, &size);
	return GPOINTER_TO_SIZE(head);
}

/* The control block starts with its own address. */
uint64_t thread_pointer(struct process *process, pid_t tid)
{
	uint64_t words[CONTROL_BLOCK_REACH / 8], list = find_stack_top(tid);

	if (!list ||
	    !memory_read_live(&process->memory, words, list - sizeof(words), sizeof(words)))
		return 0;
	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		if (words[i] == list - sizeof(words) + 8 * i &&
		    words[i] % CONTROL_BLOCK_ALIGNMENT == 0)
			return words[i];
	return 0;
}

pid_t thread_own_id(const struct process *process, pid_t tid)
{
	char text[4096], *at, *end;

	if (!read_task_file(process, &(struct thread){ .tid = tid }, "status", text, sizeof(text)))
		return tid;
	at = strstr(text, "\nNSpid:");
	end = at ? strchr(at + 1, '\n') : NULL;
	at = end ? memrchr(at, '\t', end - at) : NULL;
	return at ? (pid_t)strtol(at, NULL, 10) : tid;
}

GArray *threads_read(const struct process *process, const GArray *known)
{
	GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct thread));
	g_autoptr(GArray) tids = proc_threads(process->pid);

	for (guint i = 0; i < tids->len; i++) {
		struct thread thread = { .tid = g_array_index(tids, pid_t, i) };

		for (guint j = 0; known && j < known->len; j++)
			if (g_array_index(known, struct thread, j).tid == thread.tid)
				thread = g_array_index(known, struct thread, j);
		if (!thread.stack_top && thread.tid != process->pid)
			thread.stack_top = find_stack_top(thread.tid);
		g_array_append_val(threads, thread);
	}
	return threads;
}

uint64_t thread_charged_at(const char *sched)
{
	char *at = strstr(sched, "\nse.exec_start ");
	uint64_t milliseconds;

	at = at ? strchr(at, ':') : NULL;
	if (!at)
		return 0;
	milliseconds = strtoull(at + 1, &at, 10);
	return *at == '.' ? milliseconds * NSEC_PER_MSEC + strtoull(at + 1, NULL, 10) : 0;
}

uint64_t thread_stopped_at(const struct process *process, const struct thread *thread)
{
	char text[SCHED_TEXT_SIZE];

	return read_task_file(process, thread, "sched", text, sizeof(text)) ?
		       thread_charged_at(text) :
		       0;
}

bool thread_observe(const struct process *process, struct thread *thread)
{
	uint64_t runs, sleeps, preemptions;
	char text[4096], *at = text;

	if (!read_task_file(process, thread, "schedstat", text, sizeof(text)))
		return false;
	thread->cpu_ns = strtoull(at, &at, 10);
	thread->queued_ns = strtoull(at, &at, 10);
	runs = strtoull(at, &at, 10);
	if (runs == thread->runs && thread->activity != THREAD_RUNNING)
		return true;

	if (!read_task_file(process, thread, "status", text, sizeof(text)))
		return false;
	sleeps = proc_status_number(text, "voluntary_ctxt_switches");
	preemptions = proc_status_number(text, "nonvoluntary_ctxt_switches");
	if (!strstr(text, "\nState:\tR"))
		thread->activity = THREAD_SLEEPING;
	else if (runs > sleeps + preemptions)
		thread->activity = THREAD_RUNNING;
	else if (preemptions != thread->preemptions)
		thread->activity = THREAD_PREEMPTED;
	else
		thread->activity = THREAD_WOKEN;
	thread->runs = runs;
	thread->sleeps = sleeps;
	thread->preemptions = preemptions;
	return true;
}

pid_t threads_stack_owner(struct process *process, const GArray *threads, uint64_t address)
{
	const struct mapping *stack = threads->len > 1 ? process_mapping(process, address) : NULL;
	uint64_t nearest = stack ? stack->end : 0;
	pid_t owner = process->pid;

	for (guint i = 0; i < threads->len; i++) {
		const struct thread *thread = &g_array_index(threads, struct thread, i);

		if (thread->stack_top > address && thread->stack_top < nearest) {
			nearest = thread->stack_top;
			owner = thread->tid;
		}
	}
	return owner;
}

bool thread_blocked_at(const struct process *process, const struct thread *thread,
		       struct vmtop_registers *registers, long *system_call)
{
	char text[256], *ip, *sp;

	/* "running", or the call's number, any arguments, and the two pointers. */
	if (!read_task_file(process, thread, "syscall", text, sizeof(text)))
		return false;
	ip = strrchr(text, ' ');
	sp = ip ? memrchr(text, ' ', ip - text) : NULL;
	if (!sp)
		return false;
	*system_call = strtol(text, NULL, 10);
	registers->value[VMTOP_SP] = strtoull(sp, NULL, 16);
	registers->value[VMTOP_IP] = strtoull(ip, NULL, 16);
	return true;
}
