/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The base of the probe: reading the target's memory, and copying it into the record.
 *
 * This header and those built on it are freestanding. They compile into the BPF program, the module
 * and user space, and whoever includes them defines vmtop_read().
 *
 * Much of their shape is owed to the BPF verifier of Linux 6.1. It follows every path through a
 * program, and gives up after a million instructions. It checks a global function only once,
 * however, so the probe is cut into small global functions, marked VMTOP_STEP. Such a function
 * takes at most five arguments, returns a number, and must test each pointer argument for NULL.
 * Calls may nest only eight deep, which the capture of a Lua stack from a uprobe reaches, so other
 * helpers are VMTOP_INLINE. Outside BPF both are plain inline functions.
 */
#ifndef VMTOP_PROBE_H
#define VMTOP_PROBE_H

#include <vmtop/record.h>

#ifdef __bpf__
#define VMTOP_STEP __attribute__((noinline))
#define VMTOP_INLINE static inline __attribute__((always_inline))
#define VMTOP_NULL_ARG(pointer) (!(pointer)) /* never true, but the verifier wants the test */
/*
 * Hides a number's origin from the compiler, which might otherwise test the bounds of one copy of
 * it and use another. The verifier would not know that the two are equal.
 */
#define VMTOP_OPAQUE(number) __asm__ volatile("" : "+r"(number))
#else
#define VMTOP_STEP static inline
#define VMTOP_INLINE static inline
#define VMTOP_NULL_ARG(pointer) false
#define VMTOP_OPAQUE(number) ((void)0)
#endif

/*
 * Returns its argument, of whose value the verifier then knows nothing. Linux 6.1 would otherwise
 * follow the rest of a loop once for each value that the variable may have.
 */
VMTOP_STEP __u64 vmtop_unknown(__u64 number)
{
	VMTOP_OPAQUE(number);
	return number;
}

/* Reads all of the bytes or fails. In the kernel it must not fault. */
static bool vmtop_read(void *reader, void *to, __u64 address, __u32 size);

struct vmtop_probe {
	void *reader; /* for vmtop_read() */
	struct vmtop_record record;
	struct lj_scratch lua;
};

/* Starts a sample. The caller then fills in the ids, the time and the registers. */
VMTOP_INLINE void vmtop_begin(struct vmtop_record *record, enum vmtop_runtime runtime)
{
	record->kind = VMTOP_SAMPLE;
	record->value = 0;
	record->data_size = 0;
	record->trace = 0;
	record->state = VMTOP_HOST;
	record->detail = VMTOP_NO_DETAIL;
	record->flags = 0;
	record->runtime = runtime;
}

/* Adds a value to a hash. The factor is 2^64 divided by the golden ratio. */
VMTOP_INLINE __u64 vmtop_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* Reads a little-endian number of up to 8 bytes. Returns 0 if it cannot be read. */
VMTOP_INLINE __u64 vmtop_read_number(void *reader, __u64 address, __u32 size)
{
	__u64 number = 0;

	return vmtop_read(reader, &number, address, size) ? number : 0;
}

/* Copies the target's memory into a new range. Returns the copy's offset in record.data, or 0. */
VMTOP_STEP __u32 vmtop_copy(struct vmtop_probe *probe, __u64 address, __u64 size)
{
	struct vmtop_range *range;
	__u64 used;

	if (VMTOP_NULL_ARG(probe))
		return 0;
	used = probe->record.data_size;
	if (used + sizeof(*range) + VMTOP_PADDED(size) > VMTOP_DATA_MAX)
		return 0;
	/* The test above implies these bounds, but the verifier cannot derive them from a sum. */
	VMTOP_OPAQUE(used);
	VMTOP_OPAQUE(size);
	if (used > VMTOP_DATA_MAX || size > VMTOP_RANGE_MAX)
		return 0;
	range = (struct vmtop_range *)&probe->record.data[used];
	if (!vmtop_read(probe->reader, range + 1, address, size))
		return 0;
	range->address = address;
	range->size = size;
	probe->record.data_size = used + sizeof(*range) + VMTOP_PADDED(size);
	return used + sizeof(*range);
}

/*
 * The eight bytes at offset @at of record.data. This is not inlined, because its test would double
 * the verifier's paths at each turn of a loop.
 */
VMTOP_STEP __u64 vmtop_peek(const struct vmtop_probe *probe, __u64 at)
{
	typedef __u64 __attribute__((aligned(1), may_alias)) unaligned;

	if (VMTOP_NULL_ARG(probe))
		return 0;
	VMTOP_OPAQUE(at);
	return at < VMTOP_DATA_MAX ? *(const unaligned *)&probe->record.data[at] : 0;
}

/* Copies up to @limit pages of the C stack, as far as it goes and fits, for unwinding. */
VMTOP_STEP int vmtop_copy_stack_pages(struct vmtop_probe *probe, __u32 limit)
{
	__u64 at;

	if (VMTOP_NULL_ARG(probe))
		return 0;
	/*
	 * Copy a page at a time, as the stack's end is not known. The start is aligned so that no
	 * word spans two ranges.
	 */
	at = probe->record.registers.value[VMTOP_SP] & ~7ULL;
	for (__u32 pages = 0; pages < VMTOP_RANGE_MAX / VMTOP_PAGE_SIZE; pages++) {
		__u64 size = VMTOP_PAGE_SIZE - at % VMTOP_PAGE_SIZE;

		VMTOP_OPAQUE(limit);
		if (pages >= limit || !vmtop_copy(probe, at, size))
			break;
		at += size;
	}
	return 0;
}

VMTOP_INLINE void vmtop_copy_native_stack(struct vmtop_probe *probe)
{
	vmtop_copy_stack_pages(probe, VMTOP_RANGE_MAX / VMTOP_PAGE_SIZE);
}

#endif
