/* SPDX-License-Identifier: GPL-2.0-only */
/* Which zones a function has open at each of its instructions, as far as its bytecode shows. */
#ifndef RUNTIME_LUAJIT_ZONES_PLAN_H
#define RUNTIME_LUAJIT_ZONES_PLAN_H

#include "runtime/luajit/proto.h"

#define LJ_TERM_KEYS_MAX 3 /* as in a.b.c.d */
#define LJ_NAME_TERMS_MAX 4

enum lj_term_kind {
	LJ_TERM_UNKNOWN,
	LJ_TERM_CONSTANT,
	LJ_TERM_SLOT,
	LJ_TERM_UPVALUE,
};

/* A constant or a variable, and the fields that are taken from it in turn. */
struct lj_term {
	enum lj_term_kind kind;
	unsigned int key_count;
	uint64_t value; /* a TValue, or the number of a slot or of an upvalue */
	uint64_t keys[LJ_TERM_KEYS_MAX];
};

/* A zone's name is its terms, joined. */
struct lj_zone_name {
	unsigned int count;
	struct lj_term terms[LJ_NAME_TERMS_MAX];
};

/* A function, with whatever is known of one call of it. */
struct lj_zone_frame {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	struct lj_proto *proto;
	uint64_t closure;		   /* or 0 */
	const struct vmtop_record *record; /* has the copy of its slots */
	uint64_t base;			   /* or 0 */
};

/* A frame, and the instructions of its function that can be reached in more than one way. */
struct lj_zone_code {
	struct lj_zone_frame frame;
	const bool *is_join;
};

/* terms.c: what @slot holds before the instruction at @position, as a function or as a name. */
struct lj_term lj_callee_term(const struct lj_zone_code *code, uint32_t position, uint32_t slot);
struct lj_zone_name lj_name_terms(const struct lj_zone_code *code, uint32_t position,
				  uint32_t slot);

/* terms.c: adds to a name. One with too many terms ends in an unknown one. */
void lj_name_append(struct lj_zone_name *name, const struct lj_term *term);

/* terms.c: the term's TValue now, or LJ_NIL_VALUE. */
uint64_t lj_term_value(const struct lj_zone_frame *frame, const struct lj_term *term);

/* A call that opens a zone. */
struct lj_zone_site {
	uint32_t position;
	uint32_t outer; /* the site of the zone around it in the same function, or 0 */
	bool is_unsure; /* the zone is open on only some of the ways here */
	struct lj_zone_name name;
};

struct lj_open_zones {
	uint32_t site;	 /* of the innermost, or 0 */
	uint32_t closed; /* how many of its callers' zones the function has closed */
};

struct lj_zone_plan {
	uint64_t made_ns;
	uint64_t closure; /* that it was made from; 0 if it rests on variables' names */
	GArray *sites;	  /* struct lj_zone_site, from index 1 */
	GArray *steps;
};

/* plan.c: the plan of the frame's function, or NULL. One older than @age_ns is made anew. */
const struct lj_zone_plan *lj_zone_plan(const struct lj_zone_frame *frame, uint64_t age_ns);
void lj_zone_plan_free(struct lj_zone_plan *plan);

/* plan.c: the zones that are open while the instruction at @position runs. */
struct lj_open_zones lj_zones_at(const struct lj_zone_plan *plan, uint32_t position);

static inline const struct lj_zone_site *lj_zone_site(const struct lj_zone_plan *plan,
						      uint32_t index)
{
	return &g_array_index(plan->sites, struct lj_zone_site, index);
}

#endif
