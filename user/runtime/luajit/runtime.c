// SPDX-License-Identifier: GPL-2.0-only
/*
 * Attaches to a process's LuaJIT, and keeps up as VMs come and go.
 *
 * Attaching needs no symbols. layout/binary.c finds the file that holds the interpreter,
 * layout/scan.c finds the VMs in the process's memory, and layout/calibrate.c works out the build's
 * offsets from one of them. publish() then hands the layout and the VMs to the probe.
 *
 * A VM that is opened later is noticed in two ways. The probe recognises one from the interpreter's
 * dispatch register, and luajit_vm() adds it when that sample is named. Otherwise its samples count
 * as the host's, and those prompt another scan.
 */
#include "base/error.h"
#include "runtime/luajit/heap/heap.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/trace/map.h"
#include "runtime/luajit/trace/trace.h"

#include <vmtop/luajit/capture.h>

/* Scans for new VMs take at most one part in this many of the time. */
#define SCAN_SHARE 2000
#define SUSPICIOUS_SCAN_SHARE 20 /* when there is a sign of a new VM */

#define VERSION_MAX 64

static void vm_free(void *data)
{
	struct lj_vm *vm = data;

	lj_traces_free(vm->traces);
	lj_trace_maps_free(vm->maps);
	lj_compiler_free(vm->compiler);
	g_free(vm);
}

/* Updates the configuration that the probe reads, and flags the process if that has changed. */
static void publish(const struct lj_view *lua)
{
	struct process *process = lua->process;
	struct lj_config config = { .layout = *lua->layout,
				    .nginx = lua->state->nginx,
				    .pins = runtime_update_urgency(process) ? LJ_PINS_MAX : 1 };

	for (; config.vm_count < MIN(lua->state->vms->len, LJ_VMS_MAX); config.vm_count++)
		config.vms[config.vm_count] = lj_vm_at(lua, config.vm_count)->config;
	if (process->vms == lua->state->vms->len &&
	    !memcmp(&config, &process->config.lua, sizeof(config)))
		return;
	process->config.lua = config;
	process->vms = lua->state->vms->len;
	process->changed = true;
}

void luajit_note_churn(const struct lj_view *lua)
{
	lua->process->churn_ns = monotonic_ns();
	publish(lua);
}

void luajit_find_zones(const struct lj_view *lua, struct lj_vm *vm)
{
	struct lj_zone_search *search = &vm->zone_search;
	guint hash = search->modules ? lj_table_hash(lua, search->modules) : 0;
	uint64_t zones;

	vm->zones_checked_ns = monotonic_ns();
	if (hash && hash == vm->modules_hash)
		return;
	vm->modules_hash = hash;
	search->next_node = 0;
	zones = lj_find_zones(lua->memory, lua->layout, vm->config.global, search,
			      LJ_TABLE_NODES_MAX);
	/* A program that clears package.loaded goes on using the table that it already has. */
	if (zones)
		vm->config.zones = zones;
	publish(lua);
}

/* Whether a VM is at @global now. The cache would still show one that has been unmapped. */
static bool recognise(const struct lj_view *lua, uint64_t global, struct lj_vm_config *vm)
{
	g_autofree struct vmtop_probe *probe = g_new(struct vmtop_probe, 1);

	probe->reader = MEMORY_LIVE(lua->process, NULL);
	if (!lj_recognise(probe, lua->layout, global))
		return false;
	*vm = probe->record.lua.vm;
	return true;
}

struct lj_vm *luajit_vm(const struct lj_view *lua, uint64_t global)
{
	struct lj_vm_config found;
	struct lj_vm *vm;

	for_each_pointer(struct lj_vm, known, lua->state->vms)
		if (known->config.global == global)
			return known;
	if (!recognise(lua, global, &found))
		return NULL;
	vm = g_new0(struct lj_vm, 1);
	vm->config = found;
	vm->traces = lj_traces_new(global);
	vm->maps = lj_trace_maps_new(vm);
	vm->compiler = lj_compiler_new(global);
	g_ptr_array_add(lua->state->vms, vm);
	lua->state->has_own_allocator |= !lj_usual_place(global - lua->layout->main_to_global);
	luajit_find_zones(lua, vm);
	return vm;
}

static void add_vms(const struct lj_view *lua, const GArray *found)
{
	for_each_item(struct lj_found, vm, found)
		luajit_vm(lua, vm->global);
	lua->state->scanned_threads = lua->process->stat.threads;
	lua->state->host_seen = lua->state->vm_suspected = false;
}

