// SPDX-License-Identifier: GPL-2.0-only
/*
 * Says where to watch a VM's compiler, and puts into words what the watchpoint has seen there.
 * sampler/bpf/luajit/abort.bpf.h explains the method.
 */
#include "runtime/luajit/jit/watcher.h"

#include "profile/aborts/aborts.h"
#include "profile/variant.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/trace/shape.h"

#include <string.h>

/* GCtrace.traceno and GCtrace.link. */
#define WATCHED_SIZE 4

static void add_targets(const struct lj_view *lua, GArray *targets, unsigned int limit)
{
	const struct lj_build *build = lua->build;

	for (guint i = 0; i < lua->state->vms->len && targets->len < limit; i++) {
		uint64_t global = lj_vm_at(lua, i)->config.global;
		struct watch_target target = {
			.vm = global,
			.address = build->jit ? global + build->jit + TRACE_NUMBER(lua->layout) : 0,
			.size = WATCHED_SIZE,
			.watched = { .layout = build->layout,
				     .global = global,
				     .pid = lua->process->pid,
				     .jit = build->jit,
				     .traces = build->traces,
				     .heap_size = build->heap_size },
		};

		if (!lj_vm_at(lua, i)->is_closed)
			g_array_append_val(targets, target);
	}
}

static void find_targets(struct process *process, GArray *targets, unsigned int limit)
{
	for_each_build(process)
		add_targets(LJ_VIEW(MEMORY_NOW(process)), targets, limit);
}

static uint64_t vm_of(const struct vmtop_record *sample)
{
	return sample->state == VMTOP_HOST ? 0 : sample->lua.vm.global;
}

/* Selects the build of a VM, and returns the VM. If it has gone, that is the first build and NULL. */
static struct lj_vm *select_vm(struct process *process, uint64_t global)
{
	for (unsigned int build = 0; luajit_select(process, build); build++) {
		const struct luajit *state = process->instance;
		struct lj_vm *vm =
			g_hash_table_lookup(state->vms_by_global, GSIZE_TO_POINTER(global));

		if (vm)
			return vm;
	}
	return NULL;
}

static uint64_t mark(struct process *process, uint64_t global)
{
	struct lj_vm *vm = select_vm(process, global);
	uint64_t hash = MARK_UNKNOWN;

	if (vm)
		hash = lj_compiler_mark(LJ_VIEW(MEMORY_NOW(process)), vm->compiler);
	luajit_select(process, 0);
	return hash;
}

/* From BCDEF in lj_bc.h. Only those from UCLO on have ever been left uncompiled. */
static json_t *name_bytecode(unsigned int opcode)
{
	/* clang-format off */
	static const char *const names[] = {
		"UCLO", "FNEW", "TNEW", "TDUP", "GGET", "GSET", "TGETV", "TGETS", "TGETB", "TGETR",
		"TSETV", "TSETS", "TSETB", "TSETM", "TSETR", "CALLM", "CALL", "CALLMT", "CALLT",
		"ITERC", "ITERN", "VARG", "ISNEXT", "RETM", "RET", "RET0", "RET1", "FORI", "JFORI",
		"FORL", "IFORL", "JFORL", "ITERL", "IITERL", "JITERL", "LOOP", "ILOOP", "JLOOP", "JMP",
	};
	/* clang-format on */
	G_STATIC_ASSERT(G_N_ELEMENTS(names) == LJ_OP_JMP - LJ_OP_UCLO + 1);

	if (opcode < LJ_OP_UCLO || opcode > LJ_OP_JMP)
		return json_sprintf("%u", opcode);
	return json_string(names[opcode - LJ_OP_UCLO]);
}

static json_t *name_builtin(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id)
{
	const char *name = lj_builtin_full_name(lua, vm, id);
	g_autofree char *clean = NULL;

	if (!name)
		return NULL;
	clean = text_clean(g_str_has_prefix(name, "_G.") ? name + strlen("_G.") : name,
			   TEXT_NAME_MAX);
	return json_string(clean);
}

