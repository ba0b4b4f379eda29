// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the IR instruction behind each x86-64 instruction of a trace.
 *
 * The assembler (lj_asm.c, lj_asm_x86.h) emits code in the order of the IR, and leaves the register
 * and spill slot of each result in the IR. So each IR instruction must have left certain marks in
 * the code: a jump to its snapshot's exit, a write to its register, a call, a store. The heaviest
 * matching of all marks to the instructions, in order, pins most of the code down. Exit jumps
 * carry their snapshot's number, which confines each mark to a short band. What is left over sets
 * up the operands of the next instruction, or restores what the previous one pushed aside.
 */
#include "runtime/luajit/trace/arch/x86.h"

#include <stdlib.h>

#define STEPS_REGISTER 6     /* esi, the second argument of lj_gc_step_jit() */
#define LAST_ARGUMENT_XMM 17 /* xmm1: no helper takes more than two doubles */
#define TIE_BREAKS 256

/* The code before the loop, or the loop's body. */
struct part {
	const struct ir *ir;
	const struct x86_instruction *code;
	struct machine_instruction *result;
	int count;
	uint32_t first_ref, end_ref;
	GArray *marks;
	struct align_row *rows; /* one for each mark */
};

static const struct mark *mark_at(const struct part *part, guint index)
{
	return &g_array_index(part->marks, struct mark, index);
}

/*
 * Among equally good matches align() takes the later instruction. Stores and moves are nudged
 * towards the earlier one, since the code has many of both that are no mark.
 */
static int weigh(void *context, int row, int column)
{
	const struct part *part = context;
	const struct mark *mark = mark_at(part, row);
	int weight = x86_mark_fit(part->ir, mark, &part->code[column]) * TIE_BREAKS;

	if (weight && (mark->kind == STORE || mark->kind == RESULT_MOVE))
		weight -= MIN(column - part->rows[row].low, TIE_BREAKS - 1);
	return weight;
}

/*
 * Sets the bands of the marks from @first to @end, which share a snapshot. If n exit jumps are
 * expected before a mark, it lies between the code's n-th exit jump and the next. The code may have
 * more or fewer jumps than expected, so each band is widened by the difference. Returns the last
 * exit jump's column, plus one.
 */
static int set_bands_of_snapshot(const struct part *part, guint first, guint end, int low, int high)
{
	g_autofree int *jumps = g_new(int, high - low + 1);
	int count = 0, expected = 0, passed = 0, slack;

	for (int column = low; column < high; column++)
		if (part->code[column].exit != X86_NONE)
			jumps[count++] = column;
	for (guint i = first; i < end; i++)
		expected += mark_at(part, i)->kind == EXIT_JUMP;
	slack = abs(count - expected) + 1;
	for (guint i = first; i < end; i++) {
		part->rows[i].low = passed > slack ? jumps[passed - slack - 1] : low;
		part->rows[i].high = passed + slack < count ? jumps[passed + slack] + 1 : high;
		passed += mark_at(part, i)->kind == EXIT_JUMP;
	}
	return count ? jumps[count - 1] + 1 : low;
}

/* A mark lies after the last jump to an earlier exit, and before the first to a later one. */
static void set_bands(const struct part *part)
{
	int low = 0, high = 0;

	for (guint first = 0, end = 0; first < part->marks->len; first = end) {
		int snapshot = ir_at(part->ir, mark_at(part, first)->ref)->snapshot;

		while (end < part->marks->len &&
		       ir_at(part->ir, mark_at(part, end)->ref)->snapshot == snapshot)
			end++;
		while (high < part->count && part->code[high].exit <= snapshot)
			high++;
		low = set_bands_of_snapshot(part, first, end, low, high);
	}
}

/*
 * The assembler works backwards, so a value that one instruction pushes out of its register is put
 * back right after that instruction. Constants too are loaded there, and not where they are used,
 * unless the user is a call, or overwrites them, or needs them for just one comparison.
 */
static bool is_restore(const struct ir *ir, const struct x86_instruction *code, uint32_t next_owner)
{
	const struct ir_instruction *next = ir_at(ir, next_owner);

	if (code->is_reload)
		return true;
	if (!code->is_constant || code->destination == next->reg || code->is_wide_immediate ||
	    next->opcode == IR_RETF)
		return false;
	return !x86_is_call(next) || code->destination > LAST_ARGUMENT_XMM;
}

/*
 * Whether an instruction at the start of a part only moves or spills a value that was inherited,
 * from the parent trace or from the loop's previous round.
 */
static bool is_shuffle(const struct ir *ir, const struct x86_instruction *code, uint32_t next_owner)
{
	const struct ir_instruction *next = ir_at(ir, next_owner);

	if (code->spill != X86_NONE)
		return next_owner != MACHINE_TAIL;
	return code->is_move && code->destination != next->reg && !x86_is_call(next);
}

