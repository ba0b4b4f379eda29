// SPDX-License-Identifier: GPL-2.0-only
/* Decodes a trace's machine code with Zydis, and finds the snapshot that each exit jump is for. */
#include "runtime/luajit/trace/arch/x86.h"

#include <Zydis/Zydis.h>

#define CODE_MAX (512 << 10)
#define SIDE_TRACES_MAX 4096 /* of one root; maxside (lj_jit.h) is 100 by default */

/* XI_PUSHi8, EXITSTUBS_PER_GROUP and EXITSTUB_SPACING in lj_target_x86.h. */
#define PUSH_BYTE 0x6a
#define STUBS_IN_GROUP 32
#define STUB_SIZE 4

#define DISPATCH_REGISTER ZYDIS_REGISTER_R14 /* RID_DISPATCH */

/*
 * asm_exitstub_gen() in lj_asm_x86.h makes stubs in groups. Each pushes the low byte of its exit's
 * number and jumps to the group's end, which pushes the high byte. The last stub needs no jump.
 */
static int32_t exit_of_stub(const struct ir *ir, uint64_t address)
{
	const struct memory_view *memory = ir->lua->memory;
	uint16_t stub = memory_number(memory, address, 2), low = stub >> 8;
	uint64_t group_end = address + STUB_SIZE * (STUBS_IN_GROUP - 1ULL - low % STUBS_IN_GROUP);

	if ((uint8_t)stub != PUSH_BYTE)
		return X86_NONE;
	return (int32_t)(low | memory_number(memory, group_end + 3, 1) << 8);
}

/* A group ends with a jump to lj_vm_exit_handler. Without GC64, a store of DISPATCH precedes that. */
uint32_t machine_stubs_size(const struct lj_layout *layout)
{
	const uint32_t store_size = 8, jump_size = 5;

	return STUB_SIZE * STUBS_IN_GROUP + (layout->gc64 ? 0 : store_size) + jump_size;
}

/*
 * Once an exit has a side trace, lj_asm_patchexit() makes its jumps go there instead of to the
 * stub. All side traces of a root are chained from it through GCtrace.nextside. @exits is keyed by
 * offset from the trace's own code.
 */
static void add_side_traces(const struct ir *ir, GHashTable *exits)
{
	struct lj_traces *traces = ir->vm->traces;
	struct lj_trace side;
	uint16_t parent, exit;

	if (!lj_trace_read(ir->lua, traces, ir->trace.root ?: ir->trace.number, &side))
		return;
	/* The newest comes first, and a trace's own children are newer than it. */
	for (int i = 0; i < SIDE_TRACES_MAX && side.next_side != ir->trace.number; i++) {
		if (!lj_trace_read(ir->lua, traces, side.next_side, &side))
			return;
		if (lj_trace_origin(ir->lua, &side, &parent, &exit) && parent == ir->trace.number)
			g_hash_table_insert(exits, GSIZE_TO_POINTER(side.code - ir->trace.code),
					    GINT_TO_POINTER(exit));
	}
}

static uint8_t register_number(ZydisRegister reg)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);

	if (whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15)
		return whole - ZYDIS_REGISTER_RAX;
	if (reg >= ZYDIS_REGISTER_XMM0 && reg <= ZYDIS_REGISTER_XMM15)
		return 16 + reg - ZYDIS_REGISTER_XMM0;
	return X86_NO_REGISTER;
}

static void note_source(struct x86_instruction *instruction, ZydisRegister reg)
{
	uint8_t number = register_number(reg);

	if (number != X86_NO_REGISTER)
		instruction->sources |= 1U << number;
}

static void note_memory(const struct ir *ir, struct x86_instruction *instruction,
			const ZydisDecodedOperand *operand)
{
	bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	ZydisRegister base = operand->mem.base;

	note_source(instruction, base);
	note_source(instruction, operand->mem.index);
	if (base == ZYDIS_REGISTER_RSP && is_written) {
		instruction->spill = operand->mem.disp.value / 4;
	} else if (base == ZYDIS_REGISTER_RSP) {
		instruction->is_reload = operand->mem.type == ZYDIS_MEMOP_TYPE_MEM;
	} else if (is_written) {
		instruction->stores = true;
	} else {
		instruction->loads = operand->mem.type == ZYDIS_MEMOP_TYPE_MEM;
		/* Constants are at fixed addresses, which GC64 reaches from RID_DISPATCH. */
		instruction->is_constant = !operand->mem.index &&
					   (!base || base == ZYDIS_REGISTER_RIP ||
					    (ir->lua->layout->gc64 && base == DISPATCH_REGISTER));
		instruction->is_reload = instruction->is_constant && instruction->loads &&
					 instruction->mnemonic == ZYDIS_MNEMONIC_MOV;
	}
}

