// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the VM that the current thread runs, for stock perf, with no help from user space.
 *
 * While LuaJIT runs its own code, a register points at a fixed distance from global_State, and a
 * tick tries that distance for each known build. In C functions, in the collector and in the host
 * the register holds something else. Searching the C stack of every thread on the machine would cost
 * too much, so each thread's VMs are remembered in a slot chosen by its id. A slot holds only user addresses and is checked before use, so nothing needs
 * to be done at fork, exec or exit.
 */
#include <linux/bit_spinlock.h>
#include <linux/sched/signal.h>
#include <vmtop/luajit/capture.h>

#include "vmtop.h"

/* Threads whose ids differ by a multiple of this displace each other from their slot. */
#define SLOTS 2048

static struct slot {
	unsigned long lock;
	struct vmtop_thread thread;
} slots[SLOTS];

/* Returns whether earlier ticks have found a VM for the current thread. If not, resets @thread. */
bool vmtop_load_thread(struct vmtop_thread *thread)
{
	u64 generation = current->start_time + current->self_exec_id;
	struct slot *slot = &slots[current->pid % SLOTS];

	bit_spin_lock(0, &slot->lock);
	*thread = slot->thread;
	bit_spin_unlock(0, &slot->lock);
	if (thread->tid == current->pid && thread->generation == generation)
		return thread->vms[0];
	*thread = (struct vmtop_thread){ .tid = current->pid, .generation = generation };
	return false;
}

static void store_thread(const struct vmtop_thread *thread)
{
	struct slot *slot = &slots[thread->tid % SLOTS];

	bit_spin_lock(0, &slot->lock);
	slot->thread = *thread;
	bit_spin_unlock(0, &slot->lock);
}

/* Makes the captured VM the thread's latest. */
static void remember_vm(struct vmtop_cpu *cpu, u32 build)
{
	u64 *vms = cpu->thread.vms, latest = cpu->probe.record.lua.vm.global;
	int i;

	if (cpu->thread.build != build)
		memset(vms, 0, sizeof(cpu->thread.vms));
	cpu->thread.build = build;
	/* Finds the VM's place in the list, or else the last place, whose VM is then dropped. */
	for (i = 0; i < VMTOP_THREAD_VMS - 1 && vms[i] != latest; i++)
		continue;
	memmove(vms + 1, vms, i * sizeof(*vms));
	vms[0] = latest;
	store_thread(&cpu->thread);
}

/* There is no user space to unwind the C stack, so a doubt is settled by distance alone. */
static bool capture_candidates(struct vmtop_cpu *cpu)
{
	struct vmtop_record *record = &cpu->probe.record;

	if (lj_capture(&cpu->probe, &cpu->candidates)) {
		if (!record->lua.doubt || lj_inside(&cpu->probe, record->lua.threads[0].cframe))
			return true;
		vmtop_begin(record, VMTOP_LUAJIT);
		lj_clear_capture(record);
	}
	return false;
}

static bool capture_from_register(struct vmtop_cpu *cpu, const struct lj_layout *layout)
{
	if (!lj_recognise(&cpu->probe, layout,
			  lj_global_from_registers(layout, &cpu->probe.record.registers)))
		return false;
	cpu->candidates.layout = *layout;
	cpu->candidates.vm_count = 0;
	return capture_candidates(cpu);
}

static void add_candidate(struct vmtop_cpu *cpu, u64 global)
{
	struct lj_config *candidates = &cpu->candidates;

	for (u32 i = 0; i < candidates->vm_count; i++)
		if (candidates->vms[i].global == global)
			return;
	if (candidates->vm_count < LJ_VMS_MAX &&
	    lj_recognise(&cpu->probe, &candidates->layout, global))
		candidates->vms[candidates->vm_count++] = cpu->probe.record.lua.vm;
}

/*
 * Tries the VMs of one build that the thread has run, and those that `vmtop probe` found in its
 * process. A thread that is in none of them is still sampled, as the host, if it has run Lua before
 * or is its process's only thread.
 */
static bool capture_from_memory(struct vmtop_cpu *cpu, u32 build, const struct lj_layout *layout,
				const struct vmtop_module_process *probed)
{
	struct lj_config *candidates = &cpu->candidates;
	bool is_lua_thread;

	if (probed && memcmp(&probed->lua.layout, layout, sizeof(*layout)))
		probed = NULL;
	candidates->layout = *layout;
	candidates->vm_count = 0;
	for (int i = 0; cpu->thread.build == build && i < VMTOP_THREAD_VMS; i++)
		add_candidate(cpu, cpu->thread.vms[i]);
	is_lua_thread = candidates->vm_count || thread_group_empty(current);
	for (u32 i = 0; probed && i < probed->lua.vm_count; i++)
		add_candidate(cpu, probed->lua.vms[i].global);
	if (!candidates->vm_count)
		return false;
	if (capture_candidates(cpu))
		return true;
	cpu->probe.record.lua.vm = candidates->vms[0];
	return is_lua_thread;
}

/* Completes cpu->probe.record. Returns the VM's build, or NULL for a thread that has no VM. */
const struct vmtop_module_build *vmtop_capture_thread(struct vmtop_cpu *cpu)
{
	const struct vmtop_module_build *build;
	const struct vmtop_module_process *probed;
	u32 index;

	vmtop_load_thread(&cpu->thread);
	for (index = 0; (build = vmtop_build(index)); index++)
		if (capture_from_register(cpu, &build->layout))
			goto found;
	probed = vmtop_table_find(&vmtop_probed);
	for (index = 0; (build = vmtop_build(index)); index++)
		if (capture_from_memory(cpu, index, &build->layout, probed))
			goto found;
	return NULL;
found:
	remember_vm(cpu, index);
	return build;
}
