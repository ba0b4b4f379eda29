// SPDX-License-Identifier: GPL-2.0-only
/*
 * The capture from outside: with no registers, and while the VM runs on.
 *
 * The same lj_capture_vm() runs as in the kernel, but each of its reads is a system call, and the
 * VM changes in between. Three things make up for that:
 *
 * - The ranges that the last poll read are fetched again in one call, and the capture reads from
 *   that snapshot. A VM mostly stays on the same stack, so this usually covers all of it.
 * - The VM's state is read first and again last. If it differs, the record is flagged, and the walk
 *   trusts it less or not at all.
 * - Closures are read later still, and may have been freed by then: see lj_leaf_may_be_replaced().
 *
 * The interpreter keeps its base in a register, so the walk finds the top frame by climbing from
 * the bottom of the stack: lj_top_without_registers() in <vmtop/luajit/top.h>.
 */
#include "runtime/luajit/stack/stack.h"

#include <string.h>

/* PROTO_CLC_POLY in lj_obj.h: the top three bits of GCproto.flags count the closures made. */
#define FLAGS_OF_MANY_CLOSURES (3 << 5)

/*
 * Bounds the collector's speed. A small heap of closures is collected at over a byte a nanosecond.
 */
#define COLLECTED_BYTES_PER_NS_MAX 4

/* The snapshots are taken in this order, in one call. */
enum {
	ALL_RANGES,
	STATE_AGAIN,
	SNAPSHOTS
};

struct lj_poll {
	uint64_t global; /* of the VM that was captured last */
	struct lj_collector_reading before_poll, after_pin;
	uint64_t base_to_pin; /* of a frame whose closure the next poll is to copy, or 0 */
	uint64_t pinned_closure;
	struct snapshot snapshots[SNAPSHOTS];
};

/*
 * The VM whose innermost C frame is on this thread's stack. If one VM has called another, the inner
 * one has the lower frame. With a stack pointer, lj_active_cframe() has checked the thread.
 */
static const struct lj_vm *choose_vm(const struct lj_view *lua, const GArray *threads,
				     struct vmtop_probe *probe)
{
	const struct vmtop_record *record = &probe->record;
	const struct lj_vm *chosen = NULL;
	uint64_t nearest = UINT64_MAX;

	if (lua->state->vms->len == 1 && threads->len == 1)
		return lj_vm_at(lua, 0);
	for_each_pointer(const struct lj_vm, vm, lua->state->vms) {
		uint64_t cframe = lj_active_cframe(probe, lua->layout, vm->config.global);

		if (!cframe || cframe >= nearest)
			continue;
		if (record->registers.value[VMTOP_SP] ||
		    threads_stack_owner(lua->process, threads, cframe) == (pid_t)record->tid) {
			nearest = cframe;
			chosen = vm;
		}
	}
	return chosen;
}

/* Asks for a record's ranges, for the next poll. The first of them is the VM's state. */
static void plan_snapshots(struct lj_poll *poll, const struct vmtop_record *record)
{
	const struct vmtop_range *range = vmtop_next_range(record, NULL);

	poll->global = record->lua.vm.global;
	snapshot_begin(&poll->snapshots[ALL_RANGES]);
	snapshot_begin(&poll->snapshots[STATE_AGAIN]);
	snapshot_add(&poll->snapshots[STATE_AGAIN], range->address, range->size);
	for (; range; range = vmtop_next_range(record, range))
		snapshot_add(&poll->snapshots[ALL_RANGES], range->address, range->size);
}

static bool is_covered(const struct vmtop_record *record, const struct snapshot *snapshot)
{
	for (const struct vmtop_range *range = NULL; (range = vmtop_next_range(record, range));)
		if (!vmtop_copied(&snapshot->copies, range->address, range->size))
			return false;
	return true;
}

/* Flags a record if global_State's cur_L, vmstate or jit_base changed while it was captured. */
static void compare_state(const struct lj_view *lua, struct vmtop_record *record, bool prefetched)
{
	const struct snapshot *snapshots = lua->state->poll->snapshots;
	const struct lj_layout *layout = lua->layout;
	const struct vmtop_range *range = vmtop_next_range(record, NULL);
	const uint8_t *before = (const uint8_t *)(range + 1);
	size_t first = range->address - record->lua.vm.global;
	size_t cur_l = layout->cur_l - first, vmstate = layout->vmstate - first;
	size_t jit_base = layout->jit_base - first;
	const struct vmtop_record *copies = NULL;
	uint8_t after[LJ_GLOBAL_SPAN];

	/* If the capture read more than the snapshot has, the last read has yet to be made. */
	if (prefetched && is_covered(record, &snapshots[ALL_RANGES]))
		copies = &snapshots[STATE_AGAIN].copies;
	if (!memory_read(MEMORY_LIVE(lua->process, copies), after, range->address, range->size))
		return;
	if (memcmp(before + cur_l, after + cur_l, LJ_REF_SIZE(layout)) != 0)
		record->flags |= VMTOP_SWITCHED;
	if (memcmp(before + vmstate, after + vmstate, sizeof(int32_t)) != 0 ||
	    memcmp(before + jit_base, after + jit_base, LJ_REF_SIZE(layout)) != 0)
		record->flags |= VMTOP_MOVED;
}

