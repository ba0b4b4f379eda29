/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Each perf event gets a timer (event.c). On a tick the shared probe captures the interrupted task
 * (tick.c), going by what vmtop has put in the tables (table.c) and what earlier ticks found
 * (thread.c). The result goes out raw for vmtop, or as text for stock perf.
 */
#ifndef VMTOP_VMTOP_H
#define VMTOP_VMTOP_H

#include <linux/perf_event.h>
#include <linux/trace_events.h>
#include <linux/uaccess.h>
#include <vmtop/luajit/text.h>
#include <vmtop/luajit/zones.h>

/* The module's only access to a target: the current task's user memory, with no page fault. */
static inline bool vmtop_read(void *reader, void *to, __u64 address, __u32 size)
{
	return !copy_from_user_nofault(to, u64_to_user_ptr(address), size);
}

#define VMTOP_THREAD_VMS 4

/* What ticks have found out about a thread. All of it is checked again before use. */
struct vmtop_thread {
	pid_t tid;
	u32 build;
	u64 image; /* tells the thread from one that had its id, and from itself before exec */
	struct vmtop_thread_vm {
		struct lj_vm_config vm;
		struct lj_zone_search search;
	} vms[VMTOP_THREAD_VMS]; /* those that it has run, the latest first */
};

/* A CPU's working memory, used only by a tick, with interrupts off. */
struct vmtop_cpu {
	struct vmtop_probe probe;
	struct lj_config candidates;
	struct vmtop_thread thread;
	union {
		u8 output[U16_MAX] __aligned(8); /* perf's own buffer holds only 8 KB */
		struct lj_text text;
	};
};

/* event.c */
u32 vmtop_record_event_id(void);

/* table.c: call the lookups, and use their results, under RCU. */
const struct vmtop_module_build *vmtop_build(u32 index);
const struct vmtop_config *vmtop_registered_config(void);
const struct vmtop_config *vmtop_followed_config(const struct file *file);
bool vmtop_is_device(const struct file *file);

/* tick.c and thread.c: the sizes are of what is in cpu->output, or 0 for no sample. */
u32 vmtop_tick_sample(struct vmtop_cpu *cpu, struct pt_regs *regs);
u32 vmtop_tick_record(struct vmtop_cpu *cpu, struct pt_regs *regs, struct perf_event *event,
		      u32 skipped);
const struct vmtop_module_build *vmtop_capture_thread(struct vmtop_cpu *cpu);

#endif
