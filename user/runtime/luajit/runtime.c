// SPDX-License-Identifier: GPL-2.0-only
/* Attaches to a process's LuaJIT, and keeps up as VMs come and go. */
#include "base/error.h"
#include "runtime/luajit/heap/census.h"
#include "runtime/luajit/inspector.h"
#include "runtime/luajit/jit/compiler.h"
#include "runtime/luajit/jit/dead_ends.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/nginx.h"
#include "runtime/luajit/object.h"
#include "runtime/luajit/sites.h"
#include "runtime/luajit/stack/builtin.h"
#include "runtime/luajit/stack/cframe.h"
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/trace/map.h"
#include "runtime/luajit/trace/trace.h"

#include <vmtop/luajit/capture.h>

/* A new process loads and drops code quickly, and may be gone before the next drain. */
#define YOUTH_NS NSEC_PER_SEC
#define CHURN_MEMORY_NS (10 * NSEC_PER_SEC)

/* Scans for new VMs take at most one part in this many of the time. */
#define SCAN_SHARE 2000
#define SUSPICIOUS_SCAN_SHARE 20

static void vm_free(void *data)
{
	struct lj_vm *vm = data;

	lj_traces_free(vm->traces);
	lj_trace_maps_free(vm->maps);
	lj_compiler_free(vm->compiler);
	lj_dead_ends_free(vm->dead_ends);
	g_free(vm);
}

/* Brings the process's target into line with what is known. */
static void publish(struct luajit *lua)
{
	struct process *process = lua->process;
	uint64_t now = monotonic_ns();
	bool hurried = now - process->born_ns < YOUTH_NS ||
		       (lua->churn_ns && now - lua->churn_ns < CHURN_MEMORY_NS);
	struct lj_config config = { .layout = *lua->layout,
				    .nginx = lua->nginx,
				    .pins = hurried ? LJ_PINS_MAX : 1 };

	for (; config.vm_count < MIN(lua->vms->len, LJ_VMS_MAX); config.vm_count++)
		config.vms[config.vm_count] =
			((struct lj_vm *)lua->vms->pdata[config.vm_count])->config;
	if (process->vms == lua->vms->len && !memcmp(&config, &process->config.lua, sizeof(config)))
		return;
	process->config.lua = config;
	process->config.flags &= ~VMTOP_URGENT;
	process->config.flags |= hurried ? VMTOP_URGENT : 0;
	process->vms = lua->vms->len;
	process->changed = true;
}

void luajit_note_churn(struct luajit *lua)
{
	lua->churn_ns = monotonic_ns();
	publish(lua);
}

void luajit_find_zones(struct luajit *lua, struct lj_vm *vm)
{
	struct lj_zone_search *search = &vm->zone_search;
	guint hash = search->modules ? lj_table_hash(lua, search->modules) : 0;

	vm->zones_checked_ns = monotonic_ns();
	if (hash && hash == vm->modules_hash)
		return;
	vm->modules_hash = hash;
	search->next_node = 0;
	/* Code that clears package.loaded still holds the table that it was given. */
	vm->config.zones =
		lj_find_zones(lua->memory, lua->layout, vm->config.global, search, LJ_TABLE_NODES_MAX) ?:
			vm->config.zones;
	publish(lua);
}

/* The cache is passed by: it would remember a VM whose memory has been unmapped. */
static bool recognise(struct luajit *lua, uint64_t global, struct lj_vm_config *vm)
{
	static struct vmtop_probe probe;
	struct memory live = { .pid = lua->memory->pid, .uncached = true };

	probe.reader = &live;
	if (!lj_recognise(&probe, lua->layout, global))
		return false;
	*vm = probe.record.lua.vm;
	return true;
}

struct lj_vm *luajit_vm(struct luajit *lua, uint64_t global)
{
	struct lj_vm_config found;
	struct lj_vm *vm;

