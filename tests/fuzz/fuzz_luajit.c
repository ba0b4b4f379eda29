// SPDX-License-Identifier: GPL-2.0-only
/* The probe and the naming of LuaJIT's frames, over memory that lies. */
#include "hostile_process.h"

#include <vmtop/luajit/capture.h>

#define INPUTS_PER_STEP 50
#define REATTACH 0xff

static struct victim {
	const char *program, *workload;
	bool is_server;
	struct process *process;
	struct vmtop_registers registers;
	unsigned int inputs;
} victims[] = {
	{ "luajit", "accuracy/boundaries.lua" },
	{ "luajit", "accuracy/leaves.lua" },
	{ "luajit", "accuracy/deep.lua" },
	{ "luajit", "jit/reasons.lua" },
	{ "tarantool", "jit/reasons.lua" },
	{ "tarantool", "accuracy/switching.lua" },
	{ "luajit", "latency/tasks.lua" },
	{ "luajit", "servers/zoned.lua" },
	{ "nginx", "latency/own_clients.conf", true },
	{ "tarantool", "tarantool/own_clients.lua", true },
};

static pid_t start(const struct victim *victim)
{
	if (victim->is_server)
		return hostile_start_server(victim->program, victim->workload);
	return hostile_start(victim->program, victim->workload);
}

static void prepare(struct victim *victim)
{
	hostile_use(NULL, 0);
	if (!victim->process)
		victim->process = process_open(start(victim), NULL);
	if (victim->inputs++ % INPUTS_PER_STEP == 0) {
		hostile_step(victim->process->pid, &victim->registers);
		victim->registers.main_stack = victim->process->stat.stack_top;
		runtime_detach(victim->process);
	}
	if (victim->process->runtime)
		return;
	g_assert_cmpint(runtime_attach(victim->process, &(struct attach_hints){}, NULL), ==,
			ATTACHED);
	/* This fails for all but nginx. */
	if (victim->is_server)
		victim->process->runtime->find_routes(victim->process, NULL);
}

/*
 * The first byte picks the process. The second may put one register off, or have the process
 * attached anew, so that what is calibrated then is wrong too.
 */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct vmtop_probe probe;
	struct victim *victim;

	if (size < 3)
		return 0;
	victim = &victims[data[0] % G_N_ELEMENTS(victims)];
	prepare(victim);
	hostile_use(data + 3, size - 3);

	probe.reader = MEMORY_LIVE(victim->process, NULL);
	vmtop_begin(&probe.record, VMTOP_LUAJIT);
	probe.record.time_ns = monotonic_ns();
	probe.record.registers = victim->registers;
	if (data[1] < VMTOP_REGISTERS)
		probe.record.registers.value[data[1]] += 4L * (int8_t)data[2];
	lj_capture(&probe, &victim->process->config.lua);
	hostile_name(victim->process, &probe.record);
	if (data[1] == REATTACH)
		runtime_detach(victim->process);
	hostile_exercise(victim->process);
	if (data[1] == REATTACH)
		runtime_detach(victim->process);
	hostile_use(NULL, 0);
	return 0;
}
