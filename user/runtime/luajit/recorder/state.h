/* SPDX-License-Identifier: GPL-2.0-only */
/* The state of one replay of a trace's bytecode, and the operations that its rules are made of. */
#ifndef LUAJIT_RECORDER_STATE_H
#define LUAJIT_RECORDER_STATE_H

#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/proto.h"
#include "runtime/luajit/recorder/facts.h"
#include "runtime/luajit/recorder/recorder.h"

/* What a replay pays for each thing that does not fit. See also the PASS costs in facts.h. */
enum {
	NO_FIT = -1,
	COST_DEAD = 10,	     /* a bytecode has only a NOP in place of its instruction */
	COST_UNKNOWN = 15,   /* an operand may be right, but the replay has lost track of it */
	COST_GUESS = 25,     /* the way of a branch, or a callee */
	COST_VANISHED = 50,  /* a bytecode has no instruction */
	COST_DIFFERENT = 70, /* an operand is another value */
	COST_ASTRAY = 100,   /* something is needed that comes only after the next snapshot */
};

#define CHOICES_MAX 24

/* Work is counted in instructions looked at. Reading a table of the target counts as this. */
#define WORK_OF_LOOKUP 20000

/* A run of instructions that one bytecode has taken. Replays that fork share their lists. */
struct claim {
	const struct claim *previous;
	struct origin origin;
	uint16_t first, end;
};

/* A store that left no instruction, because a later one made it needless. */
struct lost_store {
	const struct lost_store *previous;
	value_t location, value;
	uint16_t cursor;
};

struct state {
	struct ir_position at;
	struct origin origin; /* for what is taken now */
	struct origin last;   /* of the last Lua bytecode that ran */
	const struct claim *claims;
	const struct lost_store *lost_stores;
	int cost;
	uint16_t stretch;   /* the snapshot that was passed last */
	uint16_t cursor;    /* the first instruction that has not been taken */
	uint16_t base, top; /* the second ends a builtin's arguments, or multiple results */
	uint16_t idle;	    /* steps since the cursor last moved */
	bool has_failed;
	value_t slots[TRACE_SLOTS];
};

struct replay {
	struct ir *ir;
	struct facts facts;
	struct values *values;
	GPtrArray *protos;
	int64_t work_left;

	/* The step that is being made. */
	struct state *now;
	const struct lj_proto *proto;
	const struct builtin *builtin;
	uint8_t choices[CHOICES_MAX];
	unsigned int choices_made, choices_given;
};

struct arguments {
	const value_t *values;
	unsigned int count;
};

#define ARGUMENTS(...)                                                                             \
	((struct arguments){ (const value_t[]){ __VA_ARGS__ },                                     \
			     sizeof((value_t[]){ __VA_ARGS__ }) / sizeof(value_t) })

static inline value_t argument(struct arguments arguments, unsigned int index)
{
	return index < arguments.count ? arguments.values[index] : VALUE_NIL;
}

static inline struct arguments arguments_after(struct arguments arguments, unsigned int count)
{
	count = MIN(count, arguments.count);
	return (struct arguments){ arguments.values + count, arguments.count - count };
}

static inline struct value *replay_value(const struct replay *replay, value_t value)
{
	return value_at(replay->values, value);
}

static inline unsigned int replay_type(const struct replay *replay, value_t value)
{
	return replay_value(replay, value)->type;
}

static inline value_t replay_result(const struct replay *replay, uint32_t ref)
{
	return fact_value(&replay->facts, ref);
}

/* The result of an instruction that was looked for, or @otherwise if none was found. */
static inline value_t replay_result_or(const struct replay *replay, uint32_t ref, value_t otherwise)
{
	return ref ? replay_result(replay, ref) : otherwise;
}

/* Counts one instruction looked at. False once the trace has used up its budget of work. */
static inline bool replay_work(struct replay *replay)
{
	return --replay->work_left > 0;
}

static inline void replay_fail(struct replay *replay)
{
	replay->now->has_failed = true;
}

/* search.c */

/*
 * Forks the replay. The search makes the present step again for each sequence of answers, so a rule
 * can simply ask, and go on as if the answer were known. The first answer is false.
 */
bool replay_choose(struct replay *replay);

/* Where the present stretch of the IR ends, and the snapshot that is there; or NULL. */
uint32_t replay_stop(const struct replay *replay);
const struct ir_snapshot *replay_goal(const struct replay *replay);

/* Enters the next stretch, with what its snapshot knows. */
void replay_pass_snapshot(struct replay *replay);

/* code.c */

const struct lj_proto *replay_proto(struct replay *replay, uint64_t pc);

/* The instruction as it was before any trace or blacklisting changed it. */
uint32_t replay_instruction(struct replay *replay, uint64_t pc);

static inline uint64_t replay_jump_target(uint64_t pc, uint32_t instruction)
{
	return pc + 4 * LJ_JUMP_TARGET(0, (int64_t)instruction);
}

/* step.c */

void replay_step(struct replay *replay);

/* Slots are counted from the trace's first, as in snapshots. Reading one may take its SLOAD. */
value_t replay_read(struct replay *replay, unsigned int slot);
void replay_write(struct replay *replay, unsigned int slot, value_t value);

/* The same, counted from the present frame's base. */
static inline value_t replay_get(struct replay *replay, unsigned int operand)
{
	return replay_read(replay, replay->now->base + operand);
}

static inline void replay_set(struct replay *replay, unsigned int operand, value_t value)
{
	replay_write(replay, replay->now->base + operand, value);
}

#endif