	for (guint i = 0; i < lua->vms->len; i++) {
		vm = lua->vms->pdata[i];
		if (vm->config.global == global)
			return vm;
	}
	if (!recognise(lua, global, &found))
		return NULL;
	vm = g_new0(struct lj_vm, 1);
	vm->config = found;
	vm->traces = lj_traces_new(lua, global);
	vm->maps = lj_trace_maps_new(lua, vm);
	vm->compiler = lj_compiler_new(lua, global);
	vm->dead_ends = lj_dead_ends_new();
	g_ptr_array_add(lua->vms, vm);
	lua->has_own_allocator |= !lj_usual_place(global - lua->layout->main_to_global);
	luajit_find_zones(lua, vm);
	return vm;
}

static void add_vms(struct luajit *lua, const GArray *found, uint64_t scan_began)
{
	for (guint i = 0; i < found->len; i++)
		luajit_vm(lua, g_array_index(found, struct lj_found, i).global);
	lua->scanned_ns = monotonic_ns();
	lua->scan_cost_ns = lua->scanned_ns - scan_began;
	lua->scanned_threads = lua->process->stat.threads;
	lua->host_seen = lua->vm_suspected = false;
}

/* The version is only shown: two builds with different layouts can have the same one. */
static void describe_build(struct luajit *lua)
{
	const struct lj_vm *vm = lua->vms->pdata[0];
	uint64_t jit = lj_value_as(lua->layout, lj_table_field(lua, vm->zone_search.modules, "jit"),
				   LJ_TABLE);
	g_autofree char *version = lj_string(
		lua, lj_value_as(lua->layout, lj_table_field(lua, jit, "version"), LJ_STRING), 64);

	if (lua->process->build && !version)
		return;
	lua->has_version = version;
	g_free(lua->process->build);
	lua->process->build = g_strdup_printf("%s, %s%s", version ?: "LuaJIT 2.1",
					      lua->layout->gc64 ? "GC64" : "non-GC64",
					      lua->build.confirmed ? ", DWARF" : "");
	lua->process->changed = true;
}

static struct luajit *luajit_new(struct process *process, const struct lj_build *build)
{
	struct luajit *lua = g_new0(struct luajit, 1);

	lua->process = process;
	lua->memory = &process->memory;
	lua->build = *build;
	lua->layout = &lua->build.layout;
	lua->vms = g_ptr_array_new_with_free_func(vm_free);
	lua->protos = lj_protos_new(lua);
	lua->builtins = lj_builtins_new(lua);
	lua->jit = lj_jit_new(lua);
	process->instance = lua;
	return lua;
}

static void luajit_detach(struct process *process)
{
	struct luajit *lua = g_steal_pointer(&process->instance);

	g_ptr_array_unref(lua->vms);
	lj_protos_free(lua->protos);
	lj_builtins_free(lua->builtins);
	lj_jit_free(lua->jit);
	g_free(lua->last_polled);
	g_free(lua);
}

