/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The walk: from a captured record to its Lua frames, innermost first.
 *
 * It starts at the top frame (top.h) and follows the links (frame.h) down, as lj_debug_frame() in
 * lj_debug.c does. A thread's stack is complete only if the walk lands exactly on the dummy frame
 * at its bottom. The walk then goes on in the thread that resumed this one. A resumer is inside a
 * call to C or to coroutine.resume, both of which store lua_State.base, so its top needs no search.
 *
 * Stacks are read from the record alone. Functions and bytecode, which outlast a sample, are read
 * through vmtop_read(), so the walk may run at once in the module or later in user space.
 */
#ifndef VMTOP_LUAJIT_WALK_H
#define VMTOP_LUAJIT_WALK_H

#include <vmtop/luajit/frame.h>
#include <vmtop/luajit/top.h>

/* Bounds the walk. Vararg and dummy frames take a step and give no frame. */
#define LJ_STEPS_MAX 1024

enum lj_walk_status {
	LJ_WALK_FRAME,	    /* a frame was found, and the walk goes on */
	LJ_WALK_DONE,	    /* the stack is complete */
	LJ_WALK_DEEP,	    /* the rest was not copied */
	LJ_WALK_NO_TOP,	    /* the top frame was not found */
	LJ_WALK_TORN,	    /* a link or a function makes no sense */
	LJ_WALK_NO_RESUMER, /* the last thread is complete, but its resumer could not be read */
};

struct lj_walk {
	struct lj_stack_copy stack;
	struct lj_place place;
	__u32 thread, steps;
	enum lj_walk_status status;
};

static inline void lj_walk_begin(struct lj_walk *walk, void *reader, const struct lj_layout *layout,
				 const struct vmtop_record *record)
{
	*walk = (struct lj_walk){ .stack = { reader, layout, record } };
	if (!record->lua.thread_count)
		walk->status = LJ_WALK_DONE;
	else if (!lj_stack_open(&walk->stack, &record->lua.threads[0]) ||
		 record->flags & VMTOP_SWITCHED)
		walk->status = LJ_WALK_TORN;
	else if (!lj_find_top(&walk->stack, &walk->place))
		walk->status = LJ_WALK_NO_TOP;
}

static inline enum lj_walk_status lj_walk_to_resumer(struct lj_walk *walk)
{
	const struct vmtop_record *record = walk->stack.record;

	if (++walk->thread >= record->lua.thread_count || walk->thread >= LJ_THREADS_MAX) {
		if (record->flags & VMTOP_MORE_THREADS)
			return LJ_WALK_DEEP;
		return record->lua.lacks_resumer ? LJ_WALK_NO_RESUMER : LJ_WALK_DONE;
	}
	if (!lj_stack_open(&walk->stack, &record->lua.threads[walk->thread]))
		return LJ_WALK_DEEP;
	walk->place = (struct lj_place){ walk->stack.thread->base };
	return LJ_WALK_FRAME;
}

/*
 * Gives the next frame, until it returns something other than LJ_WALK_FRAME.
 *
 * A frame has a PC but no function if its closure does not hold that PC. In a record with
 * registers the closure has been freed since, and the PC still names the code; in a polled
 * one the stack changed during the copy.
 */
static inline enum lj_walk_status lj_walk_next(struct lj_walk *walk, struct lj_frame *frame)
{
	const struct lj_stack_copy *stack = &walk->stack;

	while (walk->status == LJ_WALK_FRAME) {
		struct lj_place place = walk->place;
		bool known;

		if (place.base == stack->thread->bottom) {
			walk->status = lj_walk_to_resumer(walk);
			continue;
		}
		if (++walk->steps > LJ_STEPS_MAX)
			return walk->status = LJ_WALK_DEEP;
		/* The copy is cut short, and may lack the up to four slots below this base. */
		if (stack->low > stack->thread->bottom && place.base > stack->thread->bottom &&
		    place.base < stack->low + 32)
			return walk->status = LJ_WALK_DEEP;
		if (!lj_stack_holds(stack, place.base))
			return walk->status = LJ_WALK_TORN;

		known = lj_frame_at(stack, place.base, frame);
		if (!lj_follow_link(stack, place.base, frame->link, &walk->place))
			walk->status = LJ_WALK_TORN;

		/* A vararg function has two frames: pass the PC on to the lower one. */
		if (LJ_LINK_TYPE(frame->link) == LJ_LINK_VARARG) {
			walk->place.pc = place.pc;
			walk->place.runs_lua = place.runs_lua;
			walk->place.live_base = place.live_base ?: place.base;
			continue;
		}
		/* Skip a dummy frame. */
		if (frame->function == stack->thread->address)
			continue;

		frame->base = place.live_base ?: place.base;
		if (known && lj_frame_holds(stack, frame, place.pc)) {
			frame->pc = place.pc;
		} else if (place.runs_lua) {
			*frame = (struct lj_frame){ .base = frame->base, .link = frame->link };
			frame->pc = place.pc;
		} else if (!known) {
			return walk->status = LJ_WALK_TORN;
		}
		return LJ_WALK_FRAME;
	}
	return walk->status;
}

#endif
