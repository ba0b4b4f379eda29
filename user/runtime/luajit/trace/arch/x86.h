/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A trace's x86-64 instructions, with just enough of each to tell which IR made it; and the marks
 * that each IR instruction must have left among them. x86_owners.c explains the method.
 */
#ifndef LUAJIT_TRACE_X86_CODE_H
#define LUAJIT_TRACE_X86_CODE_H

#include "runtime/luajit/trace/ir.h"

#include <Zydis/Mnemonic.h>

#define X86_NO_REGISTER 0xff
#define X86_NONE (-1)

/* Registers are numbered as in lj_target_x86.h: the general ones from 0, and the XMM from 16. */
struct x86_instruction {
	uint32_t offset;
	ZydisMnemonic mnemonic;
	uint8_t destination;
	uint32_t sources;   /* one bit for each register that it reads */
	bool stores, loads; /* other than in a spill slot */
	bool is_constant;   /* it only sets its destination to a constant */
	bool is_move;	    /* from one register to another */
	bool is_reload;	    /* it only fetches a spill slot, or a field of the VM's state */
	int32_t spill;	    /* the spill slot that it writes, or X86_NONE */
	int32_t exit;	    /* the snapshot through which it leaves, or X86_NONE */
	int32_t target;	    /* of a jump within the trace, as an offset, or X86_NONE */
	uint64_t stubs;	    /* as in struct machine_instruction */
	bool has_immediate, is_wide_immediate;
	uint32_t immediate;
};

/* An array of struct x86_instruction, or NULL. */
GArray *x86_decode_trace(const struct ir *ir);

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