/* jit.version is only shown, never relied on: builds with different layouts can have the same. */
static void describe_build(const struct lj_view *lua)
{
	const struct lj_vm *vm = lj_vm_at(lua, 0);
	uint64_t jit = lj_table_object(lua, vm->zone_search.modules, "jit", LJ_TABLE);
	g_autofree char *version =
		lj_string(lua, lj_table_object(lua, jit, "version", LJ_STRING), VERSION_MAX);

	if (lua->process->build && !version)
		return;
	lua->state->has_version = version;
	g_free(lua->process->build);
	lua->process->build = g_strdup_printf("%s, %s%s", version ?: "LuaJIT 2.1",
					      lua->layout->gc64 ? "GC64" : "non-GC64",
					      lua->build->confirmed ? ", DWARF" : "");
	lua->process->changed = true;
}

static void luajit_new(struct process *process, const struct lj_build *build,
		       const struct throttle *scan_throttle)
{
	struct luajit *state = g_new0(struct luajit, 1);

	state->build = *build;
	state->vms = g_ptr_array_new_with_free_func(vm_free);
	state->protos = lj_protos_new();
	state->builtins = lj_builtins_new();
	state->jit = lj_jit_new();
	state->scan_throttle = *scan_throttle;
	process->instance = state;
}

static void luajit_detach(struct process *process)
{
	struct luajit *state = g_steal_pointer(&process->instance);

	g_ptr_array_unref(state->vms);
	lj_protos_free(state->protos);
	lj_builtins_free(state->builtins);
	lj_jit_free(state->jit);
	g_free(state->poll);
	g_free(state);
}

/* Finishes attaching, or undoes it if no VM was found. */
static bool keep_if_any_vm(const struct lj_view *lua)
{
	if (!lua->state->vms->len) {
		luajit_detach(lua->process);
		return false;
	}
	g_clear_pointer(&lua->process->build, g_free);
	describe_build(lua);
	publish(lua);
	return true;
}

/* A fork has its parent's VMs at the same addresses, which spares a scan of its heap. */
static bool inherit(struct process *process, const struct luajit *parent)
{
	const struct lj_view *lua;

	luajit_new(process, &parent->build, &parent->scan_throttle);
	lua = LJ_VIEW(MEMORY_NOW(process));
	for_each_pointer(struct lj_vm, vm, parent->vms)
		luajit_vm(lua, vm->config.global);
	/* The next scan waits as if one had just run, and had cost what the parent's did. */
	throttle_begin(&lua->state->scan_throttle);
	return keep_if_any_vm(lua);
}

static bool calibrate(struct process *process, struct lj_binary *binary, const struct mapping *code,
		      const GArray *found, GError **error)
{
	g_autoptr(GError) reason = NULL;
	struct ir_numbering numbering;

	if (binary->calibrated)
		return true;
	/*
	 * The result is kept for every process of this file, and this one may exec or end at any
	 * moment. A build with no numbering is accepted, so that is looked for first: a calibration
	 * that works afterwards shows that the program was still there to be searched.
	 */
	ir_learn_numbering(process, code, &numbering);
	for (guint i = 0; i < found->len && !binary->calibrated; i++) {
		g_clear_error(&reason);
		binary->calibrated =
			lj_calibrate(process, &g_array_index(found, struct lj_found, i),
				     &binary->build, &reason) &&
			lj_confirm(process, code, &binary->build, &reason);
		if (binary->calibrated && binary->build.jit)
			binary->build.ir = numbering;
	}
	if (reason)
		return fail(
			error,
			"cannot read the LuaJIT in process %d: %s. Run it on LuaJIT 2.1, or if it is, report this with the output of vmtop doctor -p %d",
			process->pid, reason->message, process->pid);
	return binary->calibrated;
}

static const struct runtime luajit_runtime;

static enum attach_result luajit_attach(struct process *process, const struct attach_hints *hints,
					GError **error)
{
	g_autoptr(GArray) found = NULL;
	struct lj_binary *binary;
	struct mapping code;
	struct throttle scan;

	if (hints->parent && hints->parent->runtime == &luajit_runtime &&
	    inherit(process, hints->parent->instance))
		return ATTACHED;
	binary = lj_find_binary(process, hints->thorough, &code);
	if (!binary)
		return ATTACH_ABSENT;

	throttle_begin(&scan);
	found = lj_scan(process, LJ_SCAN_AS_NEEDED);
	throttle_end(&scan);
	if (found->len) {
		const struct lj_view *lua;

		/*
		 * A VM that is being opened or closed fails calibration too, so the first failure
		 * is not reported as one.
		 */
		if (!calibrate(process, binary, &code, found, error))
			return binary->failed_calibrations++ ? ATTACH_FAILED : ATTACH_NO_VM;
		luajit_new(process, &binary->build, &scan);
		lua = LJ_VIEW(MEMORY_NOW(process));
		add_vms(lua, found);
		if (keep_if_any_vm(lua))
			return ATTACHED;
	}
	(void)fail(
		error,
		"no LuaJIT VM in process %d: %s has LuaJIT loaded but has no Lua state open. Try again once it runs Lua",
		process->pid, process->stat.command);
	return ATTACH_NO_VM;
}

