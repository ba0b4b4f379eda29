// SPDX-License-Identifier: GPL-2.0-only
/*
 * Captures a VM from outside: with no registers, and while it runs on.
 *
 * The same lj_capture_call() runs as in the kernel, but each of its reads is a system call, and the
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
#include "runtime/luajit/poll/poll.h"

#include "runtime/luajit/nginx.h"

#include <string.h>

/* PROTO_CLC_POLY in lj_obj.h: the top three bits of GCproto.flags count the closures made. */
#define FLAGS_OF_MANY_CLOSURES (3 << 5)

/*
 * Bounds the collector's speed. A small heap of closures is collected at over a byte a nanosecond.
 */
#define COLLECTED_BYTES_PER_NS_MAX 4

#define ZONE_TABLE_SIZE_MAX 56		    /* LJ_TABLE_SIZE() with GC64 */
#define EXTRA_SLOTS_SIZE (4 * LJ_SLOT_SIZE) /* what lj_add_thread() takes past maxstack */

/* The snapshots are taken in this order, in one call. */
enum {
	ALL_RANGES,
	STATE_AGAIN,
	SNAPSHOTS
};

/* Both snapshots begin with global_State, as far as the last field that a capture reads. */
static void begin_plan(const struct lj_view *lua, uint64_t global)
{
	const struct lj_layout *layout = lua->layout;
	struct lj_poll *poll = lua->state->poll;
	size_t size = MAX(layout->vmstate, layout->jit_base) + sizeof(uint64_t);

	poll->global = global;
	for (int i = 0; i < SNAPSHOTS; i++) {
		snapshot_begin(&poll->snapshots[i]);
		snapshot_add(&poll->snapshots[i], global, size);
	}
}

/* Asks for a record's ranges, for the next poll. */
static void plan_from_record(const struct lj_view *lua, const struct vmtop_record *record)
{
	begin_plan(lua, record->lua.vm.global);
	for (const struct vmtop_range *range = NULL; (range = vmtop_next_range(record, range));)
		snapshot_add(&lua->state->poll->snapshots[ALL_RANGES], range->address, range->size);
}

