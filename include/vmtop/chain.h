/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The walk for runtimes whose frames form a linked list: CPython and Nim.
 *
 * Their frames lie scattered in memory, so there is no one stack to copy. The capture follows the
 * list at once, and writes a struct vmtop_link for each frame into the record's first range. All
 * state of the walk is in record.chain, so each step is a function of its own that BPF's verifier
 * checks once.
 */
#ifndef VMTOP_CHAIN_H
#define VMTOP_CHAIN_H

#include <vmtop/probe.h>

/*
 * The innermost frames have a slot each. Deeper ones overwrite each other in a small ring of slots,
 * which ends up holding the outermost frames: a very deep stack loses only its middle.
 */
#define VMTOP_CHAIN_INNER 256
#define VMTOP_CHAIN_OUTER 8
#define VMTOP_CHAIN_SLOTS (VMTOP_CHAIN_INNER + VMTOP_CHAIN_OUTER)

/* Loops are two nested loops of this many turns, so the verifier follows 64 turns for 1024. */
#define VMTOP_RUN 32

/* The "address" of the record's first range, which holds the frames. */
#define VMTOP_CHAIN_RANGE (1ULL << 63)

/* The offset in record.data of the buffer that vmtop_fetch() reads into. */
#define VMTOP_SCRATCH (VMTOP_DATA_MAX - 512)

enum vmtop_chain_end {
	VMTOP_CHAIN_DEEP,	  /* the list goes on past the last frame visited */
	VMTOP_CHAIN_WHOLE,	  /* the walk reached the outermost frame */
	VMTOP_CHAIN_TORN,	  /* a frame was unreadable or inconsistent */
	VMTOP_CHAIN_NO_THREAD,	  /* the search for the thread's own data was given up */
	VMTOP_CHAIN_NO_RESUMER,	  /* the last frame is a generator whose caller is not certain */
	VMTOP_CHAIN_NO_COLLECTOR, /* some thread collects garbage, and it may be this one */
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

/* The slot of frame number @index, counted from the innermost. */
VMTOP_INLINE struct vmtop_link *vmtop_link_at(const struct vmtop_record *record, __u64 index)
{
	if (index >= VMTOP_CHAIN_SLOTS)
		index = VMTOP_CHAIN_INNER + index % VMTOP_CHAIN_OUTER;
	VMTOP_OPAQUE(index);
	if (index >= VMTOP_CHAIN_SLOTS)
		index = 0;
	return (struct vmtop_link *)&record->data[sizeof(struct vmtop_range)] + index;
}

/* Empties the record's data, and starts a walk at the frame @top. */
VMTOP_INLINE void vmtop_chain_begin(struct vmtop_record *record, __u64 top)
{
	record->data_size = 0;
	record->chain.next = top;
	record->chain.depth = 0;
	record->chain.end = top ? VMTOP_CHAIN_DEEP : VMTOP_CHAIN_WHOLE;
}

/* A step ends by returning one of these two functions' results: whether the walk goes on. */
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

/* Makes the slots in use the record's first range. */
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

/* Eight bytes at @offset in the object last fetched. Cast the result for a narrower field. */
VMTOP_INLINE __u64 vmtop_field(const struct vmtop_probe *probe, __u32 offset)
{
	return vmtop_peek(probe, VMTOP_SCRATCH + offset);
}

/* Defines name(probe, config), which calls @step until it fails, at most VMTOP_RUN^2 times. */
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
