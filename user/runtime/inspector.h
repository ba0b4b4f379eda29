/* SPDX-License-Identifier: GPL-2.0-only */
/* What a runtime can tell of a process beyond its samples, for vmtop dump and vmtop doctor. */
#ifndef RUNTIME_INSPECTOR_H
#define RUNTIME_INSPECTOR_H

#include "runtime/runtime.h"

enum coroutine_kind {
	COROUTINE_SUSPENDED,
	COROUTINE_FIBER, /* it waits inside a C call, on a C stack of its own */
	COROUTINE_NEW,	 /* it has not been started, and its one frame is its function */
	COROUTINE_KINDS
};

typedef void coroutine_visitor(void *client, uint64_t address, enum coroutine_kind kind,
			       const struct sample *sample);

/*
 * Every entry is optional, but vm_at, vm_of and name_vm go together. Text lasts until the next
 * call.
 */
struct inspector {
	/* A VM is identified by an address, and 0 is none. @index is below process->vms. */
	uint64_t (*vm_at)(struct process *process, unsigned int index);
	uint64_t (*vm_of)(struct process *process, const struct vmtop_record *record);

	/*
	 * Names the stack that a VM is running on the thread of @record; for NULL, only its zones.
	 */
	void (*name_vm)(struct process *process, unsigned int index,
			const struct vmtop_record *record, struct sample *sample);

	/* The function and line where the record's compiled code begins. */
	bool (*trace_start)(struct process *process, const struct vmtop_record *record,
			    struct sample_frame *start);

	/*
	 * Visits the coroutines that are not running in any of @records. False if some may have
	 * been missed.
	 */
	bool (*each_coroutine)(struct process *process, const GPtrArray *records,
			       coroutine_visitor *visit, void *client);

	/* A sentence about VMs that are not among process->vms, or NULL. The caller frees it. */
	char *(*left_out)(struct process *process);

	/* What calibration has found, as an object of numbers and text. */
	json_t *(*layout)(struct process *process);
};

static inline char *runtime_left_out(struct process *process)
{
	const struct inspector *inspector = process->runtime ? process->runtime->inspector : NULL;

	return inspector && inspector->left_out ? inspector->left_out(process) : NULL;
}

#endif
