/* SPDX-License-Identifier: GPL-2.0-only */
/* What a runtime that has a JIT compiler registers, so that a watchpoint can report its aborts. */
#ifndef RUNTIME_WATCHER_H
#define RUNTIME_WATCHER_H

#include "runtime/runtime.h"

#include <vmtop/watch.h>

/* The marks of a compiler that has never tried anything, and of one that cannot be read. */
#define MARK_UNUSED 0
#define MARK_UNKNOWN UINT64_MAX

struct watch_target {
	uint64_t vm;	  /* its id within the process, which a fork has too */
	uint64_t address; /* of the bytes to watch, or 0 if it has no compiler */
	unsigned int size;
	struct vmtop_watched watched;
};

struct watcher {
	enum vmtop_runtime runtime;

	/* Adds a struct watch_target for each open VM, until there are @limit. */
	void (*find_targets)(struct process *process, GArray *targets, unsigned int limit);

	/* The VM that a sample was running, or 0. */
	uint64_t (*vm_of)(const struct vmtop_record *sample);

	/* A hash that changes when the VM's compiler tries a trace or flushes, and at no other time. */
	uint64_t (*mark)(struct process *process, uint64_t vm);

	/* Counts a VMTOP_ABORT or VMTOP_FLUSH record in a document of ABORTS_TOPIC. */
	void (*count)(struct process *process, const struct vmtop_record *record, json_t *document);
};

DECLARE_REGISTRY(watchers, struct watcher);

/* That of the process's runtime, or NULL. */
static inline const struct watcher *watcher_of(const struct process *process)
{
	for_each_registered(watcher, watchers)
		if (process->runtime && watcher->runtime == process->runtime->info->id)
			return watcher;
	return NULL;
}

#endif
