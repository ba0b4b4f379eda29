/* SPDX-License-Identifier: GPL-2.0-only */
/* The shapes of LuaJIT's objects, values and frames, which depend only on GC64. */
#ifndef VMTOP_LUAJIT_OBJECT_H
#define VMTOP_LUAJIT_OBJECT_H

#include <vmtop/config.h>

#define LJ_BY_MODE(layout, if_gc64, otherwise) ((layout)->gc64 ? (if_gc64) : (otherwise))

#define LJ_REF_SIZE(layout) LJ_BY_MODE(layout, 8, 4)
#define LJ_OBJECT_TYPE(layout) LJ_BY_MODE(layout, 9, 5)

#define LJ_THREAD_STATUS(layout) LJ_BY_MODE(layout, 11, 7)
#define LJ_THREAD_GLOBAL(layout) LJ_BY_MODE(layout, 16, 8)
#define LJ_THREAD_BASE(layout) LJ_BY_MODE(layout, 32, 16)
#define LJ_THREAD_TOP(layout) LJ_BY_MODE(layout, 40, 24)
#define LJ_THREAD_MAXSTACK(layout) LJ_BY_MODE(layout, 48, 32)
#define LJ_THREAD_STACK(layout) LJ_BY_MODE(layout, 56, 36)
#define LJ_THREAD_CFRAME(layout) LJ_BY_MODE(layout, 80, 48)
#define LJ_THREAD_SIZE(layout) LJ_BY_MODE(layout, 88, 56)

#define LJ_FUNCTION_ID(layout) LJ_BY_MODE(layout, 10, 6)
#define LJ_FUNCTION_UPVALUE_COUNT(layout) LJ_BY_MODE(layout, 11, 7)
#define LJ_FUNCTION_ENVIRONMENT(layout) LJ_BY_MODE(layout, 16, 8)
#define LJ_FUNCTION_PC(layout) LJ_BY_MODE(layout, 32, 16)
#define LJ_FUNCTION_UPVALUES(layout) LJ_BY_MODE(layout, 40, 20)
#define LJ_FUNCTION_ADDRESS(layout) LJ_BY_MODE(layout, 40, 24)
#define LJ_FUNCTION_C_UPVALUES(layout) LJ_BY_MODE(layout, 48, 32)
#define LJ_FUNCTION_SIZE(layout) LJ_BY_MODE(layout, 48, 32)

#define LJ_UPVALUE_POINTER(layout) LJ_BY_MODE(layout, 32, 16)

#define LJ_PROTO_PARAMETERS(layout) LJ_BY_MODE(layout, 10, 6)
#define LJ_PROTO_FRAME_SIZE(layout) LJ_BY_MODE(layout, 11, 7)
#define LJ_PROTO_INSTRUCTIONS(layout) LJ_BY_MODE(layout, 12, 8)
#define LJ_PROTO_CONSTANTS(layout) LJ_BY_MODE(layout, 32, 16)
#define LJ_PROTO_OBJECT_COUNT(layout) LJ_BY_MODE(layout, 48, 24)
#define LJ_PROTO_TOTAL_SIZE(layout) LJ_BY_MODE(layout, 56, 32)
#define LJ_PROTO_FLAGS(layout) LJ_BY_MODE(layout, 61, 37)
#define LJ_PROTO_CHUNK_NAME(layout) LJ_BY_MODE(layout, 64, 40)
#define LJ_PROTO_FIRST_LINE(layout) LJ_BY_MODE(layout, 72, 44)
#define LJ_PROTO_LINE_COUNT(layout) LJ_BY_MODE(layout, 76, 48)
#define LJ_PROTO_LINES(layout) LJ_BY_MODE(layout, 80, 52)
#define LJ_PROTO_UPVALUE_NAMES(layout) LJ_BY_MODE(layout, 88, 56)
#define LJ_PROTO_LOCAL_NAMES(layout) LJ_BY_MODE(layout, 96, 60)
#define LJ_PROTO_SIZE(layout) LJ_BY_MODE(layout, 104, 64) /* the bytecode follows */
#define LJ_PROTO_SIZE_MAX 104

#define LJ_TABLE_ARRAY(layout) LJ_BY_MODE(layout, 16, 8)
#define LJ_TABLE_METATABLE(layout) LJ_BY_MODE(layout, 32, 16)
#define LJ_TABLE_NODES(layout) LJ_BY_MODE(layout, 40, 20)
#define LJ_TABLE_ARRAY_SIZE(layout) LJ_BY_MODE(layout, 48, 24)
#define LJ_TABLE_HASH_MASK(layout) LJ_BY_MODE(layout, 52, 28)
#define LJ_TABLE_SIZE(layout) LJ_BY_MODE(layout, 56, 32)

struct lj_node {
	__u64 value, key, next;
};

/* An object's type byte, and a value's inverted tag. Higher ones are numbers. */
enum lj_type {
	LJ_NIL,
	LJ_FALSE,
	LJ_TRUE,
	LJ_LIGHT_USERDATA,
	LJ_STRING,
	LJ_UPVALUE,
	LJ_THREAD,
	LJ_PROTO,
	LJ_FUNCTION,
	LJ_TRACE,
	LJ_CDATA,
	LJ_TABLE,
	LJ_USERDATA,
	LJ_NUMBER,
};

/* A function's id. Higher ones are builtins, numbered differently in each build. */
enum {
	LJ_ID_LUA,
	LJ_ID_C
};

/* The low bits of a frame's link. With the lowest two clear, it is the caller's PC. */
enum lj_link {
	LJ_LINK_C = 1,
	LJ_LINK_CONTINUATION,
	LJ_LINK_VARARG,
	LJ_LINK_PROTECTED_C = 5,
	LJ_LINK_PCALL,
	LJ_LINK_PCALL_IN_HOOK,
};

