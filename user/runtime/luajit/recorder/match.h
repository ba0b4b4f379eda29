/* SPDX-License-Identifier: GPL-2.0-only */
/* How a replayed bytecode finds its instructions in the IR, and takes them. */
#ifndef LUAJIT_RECORDER_MATCH_H
#define LUAJIT_RECORDER_MATCH_H

#include "runtime/luajit/recorder/state.h"

/* Describes the key instruction of a bytecode: the one that shows that it was recorded. */
struct wanted {
	ir_set opcodes;
	/*
	 * 0 if it is that instruction, NO_FIT if it cannot be, and otherwise a cost. NULL if the
	 * opcode is enough.
	 */
	int (*misfit)(struct replay *replay, const struct wanted *wanted, uint32_t ref);
	ir_set companions; /* these may come before it, and cost nothing to pass */
	ir_set shared;	   /* an exact fit of these before the cursor serves instead (CSE) */
	value_t value, location;
	struct arguments arguments;
	bool may_vanish; /* it costs nothing if there is no such instruction */
};

/*
 * Returns the instruction, which is taken with all before it unless it is a shared one; or 0 if the
 * bytecode is to have made none. Where nothing fits exactly, the replay forks.
 */
uint32_t replay_find(struct replay *replay, const struct wanted *wanted);

/* The result of the instruction that replay_find() gives, or @otherwise if there is none. */
value_t replay_find_result(struct replay *replay, const struct wanted *wanted, value_t otherwise);

/*
 * The three steps of replay_find(): an exact fit shortly after the cursor, an exact fit before it,
 * and a fork for each candidate that fits less well.
 */
uint32_t replay_find_near(struct replay *replay, const struct wanted *wanted);
uint32_t replay_find_shared(struct replay *replay, const struct wanted *wanted);
uint32_t replay_find_likely(struct replay *replay, const struct wanted *wanted);

/* Gives everything before @end to the present bytecode, at no cost. */
void replay_take(struct replay *replay, uint32_t end, enum certainty certainty);

/* Takes an instruction that the bytecode is sure to need, unless it has been taken before. */
void replay_take_needed(struct replay *replay, uint32_t ref);

/* Takes the instruction that first computes a value, if that is near. */
void replay_take_value(struct replay *replay, value_t value);

/* The next instruction of this stretch, past any NOPs; or 0. */
uint32_t replay_next(struct replay *replay);

/* The next one in this stretch that has one of these opcodes, however far; or 0. */
uint32_t replay_find_ahead(struct replay *replay, ir_set opcodes);

/* Takes the next instruction if it has one of these opcodes and this first operand. */
uint32_t replay_take_next(struct replay *replay, ir_set opcodes, value_t operand);

/* Takes the instructions that come next for as long as they work on nothing but the arguments. */
void replay_take_related(struct replay *replay, ir_set opcodes, struct arguments arguments);

int replay_cost_of_passing(struct replay *replay, uint32_t end, ir_set companions);

/* What it costs to take the replay's value for the IR's. */
int misfit_of_operand(value_t ours, value_t theirs);

/* A misfit function: an instruction should be made of all the arguments, and of nothing else. */
int misfit_of_arguments(struct replay *replay, const struct wanted *wanted, uint32_t ref);

#endif