static bool vm_is_alive(const struct lj_view *lua, struct lj_vm *vm)
{
	uint64_t modules = vm->zone_search.modules;
	struct lj_vm_config now;

	if (!recognise(lua, vm->config.global, &now) || now.interpreter != vm->config.interpreter)
		return false;
	/* If _LOADED has been freed, the VM was closed and another opened at the same address. */
	if (modules &&
	    memory_number(lua->memory, modules + LJ_OBJECT_TYPE(lua->layout), 1) != LJ_TABLE) {
		vm->zone_search = (struct lj_zone_search){};
		vm->config.zones = 0;
	}
	return true;
}

/*
 * Scans only if samples have fallen outside the known VMs, or if there is a sign of a new one. A
 * new thread is such a sign, as hosts often give each thread a VM.
 */
static void look_for_new_vms(const struct lj_view *lua)
{
	struct process *process = lua->process;
	struct luajit *state = lua->state;
	bool suspected = state->vm_suspected || process->stat.threads != state->scanned_threads ||
			 (state->host_seen && runtime_is_young(process));
	g_autoptr(GArray) found = NULL;

	if (!suspected && !state->host_seen)
		return;
	if (!throttle_allows(&state->scan_throttle, suspected ? SUSPICIOUS_SCAN_SHARE : SCAN_SHARE))
		return;
	throttle_begin(&state->scan_throttle);
	if (!process_read_maps(process, NULL))
		return;
	found = lj_scan(process, state->has_own_allocator ? LJ_SCAN_FULL : LJ_SCAN_QUICK);
	add_vms(lua, found);
	throttle_end(&state->scan_throttle);
}

static bool luajit_refresh(struct process *process)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));

	for (guint i = lua->state->vms->len; i--;) {
		if (vm_is_alive(lua, lj_vm_at(lua, i))) {
			luajit_find_zones(lua, lj_vm_at(lua, i));
		} else {
			g_ptr_array_remove_index(lua->state->vms, i);
			lua->state->vm_suspected = true;
		}
	}
	look_for_new_vms(lua);
	if (!lua->state->vms->len)
		return false;
	if (!lua->state->has_version)
		describe_build(lua);
	lj_protos_trim(lua->state->protos);
	publish(lua);
	return true;
}

static bool luajit_gauge(struct process *process, enum gauge_kind kind, uint64_t *value)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));

	if (kind != GAUGE_HEAP_BYTES && kind != GAUGE_TRACES)
		return false;
	*value = 0;
	for_each_pointer(const struct lj_vm, vm, lua->state->vms) {
		if (kind == GAUGE_TRACES)
			*value += lj_traces_count(lua, vm->traces);
		else
			*value += lj_read_ref(lua, vm->config.global + lua->build->heap_size);
	}
	/* A total that exceeds the address space was read from damaged memory. */
	return *value < 1ULL << VMTOP_ADDRESS_BITS;
}

static const struct runtime_info luajit_info = {
	.name = "luajit",
	.title = "LuaJIT",
	.id = VMTOP_LUAJIT,
	.features = RUNTIME_ZONES | RUNTIME_JIT,
	.states = {
		[VMTOP_COMPILED] = "Machine code that the JIT made",
		[VMTOP_INTERPRETED] = "Bytecode that is not compiled",
		[VMTOP_C] = "C functions and builtins that Lua called",
		[VMTOP_GC] = "Finding and freeing garbage",
		[VMTOP_COMPILER] = "Recording and compiling traces",
		[VMTOP_HOST] = "The program's own work, with no Lua call active",
	},
};

static const struct runtime luajit_runtime = {
	.info = &luajit_info,
	.attach = luajit_attach,
	.detach = luajit_detach,
	.refresh = luajit_refresh,
	.poll = luajit_poll,
	.name_record = luajit_name,
	.unwind = luajit_unwind,
	.gauge = luajit_gauge,
	.find_sites = luajit_find_sites,
	.find_entrances = luajit_find_entrances,
	.is_compiling = luajit_is_compiling,
	.take_heap = luajit_take_heap,
	.jit_facts = luajit_jit_facts,
	.find_routes = luajit_find_routes,
	.describe_build = luajit_describe_build,
	.inspector = &luajit_inspector,
};

REGISTER(runtime_infos, luajit_info);
REGISTER(runtimes, luajit_runtime);
