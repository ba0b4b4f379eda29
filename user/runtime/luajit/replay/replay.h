/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the bytecode, and the inlined frames, that each IR instruction of a trace came from. */
#ifndef LUAJIT_REPLAY_REPLAY_H
#define LUAJIT_REPLAY_REPLAY_H

#include "runtime/luajit/trace/ir.h"

enum certainty {
	ORIGIN_APPROXIMATE, /* no replay fitted its stretch, so this is the snapshot's position */
	ORIGIN_BY_ORDER,
	ORIGIN_MATCHED, /* by its operands */
};

struct origin {
	struct ir_position position;
	uint8_t builtin; /* the function id, if the position is in one */
	uint8_t certainty;
	uint16_t
		foreign; /* the id of the C type, if that builtin is a call of a foreign function */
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

#endif
