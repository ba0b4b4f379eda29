// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prints what vmtop makes of every trace in a process, with no sampling. Instructions are numbered
 * as by jit.dump, and the lines are these:
 *
 *   T NUMBER MICROSECONDS LOOP        the time to map it, and its LOOP instruction or its end
 *   I IR CERTAINTY FIRST_LINE LINE    the innermost function that has source, and the line in it
 *   A OFFSET IR|H|L                   a machine instruction, and the IR, head or tail that owns it
 *   M BYTES                           at the end: the memory that the maps of all traces hold
 *
 * H and L have an I line too. A trace that cannot be read has a T line alone.
 */
#include "runtime/luajit/trace/map.h"

#include <err.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

static void print_origin(const struct lj_view *lua, const char *name, const struct origin *origin)
{
	static const char *const certainties[] = { "approximate", "order", "matched" };
	const struct ir_frame *frame = origin->position.frames;
	uint64_t pc = origin->position.pc;

	printf("I %s %s ", name, certainties[origin->certainty]);
	for (;; pc = frame->pc, frame = frame->outer) {
		const struct lj_proto *proto = lj_proto_around(lua, pc);

		if (proto && proto->function.kind == FUNCTION_SOURCE) {
			printf("%u %u\n", proto->is.first_line,
			       lj_proto_line(proto, lj_proto_position(proto, pc)));
			return;
		}
		if (!frame)
			break;
	}
	puts("-1 -1");
}

static void print_trace(struct ir *ir)
{
	g_autoptr(GArray) code = machine_instructions(ir);
	struct origins *origins = replay_trace(ir);

	print_origin(ir->lua, "H", &origins->head);
	print_origin(ir->lua, "L", &origins->tail);
	for (uint32_t ref = IR_FIRST + 1; ref < ir->end; ref++) {
		g_autofree char *name = g_strdup_printf("%u", ref - IR_FIRST);

		if (ir_at(ir, ref)->opcode != IR_NOP)
			print_origin(ir->lua, name, origin_at(origins, ref));
	}
	for (guint i = 0; code && i < code->len; i++) {
		const struct machine_instruction *at =
			&g_array_index(code, struct machine_instruction, i);

		if (at->owner > IR_FIRST)
			printf("A %u %u\n", at->offset, at->owner - IR_FIRST);
		else
			printf("A %u %c\n", at->offset, at->owner == MACHINE_HEAD ? 'H' : 'L');
	}
}

/* This is all that sampling does, so it is what is timed and weighed. */
static size_t map_all(const struct lj_view *lua, struct lj_vm *vm, GArray *times)
{
	size_t before = mallinfo2().uordblks;

	for (guint number = 1; number < times->len; number++) {
		uint64_t began = monotonic_ns();
		struct lj_trace_place place;
		struct lj_trace trace;

		if (lj_trace_read(lua, vm->traces, number, &trace))
			lj_trace_place_before(lua, vm->maps, &trace, trace.code, began, &place);
		g_array_index(times, uint64_t, number) = monotonic_ns() - began;
		/* Mapping that takes more than its share of the time would be put off. */
		g_usleep(2 * g_array_index(times, uint64_t, number) / 1000);
	}
	return mallinfo2().uordblks - before;
}

int main(int count, char **words)
{
	g_autoptr(GArray) times = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	g_autoptr(GError) error = NULL;
	struct process *process;
	const struct lj_view *lua;
	struct lj_vm *vm;
	size_t held;

	if (count != 2)
		errx(EXIT_FAILURE, "usage: dump_traces PID");
	process = process_open((pid_t)strtol(words[1], NULL, 10), &error);
	if (!process || runtime_attach(process, &(struct attach_hints){}, &error) != ATTACHED)
		errx(EXIT_FAILURE, "%s", error ? error->message : "the process has no LuaJIT");
	lua = LJ_VIEW(MEMORY_NOW(process));
	vm = lj_vm_at(lua, 0);
	held = map_all(lua, vm, g_array_set_size(times, lj_traces_capacity(lua, vm->traces)));
	for (guint number = 1; number < times->len; number++) {
		g_autoptr(ir_t) ir = NULL;
		struct lj_trace trace;

		if (!lj_trace_read(lua, vm->traces, number, &trace))
			continue;
		ir = ir_read(lua, vm, &trace);
		printf("T %u %lu %u\n", number, g_array_index(times, uint64_t, number) / 1000,
		       ir ? ir->loop - IR_FIRST : 0);
		if (ir)
			print_trace(ir);
	}
	printf("M %zu\n", held);
	return EXIT_SUCCESS;
}
