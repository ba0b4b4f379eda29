/* SPDX-License-Identifier: GPL-2.0-only */
/* For runtimes whose frames are a linked list: the capture walks it, and the record lists them. */
#ifndef VMTOP_CHAIN_H
#define VMTOP_CHAIN_H

#include <vmtop/probe.h>

/* The innermost frames have a slot each. The rest take turns in a few, which the outermost keep. */
#define VMTOP_CHAIN_INNER 256
#define VMTOP_CHAIN_OUTER 8
#define VMTOP_CHAIN_SLOTS (VMTOP_CHAIN_INNER + VMTOP_CHAIN_OUTER)

/* A loop is this many runs of this many steps, which is a shape that BPF's verifier can afford. */
#define VMTOP_RUN 32

/* The "address" of the record's first range, which holds the frames. */
#define VMTOP_CHAIN_RANGE (1ULL << 63)

/* Room in the record's data for the object that is being looked at. */
#define VMTOP_SCRATCH (VMTOP_DATA_MAX - 512)

enum vmtop_chain_end {
	VMTOP_CHAIN_DEEP, /* it goes on */
	VMTOP_CHAIN_WHOLE,
	VMTOP_CHAIN_TORN,
	VMTOP_CHAIN_NO_THREAD, /* the search for the thread's own data was given up */
};

enum vmtop_python_frame_flag {
	VMTOP_PYTHON_RUNNING = 1 << 0, /* not waiting for a Python function that it called itself */
	VMTOP_PYTHON_GENERATOR = 1 << 1,
};

struct vmtop_link {
	__u64 address;
	union {
		struct {
			__u64 code, instruction;
			__u64 c_frame; /* if C called it: an address in the interpreter's C frame */
			__u32 fingerprint; /* of the code object; 0 if it is none */
			__u32 flags;
		} python;
		struct {
			__u64 name, file;
			__u32 line;
		} nim;
	};
};

/* Frame number @index, from the innermost. */
VMTOP_INLINE struct vmtop_link *vmtop_link_at(const struct vmtop_record *record, __u64 index)
{
	if (index >= VMTOP_CHAIN_SLOTS)
		index = VMTOP_CHAIN_INNER + index % VMTOP_CHAIN_OUTER;
	VMTOP_OPAQUE(index);
	if (index >= VMTOP_CHAIN_SLOTS)
		index = 0;
	return (struct vmtop_link *)&record->data[sizeof(struct vmtop_range)] + index;
}

/* Empties the record's data, and the list. */
VMTOP_INLINE void vmtop_chain_begin(struct vmtop_record *record, __u64 top)
{
	record->data_size = 0;
	record->chain.next = top;
	record->chain.depth = 0;
	record->chain.end = top ? VMTOP_CHAIN_DEEP : VMTOP_CHAIN_WHOLE;
}

/* Both return whether the walk goes on. */
VMTOP_INLINE bool vmtop_chain_stop(struct vmtop_record *record, enum vmtop_chain_end end)
{
	record->chain.end = end;
	return false;
}

VMTOP_INLINE bool vmtop_chain_move(struct vmtop_record *record, __u64 next)
{
	record->chain.next = next;
	return next || vmtop_chain_stop(record, VMTOP_CHAIN_WHOLE);
}

VMTOP_INLINE __u32 vmtop_chain_slots(const struct vmtop_record *record)
{
	return record->chain.depth < VMTOP_CHAIN_SLOTS ? record->chain.depth : VMTOP_CHAIN_SLOTS;
}

VMTOP_INLINE void vmtop_chain_finish(struct vmtop_record *record)
{
	struct vmtop_range *range = (struct vmtop_range *)record->data;

	range->address = VMTOP_CHAIN_RANGE;
	range->size = vmtop_chain_slots(record) * sizeof(struct vmtop_link);
	record->data_size = sizeof(*range) + range->size;
}

/* Reads an object of up to 512 bytes, for vmtop_field(). */
VMTOP_INLINE bool vmtop_fetch(struct vmtop_probe *probe, __u64 address, __u32 size)
{
	return vmtop_read(probe->reader, &probe->record.data[VMTOP_SCRATCH], address, size);
}

/* Eight bytes of it, of which the caller may keep the low ones. */
VMTOP_INLINE __u64 vmtop_field(const struct vmtop_probe *probe, __u32 offset)
{
	return vmtop_peek(probe, VMTOP_SCRATCH + offset);
}

/* Defines name(probe, target), which calls @step until it is false, or VMTOP_RUN squared times. */
#define VMTOP_DEFINE_LOOP(name, step, target_type)                                                 \
	VMTOP_STEP int name##_run(struct vmtop_probe *probe, const target_type *config)            \
	{                                                                                          \
		for (int i = 0; i < VMTOP_RUN; i++)                                                \
			if (!step(probe, config))                                                  \
				return false;                                                      \
		return true;                                                                       \
	}                                                                                          \
	VMTOP_STEP int name(struct vmtop_probe *probe, const target_type *config)                  \
	{                                                                                          \
		for (int i = 0; i < VMTOP_RUN; i++)                                                \
			if (!name##_run(probe, config))                                            \
				return false;                                                      \
		return true;                                                                       \
	}

#endif
