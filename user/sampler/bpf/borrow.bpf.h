/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of sample.bpf.c. Captures on the events that stock perf has opened, for vmtop perf record.
 *
 * The kernel runs an event's program just before it writes the event's sample, so the two describe
 * the same moment. Each kind of event takes its own type of program. All return 1, as the kernel
 * drops the sample after a 0, and at a tracepoint those of every other user of it too.
 */
#ifndef SAMPLER_BPF_BORROW_BPF_H
#define SAMPLER_BPF_BORROW_BPF_H

/* perf's own sample says whether it fell in the kernel, and has the kernel's frames. */
static __always_inline int capture_beside_perf(void)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct vmtop_config *config =
		bpf_task_storage_get(&configs, task->group_leader, 0, 0);
	struct scratch *scratch = config ? claim_scratch() : NULL;

	if (!scratch)
		return 1;
	begin_sample(&scratch->probe.record, task, config);
	scratch->probe.record.value = 1;
	/* Timers and counters sample from an interrupt, and only they have skid. */
	if (interrupt_bits && !is_in_interrupt(task))
		scratch->probe.record.flags |= VMTOP_EXACT_IP;
	capture_and_send(&scratch->probe, task, config, NULL);
	scratch->claimed = 0;
	return 1;
}

SEC("perf_event")
int on_borrowed_counter(void *context)
{
	return capture_beside_perf();
}

SEC("tracepoint")
int on_borrowed_tracepoint(void *context)
{
	return capture_beside_perf();
}

/* The kprobes and uprobes of perf probe. */
SEC("kprobe")
int on_borrowed_probe(void *context)
{
	return capture_beside_perf();
}

#endif
