// SPDX-License-Identifier: GPL-2.0-only
#include "process/process.h"

#include "base/error.h"
#include "process/symbols.h"

#include <errno.h>
#include <unistd.h>

#define MAPS_LIFE_NS (100 * NSEC_PER_MSEC)

/* A first thread that has returned stays a zombie while the others run. */
static bool has_ended(const struct proc_stat *stat)
{
	return (stat->state == 'Z' || stat->state == 'X') && stat->threads <= 1;
}

static void find_live_thread(struct process *process)
{
	g_autoptr(GArray) threads = proc_threads(process->pid);

	if (threads->len > 1)
		process->memory.pid = g_array_index(threads, pid_t, 1);
}

struct process *process_open(pid_t pid, GError **error)
{
	struct process *process;
	struct proc_stat stat;
	char status[1024];
	uint64_t now;

	errno = 0;
	if (proc_read(pid, "status", status, sizeof(status)))
		pid = (pid_t)proc_status_number(status, "Tgid");
	if (!proc_stat(pid, &stat) || has_ended(&stat)) {
		if (errno == EMFILE || errno == ENFILE)
			(void)fail(error, "too many open files: raise the limit with ulimit -n");
		else
			(void)fail(
				error,
				"no such process: %d. vmtop list shows the processes that have a VM",
				pid);
		return NULL;
	}
	process = g_new0(struct process, 1);
	process->pid = pid;
	process->stat = stat;
	now = monotonic_ns();
	process->born_ns = now - MIN(now, proc_age_ns(&stat));
	memory_init(&process->memory, pid);
	if (stat.state == 'Z')
		find_live_thread(process);
	return process;
}

void process_close(struct process *process)
{
	if (!process)
		return;
	symbols_forget(process);
	memory_clear(&process->memory);
	g_clear_pointer(&process->maps, g_array_unref);
	g_free(process->build);
	g_free(process);
}

bool process_refresh(struct process *process)
{
	struct proc_stat stat;

	errno = 0;
	if (!proc_stat(process->pid, &stat))
		return errno == EMFILE || errno == ENFILE;
	if (stat.start_ticks != process->stat.start_ticks || has_ended(&stat))
		return false;
	process->stat = stat;
	if (stat.state == 'Z')
		find_live_thread(process);
	return true;
}

bool process_is_ending(const struct process *process)
{
	char byte;

	return !process->stat.is_kernel && !memory_read_live(&process->memory, &byte, 0, 1) &&
	       errno == ESRCH;
}

static bool explain_denial(struct process *process, GError **error)
{
	long scope = proc_setting("kernel/yama/ptrace_scope", 0);

	process->is_closed = true;
	if (!geteuid())
		return fail(
			error,
			"no permission to read the memory of process %d: vmtop needs CAP_SYS_PTRACE (in a container, --cap-add SYS_PTRACE)",
			process->pid);
	if (scope > 0)
		return fail(
			error,
			"no permission to read the memory of process %d (kernel.yama.ptrace_scope is %ld): run vmtop with sudo",
			process->pid, scope);
	return fail(error, "no permission to read the memory of process %d: run vmtop with sudo",
		    process->pid);
}

bool process_read_maps(struct process *process, GError **error)
{
	GArray *maps = maps_read(process->memory.pid);
	int cause = errno;
	char byte;

	process->maps_ns = monotonic_ns();
	process->is_closed = false;
	if (!maps && (cause == EACCES || cause == EPERM))
		return explain_denial(process, error);
	if (!maps)
		return fail(error, "cannot read the mappings of process %d: %s", process->pid,
			    g_strerror(cause));
	/* Those of a process that has ended are of more use than none. */
	if (!maps->len) {
		g_array_unref(maps);
		return fail(error, "process %d has no memory: it is a kernel thread, or has ended",
			    process->pid);
	}
	g_clear_pointer(&process->maps, g_array_unref);
	process->maps = maps;

	/* Yama lets the maps be read, but not the memory. */
	if (!memory_read_live(&process->memory, &byte, 0, 1) && errno == EPERM)
		return explain_denial(process, error);
	return true;
}

const struct mapping *process_mapping(struct process *process, uint64_t address)
{
	const struct mapping *mapping = maps_find(process->maps, address);

	if (!mapping && monotonic_ns() - process->maps_ns > MAPS_LIFE_NS &&
	    process_read_maps(process, NULL))
		mapping = maps_find(process->maps, address);
	return mapping;
}

uint64_t process_cpu_ns(const struct process *process)
{
	clockid_t clock;

	return clock_getcpuclockid(process->pid, &clock) ? 0 : clock_ns(clock);
}
