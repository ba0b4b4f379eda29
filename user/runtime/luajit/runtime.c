// SPDX-License-Identifier: GPL-2.0-only
/*
 * Attaches to a process's LuaJIT, and keeps up as VMs come and go.
 *
 * Attaching needs no symbols. layout/binary.c finds the file that holds the interpreter,
 * layout/scan.c finds the VMs in the process's memory, and layout/calibrate.c works out a build's
 * offsets from one of them. luajit_publish() then hands the layouts to the probe.
 *
 * The probe finds a VM that is opened later by itself, and luajit_vm() adds it when its sample is
 * named. Polling finds only known VMs, so samples outside them prompt another scan, which also
 * finds a second build. vmtop stays attached after the last VM has closed, as the next may live
 * for less time than attaching takes.
 */
#include "base/error.h"
#include "runtime/luajit/flight/flight.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/nginx.h"
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/tarantool/tarantool.h"
#include "runtime/luajit/trace/listing.h"

/* In place of LJ_SCAN_SHARE, when there is a sign of a new VM. */
#define SUSPICIOUS_SCAN_SHARE 20

/* How often and how long one attach tries to catch a VM: see scan_for_first_vms(). */
#define ATTACH_SCANS_MAX 256
#define ATTACH_SCANS_NS (200 * NSEC_PER_MSEC)
#define ATTACH_LOOKS_MAX 50
#define ATTACH_LOOK_US 50

static bool is_recent(uint64_t time_ns)
{
	return time_ns && monotonic_ns() - time_ns < CHURN_MEMORY_NS;
}

void luajit_publish(struct process *process)
{
	const struct lj_process *shared = lj_process_of(process);
	const struct luajit *first = shared->builds->pdata[0];
	struct lj_config config = { .layout = first->build.layout,
				    .nginx = first->nginx,
				    .pins = runtime_update_urgency(process) ? LJ_PINS_MAX : 1,
				    .zones_cross_yields = shared->zones_cross_yields,
				    .searches_far = is_recent(shared->missed_frame_ns) };
	unsigned int vms = 0;

	if (shared->tarantool)
		config.fibers = shared->tarantool->fibers;
	for (; config.vm_count < MIN(first->vms->len, LJ_VMS_MAX); config.vm_count++)
		config.vms[config.vm_count] =
			((const struct lj_vm *)first->vms->pdata[config.vm_count])->config;
	for_each_pointer(const struct luajit, state, shared->builds) {
		vms += lj_open_vms(state);
		if (state != first)
			config.others[config.other_count++] = state->build.layout;
	}
	config.has_unlisted_vms = config.other_count || vms > config.vm_count;
	vms = MAX(vms, 1);
	if (process->vms == vms && !memcmp(&config, &process->config.lua, sizeof(config)))
		return;
	process->config.lua = config;
	process->vms = vms;
	process->changed = true;
}

void luajit_note_churn(const struct lj_view *lua)
{
	lua->process->churn_ns = monotonic_ns();
	luajit_publish(lua->process);
}

/* jit.version is only shown, never relied on: builds with different layouts can have the same. */
static void read_version(const struct lj_view *lua)
{
	uint64_t jit = lj_table_object(lua, lj_vm_at(lua, 0)->modules, "jit", LJ_TABLE);
	g_autofree char *version =
		lj_string(lua, lj_table_object(lua, jit, "version", LJ_STRING), LJ_VERSION_MAX);

	lua->state->has_version = version;
	g_strlcpy(lua->state->version, version ?: "LuaJIT 2.1", sizeof(lua->state->version));
}

static void describe_build(GString *text, const struct lj_view *lua)
{
	if (!lua->state->has_version)
		read_version(lua);
	g_string_append_printf(text, "%s%s, %s%s", text->len ? "; " : "", lua->state->version,
			       lua->layout->gc64 ? "GC64" : "non-GC64",
			       lua->build->confirmed ? ", DWARF" : "");
}

static void describe_builds(struct process *process)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for_each_build(process)
		describe_build(text, LJ_VIEW(MEMORY_NOW(process)));
	if (!g_strcmp0(process->build, text->str))
		return;
	g_free(process->build);
	process->build = g_strdup(text->str);
	process->changed = true;
}

static void luajit_detach(struct process *process)
{
	lj_process_free(lj_process_of(process));
	process->instance = NULL;
}

/* The file that the search for an interpreter has found, and where the process has it. */
struct known_code {
	struct lj_binary *binary;
	struct mapping mapping;
};

/*
 * Works out the build of a VM, and keeps the result for every process of the same file if that is
 * @known's. The process may exec or end at any moment, and a build with no numbering of its IR is
 * accepted, so the result counts only if the interpreter is still there afterwards.
 */
