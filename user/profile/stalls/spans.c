// SPDX-License-Identifier: GPL-2.0-only
#include "profile/stalls/spans.h"

#include "profile/latency/timers.h"
#include "profile/stalls/finder.h"
#include "profile/stalls/tick_facts.h"

#include <math.h>

/* A span is unsure if one part in this many of its time has no sample. */
#define UNSEEN_SHARE 4

/* Suspended requests are read at a random moment of each step, so up to two steps apart. */
#define EDGE_STEPS 2

/* Requests were thinned if a tick stands for more steps than this, on average. */
#define THINNED_STEPS 1.3

/* A file may claim any period, and sums of times must not overflow. */
#define PERIOD_MAX_MS 60000

static uint64_t period_ns_of(const struct selection *selection)
{
	return (uint64_t)llround(fmin(selection_period_ms(selection), PERIOD_MAX_MS) * 1e6);
}

static int compare_times(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static int compare_moments(const void *left, const void *right)
{
	const struct moment *a = left, *b = right;

	return COMPARE(a->track, b->track) ?: COMPARE(a->end_us, b->end_us);
}

/* Takes the ticks that the filter leaves out too, or a filter would split spans. */
static void collect_moments(struct spans *spans)
{
	const struct selection *selection = spans->selection;
	const struct profile *profile = selection->profile;
	uint64_t period_ns = period_ns_of(selection);

	for (guint i = selection->first_tick; i < profile->ticks->len; i++) {
		const struct tick *tick = &g_array_index(profile->ticks, struct tick, i);
		const struct labels *labels = &profile_bucket_at(profile, tick->bucket)->labels;
		uint32_t owner = profile->latency ? tick->request : labels->tid;
		struct moment moment = { (uint64_t)labels->pid << 32 | owner,
					 tick_start_us(tick, period_ns),
					 (int64_t)tick_time_us(tick), tick, labels };

		if (!selection_has_time(selection, tick->ms) ||
		    !selection_has_pid(selection, labels->pid))
			continue;
		if (labels->state != STATE_UNKNOWN && (owner || !profile->latency))
			g_array_append_val(spans->moments, moment);
	}
}

/*
 * The median time between the rounds that read a process's suspended requests, or 0. The moments are
 * still in the profile's order, where those of a round are together and have one time.
 */
static int64_t round_step_us(const struct spans *spans)
{
	g_autoptr(GHashTable) last_rounds = g_hash_table_new(NULL, NULL);
	g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(int64_t));

	for (guint i = 1; i < spans->moments->len; i++) {
		const struct moment *moment = moment_at(spans, i), *last;
		void *pid = GUINT_TO_POINTER(moment->labels->pid);

		if (moment->end_us != moment[-1].end_us ||
		    moment->labels->pid != moment[-1].labels->pid)
			continue;
		last = g_hash_table_lookup(last_rounds, pid);
		if (last && last->end_us < moment->end_us)
			g_array_append_vals(steps, &(int64_t){ moment->end_us - last->end_us }, 1);
		g_hash_table_insert(last_rounds, pid, (void *)moment);
	}
	g_array_sort(steps, compare_times);
	return steps->len ? g_array_index(steps, int64_t, steps->len / 2) : 0;
}

/* Where only a part of the requests is read, a tick's value stands for the others too. */
static void measure_rounds(struct spans *spans)
{
	int64_t step_us = round_step_us(spans);
	double all_us = 0;

	spans->silence_us = G_MAXINT64;
	if (!step_us)
		return;
	spans->step_us = MAX(spans->step_us, step_us);
	for_each_item(struct moment, moment, spans->moments) {
		all_us += (double)(moment->end_us - moment->start_us);
		moment->start_us = MAX(moment->start_us, moment->end_us - spans->step_us);
	}
	spans->is_thinned = all_us > THINNED_STEPS * (double)spans->step_us * spans->moments->len;
}

static void add_span(struct spans *spans, uint64_t first, uint64_t last)
{
	struct span span = { first, last, .function = NO_FUNCTION };

	g_array_append_val(spans->items, span);
}

static void add_stall(const struct stall *stall, void *spans)
{
	add_span(spans, stall->first, stall->last);
}

