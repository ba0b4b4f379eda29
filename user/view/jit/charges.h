/* SPDX-License-Identifier: GPL-2.0-only */
/* What keeps code from being compiled, how much time that accounts for, and what to do about it. */
#ifndef VIEW_JIT_CHARGES_H
#define VIEW_JIT_CHARGES_H

#include "view/jit/seen.h"

/* Causes that the view infers, where a function has no obstacle of its own. */
#define JIT_CALLER "caller"
#define JIT_FINALIZER "finalizer"
#define JIT_FLUSHED "flushed"
#define JIT_UNKNOWN "unknown"

/* One function's time under one cause, in all processes. */
struct jit_charge {
	uint64_t id;
	uint32_t function;
	const char *cause;
	const json_t *obstacle;		    /* or NULL */
	const struct jit_abort_seen *abort; /* or NULL, if none was seen that explains it */
	struct tally tally;
	uint64_t beside; /* the other time of the same lines, in C and in the collector */

	/* The callee that is to blame, or the caller that holds it back; or NULL. */
	const struct jit_charge *other;
	uint64_t other_votes;
	bool is_held_back; /* the other is a caller */
	bool is_unreached; /* a vararg function that no caller's trace is known to try */

	struct jit_fix *fix;
};

/* One change to the program, and all the charges that it would lift. */
struct jit_fix {
	uint64_t id;
	const struct jit_charge *origin; /* the charge that describes the trouble best */
	struct tally tally;
	uint64_t beside;
	uint64_t stake; /* the part of the tally that is in the interpreter and the compiler */
	bool is_advised;
};

struct jit_charges {
	const struct selection *selection;
	struct jit_seen *seen;
	GPtrArray *list;  /* of struct jit_charge */
	GPtrArray *fixes; /* of struct jit_fix, the highest stake first */
};

/* charges.c */
struct jit_charges *jit_charges_new(const struct selection *selection);
void jit_charges_free(struct jit_charges *charges);

typedef struct jit_charges jit_charges_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jit_charges_t, jit_charges_free)

/* The charge at which following the blame from callers and to callees ends. */
const struct jit_charge *jit_origin(const struct jit_charge *charge);

/* Whether people are shown the charge, which they are not if it may be mere warming up. */
bool jit_charge_is_listed(const struct jit_charge *charge, uint64_t whole);

static inline bool has_cause(const json_t *obstacle, const char *cause)
{
	return !g_strcmp0(fact_text(obstacle, "cause"), cause);
}

static inline bool is_charged_to(const struct jit_charge *charge, const char *cause)
{
	return !g_strcmp0(charge->cause, cause);
}

static inline bool is_builtin_call(const json_t *obstacle)
{
	return has_cause(obstacle, JIT_STITCHED) || has_cause(obstacle, JIT_UNSTITCHED);
}

/* The number of the obstacle's abort, or -1. */
static inline int obstacle_abort(const json_t *obstacle)
{
	uint64_t abort = fact_cell(obstacle, "abort");

	return abort < JIT_ABORTS ? (int)abort : -1;
}

/* advice.c: gives each charge its fix. */
GPtrArray *jit_find_fixes(const struct selection *selection, GPtrArray *list);

/* The time that getting code compiled can save. A remedy may also save calls or garbage. */
static inline uint64_t jit_stake(const struct tally *tally)
{
	return part_value(tally, VMTOP_INTERPRETED) + part_value(tally, VMTOP_COMPILER);
}

/* What a stake is a share of: under --state, of all samples, or it would always seem large. */
static inline uint64_t jit_whole(const struct selection *selection)
{
	return selection->filter.states ? selection->unfiltered : selection->total.value;
}

/* Whether that much time is worth anyone's trouble. */
bool jit_is_worth_saving(uint64_t stake, uint64_t whole);

/* Adds a sentence for each remedy that is worth following. */
void jit_say_advice(struct report *report, const struct jit_charges *charges);

/* reasons.c: a predicate, to follow the function's name. The caller frees it. */
char *jit_reason(const struct jit_charges *charges, const struct jit_charge *charge);

/* Whether the reason is inferred, in which case it has the word "probably". */
bool jit_is_inferred(const struct jit_charge *charge);

/* The message that luajit -jv prints for the charge's abort, or NULL. The caller frees it. */
char *jit_charge_message(const struct jit_charge *charge);

/* What would lift a charge that is its own origin. */
const char *jit_remedy(const struct jit_charge *origin);

#endif
