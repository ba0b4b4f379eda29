/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a sample its zones. The top of zones.c says how the files of this folder fit together. */
#ifndef RUNTIME_LUAJIT_ZONES_ZONES_H
#define RUNTIME_LUAJIT_ZONES_ZONES_H

#include "runtime/luajit/collector.h"
#include "runtime/luajit/stack/stack.h"

/* zones.c: the stack has been walked. */
void lj_name_zones(const struct lj_stack *stack, struct sample *sample);

/* Stands for the part of a zone's name that is not known. A pattern has it once. */
#define LJ_ANY_TEXT "*"

/* A zone that a frame has open. */
struct lj_own_zone {
	char name[TEXT_NAME_MAX + 1]; /* empty if it is not known */
	char pattern[TEXT_NAME_MAX +
		     1]; /* the constant ends of its name; empty if that is all of it */
	bool is_unsure;	 /* the frame may not have opened it */
	bool is_fresh;	 /* it was opened since its thread was last resumed */
};

struct lj_own_zones {
	bool is_complete; /* every frame was read, at a known instruction */
	unsigned int count;
	struct lj_own_zone zones[LJ_ZONES_MAX]; /* outermost first */
};

/* frames.c: the zones that the stack's frames have open. With @is_wary, old plans are not trusted. */
void lj_find_own_zones(const struct lj_stack *stack, bool is_wary, struct lj_own_zones *own);

/* frames.c: the text of a value that names a zone. False if it is no string and no number. */
bool lj_zone_text(const struct lj_view *lua, uint64_t value, char text[TEXT_NAME_MAX + 1]);

bool lj_zone_pattern_fits(const char *pattern, const char *name);

static inline bool lj_zone_may_be(const struct lj_own_zone *zone, const char *name)
{
	return *zone->name ? g_str_equal(zone->name, name) :
			     lj_zone_pattern_fits(zone->pattern, name);
}

#define LJ_RECENT_THREADS 16

/* What has been learnt of the zones of one VM. */
struct lj_zone_owners {
	GHashTable *held;    /* names that a suspended thread has had open */
	GPtrArray *patterns; /* the same, for names that are not known or are too many */
	GHashTable *mixed;   /* those patterns that have had several names at once */
	GHashTable *opened;  /* names that are opened by code which has a plan */
	unsigned int variable_names;
	unsigned int stray_samples, stray_hash; /* see stray_lasts() in zones.c */

	struct throttle checks, searches, deep_searches;
	struct lj_object_walk deep_walk;
	uint64_t recent_threads[LJ_RECENT_THREADS];
};

/* owners.c */
struct lj_zone_owners *lj_zone_owners_of(struct lj_vm *vm);
void lj_zone_owners_free(struct lj_zone_owners *owners);

/* Whether any zone has been seen to be held across a yield; and whether this one has. */
bool lj_zones_cross_yields(const struct lj_zone_owners *owners);
bool lj_zone_is_held(const struct lj_zone_owners *owners, const char *name);
bool lj_zone_pattern_is_held(const struct lj_zone_owners *owners, const char *pattern);

/* Notes that a suspended thread has a zone open. */
void lj_note_held_zone(const struct lj_stack *stack, const struct lj_own_zone *zone);

/* Adds to one of the sets, which are bounded. Returns whether the text is new there. */
bool lj_zone_set_add(GHashTable *set, const char *text);

/*
 * Looks for suspended threads that have zones open, if there is time. @strays are the @count names
 * on the VM's stack of zones that the sample's own frames do not account for. The search
 * ends once they have owners. Only with @is_lasting may it go through a large heap.
 */
void lj_seek_zone_owners(const struct lj_stack *stack, const char *const *strays,
			 unsigned int count, bool is_lasting);

/* Whether work may run now, if it is to take one part in @parts of the time after a first burst. */
bool lj_zone_work_is_due(const struct throttle *throttle, unsigned int parts);

#endif
