/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sample record: a thread's registers, and copies of the memory that will have changed by the
 * time user space looks. Every back end makes records, and a runtime turns them into names.
 *
 * A record is a fixed header followed by data_size bytes of data. The data is a run of ranges, each
 * a struct vmtop_range and then the bytes that the target had at that address, padded to a multiple
 * of 8. vmtop_copied() looks an address up in them.
 */
#ifndef VMTOP_RECORD_H
#define VMTOP_RECORD_H

#include <vmtop/arch/processor.h>
#include <vmtop/config.h>
#include <vmtop/luajit/record.h>
#include <vmtop/state.h>

/* With perf's own header, a record stays within the 16-bit size of a perf event. */
#define VMTOP_DATA_MAX (60 << 10)
#define VMTOP_RANGE_MAX (32 << 10)

/* TASK_COMM_LEN, in linux/sched.h. */
#define VMTOP_THREAD_NAME_SIZE 16

enum vmtop_record_kind {
	VMTOP_SAMPLE,
	VMTOP_FORK, /* pid is the child, and value its parent */
	VMTOP_EXEC,
	VMTOP_PAUSED, /* a launched process waits for SIGCONT; value says why */
	VMTOP_ABORT,  /* of a trace: see <vmtop/watch.h> */
	VMTOP_FLUSH,
};

/* What a paused process is waiting for vmtop to do. */
enum vmtop_pause {
	VMTOP_PAUSE_FOR_UPROBES, /* to place uprobes in its new code */
	VMTOP_PAUSE_FOR_NAMES,	 /* to name its samples, before it frees the VM or exits */
	VMTOP_PAUSE_FOR_ROOM,	 /* to empty the ring buffer */
};

enum vmtop_record_flag {
	VMTOP_IN_KERNEL = 1 << 0,
	VMTOP_NO_REGISTERS = 1 << 1,
	VMTOP_WAITING = 1 << 2,
	VMTOP_MOVED = 1 << 3,	      /* the VM changed state while it was being copied */
	VMTOP_SWITCHED = 1 << 4,      /* ...or changed to another Lua thread */
	VMTOP_MORE_THREADS = 1 << 5,  /* further resumers did not fit */
	VMTOP_AT_SITE = 1 << 6,	      /* taken at a uprobe, not on a tick */
	VMTOP_RUNNABLE = 1 << 7,      /* with VMTOP_WAITING: it is ready, and has no CPU */
	VMTOP_BY_CHANCE = 1 << 8,     /* a CPU's clock happened to hit it: see weight.h */
	VMTOP_EXITING = 1 << 9,	      /* the thread has given up its memory, and runs no VM */
	VMTOP_EXACT_IP = 1 << 10,     /* no interrupt took it, so its address has no skid */
	VMTOP_IN_INTERRUPT = 1 << 11, /* the event is an interrupt's, and not the thread's own */
	VMTOP_UNREADABLE = 1 << 12,   /* the thread's memory could not be read at that moment */
};

/* The state of the walk of a linked list of frames: see <vmtop/chain.h>. */
struct vmtop_chain {
	__u64 next;  /* the address of the next object to visit */
	__u32 depth; /* the frames found */
	__u32 end;   /* enum vmtop_chain_end */
	union {
		struct {
			__u64 interpreter_link, gil_holder, thread, thread_id, cframe;
		} python;
		struct {
			__u16 call_depth;
		} nim;
	};
};

/* The header of one piece of a record's data. */
struct vmtop_range {
	__u64 address;
	__u64 size;
};

/* The "address" of a range that holds kernel return addresses, innermost first. */
#define VMTOP_KERNEL_STACK 1

struct vmtop_record {
	__u64 time_ns;	/* CLOCK_MONOTONIC */
	__u64 value;	/* how much the record counts for; 0 is 1 */
	__u32 pid, tid; /* in vmtop's pid namespace */
	__u32 data_size;
	__u32 trace;		  /* the number of the running LuaJIT trace, or 0 */
	__u8 kind, state, detail; /* enum vmtop_record_kind, vmtop_state and vmtop_detail */
	__u8 runtime;		  /* enum vmtop_runtime: whose capture it is, if any */
	__u32 flags;
	/* A brief thread is gone before user space could ask for this. It may lack its final zero. */
	char thread_name[VMTOP_THREAD_NAME_SIZE];
	struct vmtop_registers registers;
	union {
		struct lj_capture lua;
		struct vmtop_chain chain;
	};
	/*
	 * Only data_size bytes are sent, and never more than VMTOP_DATA_MAX. BPF's verifier bounds
	 * an offset and a size separately, so the array has room for the largest of both together.
	 */
	__u8 data[VMTOP_DATA_MAX + VMTOP_RANGE_MAX + sizeof(struct vmtop_range)];
};

#define VMTOP_RECORD_HEADER_SIZE offsetof(struct vmtop_record, data)
#define VMTOP_PADDED(size) (((size) + 7) & ~7ULL)

/* The range after @range, or the first if @range is NULL. Returns NULL after the last. */
static inline const struct vmtop_range *vmtop_next_range(const struct vmtop_record *record,
							 const struct vmtop_range *range)
{
	const __u8 *end = record->data + record->data_size;
	const __u8 *next = record->data;

	if (range)
		next = (const __u8 *)(range + 1) + VMTOP_PADDED(range->size);
	if (next + sizeof(*range) > end)
		return NULL;
	range = (const struct vmtop_range *)next;
	return range->size <= (__u64)(end - next) - sizeof(*range) ? range : NULL;
}

/* The copy of these bytes of the target if @range holds all of them, or NULL. */
static inline const void *vmtop_range_copy(const struct vmtop_range *range, __u64 address,
					   __u64 size)
{
	__u64 offset = address - range->address;

	if (offset > range->size || size > range->size - offset)
		return NULL;
	return (const __u8 *)(range + 1) + offset;
}

/* The copy of these bytes of the target in the first range that holds all of them, or NULL. */
static inline const void *vmtop_copied(const struct vmtop_record *record, __u64 address, __u64 size)
{
	const struct vmtop_range *range = NULL;
	const void *copy = NULL;

	while (!copy && (range = vmtop_next_range(record, range)))
		copy = vmtop_range_copy(range, address, size);
	return copy;
}

#endif