static bool keep_if_any_vm(struct luajit *lua)
{
	if (!lua->vms->len) {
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
	struct luajit *lua = luajit_new(process, &parent->build);

	for (guint i = 0; i < parent->vms->len; i++)
		luajit_vm(lua, ((struct lj_vm *)parent->vms->pdata[i])->config.global);
	lua->scanned_ns = monotonic_ns();
	lua->scan_cost_ns = parent->scan_cost_ns;
	return keep_if_any_vm(lua);
}

static bool calibrate(struct process *process, struct lj_binary *binary, const struct mapping *code,
		      const GArray *found, GError **error)
{
	g_autoptr(GError) reason = NULL;

	for (guint i = 0; i < found->len && !binary->calibrated; i++) {
		g_clear_error(&reason);
		binary->calibrated =
			lj_calibrate(&process->memory, &g_array_index(found, struct lj_found, i),
				     &binary->build, &reason) &&
			lj_confirm(process->pid, code, &binary->build, &reason);
		if (binary->calibrated && binary->build.jit)
			ir_learn_numbering(process, code, &binary->build.ir);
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
	uint64_t began;

	if (hints->parent && hints->parent->runtime == &luajit_runtime &&
	    inherit(process, hints->parent->instance))
		return ATTACHED;
	binary = lj_find_binary(process, hints->thorough, &code);
	if (!binary)
		return ATTACH_ABSENT;

	began = monotonic_ns();
	found = lj_scan(process, LJ_SCAN_AS_NEEDED);
	if (found->len) {
		uint64_t cost = monotonic_ns() - began;

		/* A VM that is being opened or closed cannot be read either, for a moment. */
		if (!calibrate(process, binary, &code, found, error))
			return binary->failed_calibrations++ ? ATTACH_FAILED : ATTACH_NO_VM;
		add_vms(luajit_new(process, &binary->build), found, monotonic_ns() - cost);
		if (keep_if_any_vm(process->instance))
			return ATTACHED;
	}
	(void)fail(
		error,
		"no LuaJIT VM in process %d: %s has LuaJIT loaded but has no Lua state open. Try again once it runs Lua",
		process->pid, process->stat.command);
	return ATTACH_NO_VM;
}

/* A VM that is closed and made anew at the same address has other modules. */
static bool vm_is_alive(struct luajit *lua, struct lj_vm *vm)
{
	uint64_t modules = vm->zone_search.modules;
	struct lj_vm_config now;

	if (!recognise(lua, vm->config.global, &now) || now.interpreter != vm->config.interpreter)
		return false;
	if (modules &&
	    memory_number(lua->memory, modules + LJ_OBJECT_TYPE(lua->layout), 1) != LJ_TABLE) {
		vm->zone_search = (struct lj_zone_search){};
		vm->config.zones = 0;
	}
	return true;
}

static void look_for_new_vms(struct luajit *lua)
{
	struct process *process = lua->process;
	uint64_t now = monotonic_ns();
	bool suspected = lua->vm_suspected || process->stat.threads != lua->scanned_threads ||
			 (lua->host_seen && now - process->born_ns < YOUTH_NS);
	g_autoptr(GArray) found = NULL;

	if ((!suspected && !lua->host_seen) ||
	    now - lua->scanned_ns <
		    lua->scan_cost_ns * (suspected ? SUSPICIOUS_SCAN_SHARE : SCAN_SHARE) ||
	    !process_read_maps(process, NULL))
		return;
	found = lj_scan(process, lua->has_own_allocator ? LJ_SCAN_FULL : LJ_SCAN_QUICK);
	add_vms(lua, found, now);
}

static bool luajit_refresh(struct process *process)
{
	struct luajit *lua = process->instance;

	memory_view(lua->memory, NULL);
	for (guint i = lua->vms->len; i--;) {
		if (vm_is_alive(lua, lua->vms->pdata[i])) {
			luajit_find_zones(lua, lua->vms->pdata[i]);
		} else {
			g_ptr_array_remove_index(lua->vms, i);
			lua->vm_suspected = true;
		}
	}
	look_for_new_vms(lua);
	if (!lua->vms->len)
		return false;
	if (!lua->has_version)
		describe_build(lua);
	lj_protos_trim(lua->protos);
	publish(lua);
	return true;
}

static bool luajit_gauge(struct process *process, enum gauge_kind kind, uint64_t *value)
{
	struct luajit *lua = process->instance;

	if (kind != GAUGE_HEAP_BYTES && kind != GAUGE_TRACES)
		return false;
	*value = 0;
	for (guint i = 0; i < lua->vms->len; i++) {
		const struct lj_vm *vm = lua->vms->pdata[i];

		if (kind == GAUGE_TRACES)
			*value += lj_traces_count(vm->traces);
		else
			*value += lj_read_ref(lua, vm->config.global + lua->build.heap_size);
	}
	/* Past the address space, it is not a size but damage. */
	return *value < 1ULL << 47;
}

static const struct runtime luajit_runtime = {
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
	.inspector = &luajit_inspector,
};

REGISTER(runtimes, luajit_runtime);
