// SPDX-License-Identifier: GPL-2.0-only
/* Reads a field's offset out of a C function. A compiler made the code, so it is fully decoded. */
#include "runtime/luajit/layout/interpreter.h"

#include <Zydis/Zydis.h>

struct moves {
	const uint8_t *code;
	size_t size;
	ZydisDecodedOperand
		operands[ZYDIS_MAX_OPERAND_COUNT]; /* of the last: target, then source */
};

static bool next_move(struct moves *moves)
{
	ZydisDecodedInstruction instruction;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	do {
		if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, moves->code, moves->size,
						       &instruction, moves->operands)))
			return false;
		moves->code += instruction.length;
		moves->size -= instruction.length;
	} while (instruction.mnemonic != ZYDIS_MNEMONIC_MOV);
	return true;
}

/* The offset in [register + offset], if the operand is a field of this many bits; or 0. */
static uint16_t field_offset(const ZydisDecodedOperand *operand, unsigned int bits)
{
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->size != bits ||
	    operand->mem.base == ZYDIS_REGISTER_RSP || operand->mem.base == ZYDIS_REGISTER_RIP)
		return 0;
	return (uint64_t)operand->mem.disp.value <= UINT16_MAX ? operand->mem.disp.value : 0;
}

uint16_t lj_getter_offset(const uint8_t *code, size_t size, uint16_t from, uint16_t to)
{
	for (struct moves moves = { code, size }; next_move(&moves);) {
		uint16_t offset = field_offset(&moves.operands[1], 64);

		if (offset >= from && offset + sizeof(uint64_t) <= to)
			return offset;
	}
	return 0;
}

uint16_t lj_setter_offset(const uint8_t *code, size_t size, int16_t value)
{
	for (struct moves moves = { code, size }; next_move(&moves);) {
		const ZydisDecodedOperand *source = &moves.operands[1];
		uint16_t offset = field_offset(&moves.operands[0], 32);

		if (offset && source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		    (int32_t)source->imm.value.s == value)
			return offset;
	}
	return 0;
}
