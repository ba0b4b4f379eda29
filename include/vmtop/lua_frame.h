/* SPDX-License-Identifier: GPL-2.0-only */
/* Single frames of a copied Lua stack, and the links between them. */
#ifndef VMTOP_LUA_FRAME_H
#define VMTOP_LUA_FRAME_H

#include <vmtop/lua_object.h>
#include <vmtop/probe.h>

struct vmtop_stack {
	void *reader;
	const struct vmtop_layout *layout;
	const struct vmtop_record *record;
	const struct vmtop_lua_thread *thread;
	const __u8 *copy;
	__u64 low, high;
};

/* A frame that is yet to be looked at. */
struct vmtop_place {
	__u64 base;
	__u64 pc;	 /* just past its current instruction, or 0 */
	__u64 live_base; /* a vararg function's upper base, which its locals are relative to */
	bool runs_lua;	 /* the PC is certain to be this frame's */
};

struct vmtop_frame {
	__u64 base, link;
	__u64 function; /* the closure */
	__u64 entry;	/* its first instruction */
	__u64 proto;	/* of a Lua function, else 0 */
	__u64 address;	/* of a C function */
	__u64 pc;	/* as in a place, and checked */
	__u32 id;
};

/* Eight bytes of any alignment. */
static inline __u64 vmtop_load(const void *from)
{
	__u64 word;

	__builtin_memcpy(&word, from, sizeof(word));
	return word;
}

static inline bool vmtop_stack_open_part(struct vmtop_stack *stack,
					 const struct vmtop_lua_thread *thread, __u64 low,
					 __u64 high)
{
	stack->thread = thread;
	stack->low = low;
	stack->high = high;
	stack->copy = high > low ? vmtop_copied(stack->record, low, high - low) : NULL;
	return stack->copy;
}

static inline bool vmtop_stack_open(struct vmtop_stack *stack,
				    const struct vmtop_lua_thread *thread)
{
	return vmtop_stack_open_part(stack, thread, thread->low, thread->high);
}

/* Whether a frame with this base would be within the copy. */
static inline bool vmtop_stack_holds(const struct vmtop_stack *stack, __u64 base)
{
	return base % 8 == 0 && base >= stack->thread->bottom && base <= stack->high &&
	       base >= stack->low + LUA_FRAME_HEADER(stack->layout);
}

/* A slot outside the copy reads as 0. */
static inline __u64 vmtop_slot(const struct vmtop_stack *stack, __u64 address)
{
	if (address < stack->low || address >= stack->high || stack->high - address < 8)
		return 0;
	return vmtop_load(stack->copy + (address - stack->low));
}

static inline __u64 vmtop_link_at(const struct vmtop_stack *stack, __u64 base)
{
	return lua_slot_link(stack->layout, vmtop_slot(stack, base - 8));
}

/* Fills in what a closure says of itself, if it is one. */
static inline bool vmtop_read_function(void *reader, const struct vmtop_layout *layout,
				       struct vmtop_frame *frame)
{
	__u8 object[48];

	if (!frame->function || frame->function % 8 ||
	    !vmtop_read(reader, object, frame->function, LUA_FUNCTION_SIZE(layout)) ||
	    object[LUA_OBJECT_TYPE(layout)] != LUA_FUNCTION)
		return false;
	frame->id = object[LUA_FUNCTION_ID(layout)];
	frame->entry = lua_ref(layout, vmtop_load(object + LUA_FUNCTION_PC(layout)));
	if (frame->id == LUA_ID_LUA)
		frame->proto = frame->entry - LUA_PROTO_SIZE(layout);
	else
		frame->address = vmtop_load(object + LUA_FUNCTION_ADDRESS(layout));
	return true;
}

/* Whether there is a function at this base. The link is filled in either way. */
static inline bool vmtop_frame_at(const struct vmtop_stack *stack, __u64 base,
				  struct vmtop_frame *frame)
{
	const struct vmtop_layout *layout = stack->layout;
	__u64 slot = vmtop_slot(stack, base - LUA_FRAME_HEADER(layout));

	*frame = (struct vmtop_frame){ .base = base, .link = vmtop_link_at(stack, base) };
	frame->function = lua_value_object(layout, slot);
	if (!vmtop_stack_holds(stack, base) ||
	    (layout->gc64 && lua_value_type(layout, slot) != LUA_FUNCTION))
		return false;
	return vmtop_read_function(stack->reader, layout, frame);
}

/* Whether this is a PC of the frame's own bytecode. */
static inline bool vmtop_frame_holds(const struct vmtop_stack *stack,
				     const struct vmtop_frame *frame, __u64 pc)
{
	__u64 at = frame->proto + LUA_PROTO_INSTRUCTIONS(stack->layout);

	return frame->proto && pc >= frame->entry && pc % 4 == 0 &&
	       (pc - frame->entry) / 4 <= vmtop_read_number(stack->reader, at, 4);
}

/* The caller of the frame at @base, were this its link. */
static inline bool vmtop_follow_link(const struct vmtop_stack *stack, __u64 base, __u64 link,
				     struct vmtop_place *caller)
{
	const struct vmtop_layout *layout = stack->layout;
	__u64 distance = LUA_LINK_DISTANCE(link);

	*caller = (struct vmtop_place){};
	if (LUA_LINK_IS_PC(link)) {
		__u32 call = link > 4 ? vmtop_read_number(stack->reader, link - 4, 4) : 0;

		if (!LUA_IS_CALL(call))
			return false;
		distance = lua_call_distance(layout, call);
		caller->pc = link;
		caller->runs_lua = true;
	} else if (LUA_LINK_TYPE(link) == LUA_LINK_CONTINUATION) {
		caller->pc = vmtop_link_at(stack, base - LUA_FRAME_HEADER(layout));
	}
	caller->base = base - distance;
	return distance && base >= stack->thread->bottom &&
	       distance <= base - stack->thread->bottom;
}

/* Whether the frame's link leads to a frame that could have made it. */
static inline bool vmtop_caller_fits(const struct vmtop_stack *stack,
				     const struct vmtop_frame *frame, struct vmtop_place *place)
{
	struct vmtop_frame caller;

	if (!vmtop_follow_link(stack, frame->base, frame->link, place))
		return false;
	if (place->base == stack->thread->bottom)
		return (frame->link & 3) == LUA_LINK_C ||
		       LUA_LINK_TYPE(frame->link) == LUA_LINK_CONTINUATION;
	if (!vmtop_frame_at(stack, place->base, &caller))
		return caller.function == stack->thread->address;
	if (LUA_LINK_IS_PC(frame->link))
		return vmtop_frame_holds(stack, &caller, place->pc);
	switch (LUA_LINK_TYPE(frame->link)) {
	case LUA_LINK_VARARG:
		return caller.function == frame->function;
	case LUA_LINK_CONTINUATION:
		return !caller.proto || vmtop_frame_holds(stack, &caller, place->pc);
	case LUA_LINK_PCALL:
	case LUA_LINK_PCALL_IN_HOOK:
		return caller.id > LUA_ID_C &&
		       frame->base - place->base <= LUA_FRAME_HEADER(stack->layout) + 8U;
	default:
		return true;
	}
}

#endif
