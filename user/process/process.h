/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A process that vmtop reads.
 *
 * Everything that a runtime asks of a process goes through one table, struct process_source. A live
 * process answers from /proc and process_vm_readv(2), in live.c. The replay tests answer from saved
 * memory, and a core file could do likewise.
 */
#ifndef PROCESS_PROCESS_H
#define PROCESS_PROCESS_H

#include "base/throttle.h"
#include "process/maps.h"
#include "process/procfs.h"

#include <sys/uio.h>
#include <vmtop/config.h>
#include <vmtop/record.h>

enum thread_activity {
	THREAD_SLEEPING,
	THREAD_WOKEN, /* it may run, but is still where it slept */
	THREAD_PREEMPTED,
	THREAD_RUNNING,
	THREAD_ENDED, /* the first thread stays listed while any other runs */
};

struct thread {
	pid_t tid;
	uint64_t stack_top; /* near the C library's thread pointer; 0 for the first thread */

	/* As of the last observe_thread(). The times move in scheduler ticks. */
	char name[COMMAND_SIZE];
	enum thread_activity activity;
	uint64_t cpu_ns, queued_ns;
	uint64_t runs, sleeps, preemptions;
	int64_t missed_runs; /* those that the kernel has left out of @runs, as far as is known */
	bool is_settled;     /* @cpu_ns was read after the last of its switches */
};

/* Facts that cost more to read than struct proc_stat does. Each is 0 if it is not known. */
struct process_status {
	uid_t owner;
	uint64_t libraries_kb;	/* the size of its libraries' code */
	uint64_t program_inode; /* of the file that it was started from */
};

struct process;

struct process_source {
	/* Fails with errno if there is no such process, or if it cannot be asked. */
	bool (*read_stat)(struct process *process, struct proc_stat *stat);
	struct process_status (*read_status)(const struct process *process);
	/* The CPU time of all its threads; 0 once it is gone. */
	uint64_t (*cpu_ns)(const struct process *process);

	/*
	 * As process_vm_readv(2): returns the bytes read up to the first failure, or -1 and errno.
	 */
	ssize_t (*gather)(const struct process *process, const struct iovec *to, size_t to_count,
			  const struct iovec *from, size_t from_count);
	/* An array of struct mapping, by address; NULL and errno on failure. */
	GArray *(*read_maps)(const struct process *process);
	/* Says of @count pages, from the one at @address, whether each has ever been touched. */
	bool (*touched_pages)(const struct process *process, uint64_t address, size_t count,
			      bool *touched);
	/*
	 * Opens the regular file that is mapped, even if it has been deleted or lies in another
	 * mount namespace, and never another file that has taken its name. Negative if not.
	 */
	int (*open_mapping)(const struct process *process, const struct mapping *mapping);
	/* Optional: an O_PATH descriptor for the directory that its paths start from, or -1. */
	int (*open_root)(const struct process *process);

	/* An array of pid_t. */
	GArray *(*thread_ids)(const struct process *process);
	/* Updates a thread's activity and counters. False once the thread has ended. */
	bool (*observe_thread)(const struct process *process, struct thread *thread);
	/*
	 * Optional: a thread's own stat. It shows that a sleeping thread has been woken, which
	 * observe_thread() notices only once the thread has had a CPU.
	 */
	bool (*read_thread_stat)(const struct process *process, pid_t tid, struct proc_stat *stat);
	/*
	 * Gives the stack and instruction pointers of a sleeping thread, and its system call or -1.
	 */
	bool (*blocked_at)(const struct process *process, pid_t tid,
			   struct vmtop_registers *registers, long *system_call);
	/* The head of a thread's list of robust futexes, as get_robust_list(2) has it; or 0. */
	uint64_t (*robust_list)(const struct process *process, pid_t tid);
	/* A thread's id as the thread itself knows it, which differs in another pid namespace. */
	pid_t (*own_thread_id)(const struct process *process, pid_t tid);
};

extern const struct process_source live_source;

struct process {
	const struct process_source *source;
	pid_t pid;
	pid_t live_tid; /* a thread that had its memory when last asked; normally the first */
	struct proc_stat stat; /* as of process_refresh() */
	uint64_t born_ns;      /* when it began, or last called exec */
	GArray *maps;	       /* as of process_read_maps(), or NULL */
	uint64_t maps_ns;
	uid_t owner;		   /* as of process_read_maps() */
	bool shares_root;	   /* its root directory was vmtop's at process_note_root() */
	bool is_closed;		   /* the last process_read_maps() was refused permission */
	struct block_cache *cache; /* see memory.h */
	struct symbols *symbols;   /* see symbols.h */

	/* The rest belongs to the runtime that has attached: see runtime/runtime.h. */
	const struct runtime *runtime;
	void *instance;
	char *build;
	unsigned int vms;
	struct vmtop_config config;
	bool changed; /* the back end and the profiles are yet to be told of the fields above */
	uint64_t churn_ns; /* when code that a sample needed was last found freed, or 0 */
	uint64_t searched_libraries_kb; /* their size at the last search for a preferred runtime */
	struct throttle runtime_search;
};

/* Opens a live process. @pid may be the id of any of its threads. */
struct process *process_open(pid_t pid, GError **error);

/* Opens a process that @source answers for. NULL, with errno, if it has ended. */
struct process *process_new(const struct process_source *source, pid_t pid);
void process_close(struct process *process);

/* Reads its stat again. False once it has ended, also if another process has its pid by now. */
bool process_refresh(struct process *process);

/* Frees what has been cached of its memory and not used lately. */
void process_trim(struct process *process);

/* Whether it has given up its memory, which comes some time before it shows as ended. */
bool process_is_ending(const struct process *process);

/* Fails, with the remedy, if its memory may not be read. */
bool process_read_maps(struct process *process, GError **error);

/*
 * Opens its root directory with O_PATH, or gives -1. That still works once it has ended, if
 * process_note_root() found in its lifetime that it has the same root as vmtop.
 */
int process_open_root(const struct process *process);
void process_note_root(struct process *process);

/* The mapping around an address. The maps are read again if it is missing and they are not new. */
const struct mapping *process_mapping(struct process *process, uint64_t address);

/* The executable mapping of the process's own program, or NULL. */
const struct mapping *process_program(const struct process *process);

/* Reads all of the bytes as they are now, or fails. See memory.h for reads that are cached. */
bool process_read(const struct process *process, void *to, uint64_t address, size_t size);

static inline ssize_t process_gather(const struct process *process, const struct iovec *to,
				     size_t to_count, const struct iovec *from, size_t from_count)
{
	return process->source->gather(process, to, to_count, from, from_count);
}

static inline uint64_t process_cpu_ns(const struct process *process)
{
	return process->source->cpu_ns(process);
}

/* An array of struct thread, keeping what @known, which may be NULL, has on each. */
GArray *threads_read(const struct process *process, const GArray *known);

/* The thread on whose own stack an address lies, or 0, as for a fiber's stack. */
pid_t threads_stack_owner(struct process *process, const GArray *threads, uint64_t address);

/* The address that a thread's own variables are found from; 0 if its C library hides that. */
uint64_t thread_pointer(const struct process *process, pid_t tid);

#endif
