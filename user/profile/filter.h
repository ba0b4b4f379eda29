/* SPDX-License-Identifier: GPL-2.0-only */
/* Filters, and the part of a profile that one selects. Every view reads a selection. */
#ifndef PROFILE_FILTER_H
#define PROFILE_FILTER_H

#include "profile/identity.h"
#include "profile/label.h"

/* What to do with a sample that lacks the state, zone, route or frames that a filter asks about. */
enum filter_doubt {
	DOUBT_IGNORED, /* go by what it has */
	DOUBT_KEPT,
	DOUBT_DROPPED,
};

/* A zeroed filter selects everything. A filter owns nothing, so it may be copied freely. */
struct filter {
	unsigned int states; /* 1 << state, for each state wanted */
	GPtrArray *zones;    /* any of these, at any depth; NO_ZONE_NAME is outside any zone */
	GPtrArray *routes;   /* any of these */
	GPtrArray *fibers;   /* patterns with * and ?, for a name or its family */
	/* One zone, route and fiber, which narrow those lists further, as the screen does. */
	const char *zone, *route, *fiber;
	uint64_t zone_row; /* one zone and those inside it, by selection_zone_id() */
	GRegex *focus;	   /* some frame's name, label or file matches */
	uint32_t pid;
	GArray *tids;		 /* of pid_t: any of these threads */
	uint32_t tid;		 /* one thread, which narrows that list further */
	uint32_t from_ms, to_ms; /* to_ms is not included; 0 is the end */
	uint32_t last_ms;	 /* a sliding window, which reads no more ticks than it holds */
	GRegex *group;		 /* its capture takes the zone's place */
	GPtrArray *path_map;	 /* of "PREFIX=LABEL" */
	enum filter_doubt doubt;
};

/* What a filter selects at one moment. It stays valid, and unchanged, while the profile grows. */
struct selection {
	const struct profile *profile;
	struct filter filter;
	uint32_t from_ms, to_ms; /* the time covered */
	guint first_tick;	 /* no tick before this one is selected */

	/* Of struct bucket, none empty, holding only what lies in that time. */
	GArray *buckets;
	/* Of struct zone, indexed by those buckets' zone ids. Under filter.group, the groups. */
	GArray *zones;

	struct tally total;
	uint64_t unfiltered; /* the value of all samples in that time */
	uint64_t incomplete;
	uint64_t approximate;
	bool has_states;  /* false for other tools' files */
	bool has_unknown; /* it has states, but some sample in the profile has none */

	struct function_labels *labels;
	struct selection_index *index;
};

/* Fails if the filter asks for times, states, a process or a thread that the profile does not have. */
bool filter_check(const struct filter *filter, const struct profile *profile, GError **error);

/* Such as "state N,I, zone physics"; "" if it leaves nothing out. The caller frees it. */
char *filter_describe(const struct filter *filter);

/* Without a time window this reads the buckets alone, so dropped ticks still count. */
struct selection *selection_new(const struct profile *profile, const struct filter *filter);
void selection_free(struct selection *selection);

typedef struct selection selection_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(selection_t, selection_free)

/* The selected bucket that a tick counts into, or NULL if the tick is left out. */
const struct bucket *selection_tick_bucket(const struct selection *selection,
					   const struct tick *tick);

/* Whether a time, and a process, pass the filter. */
static inline bool selection_has_time(const struct selection *selection, uint32_t ms)
{
	return ms >= selection->from_ms &&
	       (!selection->filter.to_ms || ms < selection->filter.to_ms);
}

bool selection_has_pid(const struct selection *selection, uint32_t pid);

static inline bool filter_has_threads(const struct filter *filter)
{
	return filter->tids || filter->tid;
}

/* Whether @tids, an array of pid_t, has @tid. NULL stands for every thread. */
bool thread_is_listed(const GArray *tids, uint32_t tid);

/* Whether the filter keeps every sample of the time that it covers. */
static inline bool selection_is_whole(const struct selection *selection)
{
	return selection->total.value == selection->unfiltered;
}

/*
 * Whether a gauge is of the selection's time and process. Other filters do not apply to gauges, but
 * a process's CPU time is not that of some of its threads, which therefore have none.
 */
bool selection_has_gauge(const struct selection *selection, const struct gauge *gauge);

/* Adds up those gauges. False if the whole profile has none of this kind. */
bool selection_sum_gauge(const struct selection *selection, enum gauge_kind kind, uint64_t *sum);

/*
 * The bytes freed in the selection's time and processes, or false if the profile does not know.
 * Other filters do not apply: the collector frees wherever it happens to run.
 */
bool selection_freed(const struct selection *selection, uint64_t *bytes);

/* The time that one sample stands for, and that all those selected do; 0 if unknown. */
double selection_period_ms(const struct selection *selection);
double selection_seconds(const struct selection *selection);

/*
 * In a profile of latency, the mean number of requests in flight that @value stands for, over the
 * selection's time. NAN for other profiles, and where that time is not known.
 */
double selection_in_flight(const struct selection *selection, uint64_t value);

/* Identifies a zone by its whole path, alike in every selection. It is the id of the zone's row. */
uint64_t selection_zone_id(const struct selection *selection, uint32_t zone);

/* An array by stack id, with 1 for the selected stacks and their callers. The caller frees it. */
uint32_t *selection_mark_stacks(const struct selection *selection);

/* A new profile that holds only the selection, with groups as zones and paths mapped. */
struct profile *selection_extract(const struct selection *selection);

#define selection_zone_at(selection, id) (&g_array_index((selection)->zones, struct zone, id))

#define for_each_bucket(item, selection)                                                           \
	for_each_item(const struct bucket, item, (selection)->buckets)

static inline void tally_add(struct tally *tally, const struct bucket *bucket)
{
	tally->value += bucket->value;
	tally->objects += bucket->objects;
	tally->states[bucket->labels.state] += bucket->value;
	if (bucket->labels.flags & LABEL_WAITING) {
		tally->waiting += bucket->value;
		tally->waiting_states[bucket->labels.state] += bucket->value;
		if (bucket->labels.flags & LABEL_RUNNABLE)
			tally->runnable += bucket->value;
	}
}

/* Whether a selected bucket lacks a zone, or a group, only because its samples are incomplete. */
bool selection_lacks_zone(const struct selection *selection, const struct bucket *bucket);

/* Whether a bucket's innermost frame is among those that it lacks. */
bool bucket_lacks_top(const struct profile *profile, const struct bucket *bucket);

/* The frame at the inner end of a stack that is not empty. */
static inline const struct frame *stack_frame(const struct profile *profile, uint32_t stack)
{
	return profile_frame_at(profile, profile_stack_at(profile, stack)->frame);
}

static inline uint32_t stack_parent(const struct profile *profile, uint32_t stack)
{
	return profile_stack_at(profile, stack)->parent;
}

/* The function that a bucket's samples were in. */
static inline uint32_t bucket_function(const struct profile *profile, const struct bucket *bucket)
{
	if (bucket->labels.stack)
		return stack_frame(profile, bucket->labels.stack)->function;
	return bucket->labels.state == VMTOP_HOST ? HOST_FUNCTION : NO_FUNCTION;
}

/* Visits @stack, then the stack of each of its callers, out to the root. */
#define for_each_caller(at, profile, stack)                                                        \
	for (uint32_t at = (stack); at; at = stack_parent(profile, at))

/* @stack without the innermost frames that have no source; 0 if no frame has any. */
uint32_t source_stack(const struct profile *profile, uint32_t stack);

#endif
