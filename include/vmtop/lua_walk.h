/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Walk: from a captured record to its frames, innermost first.
 *
 * Stacks are read from the record alone. Functions and bytecode, which outlast a sample, are
 * read through vmtop_read(), so the walk may run at once in the module or later in user space.
 */
#ifndef VMTOP_LUA_WALK_H
#define VMTOP_LUA_WALK_H

#include <vmtop/lua_frame.h>
#include <vmtop/lua_top.h>

/* Vararg and dummy frames take a step and give no frame. */
#define VMTOP_STEPS_MAX 1024

enum vmtop_walk_status {
	VMTOP_WALK_FRAME,
	VMTOP_WALK_DONE,
	VMTOP_WALK_DEEP, /* the rest was not copied */
	VMTOP_WALK_NO_TOP,
	VMTOP_WALK_TORN,
};

struct vmtop_walk {
	struct vmtop_stack stack;
	struct vmtop_place place;
	__u32 thread, steps;
	enum vmtop_walk_status status;
};

static inline void vmtop_walk_begin(struct vmtop_walk *walk, void *reader,
				    const struct vmtop_layout *layout,
				    const struct vmtop_record *record)
{
	*walk = (struct vmtop_walk){ .stack = { reader, layout, record } };
	if (!record->lua.thread_count)
		walk->status = VMTOP_WALK_DONE;
	else if (!vmtop_stack_open(&walk->stack, &record->lua.threads[0]) ||
		 record->flags & VMTOP_SWITCHED)
		walk->status = VMTOP_WALK_TORN;
	else if (!vmtop_find_top(&walk->stack, &walk->place))
		walk->status = VMTOP_WALK_NO_TOP;
}

static inline enum vmtop_walk_status vmtop_walk_to_resumer(struct vmtop_walk *walk)
{
	const struct vmtop_record *record = walk->stack.record;

	if (++walk->thread >= record->lua.thread_count || walk->thread >= VMTOP_THREADS_MAX)
		return record->flags & VMTOP_MORE_THREADS ? VMTOP_WALK_DEEP : VMTOP_WALK_DONE;
	if (!vmtop_stack_open(&walk->stack, &record->lua.threads[walk->thread]))
		return VMTOP_WALK_DEEP;
	walk->place = (struct vmtop_place){ walk->stack.thread->base };
	return VMTOP_WALK_FRAME;
}

/*
 * Gives the next frame, until it returns something other than VMTOP_WALK_FRAME.
 *
 * A frame has a PC but no function if its closure does not hold that PC. In a record with
 * registers the closure has been freed since, and the PC still names the code; in a polled
 * one the stack changed during the copy.
 */
static inline enum vmtop_walk_status vmtop_walk_next(struct vmtop_walk *walk,
						     struct vmtop_frame *frame)
{
	const struct vmtop_stack *stack = &walk->stack;

	while (walk->status == VMTOP_WALK_FRAME) {
		struct vmtop_place place = walk->place;
		bool known;

		if (place.base == stack->thread->bottom) {
			walk->status = vmtop_walk_to_resumer(walk);
			continue;
		}
		if (++walk->steps > VMTOP_STEPS_MAX ||
		    (place.base > stack->thread->bottom && place.base < stack->low + 32 &&
		     stack->low > stack->thread->bottom))
			return walk->status = VMTOP_WALK_DEEP;
		if (!vmtop_stack_holds(stack, place.base))
			return walk->status = VMTOP_WALK_TORN;

		known = vmtop_frame_at(stack, place.base, frame);
		if (!vmtop_follow_link(stack, place.base, frame->link, &walk->place))
			walk->status = VMTOP_WALK_TORN;

		/* A vararg function has two frames, and error handling leaves ones of no function. */
		if (LUA_LINK_TYPE(frame->link) == LUA_LINK_VARARG) {
			walk->place.pc = place.pc;
			walk->place.runs_lua = place.runs_lua;
			walk->place.live_base = place.live_base ?: place.base;
			continue;
		}
		if (frame->function == stack->thread->address)
			continue;

		frame->base = place.live_base ?: place.base;
		if (known && vmtop_frame_holds(stack, frame, place.pc)) {
			frame->pc = place.pc;
		} else if (place.runs_lua) {
			*frame = (struct vmtop_frame){ .base = frame->base, .link = frame->link };
			frame->pc = place.pc;
		} else if (!known) {
			return walk->status = VMTOP_WALK_TORN;
		}
		return VMTOP_WALK_FRAME;
	}
	return walk->status;
}

#endif
