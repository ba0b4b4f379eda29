/* SPDX-License-Identifier: GPL-2.0-only */
/* What each instruction before a trace's loop computes, in the terms that the replay uses. */
#ifndef LUAJIT_RECORDER_FACTS_H
#define LUAJIT_RECORDER_FACTS_H

#include "runtime/luajit/ctype.h"
#include "runtime/luajit/recorder/value.h"

/* LJ_MAX_JSLOTS in lj_def.h is 250. */
#define TRACE_SLOTS 256

/*
 * What it costs a replay to pass over an instruction without having asked for it. A key
 * instruction, such as the HLOAD of a table lookup, is the whole point of some bytecode, so
 * skipping one costs much. Companions, such as that lookup's FLOAD and HREFK, merely come along
 * with a key. Only the proportions of the costs matter.
 */
enum {
	PASS_COMPANION = 3,
	PASS_NARROWED = 20, /* integer arithmetic, which may redo an earlier bytecode's */
	PASS_DECISION = 40, /* a guard that tells what was called, or that a key was missing */
	PASS_SLOT = 100,
	PASS_KEY = 150,
};

struct fact {
	value_t value;	  /* for a store, what it stores */
	value_t location; /* that it loads, stores, refers to or finds empty */
	uint16_t next;	  /* the next SLOAD of this slot; for a BUFHDR, its chain's end */
	uint16_t header;  /* the BUFHDR of the chain that it is part of */
	uint16_t returns; /* how many RETF come before it, each of which renumbers the slots */
	uint8_t cost;	  /* of passing over it */
	int32_t progress; /* the credit for having used all instructions before it */
};

struct facts {
	struct ir *ir;
	struct values values;
	struct ctypes ctypes;
	struct fact *all;
	uint16_t first_load[TRACE_SLOTS];
	GHashTable *metamethods; /* from a name to the trace's own constant for it */
	bool has_newindex;	 /* the trace finds a __newindex somewhere */
};

void facts_init(struct facts *facts, struct ir *ir);
void facts_clear(struct facts *facts);

/* Gives an empty fact for a @ref that is out of range. */
static inline const struct fact *fact_at(const struct facts *facts, uint32_t ref)
{
	static const struct fact nothing;
	const struct ir *ir = facts->ir;

	return ref >= ir->first && ref <= ir->loop ? &facts->all[ref - ir->first] : &nothing;
}

static inline value_t fact_value(const struct facts *facts, uint32_t ref)
{
	return fact_at(facts, ref)->value ?: VALUE_UNKNOWN;
}

/* VALUE_NONE if the trace never looks for that metamethod in a table. */
value_t facts_metamethod_name(const struct facts *facts, const char *name);

/* Values that the IR and the bytecode both have a way to name. */
value_t facts_field(struct facts *facts, value_t table, value_t key);
value_t facts_upvalue(struct facts *facts, value_t function, unsigned int index);
value_t facts_environment(struct facts *facts, value_t function);
value_t facts_length(struct facts *facts, value_t string);
value_t facts_memory(struct facts *facts, value_t address);
value_t facts_payload(struct facts *facts, value_t cdata);

#endif
