// SPDX-License-Identifier: GPL-2.0-only
/* The process source for a running process, which answers from /proc: see proc(5) for each file. */
#include "base/error.h"
#include "base/input_file.h"
#include "process/process.h"
#include "process/schedstat.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The bits "page present" and "page swapped" of an entry in /proc/PID/pagemap. */
#define PAGE_IN_USE (3ULL << 62)

/* Address 0 is never mapped, so the read fails either way, and errno says why. */
static bool has_memory(pid_t tid)
{
	char byte;
	struct iovec to = { &byte, 1 }, from = { NULL, 1 };

	return process_vm_readv(tid, &to, 1, &from, 1, 0) >= 0 || errno != ESRCH;
}

/*
 * A thread through which the process's memory, maps and root can be reached. The first thread may
 * end before the others, and is then a zombie that has none of those. Its stand-in may end at any
 * time too, so process->live_tid is only a cache, which is renewed here.
 */
static pid_t live_thread(const struct process *process)
{
	g_autoptr(GArray) tids = NULL;
	pid_t found = process->pid;

	if (process->stat.is_kernel || has_memory(process->live_tid))
		return process->live_tid;
	tids = proc_threads(process->pid);
	for_each_item(const pid_t, tid, tids) {
		if (has_memory(*tid)) {
			found = *tid;
			break;
		}
	}
	((struct process *)process)->live_tid = found;
	return found;
}

static bool read_thread_stat(const struct process *process, pid_t tid, struct proc_stat *stat)
{
	return proc_thread_stat(process->pid, tid, stat);
}

static bool read_stat(struct process *process, struct proc_stat *stat)
{
	struct proc_stat other;

	if (!proc_stat(process->pid, stat))
		return false;
	/* A first thread that has ended no longer tells where its stack is. */
	if (!stat->stack_top && stat->threads > 1 &&
	    read_thread_stat(process, live_thread(process), &other))
		stat->stack_top = other.stack_top;
	return true;
}

static struct process_status read_status(const struct process *process)
{
	pid_t tid = live_thread(process);
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", tid);
	struct stat program;
	char text[2048];

	proc_read(tid, "status", text, sizeof(text));
	return (struct process_status){ .owner = proc_status_number(text, "Uid"),
					.libraries_kb = proc_status_number(text, "VmLib"),
					.program_inode =
						stat(link, &program) ? 0 : program.st_ino };
}

static uint64_t cpu_ns(const struct process *process)
{
	clockid_t clock;

	return clock_getcpuclockid(process->pid, &clock) ? 0 : clock_ns(clock);
}

static ssize_t gather(const struct process *process, const struct iovec *to, size_t to_count,
		      const struct iovec *from, size_t from_count)
{
	ssize_t size = process_vm_readv(process->live_tid, to, to_count, from, from_count, 0);

	if (size >= 0 || errno != ESRCH)
		return size;
	return process_vm_readv(live_thread(process), to, to_count, from, from_count, 0);
}

static GArray *read_maps(const struct process *process)
{
	return maps_read(live_thread(process));
}

static bool touched_pages(const struct process *process, uint64_t address, size_t count,
			  bool *touched)
{
	/* The file has an entry for each real page, which may hold several of VMTOP_PAGE_SIZE. */
	size_t parts = getpagesize() / VMTOP_PAGE_SIZE, skipped = address / VMTOP_PAGE_SIZE % parts;
	size_t pages = (skipped + count + parts - 1) / parts;
	g_autofree uint64_t *entries = g_new(uint64_t, pages);
	off_t offset = (off_t)(address / getpagesize() * sizeof(*entries));
	int pagemap = proc_open(live_thread(process), "pagemap");
	size_t size = pages * sizeof(*entries);
	bool is_read;

	if (pagemap < 0)
		return false;
	is_read = pread(pagemap, entries, size, offset) == (ssize_t)size;
	close(pagemap);
	for (size_t i = 0; is_read && i < count; i++)
		touched[i] = entries[(skipped + i) / parts] & PAGE_IN_USE;
	return is_read;
}

static int open_mapping(const struct process *process, const struct mapping *mapping)
{
	return reopen_regular(mapping_locate(live_thread(process), mapping));
}

static int open_root(const struct process *process)
{
	return proc_locate(live_thread(process), "root");
}

static GArray *thread_ids(const struct process *process)
{
	return proc_threads(process->pid);
}

static bool read_schedstat(const struct process *process, struct thread *thread)
{
	bool is_read_again = thread->runs;
	struct schedstat totals;

	if (!schedstat_read_thread(process->pid, thread->tid, is_read_again, &totals))
		return false;
	thread->cpu_ns = totals.cpu_ns;
	thread->queued_ns = totals.queued_ns;
	thread->runs = totals.runs;
	return true;
}

/*
 * The state R means both "on a CPU" and "waiting for one", so the counters tell those apart: a
 * thread is on a CPU if it has been put on one (schedstat) more often than it has been taken off
 * (status).
 *
 * Some kernels fail to count a run now and then, and the thread would never seem to run again. Two
 * facts show how many were missed: a thread has been put on a CPU at least as often as it was taken
 * off, and one that has used CPU time since it was last taken off is on a CPU now. Both need
 * figures that were read after the switches were. The next observation has those, unless the thread
 * has switched again, so schedstat is read a second time only if the runs seem too few.
 */
