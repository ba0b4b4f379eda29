// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies a trace's IR and snapshots out of the target, and checks them once, so that the code which
 * works on the copy can follow any reference without checks of its own.
 *
 * A snapshot says where the interpreter goes on if a guard fails: a bytecode, the inlined frames
 * to be rebuilt, and the slots that have changed. It is all that LuaJIT keeps of where a trace's
 * code came from.
 */
#include "runtime/luajit/trace/ir.h"

#include "runtime/luajit/bytecode.h"

#include <string.h>

#define COPY_MAX (4 << 20)
#define SNAPSHOTS_MAX 4096 /* maxsnap (lj_jit.h) is 500 by default, doubled for a loop */

/* IRT_TYPE, IRT_ISPHI and IRT_GUARD in lj_ir.h. */
#define TYPE_MASK 0x1f
#define TYPE_IS_PHI 0x40
#define TYPE_IS_GUARD 0x80

/* SnapEntry in lj_jit.h: a slot, flags, and the instruction that has the slot's value. */
#define ENTRY_SLOT(entry) ((entry) >> 24)
#define ENTRY_FRAME 0x10000
#define ENTRY_CONTINUATION 0x20000
#define ENTRY_REF(entry) ((entry)&0xffff)

/* The fields of a SnapShot that all three of its layouts have. */
struct raw_snapshot {
	uint32_t map_start;
	uint16_t ref;
	uint8_t slots, entries;
};

void *ir_allocate(struct ir *ir, size_t size)
{
	void *memory = g_malloc0(size);

	g_ptr_array_add(ir->allocations, memory);
	return memory;
}

void ir_free(struct ir *ir)
{
	g_ptr_array_unref(ir->allocations);
	g_free(ir);
}

bool ir_is_wide(const struct ir *ir, uint32_t ref)
{
	enum ir_opcode opcode = ir_at(ir, ref)->opcode;

	if (opcode == IR_KNUM || opcode == IR_KINT64)
		return true;
	return ir->lua->layout->gc64 && IR_IN(opcode, IR_RANGE(IR_KGC, IR_KKPTR));
}

uint64_t ir_constant(const struct ir *ir, uint32_t ref)
{
	if (!ir_is_constant(ir, ref))
		return 0;
	if (ir_is_wide(ir, ref))
		return ir->words[ref + 1 - ir->first];
	if (ir_at(ir, ref)->opcode == IR_KINT)
		return (int32_t)ir->words[ref - ir->first];
	return (uint32_t)ir->words[ref - ir->first];
}

const struct ir_frame *ir_push_frame(struct ir *ir, const struct ir_frame *outer, enum ir_link link,
				     uint64_t pc, unsigned int caller_base)
{
	struct ir_frame *frame = ir_allocate(ir, sizeof(*frame));
	uint64_t hash = ir_frames_hash(outer);

	/*
	 * The hash is of the calling instructions alone, since a snapshot shows a call that was
	 * stitched as a continuation. pcall and xpcall have no instruction, and count by their
	 * kind.
	 */
	if (link < IR_LINK_TAIL)
		hash = (hash + (pc ?: link)) * 0x9e3779b97f4a7c15 >> 1;
	*frame = (struct ir_frame){ .outer = outer,
				    .pc = pc,
				    .hash = hash,
				    .caller_base = caller_base,
				    .link = link,
				    .depth = outer ? outer->depth + 1 : 1 };
	return frame;
}

/*
 * Converts the instructions to vmtop's numbering. An operand that does not refer to something
 * earlier is set to 0, so that following operands always comes to an end.
 */
static void translate_instructions(struct ir *ir)
{
	const struct ir_numbering *numbering = &ir->lua->build->ir;

	ir->instructions = ir_allocate(ir, (ir->end - ir->first) * sizeof(*ir->instructions));
	ir->loop = ir->end;
	for (uint32_t ref = ir->first; ref < ir->end; ref++) {
		struct ir_instruction *instruction = &ir->instructions[ref - ir->first];
		uint32_t limit = MAX(ref, IR_FIRST);
		struct raw_instruction raw;

		memcpy(&raw, &ir->words[ref - ir->first], sizeof(raw));
		*instruction = (struct ir_instruction){
			.left = raw.left < limit ? raw.left : 0,
			.right = raw.right < limit ? raw.right : 0,
			.opcode = IR_NOP,
			.type = raw.type & TYPE_MASK,
			.reg = raw.reg,
			.spill = raw.spill,
			.is_guard = raw.type & TYPE_IS_GUARD,
			.is_phi = raw.type & TYPE_IS_PHI,
		};
		if (raw.opcode < numbering->count)
			instruction->opcode = numbering->opcodes[raw.opcode];
		if (ref > IR_FIRST && instruction->opcode == IR_LOOP)
			ir->loop = MIN(ir->loop, ref);
		if (ref + 1 < IR_FIRST && ir_is_wide(ir, ref))
			ir->instructions[++ref - ir->first].opcode = IR_NOP;
	}
}