static void feed_finder(const struct spans *spans, struct stall_finder *finder)
{
	for_each_item(const struct moment, moment, spans->moments)
		stall_finder_add(finder, spans->selection->profile, moment->tick, 0);
	stall_finder_finish(finder, spans->selection->to_ms * INT64_C(1000));
}

/* The first pass learns where each thread idles, so that its first frames are cut as well. */
static void find_stalls(struct spans *spans)
{
	const struct selection *selection = spans->selection;
	const struct profile *profile = selection->profile;
	g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
	g_autoptr(stall_finder_t) finder =
		stall_finder_new(period_ns_of(selection), profile->wall, add_stall, spans);

	feed_finder(spans, finder);
	stall_finder_rewind(finder);
	g_array_set_size(spans->items, 0);
	feed_finder(spans, finder);
	stall_finder_visit_open(finder, add_stall, spans);
	for_each_item(const struct bucket, bucket, profile->buckets)
		if (stall_finder_cuts_at(finder, profile, &bucket->labels) &&
		    g_hash_table_add(known, GUINT_TO_POINTER(bucket->labels.stack)))
			g_array_append_val(spans->idle_stacks, bucket->labels.stack);
}

static bool ends_track(const struct spans *spans, guint index)
{
	return index + 1 == spans->moments->len ||
	       moment_at(spans, index + 1)->track != moment_at(spans, index)->track;
}

/* No client waits for a timer, and many never end, so they are left out unless asked for. */
static void find_requests(struct spans *spans)
{
	const struct profile *profile = spans->selection->profile;
	guint first = 0;

	for (guint i = 0; i < spans->moments->len; i++) {
		uint32_t bucket = moment_at(spans, i)->tick->bucket;

		if (!ends_track(spans, i))
			continue;
		if (spans->selection->filter.focus ||
		    !bucket_is_timer(profile, profile_bucket_at(profile, bucket)))
			add_span(spans, first, i);
		first = i + 1;
	}
}

bool function_hides_frames(const struct profile *profile, uint32_t id)
{
	const struct function *function = profile_function_at(profile, id);

	if (function->kind != FUNCTION_MARKER)
		return false;
	return g_str_has_prefix(function->name, INCOMPLETE_PREFIX) ||
	       g_str_has_suffix(function->name, WHOLE_TRACE_SUFFIX) ||
	       g_str_equal(function->name, ELISION_NAME);
}

uint32_t stack_up_to(const struct profile *profile, uint32_t stack, uint32_t function)
{
	uint32_t outermost = 0;

	for_each_caller(at, profile, stack)
		if (stack_frame(profile, at)->function == function)
			outermost = at;
	return outermost;
}

/*
 * Whether much of a span has no sample that shows it, with one hole long enough to hide a gap like
 * the @gap_us beside it.
 */
static bool has_holes(const struct spans *spans, const struct span *span, int64_t gap_us)
{
	const struct profile *profile = spans->selection->profile;
	int64_t seen_us = span->start_us, unseen_us = 0, longest_us = 0;

	for_each_moment(moment, spans, span) {
		if (span->function != NO_FUNCTION &&
		    !stack_up_to(profile, moment->labels->stack, span->function))
			continue;
		longest_us = MAX(longest_us, moment->start_us - seen_us);
		unseen_us += MAX(moment->start_us - seen_us - spans->step_us, 0);
		seen_us = moment->end_us;
	}
	return longest_us >= gap_us && unseen_us > (span->end_us - span->start_us) / UNSEEN_SHARE;
}

static bool may_be_several(const struct spans *spans, const struct span *span, int64_t gap_us)
{
	const struct profile *profile = spans->selection->profile;
	struct request_key request = {};

	for_each_moment(moment, spans, span)
		request_key_update(&request, request_key_of(profile, moment->tick));
	/* Older recordings of nginx have routes, but do not tell one request for a route from the next. */
	if (request.route && !request.id && !span->is_single)
		return true;
	/* A stall with one request on both sides of a hole is that request's. */
	if (request.id && span->function == NO_FUNCTION)
		return false;
	return has_holes(spans, span, gap_us);
}

