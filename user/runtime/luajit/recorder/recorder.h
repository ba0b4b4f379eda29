/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the bytecode, and the inlined frames, that each IR instruction of a trace came from.
 *
 * LuaJIT does not keep this, so the files here do again what its trace recorder (lj_record.c) did,
 * on symbolic values, and match the outcome to the IR. Start with search.c. They use these words:
 *
 *   replay    one attempt to go through the bytecode; many are tried
 *   stretch   the IR from one snapshot to the next
 *   cursor    the first IR instruction that a replay has not accounted for
 *   take      to give the IR instructions up to some point to the present bytecode
 *   pass      to take an instruction that was not asked for, at a cost
 *   misfit    the cost of taking an instruction whose operands are not quite the expected ones
 *   rule      the code for one kind of bytecode or builtin (rules.h)
 *   fact      what is worked out about an IR instruction before any replay (facts.h)
 */
#ifndef LUAJIT_RECORDER_RECORDER_H
#define LUAJIT_RECORDER_RECORDER_H

#include "runtime/luajit/trace/ir.h"

enum certainty {
	ORIGIN_APPROXIMATE, /* no replay fitted its stretch, so this is the snapshot's position */
	ORIGIN_BY_ORDER,    /* it lies between instructions that were matched */
	ORIGIN_MATCHED,	    /* by its operands */
};

struct origin {
	struct ir_position position;
	uint8_t builtin; /* the function id, if the position is in one */
	uint8_t certainty;
	uint16_t foreign; /* the id of the C type, if that builtin calls a foreign function */
};

struct origins {
	struct origin head, tail; /* of the code that comes before and after the IR's own */
	struct origin of[];	  /* for each instruction from IR_FIRST */
};

static inline struct origin *origin_at(struct origins *origins, uint32_t ref)
{
	return &origins->of[ref - IR_FIRST];
}

/* The result lasts as long as @ir. */
struct origins *replay_trace(struct ir *ir);

/* Gives each instruction after LOOP the origin of its original, before LOOP. */
void place_loop_body(const struct ir *ir, struct origins *origins);

#endif