static bool learn_build(struct process *process, const struct lj_found *found,
			const struct known_code *known, struct lj_build *build, GError **error)
{
	uint8_t before[LJ_CODE_COMPARED], after[LJ_CODE_COMPARED];
	const struct mapping *mapping;
	struct lj_vm_config vm;
	struct mapping code;
	bool is_known;

	if (!lj_calibrate(process, found, build, error))
		return false;
	if (!lj_vm_is_at(process, &build->layout, found->global, &vm) ||
	    !process_read(process, before, vm.interpreter, sizeof(before)))
		return false;
	is_known = known && vm.interpreter >= known->mapping.start &&
		   vm.interpreter < known->mapping.end;
	mapping = is_known ? &known->mapping : maps_find(process->maps, vm.interpreter);
	if (!mapping)
		return false;
	code = *mapping;
	if (build->jit)
		ir_learn_numbering(process, &code, &build->ir);
	if (!lj_confirm(process, &code, build, error) ||
	    !process_read(process, after, vm.interpreter, sizeof(after)) ||
	    memcmp(before, after, sizeof(before)) != 0)
		return false;
	if (is_known) {
		known->binary->build = *build;
		known->binary->calibrated = true;
	}
	return true;
}

/* Adds a VM to the build that it is of, and returns whether there is one. */
static bool add_to_known_build(struct process *process, struct lj_process *shared, uint64_t global)
{
	for_each_pointer(struct luajit, state, shared->builds) {
		struct lj_vm_config vm;

		process->instance = state;
		if (luajit_vm(LJ_VIEW(MEMORY_NOW(process)), global) ||
		    lj_vm_is_at(process, &state->build.layout, global, &vm))
			return true;
	}
	return false;
}

static uint64_t libraries_kb(const struct process *process)
{
	return process->source->read_status(process).libraries_kb;
}

/* @error is why the last VM that could not be read was refused. @known may be NULL. */
static void add_vms(struct process *process, struct lj_process *shared, const GArray *found,
		    const struct known_code *known, GError **error)
{
	for_each_item(const struct lj_found, vm, found) {
		struct lj_build build;

		if (add_to_known_build(process, shared, vm->global))
			continue;
		if (known && known->binary->calibrated &&
		    luajit_add_build(process, shared, &known->binary->build, vm->global))
			continue;
		g_clear_error(error);
		/* A VM that was being opened may be of a known build after all. */
		if (learn_build(process, vm, known, &build, error) &&
		    !add_to_known_build(process, shared, vm->global))
			luajit_add_build(process, shared, &build, vm->global);
	}
	if (shared->builds->len)
		luajit_select(process, 0);
	shared->scanned_threads = process->stat.threads;
	shared->scanned_libraries_kb = libraries_kb(process);
	shared->host_seen = shared->vm_suspected = false;
}

/* Finishes attaching, or undoes it if no VM was found. */
static bool keep_if_any_vm(struct process *process, struct lj_process *shared)
{
	if (!shared->builds->len) {
		lj_process_free(shared);
		return false;
	}
	luajit_select(process, 0);
	nginx_calibrate_if_likely(LJ_VIEW(MEMORY_NOW(process)));
	shared->tarantool = tarantool_new(LJ_VIEW(MEMORY_NOW(process)));
	tarantool_calibrate(LJ_VIEW(MEMORY_LIVE(process, NULL)));
	describe_builds(process);
	luajit_publish(process);
	return true;
}

/* A fork has its parent's VMs at the same addresses, which spares a scan of its heap. */
static bool inherit(struct process *process, const struct lj_process *parent)
{
	struct lj_process *shared = lj_process_new(process);

	for_each_pointer(const struct luajit, state, parent->builds) {
		for_each_pointer(const struct lj_vm, vm, state->vms)
			if (!add_to_known_build(process, shared, vm->config.global))
				luajit_add_build(process, shared, &state->build, vm->config.global);
	}
	if (shared->builds->len) {
		const struct luajit *parents = parent->builds->pdata[0];
		struct luajit *first = shared->builds->pdata[0];

		first->nginx = parents->nginx;
		first->sought_nginx = parents->sought_nginx;
	}
	/* The next scan waits as if one had just run, and had cost what the parent's did. */
	shared->scan_throttle = parent->scan_throttle;
	shared->scanned_libraries_kb = parent->scanned_libraries_kb;
	throttle_begin(&shared->scan_throttle);
	return keep_if_any_vm(process, shared);
}

/* The next VM usually gets the address of one that has closed, and may be caught there. */
static void watch_addresses(struct process *process, struct lj_process *shared, const GArray *found,
			    const struct known_code *known, GError **error)
{
	for (int i = 0; i < ATTACH_LOOKS_MAX && !shared->builds->len; i++) {
		g_usleep(ATTACH_LOOK_US);
		add_vms(process, shared, found, known, error);
	}
}

/*
 * A host's VMs may live for less time than it takes to find and read one. So a process that the
 * user has named gets more tries if a VM was there. Once, it also gets them if none was, provided
 * that it is past its start, as it may be between two VMs.
 */