static void note_jump(const struct ir *ir, struct x86_instruction *instruction, int64_t target,
		      GHashTable *exits)
{
	void *key = GSIZE_TO_POINTER(target), *exit;

	if (target >= 0 && target < ir->trace.code_size) {
		instruction->target = target;
		return;
	}
	if (!g_hash_table_lookup_extended(exits, key, NULL, &exit)) {
		uint64_t address = ir->trace.code + target;
		int32_t number = exit_of_stub(ir, address);

		if (number != X86_NONE)
			instruction->stubs =
				address - (uint64_t)STUB_SIZE * (number % STUBS_IN_GROUP);
		exit = GINT_TO_POINTER(number);
		g_hash_table_insert(exits, key, exit);
	}
	instruction->exit = GPOINTER_TO_INT(exit);
}

static bool only_moves(ZydisMnemonic mnemonic)
{
	return mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVSD ||
	       mnemonic == ZYDIS_MNEMONIC_LEA;
}

static struct x86_instruction describe(const struct ir *ir, uint32_t offset,
				       const ZydisDecodedInstruction *decoded,
				       const ZydisDecodedOperand *operands, GHashTable *exits)
{
	struct x86_instruction instruction = { .offset = offset,
					       .mnemonic = decoded->mnemonic,
					       .destination = X86_NO_REGISTER,
					       .spill = X86_NONE,
					       .exit = X86_NONE,
					       .target = X86_NONE };

	for (int i = 0; i < decoded->operand_count_visible; i++) {
		const ZydisDecodedOperand *operand = &operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			note_memory(ir, &instruction, operand);
		} else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				instruction.destination = register_number(operand->reg.value);
			if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
				note_source(&instruction, operand->reg.value);
		} else if (!operand->imm.is_relative) {
			instruction.has_immediate = instruction.is_constant = true;
			instruction.is_wide_immediate = decoded->raw.imm[0].size == 64;
			instruction.immediate = operand->imm.value.u;
		} else if (decoded->mnemonic != ZYDIS_MNEMONIC_CALL) {
			note_jump(ir, &instruction, offset + decoded->length + operand->imm.value.s,
				  exits);
		}
	}
	if (!only_moves(decoded->mnemonic) || instruction.destination == X86_NO_REGISTER)
		instruction.is_constant = instruction.is_reload = false;
	instruction.is_move = (decoded->mnemonic == ZYDIS_MNEMONIC_MOV ||
			       decoded->mnemonic == ZYDIS_MNEMONIC_MOVAPS) &&
			      operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
			      operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
	/* A register is cleared by an exclusive or with itself. */
	if ((decoded->mnemonic == ZYDIS_MNEMONIC_XOR ||
	     decoded->mnemonic == ZYDIS_MNEMONIC_XORPS) &&
	    operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    register_number(operands[1].reg.value) == instruction.destination)
		instruction.is_constant = true;
	return instruction;
}

GArray *x86_decode_trace(const struct ir *ir)
{
	g_autoptr(GHashTable) exits = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) instructions = g_array_new(FALSE, FALSE, sizeof(struct x86_instruction));
	uint32_t size = ir->trace.code_size;
	g_autofree uint8_t *code = size <= CODE_MAX ? g_malloc(size) : NULL;
	ZydisDecoder decoder;

	if (!code || !process_read(ir->lua->process, code, ir->trace.code, size))
		return NULL;
	add_side_traces(ir, exits);
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	for (uint32_t offset = 0; offset < size;) {
		ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
		struct x86_instruction instruction;
		ZydisDecodedInstruction decoded;
		ZydisDecoderContext context;

		if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, &context, code + offset,
							      size - offset, &decoded)) ||
		    ZYAN_FAILED(ZydisDecoderDecodeOperands(&decoder, &context, &decoded, operands,
							   decoded.operand_count_visible)))
			return NULL;
		instruction = describe(ir, offset, &decoded, operands, exits);
		g_array_append_val(instructions, instruction);
		offset += decoded.length;
	}
	return g_steal_pointer(&instructions);
}
