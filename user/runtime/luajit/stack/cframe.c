// SPDX-License-Identifier: GPL-2.0-only
/*
 * Says where each Lua frame belongs among the C frames, for --native.
 *
 * Each time that C code enters the VM, the VM pushes a C frame and links it from lua_State.cframe.
 * The first Lua frame of that entry gets a link that says "called from C". So a thread has a list
 * of C frames, and a Lua stack that those links cut into as many runs, in the same order. Each Lua
 * frame is given the address of its run's C frame, and native_interleave() merges the two stacks by
 * address.
 */
#include "runtime/luajit/stack/stack.h"

#define CHAIN_MAX PROFILE_MAX_FRAMES

/* LJ_CONT_FFI_CALLBACK in lj_frame.h, which stands in the place of a continuation's address. */
#define FFI_CALLBACK 1

/* Further out than any C frame that was copied. */
#define BEYOND (UINT64_MAX - 1)

/* A Lua thread's C frames, innermost first. */
struct chain {
	unsigned int count;
	bool is_whole;
	uint64_t cframes[CHAIN_MAX];
};

static void read_chain(const struct lj_stack *stack, const struct lj_thread *thread,
		       struct chain *chain)
{
	struct unwinder reader = { .record = stack->record };
	uint64_t cframe = thread->cframe;

	chain->count = 0;
	do {
		if (lj_cframe_runs_lua(&reader, stack->lua->layout, cframe))
			chain->cframes[chain->count++] = cframe;
	} while (lj_previous_cframe(&reader, stack->lua->layout, &cframe) && cframe &&
		 chain->count < CHAIN_MAX);
	chain->is_whole = !cframe;
}

/*
 * Whether C code called the frame at this base: its link is FRAME_C or FRAME_CP, or it is an FFI
 * callback. A continuation lies one frame header below the function: frame_contv() in lj_frame.h.
 */
static bool is_entry(const struct lj_stack_copy *copy, uint64_t base, uint64_t link)
{
	uint64_t continuation = lj_slot(copy, base - 2ULL * LJ_FRAME_HEADER(copy->layout));

	if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION)
		return lj_ref(copy->layout, continuation) == FFI_CALLBACK;
	return LJ_LINK_TYPE(link) == LJ_LINK_C || LJ_LINK_TYPE(link) == LJ_LINK_PROTECTED_C;
}

/* Follows the links from *@base down to @floor, as far as they go, and counts the entries. */
static unsigned int descend(const struct lj_stack_copy *copy, uint64_t *base, uint64_t floor)
{
	unsigned int entries = 0;

	while (*base > floor && lj_stack_holds(copy, *base)) {
		uint64_t link = lj_link_at(copy, *base);
		struct lj_place caller;

		if (!lj_follow_link(copy, *base, link, &caller))
			break;
		entries += is_entry(copy, *base, link);
		*base = caller.base;
	}
	return entries;
}

/* An inlined frame has no base of its own, so it takes that of the frame that its trace runs in. */
static uint64_t base_of(const struct lj_stack *stack, unsigned int index)
{
	return stack->frames[index].raw.base ?: stack->record->lua.jit_base;
}

static bool has_base(const struct lj_thread *thread, uint64_t base)
{
	return base >= thread->bottom && base <= thread->high;
}

/* Places one thread's frames, which start at @first. Returns the first that is not its own. */
static unsigned int place_thread(const struct lj_stack *stack, const struct lj_thread *thread,
				 unsigned int first, struct sample_frame *named)
{
	const struct lj_layout *layout = stack->lua->layout;
	struct lj_stack_copy copy = { stack->lua->memory, layout, stack->record };
	uint64_t base = base_of(stack, first), lowest = base;
	uint64_t start = thread->bottom - LJ_FRAME_HEADER(layout);
	unsigned int index = first, entries, entry = 0;
	struct chain chain;

	/* Of a stack that is too deep, the top and the bottom were copied apart. */
	if (base > thread->low)
		lj_stack_open(&copy, thread);
	else
		lj_stack_open_part(&copy, thread, start, start + LJ_STACK_BOTTOM);
	if (!copy.copy)
		return first;
	/* A resumer under nginx has no C frame, so its frames stay next to those that it resumed. */
	if (!thread->cframe && first) {
		while (index < stack->count && has_base(thread, base_of(stack, index)))
			index++;
		return index;
	}
	read_chain(stack, thread, &chain);
	/*
	 * While the VM is being entered or left, the newest C frame has no Lua frame. So the two
	 * lists are aligned at their outer ends, if both reach that far.
	 */
	entries = descend(&copy, &lowest, thread->bottom);
	if (lowest == thread->bottom && chain.is_whole && entries <= chain.count)
		entry = chain.count - entries;
	else if (stack->is_outermost)
		entry = chain.count;

	for (; index < stack->count && has_base(thread, base_of(stack, index)); index++) {
		entry += descend(&copy, &base, base_of(stack, index));
		named[index].stack_address = entry < chain.count ? chain.cframes[entry] : BEYOND;
		named[index].c_function = stack->frames[index].raw.address;
	}
	return index;
}

void lj_stack_place(const struct lj_stack *stack, struct sample_frame *named)
{
	const struct lj_capture *capture = &stack->record->lua;
	unsigned int next = 0;

	for (unsigned int i = 0; i < capture->thread_count && next < stack->count; i++)
		if (has_base(&capture->threads[i], base_of(stack, next)))
			next = place_thread(stack, &capture->threads[i], next, named);
}
