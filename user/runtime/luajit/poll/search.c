// SPDX-License-Identifier: GPL-2.0-only
/*
 * Searches a running thread's C stack for calls into a VM, which need not be a known one.
 *
 * The used part of the stack is copied, and whatever has the shape of a C frame is a candidate.
 * Frames that have returned look the same, so a candidate counts only if its SAVE_L is a lua_State
 * whose cframe points at it, or at a later call below it.
 *
 * The copy takes longer than many calls do, so it only shows where to look. The answer comes from
 * one system call that reads each candidate's lua_State and then its C frame again. If a SAVE_L has
 * changed, a call may have begun there, and the new one is looked at too. A host makes its calls
 * from a few places, so those are remembered, and can be looked at with no copy.
 */
#include "runtime/luajit/poll/poll.h"

#include <string.h>

#define CANDIDATES_MAX 64
#define PIECE_SIZE (32 << 10)

/* The ABI aligns the stack for a call, and saveregs in vm_x64.dasc keeps it so. */
#define CFRAME_ALIGNMENT 16

struct candidate {
	uint64_t cframe;
	uint64_t thread; /* SAVE_L, or 0 if there is no C frame here at present */
	bool is_new;	 /* SAVE_L has changed to @thread since the look before */
	uint8_t frame[LJ_CFRAME_MAX];
	uint8_t bytes[LJ_THREAD_SIZE_MAX];
};

struct search {
	struct lj_polling *polling;
	const struct lj_layout *layout;
	unsigned int count;
	struct candidate candidates[CANDIDATES_MAX];
};

/* In a C frame, SAVE_NRES is a count of slots, or in vm_cpcall a negative offset in the stack. */
static bool has_shape(const struct search *search, const uint8_t *copy, uint64_t cframe)
{
	const struct lj_layout *layout = search->layout;
	const struct lj_c_stack *stack = &search->polling->stack;
	uint64_t thread = lj_ref(layout, lj_load(copy + layout->cframe_l)), previous, caller;
	const struct mapping *code;

	if (thread % 8 || !vmtop_is_user_address(thread) || lj_c_stack_holds(stack, thread))
		return false;
	if ((uint32_t)lj_load(copy + layout->cframe_l - 8) + LJ_STACK_MAX > 2 * LJ_STACK_MAX)
		return false;
	previous = lj_load(copy + layout->cframe_previous);
	if (previous && (previous <= cframe || previous >= stack->high))
		return false;
	caller = lj_load(copy + layout->cframe_size - 8);
	if (!vmtop_is_user_address(caller) || lj_c_stack_holds(stack, caller))
		return false;
	/* Code that is in no mapping has been loaded since the maps were read. */
	code = maps_find(search->polling->lua->process->maps, caller);
	return !code || code->executable;
}

static void add_candidate(struct search *search, uint64_t cframe)
{
	if (search->count < CANDIDATES_MAX)
		search->candidates[search->count++] = (struct candidate){ cframe };
}

/* Goes from the top down, as the frames of calls that have returned lie below those that have not. */
static void find_candidates(struct search *search)
{
	struct lj_polling *polling = search->polling;
	const struct lj_layout *layout = search->layout;
	uint64_t floor = lj_c_stack_floor(polling) & ~(CFRAME_ALIGNMENT - 1ULL);
	uint64_t end = polling->stack.high & ~(CFRAME_ALIGNMENT - 1ULL);
	uint8_t *copy = polling->poll->readings;

	while (end >= floor + layout->cframe_size) {
		uint64_t size = MIN(end - floor, PIECE_SIZE), start = end - size;

		if (!process_read(polling->lua->process, copy, start, size))
			return;
		for (int64_t at = (int64_t)(size - layout->cframe_size) & -CFRAME_ALIGNMENT;
		     at >= 0; at -= CFRAME_ALIGNMENT)
			if (has_shape(search, copy + at, start + at))
				add_candidate(search, start + at);
		if (start == floor)
			return;
		end = start + layout->cframe_size - CFRAME_ALIGNMENT;
	}
}

static void read_candidates(struct search *search)
{
	size_t thread_size = LJ_THREAD_SIZE(search->layout), count = 0;
	struct iovec to[2 * CANDIDATES_MAX], from[2 * CANDIDATES_MAX];

	for (size_t i = 0; i < search->count; i++) {
		struct candidate *candidate = &search->candidates[i];

		memset(candidate->bytes, 0, thread_size);
		if (!candidate->thread)
			continue;
		to[count] = (struct iovec){ candidate->bytes, thread_size };
		from[count++] = (struct iovec){ GSIZE_TO_POINTER(candidate->thread), thread_size };
	}
	for (size_t i = 0; i < search->count; i++) {
		struct candidate *candidate = &search->candidates[i];

		to[count] = (struct iovec){ candidate->frame, search->layout->cframe_size };
		from[count] =
			(struct iovec){ GSIZE_TO_POINTER(candidate->cframe), to[count].iov_len };
		count++;
	}
	memory_gather_each(search->polling->lua->process, to, from, count);
}

