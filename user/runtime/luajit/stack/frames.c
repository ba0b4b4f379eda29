// SPDX-License-Identifier: GPL-2.0-only
/*
 * Lists the frames of a sample, and decides what to show when the walk does not reach the bottom.
 *
 * lj_walk_next() gives raw frames, innermost first, and each Lua frame is matched with its
 * prototype here. The walk ends in one of three ways:
 * - At the bottom of the outermost thread. The stack is complete.
 * - For lack of room, in the record or in the sample. The innermost frames are kept, then comes a
 *   marker, and then the outermost few, which are found by climbing from the bottom.
 * - At a frame that makes no sense, or whose code has been freed. A marker gives the reason.
 */
#include "runtime/luajit/stack/stack.h"

#include "runtime/chain.h"
#include "runtime/luajit/builtins/builtins.h"

#include <string.h>

/* A stack that is too deep keeps both of its ends, with a marker between them. */
#define INNERMOST_KEPT (PROFILE_MAX_FRAMES - 1 - LJ_OUTERMOST_KEPT)

#define UNLOADED INCOMPLETE("code was unloaded")
#define NO_RESUMER INCOMPLETE("resumer not found")

/* Stands in a frame that has yielded or resumed, for what its thread did in the moments before. */
#define BEFORE_SWITCH "[just before a switch]"

/* Bounds the size of GG_State.dispatch and GG_State.bcff, its last fields (lj_dispatch.h). */
#define DISPATCH_REACH 4096U

/*
 * A poll may read a closure that is only half made, at the address of one that has died. GCfuncC.pc
 * shows that up: in a real C function it points to global_State.bc_cfunc_int or bc_cfunc_ext, and
 * in a builtin there or into GG_State.bcff, all of which lie within GG_State.
 */
static bool is_valid_closure(const struct lj_stack *stack, const struct lj_frame *raw)
{
	uint64_t offset = raw->entry - stack->record->lua.vm.global;

	if (!raw->function)
		return false;
	return raw->id == LJ_ID_LUA || offset <= stack->lua->layout->dispatch + DISPATCH_REACH;
}

/* Appends a frame of the walk. Returns NULL, or the marker that says why it cannot be named. */
static const char *add_frame(struct lj_stack *stack, const struct lj_frame *raw)
{
	struct lj_named_frame *frame = &stack->frames[stack->count];
	const struct lj_view *lua = stack->lua;

	*frame = (struct lj_named_frame){ .raw = *raw };
	frame->is_called =
		LJ_LINK_IS_PC(raw->link) || LJ_LINK_TYPE(raw->link) == LJ_LINK_CONTINUATION;
	if (lj_stack_is_polled(stack) && !is_valid_closure(stack, raw))
		return TORN_FRAME;
	/* If the closure has been freed since the sample, the PC still leads to the prototype. */
	if (!raw->function)
		frame->proto = lj_proto_around(lua, raw->pc - LJ_INSTRUCTION_SIZE);
	else if (raw->proto)
		frame->proto = lj_proto_at(lua, raw->proto);
	if (!frame->proto && raw->id == LJ_ID_LUA)
		return UNLOADED;
	stack->count++;
	return NULL;
}

/* Walks until the frames or the room run out. Returns the marker that ends them, if any. */
static const char *add_frames(struct lj_stack *stack, struct lj_walk *walk, unsigned int room)
{
	while (stack->count < room) {
		struct lj_frame frame;
		const char *marker;

		switch (lj_walk_next(walk, &frame)) {
		case LJ_WALK_FRAME:
			marker = add_frame(stack, &frame);
			if (marker)
				return marker;
			break;
		case LJ_WALK_DONE:
			return NULL;
		case LJ_WALK_DEEP:
			return ELISION_NAME;
		case LJ_WALK_NO_TOP:
			return INCOMPLETE("top frame not found");
		case LJ_WALK_TORN:
			return TORN_FRAME;
		case LJ_WALK_NO_RESUMER:
			return NO_RESUMER;
		}
	}
	return ELISION_NAME;
}

/*
 * Finds the outermost few frames by climbing from the bottom of the outermost thread. @ceiling is
 * the base of the last of the inner frames that are kept, so that no frame is shown twice.
 */
static void add_outermost(struct lj_stack *stack, uint64_t ceiling)
{
	const struct vmtop_record *record = stack->record;
	const struct lj_layout *layout = stack->lua->layout;
	unsigned int last = record->lua.thread_count - 1;
	const struct lj_thread *thread = &record->lua.threads[last];
	uint64_t low = thread->bottom - LJ_FRAME_HEADER(layout);
	bool is_main = thread->address == record->lua.vm.global - layout->main_to_global;
	bool is_whole = thread->low == low;
	struct lj_walk walk = { .stack = { stack->lua->memory, layout, record },
				.place = { thread->bottom },
				.thread = last };

	/*
	 * The last thread of the record must be the outermost. The search of the C stack stops at a
	 * resumer that is too deep to copy whole, so unless that is the main thread, others may have
	 * resumed it.
	 */
	if (record->flags & VMTOP_MORE_THREADS || record->lua.lacks_resumer ||
	    (last && thread->cframe && !is_main && !is_whole))
		return;
	if (!lj_stack_open_part(&walk.stack, thread, low,
				is_whole ? thread->high : low + LJ_STACK_BOTTOM))
		return;
	for (int i = 0; i < LJ_OUTERMOST_KEPT; i++) {
		uint64_t callee = lj_find_callee(&walk.stack, walk.place.base);

		/* The ceiling may be a frame of another thread, whose stack lies anywhere. */
		if (!callee || (callee >= ceiling && ceiling > low))
			break;
		walk.place.base = callee;
	}
	/* Walk back down. If that ends in a marker, the climb was misled, and nothing is kept. */
	if (add_frames(stack, &walk, LJ_OUTERMOST_KEPT + 1))
		stack->count = 0;
}

