// SPDX-License-Identifier: GPL-2.0-only
#include "process/process.h"

#include "base/error.h"
#include "process/memory.h"
#include "process/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A wrong address is in no mapping, and must not have the maps read again for each sample. */
#define MAPS_LIFE_NS (100 * NSEC_PER_MSEC)

/* An old block is of use only to name the last samples of a VM that has closed or ended. */
#define BLOCK_LIFE_NS (2 * NSEC_PER_SEC)

/* A first thread that has returned stays a zombie while the others run. */
static bool has_ended(const struct proc_stat *stat)
{
	return (stat->state == 'Z' || stat->state == 'X') && stat->threads <= 1;
}

struct process *process_new(const struct process_source *source, pid_t pid)
{
	struct process *process = g_new0(struct process, 1);
	uint64_t now;

	process->source = source;
	process->pid = process->live_tid = pid;
	errno = 0;
	if (!source->read_stat(process, &process->stat) || has_ended(&process->stat)) {
		g_free(process);
		return NULL;
	}
	now = monotonic_ns();
	process->born_ns = now - MIN(now, proc_age_ns(&process->stat));
	process->cache = block_cache_new();
	return process;
}

void process_close(struct process *process)
{
	if (!process)
		return;
	symbols_forget(process);
	block_cache_free(process->cache);
	g_clear_pointer(&process->maps, g_array_unref);
	g_free(process->build);
	g_free(process);
}

bool process_refresh(struct process *process)
{
	struct proc_stat stat;

	errno = 0;
	/* Being out of descriptors says nothing about the process. */
	if (!process->source->read_stat(process, &stat))
		return errno == EMFILE || errno == ENFILE;
	if (stat.start_ticks != process->stat.start_ticks || has_ended(&stat))
		return false;
	process->stat = stat;
	return true;
}

void process_trim(struct process *process)
{
	block_cache_trim(process->cache, BLOCK_LIFE_NS);
}

/* Address 0 is never mapped, so the read fails either way, and errno says why. */
bool process_is_ending(const struct process *process)
{
	char byte;

	return !process->stat.is_kernel && !process_read(process, &byte, 0, 1) && errno == ESRCH;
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
	/* The owner is read first: if the maps can be read afterwards, it was still alive. */
	uid_t owner = process->source->read_status(process).owner;
	GArray *maps = process->source->read_maps(process);
	int cause = errno;
	char byte;

	process->maps_ns = monotonic_ns();
	process->is_closed = false;
	if (!maps && (cause == EACCES || cause == EPERM))
		return explain_denial(process, error);
	if (!maps)
		return fail(error, "cannot read the mappings of process %d: %s", process->pid,
			    g_strerror(cause));
	/* Keep the last maps of a process that has ended: its last samples are yet to be named. */
	if (!maps->len) {
		g_array_unref(maps);
		return fail(error, "process %d has no memory: it is a kernel thread, or has ended",
			    process->pid);
	}
	g_clear_pointer(&process->maps, g_array_unref);
	process->maps = maps;
	process->owner = owner;

	/* Yama lets the maps be read, but not the memory. */
	if (!process_read(process, &byte, 0, 1) && errno == EPERM)
		return explain_denial(process, error);
	return true;
}

int process_open_root(const struct process *process)
{
	int root = process->source->open_root ? process->source->open_root(process) : -1;

	return root < 0 && process->shares_root ? open("/", O_PATH | O_CLOEXEC) : root;
}

void process_note_root(struct process *process)
{
	int root = process_open_root(process);
	struct stat theirs, ours;

	if (root < 0)
		return;
	if (!fstat(root, &theirs) && !stat("/", &ours))
		process->shares_root = theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
	close(root);
}

const struct mapping *process_mapping(struct process *process, uint64_t address)
{
	const struct mapping *mapping = maps_find(process->maps, address);

	if (!mapping && monotonic_ns() - process->maps_ns > MAPS_LIFE_NS &&
	    process_read_maps(process, NULL))
		mapping = maps_find(process->maps, address);
	return mapping;
}

const struct mapping *process_program(const struct process *process)
{
	uint64_t inode = process->source->read_status(process).program_inode;

	for (guint i = 0; inode && i < process->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(process->maps, struct mapping, i);

		if (mapping->executable && mapping->inode == inode)
			return mapping;
	}
	return NULL;
}

bool process_read(const struct process *process, void *to, uint64_t address, size_t size)
{
	struct iovec local = { to, size }, remote = { GSIZE_TO_POINTER(address), size };

	return process_gather(process, &local, 1, &remote, 1) == (ssize_t)size;
}
