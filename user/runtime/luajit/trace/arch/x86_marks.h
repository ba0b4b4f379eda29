/* SPDX-License-Identifier: GPL-2.0-only */
/* The marks that an IR instruction must have left in a trace's x86-64 code. */
#ifndef LUAJIT_TRACE_X86_MARKS_H
#define LUAJIT_TRACE_X86_MARKS_H

#include "runtime/luajit/trace/arch/x86_code.h"

enum mark_kind {
	EXIT_JUMP,
	CHAIN_JUMP, /* back, along a hash chain */
	DEFINITION,
	CORRECTION, /* of a double that was made from an unsigned integer with its top bit set */
	CALL,
	RESULT_MOVE,
	STORE,
	BARRIER, /* the store that greys a table */
	SPILL,
};

struct mark {
	uint16_t ref;
	uint8_t kind;
};

/* Appends those of one instruction, in order, to an array of struct mark. */
void x86_add_marks(GArray *marks, const struct ir *ir, uint32_t ref);

/* How well a machine instruction fits a mark. It is 0 if it cannot be that. */
int x86_mark_fit(const struct ir *ir, const struct mark *mark, const struct x86_instruction *code);

/* Whether the assembler makes a call of it. */
bool x86_is_call(const struct ir_instruction *instruction);

#endif