/*
 * The C functions below the first Lua frame are how the host entered the VM, as pmain() in luajit.c
 * is. Lua did not call them, so they are not shown, but for require(), which knows its module.
 */
static void drop_entry_wrapper(struct lj_stack *stack)
{
	while (stack->count > 1 && stack->frames[stack->count - 1].raw.id == LJ_ID_C &&
	       !lj_is_requiring(stack, stack->count - 1))
		stack->count--;
}

static void name_frames(struct lj_stack *stack, struct sample *sample)
{
	lj_stack_name(stack, sample);
	lj_stack_name_by_arguments(stack, sample);
}

/* Adds the two ends of a stack that is too deep, with a marker between them. */
static void name_both_ends(struct lj_stack *stack, struct sample *sample)
{
	struct lj_named_frame frames[LJ_OUTERMOST_KEPT + 1];
	struct lj_stack outermost = { stack->lua, stack->vm, stack->record, .is_outermost = true,
				      .frames = frames };

	stack->count = MIN(stack->count, INNERMOST_KEPT - stack->is_whole_trace);
	add_outermost(&outermost, stack->count ? stack->frames[stack->count - 1].raw.base : 0);
	drop_entry_wrapper(&outermost);
	/*
	 * Naming a frame may rename a function, which frees its old name. So the outermost frames
	 * are named once beforehand, lest they free text that the inner frames have borrowed.
	 */
	name_frames(&outermost, sample);
	sample->frame_count = 0;
	name_frames(stack, sample);
	sample_add_marker(sample, ELISION_NAME);
	name_frames(&outermost, sample);
}

/* Returns the marker that ends the frames, or NULL if the stack is complete. */
static const char *list_frames(struct lj_stack *stack, struct labels *labels)
{
	uint32_t flags = stack->record->flags;
	struct lj_walk walk;
	const char *marker;

	if (flags & LJ_POLL_CALL_ENDED)
		return INCOMPLETE("call too brief to read");
	if (flags & LJ_POLL_UNKNOWN_FIBER)
		return INCOMPLETE("running fiber not known");
	if (flags & LJ_POLL_SEARCH_CUT_SHORT)
		return INCOMPLETE("C stack too deep to search");
	lj_walk_begin(&walk, stack->lua->memory, stack->lua->layout, stack->record);
	marker = add_frames(stack, &walk, 1);
	if (!stack->count)
		return marker;
	if (lj_leaf_may_be_replaced(stack))
		return TORN_FRAME;
	/* Only the running thread can be in a trace. */
	if (flags & LJ_POLL_AT_REST)
		stack->frames[0].builtin = BEFORE_SWITCH;
	else if (!walk.thread)
		lj_stack_inline(stack, &walk.stack, labels);
	/* The marker of a whole trace takes the room of one frame. */
	return add_frames(stack, &walk, PROFILE_MAX_FRAMES + 1 - stack->is_whole_trace);
}

/*
 * One broken stack may be a sample that fell in a call or a return, and is no sign of churn. Waking
 * for every sample has a cost and a bias, so that begins only at a second one.
 */
static void note_broken_stack(const struct lj_view *lua)
{
	uint64_t now = monotonic_ns();

	if (lua->state->broken_ns && now - lua->state->broken_ns < CHURN_MEMORY_NS)
		luajit_note_churn(lua);
	lua->state->broken_ns = now;
}

void lj_stack_walk(struct lj_stack *stack, struct sample *sample)
{
	const char *marker = list_frames(stack, &sample->labels);

	if (!marker) {
		drop_entry_wrapper(stack);
		name_frames(stack, sample);
	} else if (!strcmp(marker, ELISION_NAME)) {
		name_both_ends(stack, sample);
	} else if (!strcmp(marker, NO_RESUMER)) {
		name_frames(stack, sample);
		sample_add_marker(sample, marker);
	} else {
		/*
		 * A polled stack changed while it was read, so its frames may never have been there
		 * together. Any other was copied at one moment, so the likely cause is that a
		 * function which the walk needed has been freed since.
		 */
		if (lj_stack_is_polled(stack))
			stack->count = 0;
		else
			note_broken_stack(stack->lua);
		name_frames(stack, sample);
		sample_add_marker(sample, marker);
	}
	if (stack->count && stack->record->state == VMTOP_C &&
	    lj_builtin_calls_ffi(stack->lua, stack->frames[0].raw.id))
		sample->labels.detail = VMTOP_FFI;
}
