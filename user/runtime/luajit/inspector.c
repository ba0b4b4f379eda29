// SPDX-License-Identifier: GPL-2.0-only
/* LuaJIT's part of vmtop dump and vmtop doctor. */
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/tarantool/tarantool.h"
#include "runtime/luajit/trace/trace.h"

static uint64_t vm_at(struct process *process, unsigned int index)
{
	uint64_t global;

	index = luajit_select_vm(process, index);
	global = lj_vm_at(LJ_VIEW(MEMORY_NOW(process)), index)->config.global;
	luajit_select(process, 0);
	return global;
}

static uint64_t vm_of(struct process *process, const struct vmtop_record *record)
{
	return record->state == VMTOP_HOST ? 0 : record->lua.vm.global;
}

static void name_vm(struct process *process, unsigned int index, const struct vmtop_record *thread,
		    struct sample *sample)
{
	g_autofree struct vmtop_probe *probe = g_new0(struct vmtop_probe, 1);
	struct vmtop_record *record = &probe->record;
	unsigned int in_build = luajit_select_vm(process, index);
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));

	vmtop_begin(record, VMTOP_LUAJIT);
	probe->reader = lua->memory;
	record->time_ns = monotonic_ns();
	record->flags = VMTOP_NO_REGISTERS;
	record->lua = (struct lj_capture){ .vm = lj_vm_at(lua, in_build)->config };
	if (thread) {
		record->registers = thread->registers;
		record->registers.value[VMTOP_IP] = 0;
		lj_capture_vm(probe, lua->layout, 0);
	} else {
		/*
		 * With no thread there are no frames. The zones of a record in the host's state are
		 * not named, so the record claims another state.
		 */
		lj_copy_zones(probe, lua->layout, 0);
		record->state = VMTOP_C;
	}
	g_ptr_array_find(lua->state->shared->builds, lua->state, &record->lua.build);
	luajit_select(process, 0);
	runtime_name(process, record, sample);
	if (!thread)
		sample->labels.state = VMTOP_HOST;
}

static bool find_trace_start(const struct lj_view *lua, const struct vmtop_record *record,
			     struct sample_frame *start)
{
	const struct lj_vm *vm = luajit_vm(lua, record->lua.vm.global);
	uint64_t ip = record->registers.value[VMTOP_IP];
	const struct lj_proto *proto;
	struct lj_trace trace;

	if (!vm)
		return false;
	if (!lj_trace_read(lua, vm->traces, record->trace, &trace) &&
	    !(ip && lj_trace_around(lua, vm->traces, ip, 0, &trace)))
		return false;
	/* A side trace starts at an exit of another. Its GCtrace.root has the loop or function. */
	if (trace.root && !lj_trace_read(lua, vm->traces, trace.root, &trace))
		return false;
	proto = lj_proto_around(lua, trace.start_pc);
	if (proto)
		*start = (struct sample_frame){
			proto->function,
			lj_proto_line(proto, lj_proto_position(proto, trace.start_pc))
		};
	return proto;
}

static bool trace_start(struct process *process, const struct vmtop_record *record,
			struct sample_frame *start)
{
	bool is_found = luajit_select(process, record->lua.build) &&
			find_trace_start(LJ_VIEW(MEMORY_NOW(process)), record, start);

	luajit_select(process, 0);
	return is_found;
}

static bool each_coroutine(struct process *process, const GPtrArray *records,
			   coroutine_visitor *visit, void *client)
{
	bool is_whole = true;

	for_each_build(process)
		if (lj_open_vms(process->instance))
			is_whole &= luajit_each_coroutine(process, records, visit, client);
	return is_whole;
}

static char *left_out(struct process *process)
{
	for_each_pointer(const struct luajit, state, lj_process_of(process)->builds)
		if (state->has_too_many)
			return g_strdup_printf(
				"Process %d (%s) has more than %d VMs, which is the most that vmtop keeps track of. The others' compiled code is approximate, and their heaps are left out. Spread them over more processes.",
				process->pid, process->stat.command, LJ_TRACKED_VMS_MAX);
	return NULL;
}

static json_t *layout(struct process *process)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	const struct lj_vm *vm = lj_vm_at(lua, 0);
	const struct mapping *code = maps_find(process->maps, vm->config.interpreter);
	g_autofree char *binary = g_utf8_make_valid(code ? code->path : "", -1);
	g_autoptr(GString) states = g_string_new(NULL);
	const struct lj_nginx *nginx = &lua->state->nginx;
	const struct tarantool *tarantool = tarantool_of(process);
	const struct lj_layout *at = lua->layout;
	const struct {
		const char *key;
		unsigned int value;
	} numbers[] = {
		{ "gc64", at->gc64 },
		{ "dwarf", lua->build->confirmed },
		{ "opcodes", lua->build->opcodes },
		{ "interpreter_size", at->interpreter_size },
		{ "main_to_global", at->main_to_global },
		{ "vmstate", at->vmstate },
		{ "cur_l", at->cur_l },
		{ "jit_base", at->jit_base },
		{ "registry", at->registry },
		{ "gc_total", lua->build->heap_size },
		{ "jit", lua->build->jit },
		{ "traces", lua->build->traces },
		{ "dispatch", at->dispatch },
		{ "string_length", at->string_length },
		{ "string_data", at->string_data },
		{ "cframe_l", at->cframe_l },
		{ "cframe_pc", at->cframe_pc },
		{ "cframe_previous", at->cframe_previous },
		{ "cframe_size", at->cframe_size },
	};
	json_t *object = json_pack("{ss}", "binary", binary);

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
		json_object_set_new(object, numbers[i].key, json_integer(numbers[i].value));
	/* A letter for each vmstate up to LJ_VMST_ASM, which is the last (lj_obj.h). */
	for (int i = 0; i < LJ_VMSTATES && (!i || at->details[i - 1] != VMTOP_ASM); i++)
		g_string_append(states, vmtop_state_key(at->states[i]));
	json_object_set_new(object, "vmstates", json_string(states->str));
	if (nginx->path)
		json_object_update_new(
			object, json_pack("{si si si si si si}", "nginx_request", nginx->request,
					  "nginx_path", nginx->path, "nginx_connection_number",
					  nginx->number, "nginx_connection_requests",
					  nginx->requests, "nginx_http_co_ref", nginx->http_anchor,
					  "nginx_stream_co_ref", nginx->stream_anchor));
	if (tarantool)
		json_object_update_new(object, json_pack("{si si si si si}", "fiber_id",
							 tarantool->layout.id, "fiber_link",
							 tarantool->layout.link, "fiber_function",
							 tarantool->layout.function, "fiber_thread",
							 tarantool->layout.thread, "fiber_name",
							 (int)tarantool->fibers.name));
	return object;
}

const struct inspector luajit_inspector = {
	.vm_at = vm_at,
	.vm_of = vm_of,
	.name_vm = name_vm,
	.trace_start = trace_start,
	.each_coroutine = each_coroutine,
	.left_out = left_out,
	.layout = layout,
};
