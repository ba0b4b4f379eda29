/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The probe's way to the target's memory, and into the record.
 *
 * This and the headers built on it are freestanding: they compile into the BPF program, the
 * module and user space. Whoever includes them defines vmtop_read().
 */
#ifndef VMTOP_PROBE_H
#define VMTOP_PROBE_H

#include <vmtop/record.h>

#ifdef __bpf__
/* The verifier checks a global function once, not on every path, but doubts its pointers. */
#define VMTOP_STEP __attribute__((noinline))
#define VMTOP_INLINE static inline __attribute__((always_inline))
#define VMTOP_DOUBTED(pointer) (!(pointer))
/* Stops the compiler from testing one copy of a number and using another. */
#define VMTOP_OPAQUE(number) __asm__ volatile("" : "+r"(number))
#else
#define VMTOP_STEP static inline
#define VMTOP_INLINE static inline
#define VMTOP_DOUBTED(pointer) false
#define VMTOP_OPAQUE(number) ((void)0)
#endif

/*
 * Gives back its argument, of which the verifier then knows nothing. Linux 6.1 would otherwise
 * follow a loop once for each value that a variable may have by then.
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
};

/* Starts a sample. The caller then fills in who, when and the registers. */
VMTOP_INLINE void vmtop_begin(struct vmtop_record *record)
{
	record->kind = VMTOP_SAMPLE;
	record->value = 0;
	record->data_size = 0;
	record->trace = 0;
	record->state = VMTOP_HOST;
	record->detail = VMTOP_NO_DETAIL;
	record->flags = 0;
	record->runtime = VMTOP_LUAJIT; /* the one that the module knows */
}

/* Reads a number of up to 8 bytes, or gives 0. */
VMTOP_INLINE __u64 vmtop_read_number(void *reader, __u64 address, __u32 size)
{
	__u64 number = 0;

	return vmtop_read(reader, &number, address, size) ? number : 0;
}

/* Adds a range to the record. Returns where its bytes are in the data, or 0. */
VMTOP_STEP __u32 vmtop_copy(struct vmtop_probe *probe, __u64 address, __u64 size)
{
	struct vmtop_range *range;
	__u64 used;

	if (VMTOP_DOUBTED(probe))
		return 0;
	used = probe->record.data_size;
	if (used + sizeof(*range) + VMTOP_PADDED(size) > VMTOP_DATA_MAX)
		return 0;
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

/* Eight bytes of the record's data. Inlined, its test would split the verifier's path in loops. */
VMTOP_STEP __u64 vmtop_peek(const struct vmtop_probe *probe, __u64 at)
{
	typedef __u64 __attribute__((aligned(1), may_alias)) unaligned;

	if (VMTOP_DOUBTED(probe))
		return 0;
	VMTOP_OPAQUE(at);
	return at < VMTOP_DATA_MAX ? *(const unaligned *)&probe->record.data[at] : 0;
}

/* Copies as much of the C stack as there is, and as fits, for unwinding in user space. */
VMTOP_STEP int vmtop_copy_native_stack(struct vmtop_probe *probe)
{
	__u64 at;

	if (VMTOP_DOUBTED(probe))
		return 0;
	/* A page at a time, as the stack's end is not known. A word never spans two ranges. */
	at = probe->record.registers.value[VMTOP_SP] & ~7ULL;
	for (int pages = 0; pages < VMTOP_RANGE_MAX / VMTOP_PAGE_SIZE; pages++) {
		__u64 size = VMTOP_PAGE_SIZE - at % VMTOP_PAGE_SIZE;

		if (!vmtop_copy(probe, at, size))
			break;
		at += size;
	}
	return 0;
}

#endif