#define LJ_LINK_IS_PC(link) (!((link)&3))
#define LJ_LINK_TYPE(link) ((link)&7)
#define LJ_LINK_DISTANCE(link) ((link) & ~7ULL)

/* The function and the link, which lie just below a frame's base. */
#define LJ_FRAME_HEADER(layout) LJ_BY_MODE(layout, 16, 8)
#define LJ_STACK_MAX (66000 * 8)
#define LJ_CFRAME_FLAGS 3ULL

/* The collector's current white, from its total. */
#define LJ_COLLECTOR_WHITE(layout) LJ_BY_MODE(layout, 16, 8)
#define LJ_CLOSING 0x40 /* in it, while lua_close() frees everything */

#define LJ_OPCODE(instruction) ((instruction)&0xff)
#define LJ_OPERAND_A(instruction) ((instruction) >> 8 & 0xff)
#define LJ_OPERAND_B(instruction) ((instruction) >> 24 & 0xff)
#define LJ_OPERAND_C(instruction) ((instruction) >> 16 & 0xff)
#define LJ_OPERAND_D(instruction) ((instruction) >> 16 & 0xffff)

/* The opcodes that every LuaJIT 2.1 numbers alike, from BCDEF in lj_bc.h. */
/* clang-format off */
enum lj_opcode {
	LJ_OP_ISLT, LJ_OP_ISGE, LJ_OP_ISLE, LJ_OP_ISGT, LJ_OP_ISEQV, LJ_OP_ISNEV,
	LJ_OP_ISEQS, LJ_OP_ISNES, LJ_OP_ISEQN, LJ_OP_ISNEN, LJ_OP_ISEQP, LJ_OP_ISNEP,
	LJ_OP_ISTC, LJ_OP_ISFC, LJ_OP_IST, LJ_OP_ISF, LJ_OP_ISTYPE, LJ_OP_ISNUM,
	LJ_OP_MOV, LJ_OP_NOT, LJ_OP_UNM, LJ_OP_LEN,
	LJ_OP_ADDVN, LJ_OP_SUBVN, LJ_OP_MULVN, LJ_OP_DIVVN, LJ_OP_MODVN,
	LJ_OP_ADDNV, LJ_OP_SUBNV, LJ_OP_MULNV, LJ_OP_DIVNV, LJ_OP_MODNV,
	LJ_OP_ADDVV, LJ_OP_SUBVV, LJ_OP_MULVV, LJ_OP_DIVVV, LJ_OP_MODVV, LJ_OP_POW,
	LJ_OP_CAT, LJ_OP_KSTR, LJ_OP_KCDATA, LJ_OP_KSHORT, LJ_OP_KNUM, LJ_OP_KPRI,
	LJ_OP_KNIL, LJ_OP_UGET, LJ_OP_USETV, LJ_OP_USETS, LJ_OP_USETN, LJ_OP_USETP,
	LJ_OP_UCLO, LJ_OP_FNEW, LJ_OP_TNEW, LJ_OP_TDUP, LJ_OP_GGET, LJ_OP_GSET,
	LJ_OP_TGETV, LJ_OP_TGETS, LJ_OP_TGETB, LJ_OP_TGETR,
	LJ_OP_TSETV, LJ_OP_TSETS, LJ_OP_TSETB, LJ_OP_TSETM, LJ_OP_TSETR,
	LJ_OP_CALLM, LJ_OP_CALL, LJ_OP_CALLMT, LJ_OP_CALLT, LJ_OP_ITERC, LJ_OP_ITERN,
	LJ_OP_VARG, LJ_OP_ISNEXT, LJ_OP_RETM, LJ_OP_RET, LJ_OP_RET0, LJ_OP_RET1,
	LJ_OP_FORI, LJ_OP_JFORI, LJ_OP_FORL, LJ_OP_IFORL, LJ_OP_JFORL,
	LJ_OP_ITERL, LJ_OP_IITERL, LJ_OP_JITERL, LJ_OP_LOOP, LJ_OP_ILOOP, LJ_OP_JLOOP,
	LJ_OP_JMP,
};
/* clang-format on */

#define LJ_IS_CALL(instruction)                                                                    \
	(LJ_OPCODE(instruction) >= LJ_OP_CALLM && LJ_OPCODE(instruction) <= LJ_OP_ITERN)

/* The reference that starts in these eight bytes. */
static inline __u64 lj_ref(const struct lj_layout *layout, __u64 word)
{
	return LJ_BY_MODE(layout, word, (__u32)word);
}

static inline __u32 lj_value_type(const struct lj_layout *layout, __u64 value)
{
	return LJ_BY_MODE(layout, ~value >> 47, ~value >> 32);
}

static inline __u64 lj_value_object(const struct lj_layout *layout, __u64 value)
{
	return LJ_BY_MODE(layout, value & ((1ULL << 47) - 1), (__u32)value);
}

/* The object that a value holds if it is of this type, or 0. */
static inline __u64 lj_value_as(const struct lj_layout *layout, __u64 value, enum lj_type type)
{
	return lj_value_type(layout, value) == type ? lj_value_object(layout, value) : 0;
}

/* The link, or a continuation's saved PC, in the slot that holds it. */
static inline __u64 lj_slot_link(const struct lj_layout *layout, __u64 slot)
{
	return LJ_BY_MODE(layout, slot, slot >> 32);
}

/* How far a callee's base lies above that of the frame that ran this call instruction. */
static inline __u64 lj_call_distance(const struct lj_layout *layout, __u32 instruction)
{
	return 8ULL * LJ_OPERAND_A(instruction) + LJ_FRAME_HEADER(layout);
}

#endif
