/* SPDX-License-Identifier: GPL-2.0-only */
/* The opcodes of LuaJIT's IR, in the order of IRDEF in lj_ir.h. No build has all of them. */
#ifndef LUAJIT_TRACE_IR_OPCODES_H
#define LUAJIT_TRACE_IR_OPCODES_H

#include "process/process.h"

/* clang-format off */
enum ir_opcode {
	IR_LT, IR_GE, IR_LE, IR_GT, IR_ULT, IR_UGE, IR_ULE, IR_UGT, IR_EQ, IR_NE, IR_ABC, IR_RETF,
	IR_NOP, IR_BASE, IR_PVAL, IR_GCSTEP, IR_HIOP, IR_LOOP, IR_USE, IR_PHI, IR_RENAME, IR_PROF,
	IR_KPRI, IR_KINT, IR_KGC, IR_KPTR, IR_KKPTR, IR_KNULL, IR_KNUM, IR_KINT64, IR_KSLOT,
	IR_BNOT, IR_BSWAP, IR_BAND, IR_BOR, IR_BXOR, IR_BSHL, IR_BSHR, IR_BSAR, IR_BROL, IR_BROR,
	IR_ADD, IR_SUB, IR_MUL, IR_DIV, IR_MOD, IR_POW, IR_NEG,
	IR_ABS, IR_ATAN2, IR_LDEXP, IR_MIN, IR_MAX, IR_FPMATH, IR_ADDOV, IR_SUBOV, IR_MULOV,
	IR_AREF, IR_HREFK, IR_HREF, IR_NEWREF, IR_UREFO, IR_UREFC, IR_FREF, IR_TMPREF, IR_STRREF,
	IR_LREF,
	IR_ALOAD, IR_HLOAD, IR_ULOAD, IR_FLOAD, IR_XLOAD, IR_SLOAD, IR_VLOAD, IR_ALEN,
	IR_ASTORE, IR_HSTORE, IR_USTORE, IR_FSTORE, IR_XSTORE,
	IR_SNEW, IR_XSNEW, IR_TNEW, IR_TDUP, IR_CNEW, IR_CNEWI,
	IR_BUFHDR, IR_BUFPUT, IR_BUFSTR, IR_TBAR, IR_OBAR, IR_XBAR,
	IR_CONV, IR_TOBIT, IR_TOSTR, IR_STRTO,
	IR_CALLN, IR_CALLA, IR_CALLL, IR_CALLS, IR_CALLXS, IR_CARG,
	IR_OPCODES
};
/* clang-format on */

/* A set of opcodes. */
typedef unsigned __int128 ir_set;

#define IR_SET(opcode) ((ir_set)1 << (opcode))
#define IR_RANGE(first, last) (IR_SET((last) + 1) - IR_SET(first))
#define IR_IN(opcode, set) ((bool)((set) >> (opcode)&1))

#define IR_COMPARISONS IR_RANGE(IR_LT, IR_NE)
#define IR_CONVERSIONS (IR_SET(IR_CONV) | IR_SET(IR_TOBIT))
#define IR_HELPER_CALLS IR_RANGE(IR_CALLN, IR_CALLS)

/* For an opcode before EQ, the one that says the same with its operands swapped. */
#define IR_MIRRORED(opcode) ((opcode) ^ 3)

/* A build's opcodes, by its own numbers. */
struct ir_numbering {
	uint8_t count; /* 0 if they are not known */
	uint8_t opcodes[IR_OPCODES];
};

/* Learns them from the binary that has the interpreter's @code. */
void ir_learn_numbering(struct process *process, const struct mapping *code,
			struct ir_numbering *numbering);

#endif
