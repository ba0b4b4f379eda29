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

/* Every entry is optional, but the three on VMs go together. Text lasts until the next call. */
struct inspector {
	/* VMs are known by an address. @index is below process->vms; 0 is none. */
	uint64_t (*vm_at)(struct process *process, unsigned int index);
	uint64_t (*vm_of)(struct process *process, const struct vmtop_record *record);

	/* Names what a VM is doing for the thread of a @record; for NULL, its zones alone. */
	void (*name_vm)(struct process *process, unsigned int index,
			const struct vmtop_record *record, struct sample *sample);

	/* The function and line where the record's compiled code begins. */
	bool (*trace_start)(struct process *process, const struct vmtop_record *record,
			    struct sample_frame *start);

	/* Visits those that are not running in any of the @records. False if some may be missing. */
	bool (*each_coroutine)(struct process *process, const GPtrArray *records,
			       coroutine_visitor *visit, void *client);

	/* What calibration has found, as an object of numbers and text. */
	json_t *(*layout)(struct process *process);
};

#endif
