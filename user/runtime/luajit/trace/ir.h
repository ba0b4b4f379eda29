/* SPDX-License-Identifier: GPL-2.0-only */
/* A checked copy of one trace's intermediate representation (lj_ir.h) and snapshots (lj_jit.h). */
#ifndef LUAJIT_TRACE_IR_H
#define LUAJIT_TRACE_IR_H

#include "runtime/luajit/trace/ir_opcodes.h"
#include "runtime/luajit/trace/shape.h"
#include "runtime/luajit/trace/trace.h"

/* The types below IR_FLOAT that Lua has too are numbered as in enum lj_type. */
enum ir_type {
	IR_P32 = 5,
	IR_P64 = 9,
	IR_FLOAT = 13,
	IR_NUM,
	IR_U8 = 16,
	IR_U16 = 18,
	IR_INT,
	IR_U32,
	IR_I64,
	IR_U64,
};

/* What FLOAD loads, from IRFLDEF. Builds number the later fields differently, so types tell those apart. */
enum ir_field {
	IR_STR_LEN,
	IR_FUNC_ENV,
	IR_FUNC_PC,
};

/* What FPMATH computes, from IRFPMDEF. Those after the square root are calls into libm. */
enum ir_math {
	IR_FLOOR,
	IR_CEIL,
	IR_TRUNC,
	IR_SQRT,
};

/* SLOAD's mode bits. */
#define IR_SLOAD_PARENT 0x01
#define IR_SLOAD_FRAME 0x02
#define IR_SLOAD_TYPECHECK 0x04
#define IR_SLOAD_CONVERT 0x08

#define IR_CONV_SOURCE(instruction) ((instruction)->right & 0x1f) /* its operand's type */

#define IR_NIL_REF (IR_FIRST - 1)

/* An operand is a reference to an earlier instruction or a constant, or else a small literal. */
struct ir_instruction {
	uint16_t left, right;
	uint8_t opcode, type;
	uint8_t reg, spill; /* where the assembler first put the result */
	bool is_guard, is_phi;
	uint16_t snapshot; /* the one through which it would exit */
};

/* RID_NONE, RID_SUNK and RID_SINK in lj_target.h. */
#define IR_HAS_REGISTER(instruction) ((instruction)->reg < 0x80)
#define IR_IS_SUNK(instruction) ((instruction)->reg == 0xfd || (instruction)->reg == 0xfe)

/* What lies under a function that the trace has entered. */
enum ir_link {
	IR_LINK_CALL,	    /* of a call instruction */
	IR_LINK_METAMETHOD, /* of any other instruction */
	IR_LINK_PCALL,
	IR_LINK_XPCALL,
	IR_LINK_TAIL,	/* no frame of the VM's, but the line that has tail-called a builtin */
	IR_LINK_VARARG, /* the same function's first frame, which keeps its extra arguments */
};

/* Frames form chains from the innermost outwards, which are shared and never change. */
struct ir_frame {
	const struct ir_frame *outer;
	uint64_t pc;   /* the instruction that called, unless it is a pcall or a vararg frame */
	uint64_t hash; /* equal for chains that make the same calls */
	uint16_t caller_base;
	uint8_t link, depth;
};

/* Stands for the one instruction of any builtin or C function. */
#define IR_BUILTIN_PC 4

/* Where the program is, as far as the trace knows: the frames below its own are on the stack. */
struct ir_position {
	uint64_t pc; /* at the instruction, not past it */
	const struct ir_frame *frames;
	bool replaces_frame; /* by a tail call from the function that the trace was entered in */
};

/* A slot, and the instruction that has its value. */
struct ir_slot {
	uint16_t slot, ref;
};

struct ir_snapshot {
	struct ir_position position;
	uint32_t ref;	    /* of the first instruction after it */
	uint16_t base, top; /* of the innermost frame's slots */
	uint16_t slot_count;
	const struct ir_slot *slots;
};

struct ir {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	struct lj_trace trace;
	uint32_t first, end; /* the constants lie below IR_FIRST, and the instructions above */
	uint32_t loop;	     /* the LOOP instruction, or else the end */
	unsigned int header; /* the slots below a frame's base */
	struct ir_instruction *instructions;
	uint64_t *words; /* the whole copy, as the target has it */
	unsigned int snapshot_count;
	struct ir_snapshot *snapshots;
	GPtrArray *allocations;
};

/* NULL if the trace has gone, or is not well formed. */
struct ir *ir_read(const struct lj_view *lua, const struct lj_vm *vm, const struct lj_trace *trace);
void ir_free(struct ir *ir);

typedef struct ir ir_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ir_t, ir_free)

/* Zeroed memory that lasts as long as the copy. */
void *ir_allocate(struct ir *ir, size_t size);

/* Anything that is no reference gives a NOP. */
static inline const struct ir_instruction *ir_at(const struct ir *ir, uint32_t ref)
{
	static const struct ir_instruction nothing = { .opcode = IR_NOP, .reg = 0x80 };

	return ref >= ir->first && ref < ir->end ? &ir->instructions[ref - ir->first] : &nothing;
}

static inline bool ir_is_constant(const struct ir *ir, uint32_t ref)
{
	return ref >= ir->first && ref < IR_FIRST;
}

/* Whether a constant's value is in the next slot, which is then no instruction. */
bool ir_is_wide(const struct ir *ir, uint32_t ref);

/* A constant's bits: an integer, an address or a double. */
uint64_t ir_constant(const struct ir *ir, uint32_t ref);

const struct ir_frame *ir_push_frame(struct ir *ir, const struct ir_frame *outer, enum ir_link link,
				     uint64_t pc, unsigned int caller_base);

static inline uint64_t ir_frames_hash(const struct ir_frame *frames)
{
	return frames ? frames->hash : 0;
}

static inline bool ir_same_position(const struct ir_position *a, const struct ir_position *b)
{
	return a->pc == b->pc && ir_frames_hash(a->frames) == ir_frames_hash(b->frames);
}

#endif
