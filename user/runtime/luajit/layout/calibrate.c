// SPDX-License-Identifier: GPL-2.0-only
/* Works out a build's layout from one of its live VMs. */
#include "base/error.h"
#include "runtime/luajit/layout/arch/x86_interpreter.h"

#include <string.h>
#include <vmtop/luajit/zones.h>

#define STATE_SIZE_MAX (12 << 10)
#define DISPATCH_SLOTS_MIN 140
#define INTERPRETER_TAIL 4096 /* the routines that no slot leads to */
#define OPCODES_MIN 97	      /* LuaJIT 2.1's; 2.0 has four fewer, and numbers them differently */
#define OPCODES_MAX 128

struct calibration {
	struct memory_view *memory;
	uint64_t global;
	struct lj_build *build;
	size_t size;
	uint8_t state[STATE_SIZE_MAX + 8]; /* global_State, jit_State and the dispatch table */
	size_t dispatch_end;
	uint64_t lowest, highest; /* of the table's slots */
};

static uint64_t word_at(const struct calibration *calibration, size_t offset)
{
	return lj_load(calibration->state + offset);
}

/* The mapping may end soon after the VM's own block. */
static void read_state(struct calibration *calibration)
{
	while (calibration->size < STATE_SIZE_MAX) {
		uint64_t at = calibration->global + calibration->size;
		size_t size = MIN(VMTOP_PAGE_SIZE - at % VMTOP_PAGE_SIZE,
				  STATE_SIZE_MAX - calibration->size);

		if (!process_read(calibration->memory->process,
				  calibration->state + calibration->size, at, size))
			break;
		calibration->size += size;
	}
}

/* The dispatch table is the first long run of addresses that lie close together. */
static bool find_dispatch(struct calibration *calibration)
{
	for (size_t start = 0; start + 8 <= calibration->size; start += 8) {
		uint64_t lowest = word_at(calibration, start), highest = lowest;
		size_t end = start;

		for (; end + 8 <= calibration->size; end += 8) {
			uint64_t slot = word_at(calibration, end);

			if (slot < VMTOP_PAGE_SIZE || slot >> 47 ||
			    MAX(highest, slot) - MIN(lowest, slot) >
				    LJ_INTERPRETER_MAX - INTERPRETER_TAIL - 1)
				break;
			lowest = MIN(lowest, slot);
			highest = MAX(highest, slot);
		}
		/* Hot counters and penalties can repeat one number. */
		if ((end - start) / 8 >= DISPATCH_SLOTS_MIN && highest - lowest > VMTOP_PAGE_SIZE) {
			calibration->build->layout.dispatch = start;
			calibration->dispatch_end = end;
			calibration->lowest = lowest;
			calibration->highest = highest;
			return true;
		}
	}
	return false;
}

static bool read_interpreter(struct calibration *calibration, GError **error)
{
	struct lj_layout *layout = &calibration->build->layout;
	size_t last = calibration->highest - calibration->lowest, size = last + INTERPRETER_TAIL;
	uint64_t anchor = word_at(calibration, calibration->dispatch_end - 8);
	g_autofree uint8_t *code = g_malloc(size);

	if (!process_read(calibration->memory->process, code, calibration->lowest, size))
		return fail(error, "its dispatch table does not lead to code");
	/* The table ends with a copy of the instructions' slots that is never patched. */
	layout->anchor = calibration->dispatch_end - 8;
	layout->anchor_in_interpreter = anchor - calibration->lowest;
	layout->anchor_in_page = anchor % VMTOP_PAGE_SIZE;
	layout->interpreter_size = x86_interpreter_size(code, size, last);
	return x86_read_offsets(code, size, calibration->build, error);
}

/* The global state keeps the names of the metamethods, and "__index" is the first. */
static bool find_string_shape(struct calibration *calibration)
{
	static const char name[] = "__index";
	struct lj_layout *layout = &calibration->build->layout;

	for (size_t at = 0; at < LJ_GLOBAL_SPAN; at += LJ_REF_SIZE(layout)) {
		uint8_t string[32 + sizeof(name) + 8];
		const uint8_t *text;

		if (!memory_read(calibration->memory, string,
				 lj_ref(layout, word_at(calibration, at)), sizeof(string)) ||
		    string[LJ_OBJECT_TYPE(layout)] != LJ_STRING)
			continue;
		text = memmem(string, 32 + sizeof(name), name, sizeof(name));
		for (long field = text ? text - string - 4 : 0; field >= 8; field -= 4) {
			if ((uint32_t)lj_load(string + field) == strlen(name)) {
				layout->string_data = text - string;
				layout->string_length = field;
				return true;
			}
		}
	}
	return false;
}

/* Besides the registry, the global state has scratch values that may hold a table. */
static bool find_registry(struct calibration *calibration)
{
	struct lj_layout *layout = &calibration->build->layout;
	size_t end = MIN(calibration->build->jit ?: layout->dispatch, LJ_GLOBAL_SPAN);
	unsigned int tables = 0;

	for (size_t at = 0; at < end; at += 8) {
		struct lj_zone_search search = {};
		uint64_t table = lj_value_as(layout, word_at(calibration, at), LJ_TABLE);

		if (!table || memory_number(calibration->memory, table + LJ_OBJECT_TYPE(layout),
					    1) != LJ_TABLE)
			continue;
		tables++;
		layout->registry = at;
		if (lj_search_table(calibration->memory, layout, &search, table, "_LOADED",
				    strlen("_LOADED"), 1 << 20))
			return true;
	}
	/* A VM with no library opened has no such key. */
	return tables == 1;
}

bool lj_calibrate(struct process *process, const struct lj_found *vm, struct lj_build *build,
		  GError **error)
{
	g_autofree struct calibration *calibration = g_new0(struct calibration, 1);

	*build = (struct lj_build){ .layout = { .gc64 = vm->gc64,
						.main_to_global = vm->global - vm->main_thread } };
	calibration->memory = MEMORY_NOW(process);
	calibration->global = vm->global;
	calibration->build = build;
	read_state(calibration);
	if (!find_dispatch(calibration))
		return fail(error, "it has no dispatch table");

	/* An instruction for each fast function follows, numbered on from the last real opcode. */
	build->opcodes = LJ_OPCODE(word_at(calibration, calibration->dispatch_end));
	build->size = calibration->dispatch_end + 4UL * 256;
	if (build->opcodes < OPCODES_MIN)
		return fail(error, "it has the bytecode of LuaJIT 2.0, and vmtop needs 2.1");
	if (build->opcodes > OPCODES_MAX)
		return fail(error, "it has an unknown set of %u bytecodes", build->opcodes);

	if (!read_interpreter(calibration, error))
		return false;
	if (!find_string_shape(calibration))
		return fail(error, "its strings have an unknown shape");
	if (!find_registry(calibration))
		return fail(error, "its registry was not found");
	if (!lj_layout_in_range(&build->layout))
		return fail(error, "its fields lie further apart than in any known build");
	return true;
}