static void measure_span(const struct spans *spans, struct span *span)
{
	const struct selection *selection = spans->selection;
	int64_t edge_us =
		selection->profile->latency ? EDGE_STEPS * spans->step_us : spans->silence_us;
	const struct moment *first = moment_at(spans, span->first);

	span->start_us = first->start_us;
	span->end_us = moment_at(spans, span->last)->end_us;
	if (span->first && !ends_track(spans, span->first - 1))
		span->start_us = MAX(span->start_us, first[-1].end_us);
	else
		span->began_earlier =
			span->start_us - selection->from_ms * INT64_C(1000) <= edge_us;
	span->is_unfinished = ends_track(spans, span->last) &&
			      selection->to_ms * INT64_C(1000) - span->end_us <= edge_us;
}

/* The time from a span to the next of its kind on its track, or -1 if @next is not that. */
static int64_t gap_between(const struct spans *spans, const struct span *span,
			   const struct span *next)
{
	if (next->function != span->function ||
	    moment_at(spans, next->first)->track != moment_at(spans, span->last)->track)
		return -1;
	return next->start_us - span->end_us;
}

/* A gap that only one sample found is about a period at most, so others like it were missed. */
static bool is_tight(const struct spans *spans, const struct span *span, const struct span *next)
{
	const struct profile *profile = spans->selection->profile;
	const struct moment *last = moment_at(spans, span->last);
	const struct moment *first = moment_at(spans, next->first);

	if (first - last > 2 || next->start_us - span->end_us > EDGE_STEPS * spans->step_us)
		return false;
	if (requests_differ(request_key_of(profile, last->tick),
			    request_key_of(profile, first->tick)))
		return false;
	return span->function == NO_FUNCTION || calls_share_callers(spans, span, next);
}

static bool is_selected(const struct spans *spans, const struct span *span)
{
	for_each_moment(moment, spans, span)
		if (selection_tick_bucket(spans->selection, moment->tick))
			return true;
	return false;
}

static int compare_spans(const void *left, const void *right)
{
	const struct span *a = left, *b = right;

	return COMPARE(a->function, b->function) ?: COMPARE(a->first, b->first);
}

static void finish_spans(struct spans *spans)
{
	struct span *items = (void *)spans->items->data;
	guint count = spans->items->len, kept = 0;
	int64_t before_us = -1;

	g_array_sort(spans->items, compare_spans);
	for_each_item(struct span, span, spans->items)
		measure_span(spans, span);
	for (guint i = 0; i < count; i++) {
		struct span span = items[i];
		int64_t after_us = i + 1 < count ? gap_between(spans, &span, &items[i + 1]) : -1;

		span.is_tight = after_us >= 0 && is_tight(spans, &span, &items[i + 1]);
		span.is_unsure |=
			may_be_several(spans, &span, after_us >= 0 ? after_us : before_us);
		before_us = after_us;
		if (is_selected(spans, &span))
			items[kept++] = span;
	}
	g_array_set_size(spans->items, kept);
}

struct spans *spans_find(const struct selection *selection, const bool *called)
{
	const struct profile *profile = selection->profile;
	struct spans *spans = g_new0(struct spans, 1);

	spans->selection = selection;
	spans->moments = g_array_new(FALSE, FALSE, sizeof(struct moment));
	spans->items = g_array_new(FALSE, FALSE, sizeof(struct span));
	spans->idle_stacks = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	spans->step_us = (int64_t)(period_ns_of(selection) / 1000);
	spans->silence_us = stall_silence_us(period_ns_of(selection), profile->wall);
	collect_moments(spans);
	if (profile->latency)
		measure_rounds(spans);
	g_array_sort(spans->moments, compare_moments);
	if (called)
		spans_find_calls(spans, called);
	else if (profile->latency)
		find_requests(spans);
	else
		find_stalls(spans);
	finish_spans(spans);
	return spans;
}

void spans_free(struct spans *spans)
{
	if (!spans)
		return;
	g_array_unref(spans->moments);
	g_array_unref(spans->items);
	g_array_unref(spans->idle_stacks);
	g_free(spans);
}
