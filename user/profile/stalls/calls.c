// SPDX-License-Identifier: GPL-2.0-only
/*
 * A sampler never sees a call begin or end. Consecutive samples that have a function on their stack
 * are taken for one call, unless something proves that it returned in between:
 *
 *   - a sample of the same thread is outside it, or the thread falls silent;
 *   - the request is another;
 *   - a caller is another function, or is at another line;
 *   - its own line has gone back further than any loop of its own leads.
 *
 * A recursive call is part of the outermost one. A sample with frames missing, among which the
 * function could be, proves nothing either way. On a thread, a call that yields has left the stack,
 * so each run between two yields counts as a call. On a request's track its waits are sampled too, so
 * it is one call from beginning to end.
 *
 * That leaves calls from one line with nothing in between, which read as one. Two things tell how
 * likely that is. If a call was well seen both before and after a point that it cannot go back over,
 * a second call would have shown. And if the loop around it was seen doing nothing else just before
 * or after, it may well be all the rounds of that loop.
 */
#include "profile/source/loops.h"
#include "profile/stalls/spans.h"
#include "profile/stalls/tick_facts.h"

/* A part of a call is well seen with this many samples. */
#define WELL_SEEN 2

struct open_call {
	struct span span;
	uint32_t stack; /* up to its frame, in its last sample */
	uint32_t line;	/* the last that is known, or 0 */
	struct request_key request;
};

struct call_finder {
	struct spans *spans;
	const struct profile *profile;
	const bool *called;
	GArray *open;	   /* of struct open_call, at most one for each function */
	GHashTable *loops; /* from a function to its struct loops */
};

static const struct loops *loops_of(struct call_finder *finder, uint32_t function)
{
	struct loops *loops = g_hash_table_lookup(finder->loops, GUINT_TO_POINTER(function));

	if (!loops) {
		loops = g_new(struct loops, 1);
		*loops = profile_loops(finder->profile, function);
		g_hash_table_insert(finder->loops, GUINT_TO_POINTER(function), loops);
	}
	return loops;
}

static bool is_gap(const struct profile *profile, uint32_t stack)
{
	return function_hides_frames(profile, stack_frame(profile, stack)->function);
}

/*
 * The next caller that has source, or 0 if there is none or frames are missing first. Only samples
 * of the CPU have C frames, so those cannot be compared.
 */
static uint32_t source_caller(const struct profile *profile, uint32_t stack)
{
	for_each_caller(at, profile, stack_parent(profile, stack)) {
		if (is_gap(profile, at))
			return 0;
		if (source_stack(profile, at) == at)
			return at;
	}
	return 0;
}

static bool share_callers(const struct profile *profile, uint32_t a, uint32_t b)
{
	while (a != b) {
		const struct frame *one, *other;

		a = source_caller(profile, a);
		b = source_caller(profile, b);
		if (!a || !b)
			break;
		one = stack_frame(profile, a);
		other = stack_frame(profile, b);
		if (one->function != other->function)
			return false;
		if (one->line && other->line && one->line != other->line)
			return false;
	}
	return true;
}

static uint32_t call_stack(const struct spans *spans, const struct span *call, guint index)
{
	return stack_up_to(spans->selection->profile, moment_at(spans, index)->labels->stack,
			   call->function);
}

bool calls_share_callers(const struct spans *spans, const struct span *a, const struct span *b)
{
	return share_callers(spans->selection->profile, call_stack(spans, a, a->last),
			     call_stack(spans, b, b->first));
}

/* The line of a frame, or 0 unless it is sure. The JIT moves code from one line past another's. */
static uint32_t sure_line(const struct profile *profile, const struct labels *labels,
			  uint32_t stack)
{
	bool is_compiled = labels->state == VMTOP_COMPILED && stack == labels->stack;

	if (!stack || is_compiled || labels->flags & LABELS_UNCERTAIN)
		return 0;
	return stack_frame(profile, stack)->line;
}

/* Whether a sample that does not show the call could be inside it all the same. */
static bool may_hide(const struct profile *profile, const struct labels *labels,
		     const struct open_call *call)
{
	uint32_t known = source_stack(profile, labels->stack);

	if (!labels->stack)
		return labels->state != VMTOP_HOST;
	for_each_caller(at, profile, stack_parent(profile, labels->stack))
		if (is_gap(profile, at))
			return true;
	if (!is_gap(profile, labels->stack))
		return false;
	if (!known)
		return true;
	/* Only its inner frames are missing, so the rest must be among the call's callers. */
	for_each_caller(at, profile, call->stack)
		if (stack_frame(profile, at)->function == stack_frame(profile, known)->function &&
		    share_callers(profile, at, known))
			return true;
	return false;
}