/* Gives each run of unmatched instructions to the matched ones on either side. */
static void fill_gaps(struct part *part, uint16_t first_owner)
{
	struct machine_instruction *result = part->result;

	for (int start = 0, end; start < part->count; start = end + 1) {
		uint16_t before = start ? result[start - 1].owner : first_owner, after;
		int split = start;

		for (end = start; end < part->count && !result[end].owner;)
			end++;
		after = end < part->count ? result[end].owner : MACHINE_TAIL;
		for (int i = start; i < end; i++) {
			const struct x86_instruction *code = &part->code[i];

			if (is_restore(part->ir, code, after) ||
			    (!start && is_shuffle(part->ir, code, after)))
				split = i + 1;
			else if (!code->is_constant)
				break;
		}
		for (int i = start; i < end; i++)
			result[i].owner = i < split ? before : after;
	}
}

static void match_marks(struct part *part, uint16_t first_owner)
{
	g_autofree struct align_row *rows = NULL;

	for (uint32_t ref = part->first_ref; ref < part->end_ref; ref++)
		if (!IR_IS_SUNK(ir_at(part->ir, ref)))
			x86_add_marks(part->marks, part->ir, ref);
	rows = g_new(struct align_row, part->marks->len + 1);
	part->rows = rows;
	set_bands(part);
	align(rows, part->marks->len, part->count, weigh, part);

	for (guint i = 0; i < part->marks->len; i++)
		if (rows[i].match != ALIGN_UNMATCHED)
			part->result[rows[i].match].owner = mark_at(part, i)->ref;
	fill_gaps(part, first_owner);
}

/*
 * A part that allocates opens with the code of asm_gc_check() in lj_asm_x86.h: mov esi, steps;
 * call; test eax, eax; jne to the part's first exit. Returns how many instructions there are up to
 * its end, or 0.
 */
static int collector_check(const struct part *part)
{
	int first_exit = ir_at(part->ir, part->first_ref)->snapshot;
	bool has_steps = false;

	for (int i = 0; i + 2 < part->count && part->code[i].exit == X86_NONE; i++) {
		const struct x86_instruction *code = &part->code[i];

		if (code->is_constant && code->destination == STEPS_REGISTER)
			has_steps = true;
		if (code->mnemonic != ZYDIS_MNEMONIC_CALL)
			continue;
		if (code[1].mnemonic == ZYDIS_MNEMONIC_NOP && i + 3 < part->count)
			code++;
		if (has_steps && code[1].mnemonic == ZYDIS_MNEMONIC_TEST &&
		    code[2].exit == first_exit)
			return code + 3 - part->code;
		break;
	}
	return 0;
}

static void map_part(struct part part, uint16_t owner_of_check)
{
	g_autoptr(GArray) marks = g_array_new(FALSE, FALSE, sizeof(struct mark));
	bool steps_itself = ir_at(part.ir, part.ir->snapshots[0].ref)->opcode == IR_GCSTEP;
	int check = steps_itself && owner_of_check == MACHINE_HEAD ? 0 : collector_check(&part);

	for (int i = 0; i < check; i++)
		part.result[i].owner = owner_of_check;
	part.code += check;
	part.result += check;
	part.count -= check;
	part.marks = marks;
	match_marks(&part, owner_of_check);
}

/*
 * asm_head_root() and asm_head_side() in lj_asm.c end a trace's head by storing its number in
 * global_State.vmstate.
 */
static int head_length(const struct ir *ir, const struct x86_instruction *code, int count)
{
	for (int i = 0; i < count; i++)
		if (code[i].stores && code[i].has_immediate &&
		    code[i].immediate == ir->trace.number)
			return i + 1;
	return 0;
}

GArray *machine_instructions(const struct ir *ir)
{
	g_autoptr(GArray) decoded = x86_decode_trace(ir);
	struct machine_instruction *result;
	const struct x86_instruction *code;
	int count, head, loop;
	GArray *instructions;

	if (!decoded)
		return NULL;
	code = (const struct x86_instruction *)decoded->data;
	count = decoded->len;
	instructions = g_array_sized_new(FALSE, TRUE, sizeof(*result), count);
	result = (struct machine_instruction *)g_array_set_size(instructions, count)->data;
	for (int i = 0; i < count; i++) {
		result[i].offset = code[i].offset;
		result[i].stubs = code[i].stubs;
		result[i].closes_loop =
			ir->loop < ir->end && code[i].target == (int32_t)ir->trace.loop_offset;
	}

	head = head_length(ir, code, count);
	loop = ir->loop < ir->end ? head : count;
	while (loop < count && code[loop].offset < ir->trace.loop_offset)
		loop++;
	map_part((struct part){ ir, code + head, result + head, loop - head, IR_FIRST + 1,
				ir->loop },
		 MACHINE_HEAD);
	map_part((struct part){ ir, code + loop, result + loop, count - loop, ir->loop, ir->end },
		 MACHINE_TAIL);
	return instructions;
}
