/* SPDX-License-Identifier: GPL-2.0-only */
/* What each processor's folder under arch/ provides: a trace's machine code, matched to its IR. */
#ifndef LUAJIT_TRACE_MACHINE_H
#define LUAJIT_TRACE_MACHINE_H

#include "runtime/luajit/trace/ir.h"

/* Code that no IR instruction made. The tail of a loop closes it. */
#define MACHINE_HEAD 0
#define MACHINE_TAIL 1

struct machine_instruction {
	uint32_t offset;
	uint16_t owner; /* an IR instruction, MACHINE_HEAD or MACHINE_TAIL */
	bool is_call;
	bool closes_loop; /* it jumps back to the loop's start */
};

/* An array of struct machine_instruction, in order; or NULL if the code cannot be read. */
GArray *machine_instructions(const struct ir *ir);

#endif