/*
 * Whether a sweep may have begun between the start of the poll and the reading of @closure.
 * atomic() in lj_gc.c flips gc.currentwhite before each sweep. Two cycles flip it back, so a
 * changed gc.total counts too, if enough time has passed to collect the whole heap.
 */
static bool may_have_swept(const struct lj_view *lua, uint64_t closure)
{
	const struct lj_poll *poll = lua->state->poll;
	struct lj_collector_reading before = poll->before_poll, after = poll->after_pin;
	uint64_t collectable;

	if (closure != poll->pinned_closure)
		after = lj_collector_read(lua, poll->global);
	if (after.white != before.white)
		return true;
	collectable = (after.time_ns - before.time_ns) * COLLECTED_BYTES_PER_NS_MAX;
	return after.total != before.total && collectable > MIN(after.total, before.total);
}

/*
 * A closure that dies after the stack was read may give its address to another function's. In an
 * outer frame the PC would not fit that function, but the innermost frame has no PC. So if its
 * function is one of which many closures are made, it is believed only if no sweep can have begun,
 * or if that function has been seen with the same link, and so the same caller, before.
 */
bool lj_leaf_may_be_replaced(const struct lj_stack *stack)
{
	const struct lj_frame *leaf = &stack->frames[0].raw;
	struct lj_proto *proto = stack->frames[0].proto;
	const struct lj_view *lua = stack->lua;
	struct lj_poll *poll = lua->state->poll;

	if (!lj_stack_is_polled(stack) || !proto)
		return false;
	if (!poll || !poll->global)
		return false;
	if (memory_number(lua->memory, proto->address + LJ_PROTO_FLAGS(lua->layout), 1) <
	    FLAGS_OF_MANY_CLOSURES)
		return false;
	for (int i = 0; i < LJ_SITES_REMEMBERED; i++)
		if (proto->links_seen[i] == leaf->link)
			return false;
	if (may_have_swept(lua, leaf->function)) {
		poll->base_to_pin = leaf->base;
		return true;
	}
	proto->links_seen[proto->link_count++ % LJ_SITES_REMEMBERED] = leaf->link;
	return false;
}

/*
 * The last sample's innermost closure was read too late to be believed. This time, copy the closure
 * in the same frame straight after the stack, which leaves a sweep much less time.
 */
static void pin_closure(const struct lj_view *lua, struct vmtop_probe *probe)
{
	const struct lj_layout *layout = lua->layout;
	struct lj_poll *poll = lua->state->poll;
	const void *slot = vmtop_copied(&probe->record, poll->base_to_pin - LJ_FRAME_HEADER(layout),
					LJ_SLOT_SIZE);
	uint64_t closure = slot ? lj_value_object(layout, lj_load(slot)) : 0;

	poll->base_to_pin = 0;
	if (!vmtop_copy(probe, closure, LJ_FUNCTION_SIZE(layout)))
		return;
	poll->pinned_closure = closure;
	poll->after_pin = lj_collector_read(lua, probe->record.lua.vm.global);
}

static void capture(const struct lj_view *lua, struct vmtop_probe *probe)
{
	struct process *process = lua->process;
	struct lj_poll *poll = lua->state->poll;
	struct memory_view *snapshot = MEMORY_LIVE(process, &poll->snapshots[ALL_RANGES].copies);
	struct vmtop_record *record = &probe->record;
	bool prefetched = false;

	poll->pinned_closure = 0;
	poll->before_poll = lj_collector_read(lua, record->lua.vm.global);
	if (poll->global == record->lua.vm.global) {
		snapshot_take(process, poll->snapshots, SNAPSHOTS);
		/* The last range is there only if all before it could be read. */
		prefetched = poll->snapshots[STATE_AGAIN].count;
	}
	if (prefetched)
		probe->reader = snapshot;
	/* A poll is named at once, so it pins functions only if code has been seen to be freed. */
	if (!lj_capture_vm(probe, lua->layout, process->churn_ns ? process->config.lua.pins : 0)) {
		lj_capture_host(probe, lua->layout);
		return;
	}
	if (poll->base_to_pin)
		pin_closure(lua, probe);
	nginx_poll_route(lua, probe);
	compare_state(lua, record, prefetched);
	plan_snapshots(poll, record);
}

void luajit_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe)
{
	const struct lj_view *lua = LJ_VIEW(probe->reader);
	const struct lj_vm *vm = choose_vm(lua, threads, probe);

	probe->record.lua = (struct lj_capture){};
	if (!vm)
		return;
	probe->record.lua.vm = vm->config;
	if (!lua->state->poll)
		lua->state->poll = g_new0(struct lj_poll, 1);
	capture(lua, probe);
}
