/* SPDX-License-Identifier: GPL-2.0-only */
/* The stalls of a selection, or the single calls of some of its functions, with their samples. */
#ifndef PROFILE_STALLS_SPANS_H
#define PROFILE_STALLS_SPANS_H

#include "profile/filter.h"

/* A tick, and the time that it stands for. */
struct moment {
	uint64_t track; /* its thread; in a profile of latency, its request */
	int64_t start_us, end_us;
	const struct tick *tick;
	const struct labels *labels;
};

/* A stall, a call, or a request's life. */
struct span {
	guint first, last; /* indexes of moments */
	int64_t start_us, end_us;
	uint32_t function;		   /* that was called, or NO_FUNCTION */
	bool began_earlier, is_unfinished; /* it outlasts the samples, at either end */
	bool is_tight;	/* at most one sample parts it from the next of its kind */
	bool is_single; /* the order of its lines shows that it is one call */
	bool is_unsure; /* its own samples leave room for it to be several */
};

struct spans {
	const struct selection *selection;
	GArray *moments;     /* by track, and then by time */
	GArray *items;	     /* of struct span, by function and then as the moments are */
	int64_t step_us;     /* how far apart the samples of a track usually are */
	int64_t silence_us;  /* a longer gap between them ends a span */
	GArray *idle_stacks; /* of the waits at which loops were cut, each once */
	bool is_thinned;     /* requests were too many for each to be read in every round */
	bool lacks_loops;    /* the profile does not say where some called function has loops */
};

/*
 * With @called NULL these are the stalls, or in a profile of latency the requests. Otherwise they are
 * the calls of each function for which @called, an array by id, is true. The filter picks the spans
 * that hold a matching sample, and leaves their length alone.
 */
struct spans *spans_find(const struct selection *selection, const bool *called);
void spans_free(struct spans *spans);

typedef struct spans spans_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(spans_t, spans_free)

#define moment_at(spans, index) (&g_array_index((spans)->moments, struct moment, index))

#define for_each_moment(item, spans, span)                                                         \
	for (const struct moment *item = moment_at(spans, (span)->first);                          \
	     item <= moment_at(spans, (span)->last); item++)

static inline double span_ms(const struct span *span)
{
	return (double)(span->end_us - span->start_us) / 1000;
}

/* Whether it stands for frames that are missing, unlike a marker such as "[timer]". */
bool function_hides_frames(const struct profile *profile, uint32_t function);

/* @stack up to its outermost frame of @function, or 0 if it has none. */
uint32_t stack_up_to(const struct profile *profile, uint32_t stack, uint32_t function);

/* calls.c: adds the calls to spans->items. */
void spans_find_calls(struct spans *spans, const bool *called);

/* Whether two calls were made from the same place, as far as their stacks show. */
bool calls_share_callers(const struct spans *spans, const struct span *a, const struct span *b);

#endif
