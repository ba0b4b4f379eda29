/* SPDX-License-Identifier: GPL-2.0-only */
/* The instructions that start or stop a trace. Those with an I are what blacklisting leaves. */
#ifndef LUAJIT_BYTECODE_H
#define LUAJIT_BYTECODE_H

#include "runtime/luajit/build.h"

enum {
	LUA_OP_UCLO = 50,
	LUA_OP_FNEW = 51,
	LUA_OP_VARG = 71,
	LUA_OP_ISNEXT = 72,
	LUA_OP_FORI = 77,
	LUA_OP_JFORI = 78,
	LUA_OP_FORL = 79,
	LUA_OP_IFORL = 80,
	LUA_OP_ITERL = 82,
	LUA_OP_IITERL = 83,
	LUA_OP_LOOP = 85,
	LUA_OP_ILOOP = 86,
	LUA_OP_JLOOP = 87,
	LUA_OP_JMP = 88,
};

#define LUA_OP_FUNCF(build) ((build)->opcodes - 8U)
#define LUA_OP_IFUNCF(build) (LUA_OP_FUNCF(build) + 1)

/* Where a jump at this position leads. */
#define LUA_JUMP_TARGET(position, instruction)                                                     \
	((position) + 1 + LUA_OPERAND_D(instruction) - 0x8000)

#endif
