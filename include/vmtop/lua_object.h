/* SPDX-License-Identifier: GPL-2.0-only */
/* The shapes of LuaJIT's objects, values and frames, which depend only on GC64. */
#ifndef VMTOP_LUA_OBJECT_H
#define VMTOP_LUA_OBJECT_H

#include <vmtop/target.h>

#define LUA_BY_MODE(layout, if_gc64, otherwise) ((layout)->gc64 ? (if_gc64) : (otherwise))

#define LUA_REF_SIZE(layout) LUA_BY_MODE(layout, 8, 4)
#define LUA_OBJECT_TYPE(layout) LUA_BY_MODE(layout, 9, 5)

#define LUA_THREAD_STATUS(layout) LUA_BY_MODE(layout, 11, 7)
#define LUA_THREAD_GLOBAL(layout) LUA_BY_MODE(layout, 16, 8)
#define LUA_THREAD_BASE(layout) LUA_BY_MODE(layout, 32, 16)
#define LUA_THREAD_TOP(layout) LUA_BY_MODE(layout, 40, 24)
#define LUA_THREAD_MAXSTACK(layout) LUA_BY_MODE(layout, 48, 32)
#define LUA_THREAD_STACK(layout) LUA_BY_MODE(layout, 56, 36)
#define LUA_THREAD_CFRAME(layout) LUA_BY_MODE(layout, 80, 48)
#define LUA_THREAD_SIZE(layout) LUA_BY_MODE(layout, 88, 56)

#define LUA_FUNCTION_ID(layout) LUA_BY_MODE(layout, 10, 6)
#define LUA_FUNCTION_UPVALUE_COUNT(layout) LUA_BY_MODE(layout, 11, 7)
#define LUA_FUNCTION_ENVIRONMENT(layout) LUA_BY_MODE(layout, 16, 8)
#define LUA_FUNCTION_PC(layout) LUA_BY_MODE(layout, 32, 16)
#define LUA_FUNCTION_UPVALUES(layout) LUA_BY_MODE(layout, 40, 20)
#define LUA_FUNCTION_ADDRESS(layout) LUA_BY_MODE(layout, 40, 24)
#define LUA_FUNCTION_C_UPVALUES(layout) LUA_BY_MODE(layout, 48, 32)
#define LUA_FUNCTION_SIZE(layout) LUA_BY_MODE(layout, 48, 32)

#define LUA_UPVALUE_POINTER(layout) LUA_BY_MODE(layout, 32, 16)

#define LUA_PROTO_PARAMETERS(layout) LUA_BY_MODE(layout, 10, 6)
#define LUA_PROTO_FRAME_SIZE(layout) LUA_BY_MODE(layout, 11, 7)
#define LUA_PROTO_INSTRUCTIONS(layout) LUA_BY_MODE(layout, 12, 8)
#define LUA_PROTO_CONSTANTS(layout) LUA_BY_MODE(layout, 32, 16)
#define LUA_PROTO_OBJECT_COUNT(layout) LUA_BY_MODE(layout, 48, 24)
#define LUA_PROTO_TOTAL_SIZE(layout) LUA_BY_MODE(layout, 56, 32)
#define LUA_PROTO_FLAGS(layout) LUA_BY_MODE(layout, 61, 37)
#define LUA_PROTO_CHUNK_NAME(layout) LUA_BY_MODE(layout, 64, 40)
#define LUA_PROTO_FIRST_LINE(layout) LUA_BY_MODE(layout, 72, 44)
#define LUA_PROTO_LINE_COUNT(layout) LUA_BY_MODE(layout, 76, 48)
#define LUA_PROTO_LINES(layout) LUA_BY_MODE(layout, 80, 52)
#define LUA_PROTO_UPVALUE_NAMES(layout) LUA_BY_MODE(layout, 88, 56)
#define LUA_PROTO_LOCAL_NAMES(layout) LUA_BY_MODE(layout, 96, 60)
#define LUA_PROTO_SIZE(layout) LUA_BY_MODE(layout, 104, 64) /* the bytecode follows */
#define LUA_PROTO_SIZE_MAX 104

#define LUA_TABLE_ARRAY(layout) LUA_BY_MODE(layout, 16, 8)
#define LUA_TABLE_METATABLE(layout) LUA_BY_MODE(layout, 32, 16)
#define LUA_TABLE_NODES(layout) LUA_BY_MODE(layout, 40, 20)
#define LUA_TABLE_ARRAY_SIZE(layout) LUA_BY_MODE(layout, 48, 24)
#define LUA_TABLE_HASH_MASK(layout) LUA_BY_MODE(layout, 52, 28)
#define LUA_TABLE_SIZE(layout) LUA_BY_MODE(layout, 56, 32)

struct lua_node {
	__u64 value, key, next;
};

/* An object's type byte, and a value's inverted tag. Higher ones are numbers. */
enum lua_type {
	LUA_NIL,
	LUA_FALSE,
	LUA_TRUE,
	LUA_LIGHT_USERDATA,
	LUA_STRING,
	LUA_UPVALUE,
	LUA_THREAD,
	LUA_PROTO,
	LUA_FUNCTION,
	LUA_TRACE,
	LUA_CDATA,
	LUA_TABLE,
	LUA_USERDATA,
	LUA_NUMBER,
};

/* A function's id. Higher ones are builtins, numbered differently in each build. */
enum {
	LUA_ID_LUA,
	LUA_ID_C
};

/* The low bits of a frame's link. With the lowest two clear, it is the caller's PC. */
enum lua_link {
	LUA_LINK_C = 1,
	LUA_LINK_CONTINUATION,
	LUA_LINK_VARARG,
	LUA_LINK_PROTECTED_C = 5,
	LUA_LINK_PCALL,
	LUA_LINK_PCALL_IN_HOOK,
};

