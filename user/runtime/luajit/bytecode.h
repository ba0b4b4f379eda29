/* SPDX-License-Identifier: GPL-2.0-only */
/* The opcodes of BCDEF in lj_bc.h whose numbers differ between builds. */
#ifndef LUAJIT_BYTECODE_H
#define LUAJIT_BYTECODE_H

#include "runtime/luajit/layout/build.h"

/* The bit operators follow BC_JMP in the builds that have them. */
enum {
	LJ_OP_BNOT = LJ_OP_JMP + 1,
	LJ_OP_BAND,
	LJ_OP_BOR,
	LJ_OP_BXOR,
	LJ_OP_BSHL,
	LJ_OP_BSHR,
	LJ_OP_BSAR,
};

/* The eight function headers always come last. Blacklisting turns FUNCF into IFUNCF. */
#define LJ_OP_FUNCF(build) ((build)->opcodes - 8U)
#define LJ_OP_IFUNCF(build) (LJ_OP_FUNCF(build) + 1)
#define LJ_OP_JFUNCF(build) (LJ_OP_FUNCF(build) + 2)
#define LJ_OP_FUNCV(build) (LJ_OP_FUNCF(build) + 3)
#define LJ_OP_IFUNCV(build) (LJ_OP_FUNCF(build) + 4)
#define LJ_OP_FUNCC(build) (LJ_OP_FUNCF(build) + 6)
#define LJ_OP_FUNCCW(build) (LJ_OP_FUNCF(build) + 7)

/* Where a jump at this position leads. 0x8000 is BCBIAS_J. */
#define LJ_JUMP_TARGET(position, instruction) ((position) + 1 + LJ_OPERAND_D(instruction) - 0x8000)

#endif