/* Asks for what a capture will read if the VM is still in these calls: see lj_copy_running(). */
static void plan_from_calls(const struct lj_view *lua, const struct lj_vm_config *vm,
			    const struct lj_calls *calls)
{
	const struct lj_layout *layout = lua->layout;
	struct snapshot *snapshot = &lua->state->poll->snapshots[ALL_RANGES];
	uint64_t stack = lj_ref(layout, lj_load(calls->copy + LJ_THREAD_STACK(layout)));
	uint64_t end = lj_ref(layout, lj_load(calls->copy + LJ_THREAD_MAXSTACK(layout)));
	uint8_t zones[ZONE_TABLE_SIZE_MAX];
	uint32_t capacity;

	begin_plan(lua, vm->global);
	snapshot_add(snapshot, calls->thread, LJ_THREAD_SIZE(layout));
	snapshot_add(snapshot, stack, MIN(end + EXTRA_SLOTS_SIZE - stack, VMTOP_RANGE_MAX));
	snapshot_add(snapshot, calls->cframe, layout->cframe_size);
	if (!vm->zones || !process_read(lua->process, zones, vm->zones, LJ_TABLE_SIZE(layout)))
		return;
	capacity = (uint32_t)lj_load(zones + LJ_TABLE_ARRAY_SIZE(layout));
	snapshot_add(snapshot, vm->zones, LJ_TABLE_SIZE(layout));
	if (capacity)
		snapshot_add(snapshot, lj_ref(layout, lj_load(zones + LJ_TABLE_ARRAY(layout))),
			     LJ_SLOT_SIZE * MIN(capacity, LJ_ZONES_MAX + 1));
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
		after = lj_collector_read(LJ_VIEW(MEMORY_NOW(lua->process)), poll->global);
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

/*
 * A VM past the most that are tracked can still be captured. A new one's zones are looked for here,
 * as it may not live to be polled again.
 */
static bool choose_vm(const struct lj_view *lua, struct vmtop_probe *probe, uint64_t global)
{
	const struct lj_vm *vm = luajit_vm(LJ_VIEW(MEMORY_NOW(lua->process)), global);

	if (!vm)
		return lj_recognise(probe, lua->layout, global);
	probe->record.lua.vm = vm->config;
	return true;
}

/* A poll is named at once, so it pins functions only if code has been seen to be freed. */
static bool capture(const struct lj_view *lua, struct vmtop_probe *probe, uint64_t thread,
		    bool prefetched)
{
	uint32_t pins = lua->process->churn_ns ? lua->process->config.lua.pins : 0;

	if (!lj_capture_call(probe, lua->layout, pins, thread, 0))
		return false;
	if (lua->state->poll->base_to_pin)
		pin_closure(lua, probe);
	/* A path must be read before the state is compared. The request alone can wait. */
	if (lua->state->nginx.copies_paths)
		nginx_poll_request(lua, probe, true);
	compare_state(lua, &probe->record, prefetched);
	plan_from_record(lua, &probe->record);
	return true;
}

static void keep_state(struct lj_polling *polling)
{
	const struct vmtop_record *record = &polling->probe->record;
	const struct vmtop_range *range = vmtop_next_range(record, NULL);
	const struct lj_layout *layout = polling->lua->layout;
	uint64_t cur_l = record->lua.vm.global + layout->cur_l;
	const void *current = range ? vmtop_range_copy(range, cur_l, sizeof(uint64_t)) : NULL;

	if (!current || range->size > sizeof(polling->state))
		return;
	polling->state_address = range->address;
	polling->state_size = range->size;
	memcpy(polling->state, range + 1, range->size);
	polling->current = lj_ref(layout, lj_load(current));
}

bool lj_poll_capture(struct lj_polling *polling, uint64_t global, const struct lj_calls *calls)
{
	const struct lj_view *lua = polling->lua;
	struct vmtop_probe *probe = polling->probe;
	struct lj_poll *poll = polling->poll;
	struct memory_view *snapshot =
		MEMORY_LIVE(lua->process, &poll->snapshots[ALL_RANGES].copies);
	bool prefetched = false, is_in_call;
	uint64_t began_ns;

	polling->current = 0;
	probe->record.flags &= ~(VMTOP_MOVED | VMTOP_SWITCHED);
	if (!choose_vm(lua, probe, global))
		return false;
	poll->pinned_closure = 0;
	if (calls)
		plan_from_calls(lua, &probe->record.lua.vm, calls);
	began_ns = monotonic_ns();
	/* Another coroutine's ranges would only come between cur_L and those that are needed. */
	if (calls || (poll->global == global && poll->keeps_current)) {
		snapshot_take(lua->process, poll->snapshots, SNAPSHOTS);
		/* The last range is there only if all before it could be read. */
		prefetched = poll->snapshots[STATE_AGAIN].count;
	}
	if (prefetched)
		probe->reader = snapshot;
	poll->before_poll = lj_collector_read(LJ_VIEW(probe->reader), global);
	poll->before_poll.time_ns = began_ns;
	is_in_call = capture(lua, probe, 0, prefetched);
	probe->reader = lua->memory;
	keep_state(polling);
	poll->keeps_current = polling->current == poll->current;
	poll->current = polling->current;
	return is_in_call;
}

bool lj_poll_capture_thread(struct lj_polling *polling, uint64_t thread)
{
	const struct lj_view *lua = polling->lua;
	struct vmtop_probe *probe = polling->probe;
	struct snapshot *snapshot = &polling->poll->snapshots[ALL_RANGES];
	struct memory_view *view = MEMORY_LIVE(lua->process, &snapshot->copies);
	bool is_in_call;

	if (!polling->current)
		return false;
	snapshot_begin(snapshot);
	memcpy(snapshot_add(snapshot, polling->state_address, polling->state_size), polling->state,
	       polling->state_size);
	probe->reader = view;
	is_in_call = capture(lua, probe, thread, false);
	probe->reader = lua->memory;
	return is_in_call;
}

/* The search takes several reads, so it comes after the capture, and goes through the cache. */
void lj_poll_check_zones(struct lj_polling *polling)
{
	static struct vmtop_probe search;
	struct vmtop_record *record = &polling->probe->record;
	struct process *process = polling->lua->process;
	struct memory_view *cached =
		&(struct memory_view){ process, MEMORY_CACHED, record->time_ns };
	uint64_t zones;
	struct lj_vm *vm;

	search.reader = cached;
	search.record.lua.vm = record->lua.vm;
	lj_look_up_zones(&search, &process->config.lua, polling->lua->layout);
	zones = search.record.lua.vm.zones;
	if (!zones || zones == record->lua.vm.zones)
		return;
	record->lua.vm.zones = zones;
	record->lua.zone_count = 0;
	lj_copy_zones(polling->probe, polling->lua->layout, 0);
	vm = luajit_vm(LJ_VIEW(cached), record->lua.vm.global);
	if (vm)
		vm->config.zones = zones;
}