static void scan_for_first_vms(struct process *process, struct lj_process *shared,
			       const struct known_code *known, bool is_named, GError **error)
{
	uint64_t deadline_ns = monotonic_ns() + ATTACH_SCANS_NS;
	bool may_be_between = !known->binary->was_waited_for && !runtime_is_young(process);

	for (int i = 0; i < ATTACH_SCANS_MAX; i++) {
		g_autoptr(GArray) found = NULL;

		throttle_begin(&shared->scan_throttle);
		found = lj_scan(process);
		throttle_end(&shared->scan_throttle);
		add_vms(process, shared, found, known, error);
		if (!is_named || (!found->len && !may_be_between))
			return;
		if (found->len)
			watch_addresses(process, shared, found, known, error);
		if (shared->builds->len)
			return;
		known->binary->was_waited_for |= may_be_between;
		if (monotonic_ns() > deadline_ns || !process_read_maps(process, NULL))
			return;
	}
}

static const struct runtime luajit_runtime;

static enum attach_result luajit_attach(struct process *process, const struct attach_hints *hints,
					GError **error)
{
	g_autoptr(GError) reason = NULL;
	struct lj_process *shared;
	struct known_code known;

	if (hints->parent && hints->parent->runtime == &luajit_runtime &&
	    inherit(process, lj_process_of(hints->parent)))
		return ATTACHED;
	known.binary = lj_find_binary(process, hints->thorough, &known.mapping);
	if (!known.binary)
		return ATTACH_ABSENT;

	shared = lj_process_new(process);
	scan_for_first_vms(process, shared, &known, hints->thorough, &reason);
	if (keep_if_any_vm(process, shared))
		return ATTACHED;
	if (reason && unsupported_refuse_fork(process, error))
		return ATTACH_FAILED;
	if (reason) {
		(void)fail(
			error,
			"cannot read the LuaJIT in process %d: %s. Run it on LuaJIT 2.1, or if it is, report this with the output of vmtop doctor -p %d",
			process->pid, reason->message, process->pid);
		/*
		 * A VM that is being opened or closed fails calibration too, so the first failure
		 * is not reported as one.
		 */
		return known.binary->failed_calibrations++ ? ATTACH_FAILED : ATTACH_NO_VM;
	}
	(void)fail(
		error,
		"no LuaJIT VM in process %d: %s has LuaJIT loaded but has no Lua state open. Try again once it runs Lua",
		process->pid, process->stat.command);
	return ATTACH_NO_VM;
}

/*
 * Scans only if samples have fallen outside the known VMs, or if there is a sign of a new one. A
 * new thread is such a sign, as hosts often give each thread a VM. So is a new library, which may be
 * a build whose C frames the probe cannot recognise.
 */
void lj_look_for_new_vms(struct process *process)
{
	struct lj_process *shared = lj_process_of(process);
	bool suspected = shared->vm_suspected || process->stat.threads != shared->scanned_threads ||
			 (shared->host_seen && runtime_is_young(process));
	g_autoptr(GArray) found = NULL;

	if (!suspected && !shared->host_seen)
		return;
	suspected = suspected || libraries_kb(process) != shared->scanned_libraries_kb;
	if (!throttle_allows(&shared->scan_throttle,
			     suspected ? SUSPICIOUS_SCAN_SHARE : LJ_SCAN_SHARE))
		return;
	throttle_begin(&shared->scan_throttle);
	if (!process_read_maps(process, NULL))
		return;
	found = lj_scan(process);
	add_vms(process, shared, found, NULL, NULL);
	throttle_end(&shared->scan_throttle);
}

/* Whether the process may open another VM of this build: it has not called exec or dlclose(). */
static bool is_loaded(const struct lj_view *lua)
{
	struct process *process = lua->process;
	uint8_t code[LJ_CODE_COMPARED];

	return process->stat.stack_top == lua->state->shared->stack_top &&
	       process_read(process, code, lj_vm_at(lua, 0)->config.interpreter, sizeof(code)) &&
	       !memcmp(code, lua->state->code, sizeof(code));
}

static bool luajit_refresh(struct process *process)
{
	bool has_code = false;

	/* The cache is left alone: if a VM is closing, it has what the last samples need. */
	for_each_build(process)
		luajit_check_vms(LJ_VIEW(MEMORY_LIVE(process, NULL)));
	lj_look_for_new_vms(process);
	for_each_build(process) {
		const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));

		has_code |= lj_open_vms(lua->state) || is_loaded(lua);
		lj_protos_trim(lua->state->protos);
	}
	if (!has_code)
		return false;
	tarantool_calibrate(LJ_VIEW(MEMORY_LIVE(process, NULL)));
	describe_builds(process);
	luajit_publish(process);
	return true;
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
	.poll = lj_builds_poll,
	.name_record = lj_builds_name,
	.unwind = luajit_unwind,
	.list_code = luajit_list_code,
	.gauge = lj_builds_gauge,
	.find_sites = lj_builds_find_sites,
	.find_entrances = luajit_find_entrances,
	.is_compiling = lj_builds_are_compiling,
	.take_heap = lj_builds_take_heap,
	.jit_facts = luajit_jit_facts,
	.find_routes = luajit_find_routes,
	.describe_build = luajit_describe_build,
	.flight = &luajit_flight,
	.inspector = &luajit_inspector,
};

REGISTER(runtime_infos, luajit_info);
REGISTER(runtimes, luajit_runtime);
