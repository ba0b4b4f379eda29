// SPDX-License-Identifier: GPL-2.0-only
/*
 * The list of a build's VMs in one process.
 *
 * A process may have thousands, and looking at one takes several system calls. So the periodic
 * work goes round them in turns, and costs no more for many than for VMS_PER_TURN.
 */
#include "runtime/luajit/flight/flight.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/trace/map.h"
#include "runtime/luajit/trace/trace.h"
#include "runtime/luajit/zones/zones.h"

#include <vmtop/luajit/locate.h>

#define VMS_PER_TURN 64

/* Making room in a full list takes at most one part in this many of the time. */
#define SWEEP_SHARE 100

/* A host that closes a VM this soon is likely to close the next before its samples are named. */
#define SHORT_LIFE_NS NSEC_PER_SEC

void lj_vm_free(void *data)
{
	struct lj_vm *vm = data;

	lj_traces_free(vm->traces);
	lj_trace_maps_free(vm->maps);
	lj_compiler_free(vm->compiler);
	lj_zone_owners_free(vm->zone_owners);
	lj_flight_free(vm->flight);
	g_free(vm);
}

void luajit_find_zones(const struct lj_view *lua, struct lj_vm *vm)
{
	uint64_t zones;
	guint hash;

	vm->zones_checked_ns = monotonic_ns();
	if (!vm->modules)
		vm->modules = lj_table_object(
			lua, lj_registry_table(lua->memory, lua->layout, vm->config.global),
			LJ_MODULES_KEY, LJ_TABLE);
	hash = lj_table_hash(lua, vm->modules);
	if (hash == vm->modules_hash)
		return;
	vm->modules_hash = hash;
	zones = lj_table_object(lua, vm->modules, LJ_ZONES_KEY, LJ_TABLE);
	/* A program that clears package.loaded goes on using the table that it already has. */
	if (!zones)
		return;
	vm->config.zones = zones;
	luajit_publish(lua->process);
}

/* This reads past the cache, which would still show a VM that has been unmapped. */
bool lj_vm_is_at(struct process *process, const struct lj_layout *layout, uint64_t global,
		 struct lj_vm_config *vm)
{
	return lj_read_vm(MEMORY_LIVE(process, NULL), layout, global, vm);
}

static bool is_open(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct lj_vm_config now;

	return lj_vm_is_at(lua->process, lua->layout, vm->config.global, &now) &&
	       now.interpreter == vm->config.interpreter;
}

static void remove_vm(struct luajit *state, unsigned int index)
{
	const struct lj_vm *vm = state->vms->pdata[index];

	g_hash_table_remove(state->vms_by_global, GSIZE_TO_POINTER(vm->config.global));
	g_ptr_array_remove_index(state->vms, index);
}

/* Returns whether the VM has left the list. */
static bool note_closed(const struct lj_view *lua, unsigned int index)
{
	struct lj_vm *vm = lj_vm_at(lua, index);

	lua->state->shared->vm_suspected = true;
	if (monotonic_ns() - vm->found_ns < SHORT_LIFE_NS)
		lua->process->churn_ns = monotonic_ns();
	vm->is_closed = true;
	if (lua->state->vms->len == 1)
		return false;
	remove_vm(lua->state, index);
	return true;
}

/* The first VM is left to luajit_check_vms(), as its host may be in the middle of a scan. */
static bool has_room(const struct lj_view *lua)
{
	struct luajit *state = lua->state;

	if (state->vms->len >= LJ_TRACKED_VMS_MAX && throttle_allows(&state->sweep, SWEEP_SHARE)) {
		throttle_begin(&state->sweep);
		for (guint i = state->vms->len - 1; i; i--)
			if (!is_open(lua, lj_vm_at(lua, i)))
				note_closed(lua, i);
		throttle_end(&state->sweep);
		state->has_too_many = state->vms->len >= LJ_TRACKED_VMS_MAX;
	}
	return state->vms->len < LJ_TRACKED_VMS_MAX;
}

struct lj_vm *luajit_vm(const struct lj_view *lua, uint64_t global)
{
	struct luajit *state = lua->state;
	struct lj_vm *vm = g_hash_table_lookup(state->vms_by_global, GSIZE_TO_POINTER(global));
	struct lj_vm_config found;

	if (vm && !vm->is_closed)
		return vm;
	if (!lj_vm_is_at(lua->process, lua->layout, global, &found) || !has_room(lua))
		return NULL;
	if (state->vms->len && lj_vm_at(lua, 0)->is_closed)
		remove_vm(state, 0);
	vm = g_new0(struct lj_vm, 1);
	vm->config = found;
	vm->found_ns = monotonic_ns();
	vm->has_samples = true;
	vm->traces = lj_traces_new(global);
	vm->maps = lj_trace_maps_new(vm);
	vm->compiler = lj_compiler_new(global);
	g_ptr_array_add(state->vms, vm);
	g_hash_table_insert(state->vms_by_global, GSIZE_TO_POINTER(global), vm);
	luajit_find_zones(lua, vm);
	luajit_publish(lua->process);
	return vm;
}

static void check_open_vm(const struct lj_view *lua, struct lj_vm *vm)
{
	/* If _LOADED has been freed, the VM was closed and another opened at the same address. */
	if (vm->modules && !lj_is(lua, vm->modules, LJ_TABLE))
		vm->modules = vm->config.zones = 0;
	luajit_find_zones(lua, vm);
}

/* A closed VM takes no turn, so that the list shrinks as fast as it has grown. */
void luajit_check_vms(const struct lj_view *lua)
{
	struct luajit *state = lua->state;

	for (guint left = state->vms->len, turns = VMS_PER_TURN; left && turns; left--) {
		guint index = state->next_checked % state->vms->len;
		struct lj_vm *vm = lj_vm_at(lua, index);

		state->next_checked = index + 1;
		if (vm->is_closed) {
			luajit_vm(lua, vm->config.global);
		} else if (is_open(lua, vm)) {
			check_open_vm(lua, vm);
			turns--;
		} else if (note_closed(lua, index)) {
			state->next_checked = index;
		}
	}
	state->has_too_many &= state->vms->len >= LJ_TRACKED_VMS_MAX;
}

static void read_gauge(const struct lj_view *lua, struct lj_vm *vm, enum gauge_kind kind)
{
	if (kind == GAUGE_TRACES)
		vm->gauges[kind] = lj_traces_count(lua, vm->traces);
	else
		vm->gauges[kind] = lj_read_ref(lua, vm->config.global + lua->build->heap_size);
	vm->is_gauged[kind] = true;
}

uint64_t luajit_sum_gauge(const struct lj_view *lua, enum gauge_kind kind)
{
	struct luajit *state = lua->state;
	uint64_t sum = 0;

	if (!lj_open_vms(state))
		return 0;
	for (guint i = 0; i < MIN(state->vms->len, VMS_PER_TURN); i++)
		read_gauge(lua, lj_vm_at(lua, state->next_gauged[kind]++ % state->vms->len), kind);
	for_each_pointer(struct lj_vm, vm, state->vms) {
		if (!vm->is_gauged[kind])
			read_gauge(lua, vm, kind);
		sum += vm->gauges[kind];
	}
	return sum;
}