static bool has_returned(struct call_finder *finder, const struct open_call *call, guint index)
{
	const struct profile *profile = finder->profile;
	const struct moment *moment = moment_at(finder->spans, index);
	const struct moment *last = moment_at(finder->spans, call->span.last);
	uint32_t stack = call_stack(finder->spans, &call->span, index);

	if (moment->track != last->track ||
	    moment->start_us - last->end_us > finder->spans->silence_us ||
	    requests_differ(call->request, request_key_of(profile, moment->tick)))
		return true;
	if (!stack)
		return !may_hide(profile, moment->labels, call);
	return !share_callers(profile, call->stack, stack) ||
	       !loops_allow(loops_of(finder, call->span.function), call->line,
			    sure_line(profile, moment->labels, stack));
}

static uint32_t line_at(const struct call_finder *finder, const struct span *span, guint index)
{
	return sure_line(finder->profile, moment_at(finder->spans, index)->labels,
			 call_stack(finder->spans, span, index));
}

static bool is_single(struct call_finder *finder, const struct open_call *call)
{
	const struct loops *loops = loops_of(finder, call->span.function);
	unsigned int early = 0, late = 0;
	uint32_t first_line = 0;

	for (guint i = call->span.first; i <= call->span.last; i++) {
		uint32_t line = line_at(finder, &call->span, i);

		first_line = first_line ?: line;
		early += !loops_allow(loops, call->line, line);
		late += !loops_allow(loops, line, first_line);
	}
	return early >= WELL_SEEN && late >= WELL_SEEN;
}

/* Whether the moment @beside the call is in this @loop of its caller @stack too. */
static bool is_in_loop(const struct call_finder *finder, const struct span *call, guint beside,
		       uint32_t stack, const struct line_range *loop)
{
	const struct profile *profile = finder->profile;
	const struct spans *spans = finder->spans;

	if (beside >= spans->moments->len ||
	    moment_at(spans, beside)->track != moment_at(spans, call->first)->track)
		return false;
	for_each_caller(at, profile, moment_at(spans, beside)->labels->stack) {
		const struct frame *frame = stack_frame(profile, at);

		if (frame->function == stack_frame(profile, stack)->function &&
		    frame->line >= loop->first && frame->line <= loop->last)
			return true;
	}
	return false;
}

static bool is_in_bare_loop(struct call_finder *finder, const struct open_call *call)
{
	const struct profile *profile = finder->profile;
	const struct span *span = &call->span;

	for_each_caller(at, profile, stack_parent(profile, call->stack)) {
		const struct frame *frame = stack_frame(profile, at);
		const struct line_range *loop =
			loops_around(loops_of(finder, frame->function), frame->line);

		if (loop)
			return !is_in_loop(finder, span, span->first - 1, at, loop) &&
			       !is_in_loop(finder, span, span->last + 1, at, loop);
	}
	return false;
}

static void close_call(struct call_finder *finder, guint place)
{
	struct open_call *call = &g_array_index(finder->open, struct open_call, place);
	uint32_t caller = source_caller(finder->profile, call->stack);

	call->span.is_single = is_single(finder, call);
	call->span.is_unsure = !call->span.is_single && is_in_bare_loop(finder, call);
	if (caller && !loops_of(finder, stack_frame(finder->profile, caller)->function)->is_known)
		finder->spans->lacks_loops = true;
	g_array_append_val(finder->spans->items, call->span);
	g_array_remove_index_fast(finder->open, place);
}

static struct open_call *open_call_of(struct call_finder *finder, uint32_t function, guint index)
{
	struct open_call added = { { .first = index, .function = function } };

	for_each_item(struct open_call, call, finder->open)
		if (call->span.function == function)
			return call;
	g_array_append_val(finder->open, added);
	return &g_array_index(finder->open, struct open_call, finder->open->len - 1);
}

static void follow(struct call_finder *finder, guint index)
{
	const struct profile *profile = finder->profile;
	const struct moment *moment = moment_at(finder->spans, index);

	for (guint i = finder->open->len; i--;)
		if (has_returned(finder, &g_array_index(finder->open, struct open_call, i), index))
			close_call(finder, i);
	/* This goes outwards, so under recursion the outermost frame has the last word. */
	for_each_caller(at, profile, moment->labels->stack) {
		uint32_t function = stack_frame(profile, at)->function;
		struct open_call *call;

		if (!finder->called[function])
			continue;
		call = open_call_of(finder, function, index);
		call->span.last = index;
		call->stack = at;
		request_key_update(&call->request, request_key_of(profile, moment->tick));
	}
	for_each_item(struct open_call, call, finder->open)
		if (call->span.last == index)
			call->line = sure_line(profile, moment->labels, call->stack) ?: call->line;
}

void spans_find_calls(struct spans *spans, const bool *called)
{
	g_autoptr(GArray) open = g_array_new(FALSE, FALSE, sizeof(struct open_call));
	g_autoptr(GHashTable) loops = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	struct call_finder finder = { spans, spans->selection->profile, called, open, loops };

	for (guint i = 0; i < spans->moments->len; i++)
		follow(&finder, i);
	while (open->len)
		close_call(&finder, open->len - 1);
}