/*
 * SnapShot (lj_jit.h) has had three layouts. The offsets of its fields are:
 *
 *   size  mapofs  ref  mcofs  nslots  nent
 *   8     0       2    -      4       6      the first betas
 *   12    0       4    -      6       8
 *   12    0       4    6      8       10     since 2021
 *
 * Byte 6 of the first snapshot tells the last two apart: its mcofs is 0, and nslots never is. An
 * @index one past the end gives the end of the map.
 */
static struct raw_snapshot parse_snapshot(const struct ir *ir, unsigned int index)
{
	const uint8_t *first = (const uint8_t *)ir->words + (ir->trace.snapshots - ir->trace.ir) -
			       8ULL * ir->first;
	const uint8_t *bytes = first + (size_t)index * ir->trace.snapshot_size;
	unsigned int counts;

	if (index == ir->snapshot_count)
		return (struct raw_snapshot){ .map_start = ir->trace.map_size };
	if (ir->trace.snapshot_size == 8)
		return (struct raw_snapshot){ (uint16_t)lj_load(bytes), lj_load(bytes) >> 16,
					      bytes[4], bytes[6] };
	counts = first[6] ? 6 : 8;
	return (struct raw_snapshot){ lj_load(bytes), lj_load(bytes) >> 32, bytes[counts],
				      bytes[counts + 2] };
}

/* Adds the frame whose link is in this slot. A continuation has its PC in a slot of its own. */
static void add_frame(struct ir *ir, struct ir_snapshot *snapshot, unsigned int slot, uint64_t link,
		      uint64_t continuation_pc)
{
	enum ir_link kind = IR_LINK_PCALL;
	uint64_t pc = 0;

	if (LJ_LINK_IS_PC(link)) {
		kind = IR_LINK_CALL;
		pc = link - 4;
	} else if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION) {
		kind = IR_LINK_METAMETHOD;
		pc = continuation_pc - 4;
	} else if (LJ_LINK_TYPE(link) == LJ_LINK_VARARG) {
		kind = IR_LINK_VARARG;
	} else if (LJ_LINK_DISTANCE(link) > 8ULL * ir->header) {
		/* Between the two frames, only xpcall keeps an argument: its handler. */
		kind = IR_LINK_XPCALL;
	}
	snapshot->position.frames =
		ir_push_frame(ir, snapshot->position.frames, kind, pc, snapshot->base);
	snapshot->base = slot + 1;
}

/*
 * A builtin's one instruction is in GG_State (lj_dispatch.h), the block that also holds
 * global_State, and its opcode is FUNCC or a later one.
 */
static bool is_in_builtin(const struct ir *ir, uint64_t pc)
{
	const struct lj_build *build = ir->lua->build;

	return pc - ir->vm->config.global < build->size &&
	       memory_number(ir->lua->memory, pc, 1) >= LJ_OP_FUNCC(build);
}

/*
 * A snapshot's part of the map has its entries, and then what snapshot_framelinks() in lj_snap.c
 * wrote. Under GC64 that is one word with the PC in its upper 56 bits, and each link is a constant
 * in a slot of its own. Otherwise it is the PC and then the links, innermost first.
 */
static bool parse_entries(struct ir *ir, struct ir_snapshot *snapshot, const uint32_t *map,
			  unsigned int entries, unsigned int size)
{
	struct ir_slot *slots = ir_allocate(ir, (entries + 1) * sizeof(*slots));
	bool gc64 = ir->lua->layout->gc64;
	uint64_t continuation_pc = 0;

	if (size < entries + ir->header)
		return false;
	snapshot->position.pc = gc64 ? lj_load(map + entries) >> 8 : map[entries];
	snapshot->base = ir->header;
	snapshot->slots = slots;
	for (unsigned int i = 0; i < entries; i++) {
		unsigned int slot = ENTRY_SLOT(map[i]), ref = ENTRY_REF(map[i]);
		bool has_link = map[i] & (ENTRY_FRAME | ENTRY_CONTINUATION);
		uint64_t link;

		if (!has_link || !gc64)
			slots[snapshot->slot_count++] = (struct ir_slot){ slot, ref };
		if (!has_link)
			continue;
		/* The first frame's own function changes only by a tail call. */
		if (slot < ir->header) {
			snapshot->position.replaces_frame = true;
			continue;
		}
		if (slot < snapshot->base || (!gc64 && size <= entries + 1))
			return false;
		link = gc64 ? ir_constant(ir, ref) : map[--size];
		if (map[i] & ENTRY_CONTINUATION)
			continuation_pc = link;
		else
			add_frame(ir, snapshot, slot, link, continuation_pc);
	}
	if (is_in_builtin(ir, snapshot->position.pc))
		snapshot->position.pc = IR_BUILTIN_PC;
	return true;
}

