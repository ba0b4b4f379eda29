// SPDX-License-Identifier: GPL-2.0-only
/*
 * The builds of LuaJIT in one process. There is nearly always one, but a program and its plugin may
 * each bring their own.
 *
 * Each build has a struct luajit, and the rest of this folder works on the one that is
 * process->instance. That is the first build, except within the functions here, which select the
 * build that a record or a VM belongs to, or each in turn.
 */
#include "base/error.h"
#include "runtime/luajit/builtins/builtins.h"
#include "runtime/luajit/flight/flight.h"
#include "runtime/luajit/heap/heap.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/names/names.h"
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/tarantool/tarantool.h"

static void build_free(void *data)
{
	struct luajit *state = data;

	g_hash_table_unref(state->vms_by_global);
	g_ptr_array_unref(state->vms);
	lj_protos_free(state->protos);
	lj_names_free(state->names);
	lj_builtins_free(state->builtins);
	g_free(state->poll);
	g_hash_table_unref(state->last_requests);
	g_free(state);
}

struct lj_process *lj_process_new(const struct process *process)
{
	struct lj_process *shared = g_new0(struct lj_process, 1);

	shared->builds = g_ptr_array_new_with_free_func(build_free);
	shared->jit = lj_jit_new();
	shared->stack_top = process->stat.stack_top;
	return shared;
}

void lj_process_free(struct lj_process *shared)
{
	g_ptr_array_unref(shared->builds);
	lj_jit_free(shared->jit);
	tarantool_free(shared->tarantool);
	g_free(shared);
}

bool luajit_add_build(struct process *process, struct lj_process *shared,
		      const struct lj_build *build, uint64_t global)
{
	void *selected = process->instance;
	struct lj_vm_config vm;
	struct luajit *state;

	if (shared->builds->len == LJ_BUILDS_MAX ||
	    !lj_vm_is_at(process, &build->layout, global, &vm))
		return false;
	state = g_new0(struct luajit, 1);
	state->shared = shared;
	state->build = *build;
	process_read(process, state->code, vm.interpreter, sizeof(state->code));
	state->vms = g_ptr_array_new_with_free_func(lj_vm_free);
	state->vms_by_global = g_hash_table_new(NULL, NULL);
	state->protos = lj_protos_new();
	state->names = lj_names_new(process);
	state->builtins = lj_builtins_new();
	state->jit = shared->jit;
	state->last_requests = g_hash_table_new(NULL, NULL);
	g_ptr_array_add(shared->builds, state);
	process->instance = state;
	if (luajit_vm(LJ_VIEW(MEMORY_NOW(process)), global)) {
		/* A brief process may have ended by the time that its first sample is named. */
		lj_builtins_learn(LJ_VIEW(MEMORY_NOW(process)), state->vms->pdata[0]);
		return true;
	}
	g_ptr_array_remove(shared->builds, state);
	process->instance = selected;
	return false;
}

bool luajit_select(struct process *process, unsigned int build)
{
	const GPtrArray *builds = lj_process_of(process)->builds;

	process->instance = builds->pdata[build < builds->len ? build : 0];
	return build < builds->len;
}

/* If every VM has closed, process->vms is 1, and the result is the first build's closed VM. */
unsigned int luajit_select_vm(struct process *process, unsigned int index)
{
	for (unsigned int build = 0; luajit_select(process, build); build++) {
		if (index < lj_open_vms(process->instance))
			return index;
		index -= lj_open_vms(process->instance);
	}
	return 0;
}

/* If a VM of one build has called a VM of another, the inner one has the lower C frame. */
void lj_builds_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe)
{
	const unsigned int count = lj_process_of(process)->builds->len;
	struct vmtop_record *record = &probe->record;
	g_autofree struct vmtop_record *header = NULL, *inner = NULL;
	void *reader = probe->reader;

	if (count == 1)
		return luajit_poll(process, threads, probe);
	header = g_memdup2(record, VMTOP_RECORD_HEADER_SIZE);
	for (unsigned int build = 0; luajit_select(process, build); build++) {
		memcpy(record, header, VMTOP_RECORD_HEADER_SIZE);
		probe->reader = reader;
		luajit_poll(process, threads, probe);
		record->lua.build = build;
		if (record->state == VMTOP_HOST ||
		    (inner && inner->lua.threads[0].cframe < record->lua.threads[0].cframe))
			continue;
		g_free(inner);
		inner = g_memdup2(record, VMTOP_RECORD_HEADER_SIZE + record->data_size);
	}
	if (inner)
		memcpy(record, inner, VMTOP_RECORD_HEADER_SIZE + inner->data_size);
}

void lj_builds_name(struct memory_view *at_sample, struct sample *sample)
{
	struct process *process = at_sample->process;

	/* The probe keeps its layouts over an exec, so a record may be of a build that has gone. */
	if (luajit_select(process, at_sample->copies->lua.build) ||
	    at_sample->copies->state == VMTOP_HOST)
		luajit_name(at_sample, sample);
	else
		sample_add_marker(sample, UNKNOWN_BUILD);
	luajit_select(process, 0);
}

bool lj_builds_gauge(struct process *process, enum gauge_kind kind, uint64_t *value)
{
	unsigned int open = 0;

	if (kind == GAUGE_IN_FLIGHT)
		return lj_count_in_flight(process, value);
	if (kind != GAUGE_HEAP_BYTES && kind != GAUGE_TRACES)
		return false;
	*value = 0;
	for_each_build(process) {
		*value += luajit_sum_gauge(LJ_VIEW(MEMORY_LIVE(process, NULL)), kind);
		open += lj_open_vms(process->instance);
	}
	/* A total that exceeds the address space was read from damaged memory. */
	return open && *value < 1ULL << VMTOP_ADDRESS_BITS;
}

/* The sites of a build with no open VM cannot be found, and those that were found stay. */
bool lj_builds_find_sites(struct process *process, enum unit unit, GArray *sites, GError **error)
{
	bool is_found = true;

	for_each_build(process)
		if (is_found && lj_open_vms(process->instance))
			is_found = luajit_find_sites(process, unit, sites, error);
	return is_found;
}

bool lj_builds_are_compiling(struct process *process)
{
	bool is_compiling = false;

	for_each_build(process)
		is_compiling |= lj_open_vms(process->instance) && luajit_is_compiling(process);
	return is_compiling;
}

bool lj_builds_take_heap(struct process *process, unsigned int index, struct heap *heap,
			 struct heap_vm *vm, GError **error)
{
	bool is_taken;

	index = luajit_select_vm(process, index);
	if (lj_open_vms(process->instance))
		is_taken = luajit_take_heap(process, index, heap, vm, error);
	else
		is_taken = fail(error, "process %d has closed its VM. Try again once it runs Lua",
				process->pid);
	luajit_select(process, 0);
	return is_taken;
}