#define LUA_LINK_IS_PC(link) (!((link)&3))
#define LUA_LINK_TYPE(link) ((link)&7)
#define LUA_LINK_DISTANCE(link) ((link) & ~7ULL)

/* The function and the link, which lie just below a frame's base. */
#define LUA_FRAME_HEADER(layout) LUA_BY_MODE(layout, 16, 8)
#define LUA_STACK_MAX (66000 * 8)
#define LUA_CFRAME_FLAGS 3ULL

/* The collector's current white, from its total. */
#define LUA_COLLECTOR_WHITE(layout) LUA_BY_MODE(layout, 16, 8)
#define LUA_CLOSING 0x40 /* in it, while lua_close() frees everything */

#define LUA_OPCODE(instruction) ((instruction)&0xff)
#define LUA_OPERAND_A(instruction) ((instruction) >> 8 & 0xff)
#define LUA_OPERAND_B(instruction) ((instruction) >> 24 & 0xff)
#define LUA_OPERAND_C(instruction) ((instruction) >> 16 & 0xff)
#define LUA_OPERAND_D(instruction) ((instruction) >> 16 & 0xffff)

/* The opcodes that every LuaJIT 2.1 numbers alike, from BCDEF in lj_bc.h. */
/* clang-format off */
enum lua_opcode {
	LUA_OP_ISLT, LUA_OP_ISGE, LUA_OP_ISLE, LUA_OP_ISGT, LUA_OP_ISEQV, LUA_OP_ISNEV,
	LUA_OP_ISEQS, LUA_OP_ISNES, LUA_OP_ISEQN, LUA_OP_ISNEN, LUA_OP_ISEQP, LUA_OP_ISNEP,
	LUA_OP_ISTC, LUA_OP_ISFC, LUA_OP_IST, LUA_OP_ISF, LUA_OP_ISTYPE, LUA_OP_ISNUM,
	LUA_OP_MOV, LUA_OP_NOT, LUA_OP_UNM, LUA_OP_LEN,
	LUA_OP_ADDVN, LUA_OP_SUBVN, LUA_OP_MULVN, LUA_OP_DIVVN, LUA_OP_MODVN,
	LUA_OP_ADDNV, LUA_OP_SUBNV, LUA_OP_MULNV, LUA_OP_DIVNV, LUA_OP_MODNV,
	LUA_OP_ADDVV, LUA_OP_SUBVV, LUA_OP_MULVV, LUA_OP_DIVVV, LUA_OP_MODVV, LUA_OP_POW,
	LUA_OP_CAT, LUA_OP_KSTR, LUA_OP_KCDATA, LUA_OP_KSHORT, LUA_OP_KNUM, LUA_OP_KPRI,
	LUA_OP_KNIL, LUA_OP_UGET, LUA_OP_USETV, LUA_OP_USETS, LUA_OP_USETN, LUA_OP_USETP,
	LUA_OP_UCLO, LUA_OP_FNEW, LUA_OP_TNEW, LUA_OP_TDUP, LUA_OP_GGET, LUA_OP_GSET,
	LUA_OP_TGETV, LUA_OP_TGETS, LUA_OP_TGETB, LUA_OP_TGETR,
	LUA_OP_TSETV, LUA_OP_TSETS, LUA_OP_TSETB, LUA_OP_TSETM, LUA_OP_TSETR,
	LUA_OP_CALLM, LUA_OP_CALL, LUA_OP_CALLMT, LUA_OP_CALLT, LUA_OP_ITERC, LUA_OP_ITERN,
	LUA_OP_VARG, LUA_OP_ISNEXT, LUA_OP_RETM, LUA_OP_RET, LUA_OP_RET0, LUA_OP_RET1,
	LUA_OP_FORI, LUA_OP_JFORI, LUA_OP_FORL, LUA_OP_IFORL, LUA_OP_JFORL,
	LUA_OP_ITERL, LUA_OP_IITERL, LUA_OP_JITERL, LUA_OP_LOOP, LUA_OP_ILOOP, LUA_OP_JLOOP,
	LUA_OP_JMP,
};
/* clang-format on */

#define LUA_IS_CALL(instruction)                                                                   \
	(LUA_OPCODE(instruction) >= LUA_OP_CALLM && LUA_OPCODE(instruction) <= LUA_OP_ITERN)

/* The reference that starts in these eight bytes. */
static inline __u64 lua_ref(const struct vmtop_layout *layout, __u64 word)
{
	return LUA_BY_MODE(layout, word, (__u32)word);
}

static inline __u32 lua_value_type(const struct vmtop_layout *layout, __u64 value)
{
	return LUA_BY_MODE(layout, ~value >> 47, ~value >> 32);
}

static inline __u64 lua_value_object(const struct vmtop_layout *layout, __u64 value)
{
	return LUA_BY_MODE(layout, value & ((1ULL << 47) - 1), (__u32)value);
}

/* The object that a value holds if it is of this type, or 0. */
static inline __u64 lua_value_as(const struct vmtop_layout *layout, __u64 value, enum lua_type type)
{
	return lua_value_type(layout, value) == type ? lua_value_object(layout, value) : 0;
}

/* The link, or a continuation's saved PC, in the slot that holds it. */
static inline __u64 lua_slot_link(const struct vmtop_layout *layout, __u64 slot)
{
	return LUA_BY_MODE(layout, slot, slot >> 32);
}

/* How far a callee's base lies above that of the frame that ran this call instruction. */
static inline __u64 lua_call_distance(const struct vmtop_layout *layout, __u32 instruction)
{
	return 8ULL * LUA_OPERAND_A(instruction) + LUA_FRAME_HEADER(layout);
}

#endif