static bool parse_snapshots(struct ir *ir)
{
	const struct lj_trace *trace = &ir->trace;
	const uint32_t *map =
		(const uint32_t *)ir->words + (trace->snapshot_map - trace->ir) / 4 - 2 * ir->first;
	uint32_t previous = IR_FIRST + 1;

	ir->snapshot_count = trace->snapshot_count;
	ir->snapshots = ir_allocate(ir, ir->snapshot_count * sizeof(*ir->snapshots));
	for (unsigned int i = 0; i < ir->snapshot_count; i++) {
		struct raw_snapshot raw = parse_snapshot(ir, i), next = parse_snapshot(ir, i + 1);
		struct ir_snapshot *snapshot = &ir->snapshots[i];

		if (raw.ref < previous || next.map_start > trace->map_size ||
		    raw.map_start > next.map_start ||
		    !parse_entries(ir, snapshot, map + raw.map_start, raw.entries,
				   next.map_start - raw.map_start))
			return false;
		/* lj_asm_trace() drops NOPs from the IR's end, so a snapshot may lie beyond it. */
		snapshot->ref = MIN(raw.ref, ir->end);
		snapshot->top = raw.slots;
		previous = raw.ref;
	}
	for (uint32_t ref = IR_FIRST, i = 0; ref < ir->end; ref++) {
		while (i + 1 < ir->snapshot_count && ir->snapshots[i + 1].ref <= ref)
			i++;
		ir->instructions[ref - ir->first].snapshot = i;
	}
	return true;
}

/*
 * A trace that links to one which starts at a return or an ITERN ends at that instruction. Builds
 * before 2023 put the last snapshot one further on, as they do for a loop.
 */
static void correct_link(struct ir *ir)
{
	struct ir_position *end = &ir->snapshots[ir->snapshot_count - 1].position;
	struct lj_trace next;
	uint32_t opcode;

	if (!lj_trace_read(ir->lua, ir->vm->traces, ir->trace.link, &next) ||
	    end->pc != next.start_pc + 4)
		return;
	opcode = LJ_OPCODE(next.start_instruction);
	if (opcode == LJ_OP_ITERN || (opcode >= LJ_OP_RET && opcode <= LJ_OP_RET1))
		end->pc -= 4;
}

/* lj_trace_alloc() in lj_trace.c puts the IR, the snapshots and their map in one block. */
static bool copy_block(struct ir *ir)
{
	const struct lj_trace *trace = &ir->trace;
	uint64_t start = trace->ir + 8ULL * ir->first;
	uint64_t size = trace->snapshot_map + 4ULL * trace->map_size - start;
	uint64_t snapshots = trace->snapshots - start, map = trace->snapshot_map - start;

	if (ir->first < IR_FIRST / 2 || ir->first > IR_NIL_REF)
		return false;
	if (ir->end <= IR_FIRST || ir->end > UINT16_MAX)
		return false;
	if (!trace->snapshot_count || trace->snapshot_count > SNAPSHOTS_MAX ||
	    !trace->snapshot_size)
		return false;
	if (size > COPY_MAX || map > size || map % 4)
		return false;
	if (snapshots > map || snapshots < 8ULL * (ir->end - ir->first) ||
	    map - snapshots != (uint64_t)trace->snapshot_count * trace->snapshot_size)
		return false;
	ir->words = ir_allocate(ir, size + sizeof(*ir->words));
	return process_read(ir->lua->process, ir->words, start, size);
}

struct ir *ir_read(const struct lj_view *lua, const struct lj_vm *vm, const struct lj_trace *trace)
{
	g_autoptr(ir_t) ir = g_new0(struct ir, 1);

	*ir = (struct ir){ .lua = lua,
			   .vm = vm,
			   .trace = *trace,
			   .first = trace->ir_start,
			   .end = trace->ir_end,
			   .header = LJ_FRAME_HEADER(lua->layout) / 8,
			   .allocations = g_ptr_array_new_with_free_func(g_free) };
	if (!copy_block(ir))
		return NULL;
	translate_instructions(ir);
	if (!parse_snapshots(ir))
		return NULL;
	correct_link(ir);
	return g_steal_pointer(&ir);
}
