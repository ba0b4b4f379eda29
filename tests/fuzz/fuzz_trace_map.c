// SPDX-License-Identifier: GPL-2.0-only
/* The mapping of a trace, over IR, snapshots, machine code, bytecode and C types that lie. */
#include "hostile_process.h"
#include "runtime/luajit/trace/map.h"

#define INPUTS_PER_ATTACH 50
#define ADDRESSES_TRIED 64

static struct victim {
	const char *program;
	struct process *process;
	unsigned int inputs;
} victims[] = { { "luajit" }, { "conda-luajit" }, { "tarantool" } };

/* Lies stay in the copies of prototypes, so those are dropped now and then. */
static struct process *prepare(struct victim *victim)
{
	hostile_use(NULL, 0);
	if (!victim->process)
		victim->process = process_open(
			hostile_start(victim->program, "compiled/constructs.lua"), NULL);
	if (victim->inputs++ % INPUTS_PER_ATTACH == 0) {
		runtime_detach(victim->process);
		g_assert_cmpint(runtime_attach(victim->process, &(struct attach_hints){}, NULL), ==,
				ATTACHED);
	}
	return victim->process;
}

/* True if every address has a place. */
static bool map_trace(const struct lj_view *lua, const struct lj_vm *vm,
		      const struct lj_trace *trace)
{
	struct lj_trace_maps *maps = lj_trace_maps_new(vm);
	uint64_t began = monotonic_ns();
	bool is_placed = true;

	for (uint64_t i = 0; i < ADDRESSES_TRIED; i++) {
		uint64_t address = trace->code + trace->code_size * i / ADDRESSES_TRIED;
		struct lj_trace_place place;

		if (!lj_trace_place_before(lua, maps, trace, address, monotonic_ns(), &place)) {
			is_placed = false;
			continue;
		}
		g_assert_cmpuint(place.count, <=, LJ_INLINED_MAX);
		g_assert_cmpuint(place.certainty, <=, ORIGIN_MATCHED);
	}
	lj_trace_maps_free(maps);
	/* Mapping that takes more than its share of the time would be put off, and not tested. */
	g_usleep((monotonic_ns() - began) / 1000);
	return is_placed;
}

/* The first byte picks the process, and the second the trace. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct lj_vm *vm;
	struct lj_trace trace;
	const struct lj_view *lua;
	struct process *process;

	if (size < 2)
		return 0;
	process = prepare(&victims[data[0] % G_N_ELEMENTS(victims)]);
	lua = LJ_VIEW(MEMORY_NOW(process));
	vm = lj_vm_at(lua, 0);
	if (!lj_trace_read(lua, vm->traces, 1 + data[1] % MAX(lj_traces_count(lua, vm->traces), 1),
			   &trace))
		return 0;
	hostile_use(data + 2, size - 2);
	/* With no lies the mapping must succeed, or this would only ever test the first check. */
	g_assert_true(map_trace(lua, vm, &trace) || size > 2);
	hostile_use(NULL, 0);
	return 0;
}
