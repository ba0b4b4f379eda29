/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the top frame. The VM keeps it in registers and stores it only when it must, and a stale
 * base gives a well-formed wrong stack. So a base counts only if a PC bears it out.
 */
#ifndef VMTOP_LUAJIT_TOP_H
#define VMTOP_LUAJIT_TOP_H

#include <vmtop/luajit/capture.h>
#include <vmtop/luajit/frame.h>

/* A Lua function has up to 250 slots; arguments may lie past them. */
#define LJ_CALLEE_REACH (300 * 8ULL)

static inline __u64 lj_c_stack_word(const struct lj_stack_copy *stack, __u64 address)
{
	const void *word = vmtop_copied(stack->record, address, 8);

	return word ? lj_load(word) : 0;
}

static inline __u64 lj_saved_pc(const struct lj_stack_copy *stack)
{
	return lj_ref(stack->layout,
		      lj_c_stack_word(stack, stack->thread->cframe + stack->layout->cframe_pc));
}

static inline bool lj_in_interpreter(const struct lj_stack_copy *stack, __u64 address)
{
	return address - stack->record->lua.vm.interpreter < stack->layout->interpreter_size;
}

/* Whether the interpreter would have this PC while this is its frame. */
static inline bool lj_pc_fits(const struct lj_stack_copy *stack, __u64 base, __u64 pc,
			      struct lj_place *top)
{
	struct lj_frame frame;

	if (!lj_frame_at(stack, base, &frame))
		return false;
	*top = (struct lj_place){ base, pc };
	if (frame.proto)
		return lj_frame_holds(stack, &frame, pc);
	return pc == frame.entry + 4 || pc == frame.link;
}

/* Takes the frame at @base as not yet or no longer there, and starts at its caller. */
static inline bool lj_top_is_caller(const struct lj_stack_copy *stack, __u64 base, __u64 link,
				    struct lj_place *top)
{
	struct lj_frame frame = { .base = base, .link = link };

	if (!LJ_LINK_IS_PC(link) && !lj_stack_holds(stack, base))
		return false;
	if (LJ_LINK_TYPE(link) == LJ_LINK_VARARG)
		return lj_follow_link(stack, base, link, top) &&
		       lj_frame_at(stack, top->base, &frame) && frame.proto;
	return lj_caller_fits(stack, &frame, top);
}

/* The frame that has @base stored in the lua_State or jit_base, where that is known to be current. */
static inline bool lj_top_is_stored(const struct lj_stack_copy *stack, __u64 base,
				    struct lj_place *top)
{
	*top = (struct lj_place){ base, stack->record->lua.jit_base ? 0 : lj_saved_pc(stack) };
	return lj_stack_holds(stack, base);
}

/* The interpreter's own code is running, maybe halfway through a call or a return. */
static inline bool lj_top_in_interpreter(const struct lj_stack_copy *stack, struct lj_place *top)
{
	const __u64 *registers = stack->record->registers.value;
	__u64 base = registers[LJ_REG_BASE], pc = registers[LJ_REG_PC];
	struct lj_place caller;
	struct lj_frame frame;
	bool is_frame = lj_frame_at(stack, base, &frame);
	bool is_linked = is_frame && lj_caller_fits(stack, &frame, &caller);

	if (is_linked && lj_pc_fits(stack, base, pc, top))
		return true;
	/* A call has not stored its link yet, or a result has taken the function's place. */
	if (lj_top_is_caller(stack, base, pc, top))
		return true;
	/* The caller's closure has been freed since; or the base register holds an argument. */
	if (lj_pc_fits(stack, base, pc, top) ||
	    lj_pc_fits(stack, registers[LJ_REG_SAVED_BASE], pc, top) ||
	    lj_pc_fits(stack, stack->thread->base, pc, top))
		return true;
	/* Builtins and protected returns use the PC register for other things. */
	if (is_linked || base == stack->thread->bottom) {
		*top = (struct lj_place){ base };
		return true;
	}
	if (lj_top_is_caller(stack, base, frame.link, top) ||
	    lj_top_is_caller(stack, base, lj_saved_pc(stack), top))
		return true;
	/* Entering the VM, and resuming a coroutine, store the base and then load it again. */
	base = stack->thread->base;
	*top = (struct lj_place){ base };
	return base == stack->thread->bottom || (lj_frame_at(stack, base, &frame) && !frame.proto &&
						 (frame.link == lj_saved_pc(stack) ||
						  !lj_stack_holds(stack, registers[LJ_REG_BASE])));
}

/* The @index-th place where a helper may have one of the interpreter's registers. */
static inline __u64 lj_saved_register(const struct lj_stack_copy *stack, enum vmtop_register which,
				      int index)
{
	if (!index)
		return stack->record->registers.value[which];
	return lj_c_stack_word(stack, stack->thread->cframe - 8 - 8ULL * index);
}

static inline bool lj_saved_pc_fits(const struct lj_stack_copy *stack, __u64 base,
				    struct lj_place *top)
{
	if (!lj_stack_holds(stack, base))
		return false;
	for (int i = 0; i < LJ_SAVED_WORDS; i++)
		if (lj_pc_fits(stack, base, lj_saved_register(stack, LJ_REG_PC, i), top))
			return true;
	return false;
}

