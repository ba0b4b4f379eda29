// SPDX-License-Identifier: GPL-2.0-only
/* One tick of either event, in a hard interrupt. */
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#include <vmtop/luajit/capture.h>

#include "vmtop.h"

#define KERNEL_FRAMES 128

/* What perf puts before an event's own bytes. */
#define RAW_SIZE_FIELD sizeof_field(struct vmtop_module_sample, raw_size)

static bool begin(struct vmtop_record *record, struct pt_regs *regs)
{
	struct mm_struct *mm = current->mm;

	if (!mm || current->flags & PF_KTHREAD)
		return false;
	vmtop_begin(record);
	if (!user_mode(regs)) {
		record->flags |= VMTOP_IN_KERNEL;
		regs = task_pt_regs(current);
	}
	VMTOP_COPY_REGISTERS(&record->registers, regs);
	record->registers.thread_pointer = current->thread.fsbase;
	record->registers.main_stack = mm->start_stack;
	return true;
}

u32 vmtop_tick_sample(struct vmtop_cpu *cpu, struct pt_regs *regs)
{
	BUILD_BUG_ON(LJ_TEXT_MAX + RAW_SIZE_FIELD > PERF_MAX_TRACE_SIZE);

	cpu->text.build = begin(&cpu->probe.record, regs) ? vmtop_capture_thread(cpu) : NULL;
	if (!cpu->text.build)
		return 0;
	lj_write_text(&cpu->text, &cpu->probe.record);
	return cpu->text.size;
}

static void copy_kernel_stack(struct vmtop_record *record, const struct pt_regs *regs)
{
	struct vmtop_range *range = (struct vmtop_range *)&record->data[record->data_size];
	unsigned long *frames = (unsigned long *)(range + 1);
	unsigned int count, own = 0;

	if (record->data_size + sizeof(*range) + KERNEL_FRAMES * sizeof(*frames) > VMTOP_DATA_MAX)
		return;
	/* The trace starts with this interrupt's own frames. */
	count = stack_trace_save(frames, KERNEL_FRAMES, 0);
	while (own < count && frames[own] != regs->ip)
		own++;
	range->address = VMTOP_KERNEL_STACK;
	range->size = max(count - own, 1U) * sizeof(*frames);
	if (own < count)
		memmove(frames, frames + own, range->size);
	else
		frames[0] = regs->ip;
	record->data_size += sizeof(*range) + range->size;
}

u32 vmtop_tick_record(struct vmtop_cpu *cpu, struct pt_regs *regs, struct perf_event *event,
		      u32 skipped)
{
	const struct vmtop_config *config = vmtop_followed_config(event->pmu_private);
	struct vmtop_record *record = &cpu->probe.record;
	u8 *output = cpu->output;
	u32 size;

	BUILD_BUG_ON(sizeof(struct perf_event_header) +
			     offsetof(struct vmtop_module_sample, record) +
			     VMTOP_RECORD_HEADER_SIZE + VMTOP_DATA_MAX >
		     U16_MAX);

	if (!config || config->runtime != VMTOP_LUAJIT || !begin(record, regs) ||
	    (!lj_capture(&cpu->probe, &config->lua) && !config->lua.vm_count))
		return 0;
	record->time_ns = ktime_get_ns();
	record->pid = task_tgid_nr_ns(current, event->ns);
	record->tid = task_pid_nr_ns(current, event->ns);
	/* Otherwise perf wakes vmtop only when the ring is half full. */
	event->attr.wakeup_events = !!(config->flags & VMTOP_URGENT);
	if (config->flags & VMTOP_WANT_NATIVE) {
		if (!user_mode(regs))
			copy_kernel_stack(record, regs);
		vmtop_copy_native_stack(&cpu->probe);
	}

	size = VMTOP_RECORD_HEADER_SIZE + record->data_size;
	output += offsetof(struct vmtop_module_sample, skipped) - RAW_SIZE_FIELD;
	memcpy(output, &skipped, sizeof(skipped));
	memcpy(output + sizeof(skipped), record, size);
	return output + sizeof(skipped) + size - cpu->output;
}
