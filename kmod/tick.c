// SPDX-License-Identifier: GPL-2.0-only
/* Captures the interrupted task and builds one sample of either event, in a hard interrupt. */
#include <linux/sched/task_stack.h>
#include <linux/stacktrace.h>
#include <vmtop/luajit/capture.h>

#include "vmtop.h"

/* About as deep as perf's own call chains, which PERF_MAX_STACK_DEPTH limits to 127. */
#define KERNEL_FRAMES 128

/* perf puts this size field before the bytes that it is given (PERF_SAMPLE_RAW). */
#define RAW_SIZE_FIELD sizeof_field(struct vmtop_module_sample, raw_size)

struct vmtop_weight vmtop_tick_weigh(struct vmtop_client *client, u64 period)
{
	struct vmtop_tick tick = {
		.time_ns = ktime_get_ns(),
		.interval_ns = period,
		.cpu_ns = current->se.sum_exec_runtime,
		.sleeps = current->nvcsw,
		.preemptions = current->nivcsw,
		.tid = task_pid_nr(current),
	};
	struct vmtop_earnings *earnings = &client->earnings[tick.tid % VMTOP_EARNINGS_SLOTS];
	struct vmtop_weight weight;

#ifdef CONFIG_SCHED_INFO
	tick.queued_ns = current->sched_info.run_delay;
#else
	/* The time across a preemption is then as unknown as a sleep. */
	tick.sleeps += tick.preemptions;
#endif
	weight.by_chance = !vmtop_ran_on(earnings, &tick);
	weight.samples = vmtop_weigh(earnings, &tick, period, VMTOP_LATE_NS);
	return weight;
}

/* Fills in all that the capture reads from the record. Fails for a task with no user memory. */
static bool begin(struct vmtop_record *record, struct pt_regs *regs)
{
	struct mm_struct *mm = current->mm;

	/* This memory still holds the last tick's header, which may be of another process. */
	memset(record, 0, VMTOP_RECORD_HEADER_SIZE);
	if (!mm || current->flags & PF_KTHREAD) {
		vmtop_begin(record, VMTOP_NO_RUNTIME);
		record->flags = VMTOP_IN_KERNEL | VMTOP_EXITING;
		return false;
	}
	vmtop_begin(record, VMTOP_LUAJIT);
	/* The capture compares the two, to charge a host's lua_gc() to the first thread alone. */
	record->pid = task_tgid_nr(current);
	record->tid = task_pid_nr(current);
	if (!user_mode(regs)) {
		record->flags |= VMTOP_IN_KERNEL;
		regs = task_pt_regs(current);
	}
	arch_copy_registers(&record->registers, regs);
	record->registers.main_stack = mm->start_stack;
	return true;
}

/* A task that shows no sign of LuaJIT gives a sample only if it @is_wanted all the same. */
u32 vmtop_tick_sample(struct vmtop_cpu *cpu, struct pt_regs *regs, bool is_wanted)
{
	BUILD_BUG_ON(LJ_TEXT_MAX + RAW_SIZE_FIELD > PERF_MAX_TRACE_SIZE);

	begin(&cpu->probe.record, regs);
	cpu->text.build = vmtop_capture_thread(cpu);
	if (cpu->text.build)
		lj_write_text(&cpu->text, &cpu->probe.record);
	else if (is_wanted || cpu->known.has_luajit)
		lj_write_unprobed(&cpu->text);
	else
		return 0;
	return cpu->text.size;
}

static void copy_kernel_stack(struct vmtop_record *record, struct pt_regs *regs)
{
	struct vmtop_range *range = (struct vmtop_range *)&record->data[record->data_size];
	unsigned long *frames = (unsigned long *)(range + 1);
	unsigned int count, own = 0;

	if (record->data_size + sizeof(*range) + KERNEL_FRAMES * sizeof(*frames) > VMTOP_DATA_MAX)
		return;
	/* The trace starts with this interrupt's own frames, which end at the interrupted IP. */
	count = stack_trace_save(frames, KERNEL_FRAMES, 0);
	while (own < count && frames[own] != instruction_pointer(regs))
		own++;
	range->address = VMTOP_KERNEL_STACK;
	range->size = max(count - own, 1U) * sizeof(*frames);
	if (own < count)
		memmove(frames, frames + own, range->size);
	else
		frames[0] = instruction_pointer(regs);
	record->data_size += sizeof(*range) + range->size;
}

/* The record's ids are those of the pid namespace @ns. */
u32 vmtop_tick_record(struct vmtop_cpu *cpu, struct pt_regs *regs,
		      const struct vmtop_module_process *config, struct pid_namespace *ns,
		      struct vmtop_weight weight)
{
	const u32 start = offsetof(struct vmtop_module_sample, record) - RAW_SIZE_FIELD;
	struct vmtop_record *record = &cpu->probe.record;
	u32 size;

	BUILD_BUG_ON(sizeof(struct perf_event_header) +
			     offsetof(struct vmtop_module_sample, record) +
			     VMTOP_RECORD_HEADER_SIZE + VMTOP_DATA_MAX >
		     U16_MAX);

	if (begin(record, regs) &&
	    (!config->lua.layout.dispatch ||
	     (!lj_capture(&cpu->probe, &config->lua) && !config->lua.vm_count))) {
		/* Time outside the VM is the host's only in a process that is known to have a VM. */
		record->runtime = VMTOP_NO_RUNTIME;
		record->data_size = 0;
	}
	record->value = weight.samples;
	record->flags |= weight.by_chance ? VMTOP_BY_CHANCE : 0;
	record->time_ns = ktime_get_ns();
	record->pid = task_tgid_nr_ns(current, ns);
	record->tid = task_pid_nr_ns(current, ns);
	/* On older kernels get_task_comm() takes a lock, which an interrupt may not. */
	memcpy(record->thread_name, current->comm, sizeof(record->thread_name));
	if (record->runtime && config->flags & VMTOP_WANT_NATIVE) {
		if (!user_mode(regs))
			copy_kernel_stack(record, regs);
		vmtop_copy_native_stack(&cpu->probe);
	}

	size = VMTOP_RECORD_HEADER_SIZE + record->data_size;
	memset(cpu->output, 0, start);
	memcpy(cpu->output + start, record, size);
	return start + size;
}