/* trace_abort() (lj_trace.c) takes anything but a number for LJ_TRERR_RECERR. */
static unsigned int reason_of(const struct lj_layout *layout, uint64_t error)
{
	uint32_t type = lj_value_type(layout, error);
	double number;

	if (type < LJ_NUMBER)
		return JIT_ABORT_ERROR;
	/* A build with LJ_DUALNUM gives integers this tag. */
	if (type == LJ_NUMBER)
		return (uint16_t)error;
	memcpy(&number, &error, sizeof(number));
	return number >= 0 && number <= UINT16_MAX ? (unsigned int)number : JIT_ABORT_ERROR;
}

static json_t *describe_place(const struct lj_view *lua, const struct vmtop_jit_place *place)
{
	const struct lj_proto *proto = lj_proto_at(lua, place->proto);
	struct function function = proto ? proto->function : (struct function){};
	g_autofree char *builtin = NULL, *file = NULL;
	uint64_t variant = function_variant(&function);

	/* A builtin that is written in Lua has no file, and this is what -jv calls it. */
	if (function.kind == FUNCTION_BUILTIN && function.name)
		builtin = g_strdup_printf("[builtin:%s]", function.name);
	file = text_clean(builtin ?: function.file ?: "", PROFILE_PATH_MAX);
	return json_pack("{ss sI so* sI}", "file", file, "line", (json_int_t)function.line,
			 "variant", variant ? variant_to_json(variant) : NULL, "at",
			 (json_int_t)place->line);
}

/* As trace_start() (lj_trace.c) tells them apart for its handlers. */
static const char *kind_of_trace(const struct vmtop_jit_event *event)
{
	unsigned int opcode = LJ_OPCODE(event->start_instruction);

	if (event->root)
		return "side";
	if (opcode == LJ_OP_CALLM || opcode == LJ_OP_CALL || opcode == LJ_OP_ITERC)
		return "stitch";
	return "root";
}

static json_t *describe_abort(const struct lj_view *lua, struct lj_vm *vm,
			      const struct vmtop_jit_event *event)
{
	unsigned int reason = reason_of(lua->layout, event->error);
	json_t *abort = describe_place(lua, &event->stop);
	json_t *start = describe_place(lua, &event->start);

	json_object_set_new(abort, "reason", json_integer(reason));
	if (reason == JIT_ABORT_BYTECODE)
		json_object_set_new(abort, "detail", name_bytecode(LJ_OPCODE(event->instruction)));
	if (reason == JIT_ABORT_BUILTIN)
		json_object_set_new(abort, "detail", name_builtin(lua, vm, event->function_id));
	json_object_set_new(start, "kind", json_string(kind_of_trace(event)));
	json_object_set_new(abort, "start", start);
	return abort;
}

static const char *cause_of_flush(const struct vmtop_jit_event *event)
{
	if (event->state == LJ_STATE_RECORD)
		return "traces";
	return event->state >= LJ_STATE_ERROR_MIN ? "code" : "call";
}

static void count(struct process *process, const struct vmtop_record *record, json_t *document)
{
	const struct vmtop_jit_event *event = (const void *)&record->data[record->data_size];
	struct lj_vm *vm;

	if (record->kind == VMTOP_FLUSH)
		return aborts_count_flush(document, cause_of_flush(event));
	vm = select_vm(process, event->global);
	aborts_count(document,
		     describe_abort(LJ_VIEW(MEMORY_AT_SAMPLE(process, record)), vm, event));
	luajit_select(process, 0);
}

static const struct watcher luajit_watcher = {
	.runtime = VMTOP_LUAJIT,
	.find_targets = find_targets,
	.vm_of = vm_of,
	.mark = mark,
	.count = count,
};

REGISTER(watchers, luajit_watcher);