/* The interpreter has called C code of the VM's own, or the maths library. */
static inline bool lj_top_in_helper(const struct lj_stack_copy *stack, struct lj_place *top)
{
	__u64 back = lj_c_stack_word(stack, stack->thread->cframe - 8);
	__u8 code[LJ_UNPARK_REACH];
	int tries = 0;

	if (!lj_in_interpreter(stack, back) ||
	    !vmtop_read(stack->reader, code, back, sizeof(code)) || !lj_unparks_base(code))
		return lj_top_is_stored(stack, stack->thread->base, top);
	for (int i = 0; i < LJ_SAVED_WORDS && tries < 4; i++) {
		__u64 base = lj_saved_register(stack, LJ_REG_SAVED_BASE, i);

		tries += lj_stack_holds(stack, base);
		if (lj_saved_pc_fits(stack, base, top))
			return true;
	}
	/* The bytes that looked like unparking belonged to the next routine. */
	return lj_saved_pc_fits(stack, stack->thread->base, top);
}

/* Whether the frame was called by an instruction that wants a result. */
static inline bool lj_result_wanted(const struct lj_stack_copy *stack, __u64 link)
{
	return LJ_LINK_IS_PC(link) &&
	       LJ_OPERAND_B(vmtop_read_number(stack->reader, link - 4, 4)) != 1;
}

/*
 * The base of the live frame that the one at @base has called, or 0.
 *
 * Dead frames lie above live ones, so the lowest that links back is the one, with an exception:
 * in f(g()), f waits in its slot over an old link while g runs. A result would have overwritten
 * g, so a higher frame whose result is wanted is alive.
 */
static inline __u64 lj_find_callee(const struct lj_stack_copy *stack, __u64 base)
{
	struct lj_frame caller, frame;
	__u64 callee = 0;

	lj_frame_at(stack, base, &caller);
	for (__u64 at = base + 8; at <= stack->high && at <= base + LJ_CALLEE_REACH; at += 8) {
		__u64 link = lj_link_at(stack, at);
		struct lj_place place;

		if (LJ_LINK_IS_PC(link) ? link <= caller.entry || (link - caller.entry) >> 24 :
					  LJ_LINK_DISTANCE(link) != at - base)
			continue;
		if ((callee && !lj_result_wanted(stack, link)) || !lj_frame_at(stack, at, &frame) ||
		    !lj_caller_fits(stack, &frame, &place) || place.base != base)
			continue;
		callee = at;
	}
	return callee;
}

/* Without registers: climbs from a frame known to be alive to the last that it leads to. */
static inline __u64 lj_climb(const struct lj_stack_copy *stack, __u64 base)
{
	for (__u64 callee; (callee = lj_find_callee(stack, base));)
		base = callee;
	return base;
}

static inline bool lj_top_without_registers(const struct lj_stack_copy *stack, struct lj_place *top)
{
	const struct vmtop_record *record = stack->record;
	__u64 base = record->lua.jit_base ?: stack->thread->base;
	struct lj_place caller;
	struct lj_frame frame;
	bool is_linked = lj_frame_at(stack, base, &frame) && lj_caller_fits(stack, &frame, &caller);

	if (record->state != VMTOP_INTERPRETED && !(record->flags & VMTOP_MOVED) && is_linked)
		return lj_top_is_stored(stack, base, top);
	if (lj_stack_holds(stack, stack->thread->bottom))
		base = stack->thread->bottom;
	else if (!is_linked)
		return false;
	*top = (struct lj_place){ lj_climb(stack, base) };
	return top->base != stack->thread->bottom || stack->thread->base == top->base;
}

static inline bool lj_find_top(const struct lj_stack_copy *stack, struct lj_place *top)
{
	const struct vmtop_record *record = stack->record;
	const __u64 *registers = record->registers.value;
	bool in_interpreter = lj_in_interpreter(stack, registers[VMTOP_IP]);
	__u64 depth = stack->thread->cframe - registers[VMTOP_SP];

#ifndef __KERNEL__
	if (record->flags & VMTOP_NO_REGISTERS)
		return lj_top_without_registers(stack, top);
#endif
	if (record->state == VMTOP_INTERPRETED && !record->lua.jit_base)
		return in_interpreter ? lj_top_in_interpreter(stack, top) :
					lj_top_in_helper(stack, top);
	/* Leaving a trace, the registers are the interpreter's again, and the PC is not advanced. */
	if (in_interpreter && depth <= LJ_TRACE_FRAME_GAP && record->state != VMTOP_C &&
	    lj_pc_fits(stack, registers[LJ_REG_BASE],
		       registers[LJ_REG_PC] + (record->state == VMTOP_INTERPRETED ? 0 : 4), top))
		return true;
	/* Returning to C, the state is stored before the base, which is in the PC register. */
	if (in_interpreter && !depth && record->state == VMTOP_C &&
	    lj_stack_holds(stack, registers[LJ_REG_PC]) &&
	    registers[LJ_REG_PC] < registers[LJ_REG_BASE])
		return lj_top_is_stored(stack, registers[LJ_REG_PC], top);
	return lj_top_is_stored(stack, record->lua.jit_base ?: stack->thread->base, top);
}

#endif
