/* SPDX-License-Identifier: GPL-2.0-only */
/* One input's worth of lies to a runtime that lists its frames with <vmtop/chain.h>. */
#ifndef CHAIN_VICTIM_H
#define CHAIN_VICTIM_H

#include "hostile_process.h"

#define INPUTS_PER_STEP 50

struct victim {
	char *command[6];
	struct process *process;
	struct vmtop_registers registers;
	unsigned int inputs;
};

static inline void victim_prepare(struct victim *victim)
{
	hostile_use(NULL, 0);
	if (!victim->process)
		victim->process = process_open(hostile_start_command(victim->command), NULL);
	if (victim->inputs++ % INPUTS_PER_STEP == 0) {
		hostile_step(victim->process->pid, &victim->registers);
		runtime_detach(victim->process);
	}
	if (!victim->process->runtime)
		g_assert_cmpint(runtime_attach(victim->process, &(struct attach_hints){}, NULL), ==,
				ATTACHED);
}

/* The first byte may ask for C frames too, or for the attaching to be lied to. */
static inline void victim_exercise(struct victim *victim, const uint8_t *data, size_t size,
				   void (*capture)(struct vmtop_probe *probe,
						   const struct vmtop_config *target))
{
	static struct vmtop_probe probe;
	struct process *process;

	victim_prepare(victim);
	process = victim->process;
	process->config.flags = data[0] & 0x80 ? VMTOP_WANT_NATIVE : 0;
	hostile_use(data + 1, size - 1);

	probe.reader = MEMORY_LIVE(process, NULL);
	vmtop_begin(&probe.record, process->runtime->info->id);
	probe.record.time_ns = monotonic_ns();
	probe.record.registers = victim->registers;
	capture(&probe, &process->config);
	if (process->config.flags)
		vmtop_copy_native_stack(&probe);
	hostile_name(process, &probe.record);
	if (data[0] >> 3 == 15)
		runtime_detach(process);
	hostile_exercise(process);
	hostile_use(NULL, 0);
}

#endif