static bool is_thread(const struct search *search, const struct candidate *candidate)
{
	return candidate->bytes[LJ_OBJECT_TYPE(search->layout)] == LJ_THREAD;
}

/* The innermost C frame of the candidate's lua_State, if the candidate is a call on it; or 0. */
static uint64_t live_cframe(const struct search *search, const struct candidate *candidate)
{
	uint64_t cframe =
		lj_load(candidate->bytes + LJ_THREAD_CFRAME(search->layout)) & ~LJ_CFRAME_FLAGS;

	if (!is_thread(search, candidate) || cframe > candidate->cframe)
		return 0;
	return lj_c_stack_holds(&search->polling->stack, cframe) ? cframe : 0;
}

static uint64_t global_of(const struct search *search, const struct candidate *candidate)
{
	return lj_ref(search->layout, lj_load(candidate->bytes + LJ_THREAD_GLOBAL(search->layout)));
}

/* Moves it to the front of the usual ones, and returns whether it was among them. */
static bool remember_cframe(struct lj_polled_thread *thread, uint64_t cframe)
{
	size_t place = 0;
	bool is_usual;

	while (place < LJ_USUAL_CFRAMES - 1 && thread->cframes[place] != cframe)
		place++;
	is_usual = thread->cframes[place] == cframe;
	memmove(thread->cframes + 1, thread->cframes, place * sizeof(cframe));
	thread->cframes[0] = cframe;
	return is_usual;
}

static struct lj_calls live_calls(const struct search *search)
{
	struct lj_calls calls = {};
	uint64_t outermost = 0;

	for (unsigned int i = 0; i < search->count; i++) {
		const struct candidate *candidate = &search->candidates[i];
		uint64_t cframe = live_cframe(search, candidate);

		if (!cframe || (calls.cframe && cframe >= calls.cframe))
			continue;
		calls = (struct lj_calls){ global_of(search, candidate), candidate->thread,
					   cframe };
		memcpy(calls.copy, candidate->bytes, sizeof(calls.copy));
	}
	for (unsigned int i = 0; i < search->count; i++) {
		const struct candidate *candidate = &search->candidates[i];

		if (live_cframe(search, candidate) && candidate->cframe > outermost &&
		    global_of(search, candidate) == calls.global) {
			outermost = candidate->cframe;
			calls.root = candidate->thread;
		}
	}
	if (outermost)
		calls.is_usual = remember_cframe(search->polling->thread, outermost);
	return calls;
}

/* Gives each candidate its latest SAVE_L. Returns whether any has a new one. */
static bool update_candidates(struct search *search)
{
	const struct lj_layout *layout = search->layout;
	bool has_new = false;

	for (unsigned int i = 0; i < search->count; i++) {
		struct candidate *candidate = &search->candidates[i];
		uint64_t thread = lj_ref(layout, lj_load(candidate->frame + layout->cframe_l));

		if (!has_shape(search, candidate->frame, candidate->cframe))
			thread = 0;
		candidate->is_new = thread && thread != candidate->thread;
		candidate->thread = thread;
		has_new |= candidate->is_new;
	}
	return has_new;
}

/* The first look finds the lua_States, and the second decides, unless that finds new ones. */
static struct lj_calls check_candidates(struct search *search)
{
	struct lj_calls calls = {};

	for (int look = 0; look < 3 && search->count; look++) {
		read_candidates(search);
		calls = live_calls(search);
		if (calls.global)
			return calls;
		if (look < 2 && !update_candidates(search) && look)
			return calls;
	}
	for (unsigned int i = 0; i < search->count; i++)
		if (search->candidates[i].is_new && is_thread(search, &search->candidates[i]))
			calls.is_unsure = true;
	return calls;
}

static void begin_search(struct search *search, struct lj_polling *polling)
{
	search->polling = polling;
	search->layout = polling->lua->layout;
	search->count = 0;
}

struct lj_calls lj_search_calls(struct lj_polling *polling)
{
	struct search search;

	begin_search(&search, polling);
	find_candidates(&search);
	return check_candidates(&search);
}

struct lj_calls lj_find_usual_calls(struct lj_polling *polling)
{
	struct search search;

	begin_search(&search, polling);
	for (int i = 0; i < LJ_USUAL_CFRAMES; i++)
		if (lj_c_stack_holds(&polling->stack, polling->thread->cframes[i]))
			add_candidate(&search, polling->thread->cframes[i]);
	return check_candidates(&search);
}
