/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copies the fiber that Tarantool is running. This cannot wait for user space, as a fiber that ends
 * is reused within microseconds, under another name.
 *
 * The process's first thread runs Lua. Its struct cord begins with a pointer to the running struct
 * fiber (both in src/lib/core/fiber.h). fiber.name points to inline_name, which follows it, unless
 * the name is too long for that.
 */
#ifndef VMTOP_LUAJIT_TARANTOOL_H
#define VMTOP_LUAJIT_TARANTOOL_H

#include <vmtop/probe.h>

#define FIBER_NAME_INLINE 40 /* with the closing zero, as is the next */
#define FIBER_NAME_MAX 256

/* How much of a struct fiber is read: up to the end of inline_name. */
#define FIBER_SIZE(fibers) ((fibers)->name + 8 + FIBER_NAME_INLINE)

VMTOP_STEP int lj_copy_fiber(struct vmtop_probe *probe, const struct lj_fibers *fibers)
{
	__u64 fiber, name;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(fibers) || !fibers->cord ||
	    probe->record.pid != probe->record.tid)
		return 0;
	at = vmtop_copy(probe, fibers->cord, 8);
	if (!at)
		return 0;
	fiber = vmtop_peek(probe, at);
	at = vmtop_copy(probe, fiber, FIBER_SIZE(fibers));
	if (!at)
		return 0;
	name = vmtop_peek(probe, at + fibers->name);
	/* A long name is in the C heap, and the next page may not be mapped. */
	if (name != fiber + fibers->name + 8 && !vmtop_copy(probe, name, FIBER_NAME_MAX))
		vmtop_copy(probe, name,
			   (VMTOP_PAGE_SIZE - name % VMTOP_PAGE_SIZE) % FIBER_NAME_MAX);
	return 0;
}

#endif
