// SPDX-License-Identifier: GPL-2.0-only
/* The capture from outside: with no registers, and while the VM runs on. */
#include "runtime/luajit/collector.h"
#include "runtime/luajit/nginx.h"
#include "runtime/luajit/object.h"

#include <string.h>
#include <vmtop/luajit/capture.h>

#define PREFETCH_MAX 160

/* A small heap of closures goes through a whole collection at over a byte a nanosecond. */
#define COLLECTED_BYTES_PER_NS_MAX 4

/* The VM whose innermost C frame is on this thread's stack. */
static const struct lj_vm *choose_vm(const struct lj_view *lua, const GArray *threads,
				     struct vmtop_probe *probe)
{
	const struct vmtop_record *record = &probe->record;
	const struct lj_vm *chosen = NULL;
	uint64_t nearest = UINT64_MAX;

	if (lua->state->vms->len == 1 && threads->len == 1)
		return lj_vm_at(lua, 0);
	for (guint i = 0; i < lua->state->vms->len; i++) {
		const struct lj_vm *vm = lj_vm_at(lua, i);
		uint64_t cframe = lj_active_cframe(probe, lua->layout, vm->config.global);

		if (cframe && cframe < nearest &&
		    (record->registers.value[VMTOP_SP] ||
		     threads_stack_owner(lua->process, threads, cframe) == (pid_t)record->tid)) {
			nearest = cframe;
			chosen = vm;
		}
	}
	return chosen;
}

/*
 * Reads what the last capture read, in one call, so that the parts are of one moment; and the
 * first of them, the VM's state, once more at the end.
 */
static bool prefetch(const struct lj_view *lua, uint8_t state_after[LJ_GLOBAL_SPAN])
{
	struct iovec to[PREFETCH_MAX + 1], from[PREFETCH_MAX + 1];
	struct vmtop_record *last = lua->state->last_polled;
	size_t count = 0, total = 0;

	for (const struct vmtop_range *range = NULL; (range = vmtop_next_range(last, range));) {
		if (count == PREFETCH_MAX)
			return false;
		to[count] = (struct iovec){ (void *)(range + 1), range->size };
		from[count++] = (struct iovec){ GSIZE_TO_POINTER(range->address), range->size };
		total += range->size;
	}
	if (!count)
		return false;
	to[count] = (struct iovec){ state_after, from[0].iov_len };
	from[count] = from[0];
	return process_gather(lua->process, to, count + 1, from, count + 1) ==
	       (ssize_t)(total + from[0].iov_len);
}

static bool same_ranges(const struct vmtop_record *a, const struct vmtop_record *b)
{
	for (const struct vmtop_range *range = NULL; (range = vmtop_next_range(a, range));)
		if (!vmtop_copied(b, range->address, range->size))
			return false;
	return true;
}

/* Flags a record whose VM moved on between the first read and the last. */
static void compare_state(const struct lj_view *lua, struct vmtop_record *record,
			  const uint8_t *after)
{
	const struct lj_layout *layout = lua->layout;
	const struct vmtop_range *range = vmtop_next_range(record, NULL);
	const uint8_t *before = (const uint8_t *)(range + 1);
	size_t first = range->address - record->lua.vm.global;

	if (memcmp(before + layout->cur_l - first, after + layout->cur_l - first,
		   LJ_REF_SIZE(layout)) != 0)
		record->flags |= VMTOP_SWITCHED;
	if (memcmp(before + layout->vmstate - first, after + layout->vmstate - first, 4) != 0 ||
	    memcmp(before + layout->jit_base - first, after + layout->jit_base - first,
		   LJ_REF_SIZE(layout)) != 0)
		record->flags |= VMTOP_MOVED;
}

/* Each collection changes the white before it sweeps. A second changes it back, but takes time. */
bool luajit_may_have_swept(const struct lj_view *lua, uint64_t closure)
{
	const struct lj_collector_reading *before = &lua->state->before_poll;
	struct lj_collector_reading after =
		closure == lua->state->pinned_closure ?
			lua->state->after_pin :
			lj_collector_read(lua, lua->state->last_polled->lua.vm.global);

	return after.white != before->white ||
	       (after.total != before->total &&
		(after.time_ns - before->time_ns) * COLLECTED_BYTES_PER_NS_MAX >
			MIN(after.total, before->total));
}

/* Copies a closure right after the stack, where the naming of frames comes too late for it. */
static void pin_doubted(const struct lj_view *lua, struct vmtop_probe *probe)
{
	const struct lj_layout *layout = lua->layout;
	const void *slot =
		vmtop_copied(&probe->record, lua->state->doubted_base - LJ_FRAME_HEADER(layout), 8);
	uint64_t closure = slot ? lj_value_object(layout, lj_load(slot)) : 0;

	lua->state->doubted_base = 0;
	if (!vmtop_copy(probe, closure, LJ_FUNCTION_SIZE(layout)))
		return;
	lua->state->pinned_closure = closure;
	lua->state->after_pin = lj_collector_read(lua, probe->record.lua.vm.global);
}

void luajit_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe)
{
	const struct lj_view *lua = LJ_VIEW(probe->reader);
	struct memory_view *prefetched_copies = MEMORY_LIVE(process, lua->state->last_polled);
	struct vmtop_record *record = &probe->record;
	const struct lj_vm *vm = choose_vm(lua, threads, probe);
	uint8_t state_after[LJ_GLOBAL_SPAN];
	const struct vmtop_range *state;
	bool prefetched;

	record->lua = (struct lj_capture){};
	if (!vm)
		return;
	record->lua.vm = vm->config;
	lua->state->pinned_closure = 0;
	lua->state->before_poll = lj_collector_read(lua, vm->config.global);
	prefetched = lua->state->last_polled &&
		     lua->state->last_polled->lua.vm.global == vm->config.global &&
		     prefetch(lua, state_after);
	if (prefetched)
		probe->reader = prefetched_copies;
	if (!lj_capture_vm(probe, lua->layout, process->churn_ns ? process->config.lua.pins : 0)) {
		lj_capture_host(probe, lua->layout);
		return;
	}

	if (lua->state->doubted_base)
		pin_doubted(lua, probe);
	nginx_poll_route(lua, probe);

	state = vmtop_next_range(record, NULL);
	if ((prefetched && same_ranges(record, lua->state->last_polled)) ||
	    process_read(lua->process, state_after, state->address, state->size))
		compare_state(lua, record, state_after);
	g_free(lua->state->last_polled);
	lua->state->last_polled = g_memdup2(record, VMTOP_RECORD_HEADER_SIZE + record->data_size);
}
