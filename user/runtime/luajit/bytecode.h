/* SPDX-License-Identifier: GPL-2.0-only */
/* What differs between builds in the bytecode. Opcodes with an I are what blacklisting leaves. */
#ifndef LUAJIT_BYTECODE_H
#define LUAJIT_BYTECODE_H

#include "runtime/luajit/build.h"

/* The bit operators follow in the builds that have them, and then the function headers. */
enum {
	LUA_OP_BNOT = LUA_OP_JMP + 1,
	LUA_OP_BAND,
	LUA_OP_BOR,
	LUA_OP_BXOR,
	LUA_OP_BSHL,
	LUA_OP_BSHR,
	LUA_OP_BSAR,
};

#define LUA_OP_FUNCF(build) ((build)->opcodes - 8U)
#define LUA_OP_IFUNCF(build) (LUA_OP_FUNCF(build) + 1)
#define LUA_OP_FUNCV(build) (LUA_OP_FUNCF(build) + 3)
#define LUA_OP_FUNCC(build) (LUA_OP_FUNCF(build) + 6)

/* Where a jump at this position leads. */
#define LUA_JUMP_TARGET(position, instruction)                                                     \
	((position) + 1 + LUA_OPERAND_D(instruction) - 0x8000)

#endif
