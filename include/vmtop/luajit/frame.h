/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads single frames of a copied Lua stack, and checks the links between them.
 *
 * A Lua stack is an array of 8-byte slots that grows upwards. A frame is known by its base, the
 * address of its first argument. Below the base lie the function and a link to the caller, which
 * LuaJIT calls ftsz (lj_frame.h):
 *
 *                base-32   base-24     base-16     base-8          base
 *   GC64       [ (cont)  | (PC)      | function  | link          ] [ arguments, locals...
 *   other                            [ (cont, PC)| function, link] [ arguments, locals...
 *
 * The low bits of the link give its type (enum lj_link):
 *
 *   PC            A Lua function made the call, and continues at this PC. Operand A of the
 *                 instruction before the PC is the callee's slot, which gives the caller's base.
 *   C, pcall      The rest of the link is the distance in bytes down to the caller's base.
 *   continuation  The same, for a metamethod. The interrupted function's PC is in the slot
 *                 marked (PC), which only these frames have.
 *   vararg        The same. BC_IFUNCV builds a second frame for the same function above its
 *                 arguments, and this link leads to the first.
 *
 * Every stack starts with a dummy frame whose "function" is the lua_State itself (stack_init() in
 * lj_state.c). lj_err.c and lj_meta.c push such frames too.
 */
#ifndef VMTOP_LUAJIT_FRAME_H
#define VMTOP_LUAJIT_FRAME_H

#include <vmtop/luajit/object.h>
#include <vmtop/probe.h>

/* The part [low, high) of one thread's Lua stack, as copied into a record. */
struct lj_stack_copy {
	void *reader;
	const struct lj_layout *layout;
	const struct vmtop_record *record;
	const struct lj_thread *thread;
	const __u8 *copy;
	__u64 low, high;
};

/* Where a frame is, and what its callee or the registers say about it. */
struct lj_place {
	__u64 base;
	__u64 pc;	 /* just past its current instruction, or 0 */
	__u64 live_base; /* a vararg function's upper base, which its locals are relative to */
	bool runs_lua;	 /* the PC came from a link, so the frame is certainly a Lua function's */
};

struct lj_frame {
	__u64 base, link;
	__u64 function; /* the GCfunc */
	__u64 entry;	/* GCfunc.pc: the first instruction */
	__u64 proto;	/* the GCproto of a Lua function, else 0 */
	__u64 address;	/* GCfuncC.f of any other function */
	__u64 pc;	/* just past the current instruction, or 0 if unknown */
	__u32 id;	/* GCfunc.ffid */
};

/* Returns false if the record has no copy of that part of the stack. */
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

/* Fills in a frame from its closure. Returns false if frame->function is not a GCfunc. */
static inline bool lj_read_function(void *reader, const struct lj_layout *layout,
				    struct lj_frame *frame)
{
	__u8 object[48]; /* the larger LJ_FUNCTION_SIZE() */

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

/*
 * Reads the frame at @base, and returns whether it has a function. The link is filled in either
 * way. Only with GC64 does the function's slot have a type tag to check.
 */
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

/* Whether @pc is in the frame's GCproto.sizebc instructions of 4 bytes, or just past them. */
static inline bool lj_frame_holds(const struct lj_stack_copy *stack, const struct lj_frame *frame,
				  __u64 pc)
{
	__u64 at = frame->proto + LJ_PROTO_INSTRUCTIONS(stack->layout);

	return frame->proto && pc >= frame->entry && pc % 4 == 0 &&
	       (pc - frame->entry) / 4 <= vmtop_read_number(stack->reader, at, 4);
}

/*
 * Finds the caller of the frame at @base, supposing that its link is @link: frame_prev() in
 * lj_frame.h. Returns false if the link is malformed or leads out of the stack.
 */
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
	/*
	 * Only C code calls from the dummy frame: FRAME_C, FRAME_CP, or an FFI callback's
	 * FRAME_CONT.
	 */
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
		/* pcall puts its callee one frame header up, and xpcall one slot more. */
		return caller.id > LJ_ID_C &&
		       frame->base - place->base <= LJ_FRAME_HEADER(stack->layout) + 8U;
	default:
		return true;
	}
}

/* Whether there is a function at @base whose link leads to a fitting caller. */
static inline bool lj_linked_frame_at(const struct lj_stack_copy *stack, __u64 base,
				      struct lj_frame *frame, struct lj_place *caller)
{
	return lj_frame_at(stack, base, frame) && lj_caller_fits(stack, frame, caller);
}

/* A word of the C stack, or 0 if the capture did not copy it. */
static inline __u64 lj_c_stack_word(const struct lj_stack_copy *stack, __u64 address)
{
	const void *word = vmtop_copied(stack->record, address, 8);

	return word ? lj_load(word) : 0;
}

/* SAVE_PC in the thread's C frame: cframe_pc() in lj_frame.h. */
static inline __u64 lj_saved_pc(const struct lj_stack_copy *stack)
{
	return lj_ref(stack->layout,
		      lj_c_stack_word(stack, stack->thread->cframe + stack->layout->cframe_pc));
}

static inline bool lj_in_interpreter(const struct lj_stack_copy *stack, __u64 address)
{
	return address - stack->record->lua.vm.interpreter < stack->layout->interpreter_size;
}

/* Whether the interpreter could have @pc while the frame at @base runs. If so, that is the @top. */
static inline bool lj_pc_fits(const struct lj_stack_copy *stack, __u64 base, __u64 pc,
			      struct lj_place *top)
{
	struct lj_frame frame;

	if (!lj_frame_at(stack, base, &frame))
		return false;
	*top = (struct lj_place){ base, pc };
	if (frame.proto)
		return lj_frame_holds(stack, &frame, pc);
	/*
	 * Any other function has one instruction, which ins_callt points at and then steps past.
	 * A builtin then loads its link into the PC register, ready to return.
	 */
	return pc == frame.entry || pc == frame.entry + 4 || pc == frame.link;
}

/*
 * Supposes that the frame at @base is half built or half gone, and that its link is @link. If a
 * fitting caller is there, that is the @top.
 */
static inline bool lj_top_is_caller(const struct lj_stack_copy *stack, __u64 base, __u64 link,
				    struct lj_place *top)
{
	struct lj_frame frame = { .base = base, .link = link };

	if (!LJ_LINK_IS_PC(link) && !lj_stack_holds(stack, base))
		return false;
	if (LJ_LINK_TYPE(link) == LJ_LINK_VARARG)
		return lj_follow_link(stack, base, link, top) &&
		       lj_frame_at(stack, top->base, &frame) && frame.proto;
	/*
	 * vmeta_binop makes a metamethod's link before BASE has moved to that frame, and such a link
	 * would fit any builtin that lies at its distance. Until it is stored, it needs a Lua caller.
	 */
	if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION && link != lj_link_at(stack, base))
		return lj_follow_link(stack, base, link, top) &&
		       lj_frame_at(stack, top->base, &frame) &&
		       lj_frame_holds(stack, &frame, top->pc);
	return lj_caller_fits(stack, &frame, top);
}

/*
 * Makes a base that the VM has stored the @top. The caller knows that it is current. A trace does
 * not update SAVE_PC, so under a trace the PC is left unknown.
 */
static inline bool lj_top_is_stored(const struct lj_stack_copy *stack, __u64 base,
				    struct lj_place *top)
{
	*top = (struct lj_place){ base, stack->record->lua.jit_base ? 0 : lj_saved_pc(stack) };
	return lj_stack_holds(stack, base);
}

#endif