static bool is_on_cpu(const struct process *process, const struct thread *before,
		      struct thread *now)
{
	int64_t switches = (int64_t)(now->sleeps + now->preemptions);
	bool has_switched =
		now->sleeps != before->sleeps || now->preemptions != before->preemptions;
	bool kept_cpu = !has_switched && before->is_settled && now->cpu_ns != before->cpu_ns;

	now->is_settled = !has_switched;
	if (has_switched && (int64_t)now->runs + now->missed_runs < switches)
		now->is_settled = read_schedstat(process, now);
	if (now->is_settled)
		now->missed_runs = MAX(now->missed_runs, switches + kept_cpu - (int64_t)now->runs);
	return (int64_t)now->runs + now->missed_runs > switches;
}

/*
 * A thread's time is brought up to date when it leaves a CPU, so one that has been given a CPU and
 * has no more time to show is still there. This spares the status file, during whose reading the
 * start of a short burst of work would pass unseen.
 */
static bool has_just_started(const struct thread *before, const struct thread *now)
{
	return before->runs && before->activity != THREAD_RUNNING &&
	       now->runs == before->runs + 1 && now->cpu_ns == before->cpu_ns;
}

/* The file's first line has the name, with newlines and backslashes escaped (proc_task_name()). */
static void read_name(struct thread *thread, const char *status)
{
	const char *start = status + strcspn(status, "\t");
	g_autofree char *escaped = g_strndup(start, strcspn(start, "\n"));
	g_autofree char *name = g_strcompress(escaped + (*escaped == '\t'));

	g_strlcpy(thread->name, name, sizeof(thread->name));
}

/*
 * The status file is the dearer one, and is not read for a thread that has not run since last time.
 * Its count of runs cannot show that alone: a thread that gets ready to sleep, as in wait4(), has
 * the state S for a moment, and may then carry on without leaving its CPU.
 */
static bool observe_thread(const struct process *process, struct thread *thread)
{
	const struct thread before = *thread;
	char text[4096];
	bool has_cpu;

	if (!read_schedstat(process, thread))
		return false;
	if (thread->runs == before.runs && thread->cpu_ns == before.cpu_ns &&
	    thread->activity != THREAD_RUNNING && thread->runs)
		return thread->activity != THREAD_ENDED;
	if (has_just_started(&before, thread)) {
		thread->activity = THREAD_RUNNING;
		return true;
	}

	if (!proc_read_thread(process->pid, thread->tid, "status", text, sizeof(text)))
		return false;
	read_name(thread, text);
	thread->sleeps = proc_status_number(text, "voluntary_ctxt_switches");
	thread->preemptions = proc_status_number(text, "nonvoluntary_ctxt_switches");
	has_cpu = is_on_cpu(process, &before, thread);
	if (strstr(text, "\nState:\tZ") || strstr(text, "\nState:\tX"))
		thread->activity = THREAD_ENDED;
	else if (!strstr(text, "\nState:\tR"))
		thread->activity = THREAD_SLEEPING;
	else if (has_cpu)
		thread->activity = THREAD_RUNNING;
	else if (thread->preemptions != before.preemptions)
		thread->activity = THREAD_PREEMPTED;
	else
		thread->activity = THREAD_WOKEN;
	return thread->activity != THREAD_ENDED;
}

static bool blocked_at(const struct process *process, pid_t tid, struct vmtop_registers *registers,
		       long *system_call)
{
	char text[256], *ip, *sp;

	/*
	 * The file has "running", or else the call's number, any arguments, and the two pointers.
	 */
	if (!proc_read_thread(process->pid, tid, "syscall", text, sizeof(text)))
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

static uint64_t robust_list(const struct process *process, pid_t tid)
{
	void *head = NULL;
	size_t size;

	syscall(SYS_get_robust_list, tid, &head, &size);
	return GPOINTER_TO_SIZE(head);
}

/*
 * The line NSpid has the thread's id in each pid namespace that it is in, and its own comes last.
 */
static pid_t own_thread_id(const struct process *process, pid_t tid)
{
	char text[4096], *line, *end, *last;

	proc_read_thread(process->pid, tid, "status", text, sizeof(text));
	line = strstr(text, "\nNSpid:");
	end = line ? strchr(line + 1, '\n') : NULL;
	last = end ? memrchr(line, '\t', end - line) : NULL;
	return last ? (pid_t)strtol(last, NULL, 10) : tid;
}

const struct process_source live_source = {
	.read_stat = read_stat,
	.read_status = read_status,
	.cpu_ns = cpu_ns,
	.gather = gather,
	.read_maps = read_maps,
	.touched_pages = touched_pages,
	.open_mapping = open_mapping,
	.open_root = open_root,
	.thread_ids = thread_ids,
	.observe_thread = observe_thread,
	.read_thread_stat = read_thread_stat,
	.blocked_at = blocked_at,
	.robust_list = robust_list,
	.own_thread_id = own_thread_id,
};

struct process *process_open(pid_t pid, GError **error)
{
	struct process *process;
	char status[1024];

	if (proc_read(pid, "status", status, sizeof(status)))
		pid = (pid_t)proc_status_number(status, "Tgid");
	process = process_new(&live_source, pid);
	if (process)
		return process;
	if (errno == EMFILE || errno == ENFILE)
		(void)fail(error, "too many open files: raise the limit with ulimit -n");
	else
		(void)fail(error,
			   "no such process: %d. vmtop list shows the processes that have a VM",
			   pid);
	return NULL;
}
