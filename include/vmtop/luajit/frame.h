/* SPDX-License-Identifier: GPL-2.0-only */
/* Single frames of a copied Lua stack, and the links between them. */
#ifndef VMTOP_LUAJIT_FRAME_H
#define VMTOP_LUAJIT_FRAME_H

#include <vmtop/luajit/object.h>
#include <vmtop/probe.h>

struct lj_stack_copy {
	void *reader;
	const struct lj_layout *layout;
	const struct vmtop_record *record;
	const struct lj_thread *thread;
	const __u8 *copy;
	__u64 low, high;
};

/* A frame that is yet to be looked at. */
struct lj_place {
	__u64 base;
	__u64 pc;	 /* just past its current instruction, or 0 */
	__u64 live_base; /* a vararg function's upper base, which its locals are relative to */
	bool runs_lua;	 /* the PC is certain to be this frame's */
};

struct lj_frame {
	__u64 base, link;
	__u64 function; /* the closure */
	__u64 entry;	/* its first instruction */
	__u64 proto;	/* of a Lua function, else 0 */
	__u64 address;	/* of a C function */
	__u64 pc;	/* as in a place, and checked */
	__u32 id;
};

/* Eight bytes of any alignment. */
static inline __u64 lj_load(const void *from)
{
	__u64 word;

	__builtin_memcpy(&word, from, sizeof(word));
	return word;
}

static inline bool lj_stack_open_part(struct lj_stack_copy *stack, const struct lj_thread *thread,
				      __u64 low, __u64 high)
{
	stack->thread = thread;
	stack->low = low;
	stack->high = high;
	stack->copy = high > low ? vmtop_copied(stack->record, low, high - low) : NULL;
	return stack->copy;
}

static inline bool lj_stack_open(struct lj_stack_copy *stack, const struct lj_thread *thread)
{
	return lj_stack_open_part(stack, thread, thread->low, thread->high);
}

/* Whether a frame with this base would be within the copy. */
static inline bool lj_stack_holds(const struct lj_stack_copy *stack, __u64 base)
{
	return base % 8 == 0 && base >= stack->thread->bottom && base <= stack->high &&
	       base >= stack->low + LJ_FRAME_HEADER(stack->layout);
}

/* A slot outside the copy reads as 0. */
static inline __u64 lj_slot(const struct lj_stack_copy *stack, __u64 address)
{
	if (address < stack->low || address >= stack->high || stack->high - address < 8)
		return 0;
	return lj_load(stack->copy + (address - stack->low));
}

static inline __u64 lj_link_at(const struct lj_stack_copy *stack, __u64 base)
{
	return lj_slot_link(stack->layout, lj_slot(stack, base - 8));
}

/* Fills in what a closure says of itself, if it is one. */
static inline bool lj_read_function(void *reader, const struct lj_layout *layout,
				    struct lj_frame *frame)
{
	__u8 object[48];

	if (!frame->function || frame->function % 8 ||
	    !vmtop_read(reader, object, frame->function, LJ_FUNCTION_SIZE(layout)) ||
	    object[LJ_OBJECT_TYPE(layout)] != LJ_FUNCTION)
		return false;
	frame->id = object[LJ_FUNCTION_ID(layout)];
	frame->entry = lj_ref(layout, lj_load(object + LJ_FUNCTION_PC(layout)));
	if (frame->id == LJ_ID_LUA)
		frame->proto = frame->entry - LJ_PROTO_SIZE(layout);
	else
		frame->address = lj_load(object + LJ_FUNCTION_ADDRESS(layout));
	return true;
}

/* Whether there is a function at this base. The link is filled in either way. */
static inline bool lj_frame_at(const struct lj_stack_copy *stack, __u64 base,
			       struct lj_frame *frame)
{
	const struct lj_layout *layout = stack->layout;
	__u64 slot = lj_slot(stack, base - LJ_FRAME_HEADER(layout));

	*frame = (struct lj_frame){ .base = base, .link = lj_link_at(stack, base) };
	frame->function = lj_value_object(layout, slot);
	if (!lj_stack_holds(stack, base) ||
	    (layout->gc64 && lj_value_type(layout, slot) != LJ_FUNCTION))
		return false;
	return lj_read_function(stack->reader, layout, frame);
}

/* Whether this is a PC of the frame's own bytecode. */
static inline bool lj_frame_holds(const struct lj_stack_copy *stack, const struct lj_frame *frame,
				  __u64 pc)
{
	__u64 at = frame->proto + LJ_PROTO_INSTRUCTIONS(stack->layout);

	return frame->proto && pc >= frame->entry && pc % 4 == 0 &&
	       (pc - frame->entry) / 4 <= vmtop_read_number(stack->reader, at, 4);
}

/* The caller of the frame at @base, were this its link. */
static inline bool lj_follow_link(const struct lj_stack_copy *stack, __u64 base, __u64 link,
				  struct lj_place *caller)
{
	const struct lj_layout *layout = stack->layout;
	__u64 distance = LJ_LINK_DISTANCE(link);

	*caller = (struct lj_place){};
	if (LJ_LINK_IS_PC(link)) {
		__u32 call = link > 4 ? vmtop_read_number(stack->reader, link - 4, 4) : 0;

		if (!LJ_IS_CALL(call))
			return false;
		distance = lj_call_distance(layout, call);
		caller->pc = link;
		caller->runs_lua = true;
	} else if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION) {
		caller->pc = lj_link_at(stack, base - LJ_FRAME_HEADER(layout));
	}
	caller->base = base - distance;
	return distance && base >= stack->thread->bottom &&
	       distance <= base - stack->thread->bottom;
}

/* Whether the frame's link leads to a frame that could have made it. */
static inline bool lj_caller_fits(const struct lj_stack_copy *stack, const struct lj_frame *frame,
				  struct lj_place *place)
{
	struct lj_frame caller;

	if (!lj_follow_link(stack, frame->base, frame->link, place))
		return false;
	if (place->base == stack->thread->bottom)
		return (frame->link & 3) == LJ_LINK_C ||
		       LJ_LINK_TYPE(frame->link) == LJ_LINK_CONTINUATION;
	if (!lj_frame_at(stack, place->base, &caller))
		return caller.function == stack->thread->address;
	if (LJ_LINK_IS_PC(frame->link))
		return lj_frame_holds(stack, &caller, place->pc);
	switch (LJ_LINK_TYPE(frame->link)) {
	case LJ_LINK_VARARG:
		return caller.function == frame->function;
	case LJ_LINK_CONTINUATION:
		return !caller.proto || lj_frame_holds(stack, &caller, place->pc);
	case LJ_LINK_PCALL:
	case LJ_LINK_PCALL_IN_HOOK:
		return caller.id > LJ_ID_C &&
		       frame->base - place->base <= LJ_FRAME_HEADER(stack->layout) + 8U;
	default:
		return true;
	}
}

#endif
