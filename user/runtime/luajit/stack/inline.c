// SPDX-License-Identifier: GPL-2.0-only
/* The frames of a sample in compiled code, most of which are never on the Lua stack. */
#include "runtime/luajit/stack/builtin.h"
#include "runtime/luajit/stack/stack.h"
#include "runtime/luajit/trace/map.h"
#include "runtime/native.h"

#include <string.h>

/* Where a call from a trace with a frame of this size has put its return address. */
static uint64_t return_address(const struct lj_stack_copy *copy, uint64_t frame_size)
{
	return lj_c_stack_word(copy, copy->thread->cframe - LJ_TRACE_FRAME_GAP - 8 - frame_size);
}

/* The sampled address if it is in this trace, or else the address there that C code will return to. */
static uint64_t address_in(const struct lj_trace *trace, const struct lj_stack_copy *copy)
{
	uint64_t address = copy->record->registers.value[VMTOP_IP];

	if (address - trace->code >= trace->code_size)
		address = return_address(copy, trace->frame_size);
	return address - trace->code < trace->code_size ? address : 0;
}

/* Finds the trace that was running, and returns the sample's address in it; or 0. */
static uint64_t find_trace(const struct lj_stack *stack, const struct lj_stack_copy *copy,
			   struct lj_trace *trace)
{
	const struct vmtop_record *record = stack->record;
	const struct lj_vm *vm = stack->vm;
	uint64_t address = record->registers.value[VMTOP_IP];

	/* A trace sets vmstate only after its first few instructions, so the address decides. */
	if (lj_trace_around(stack->lua, vm->traces, address, record->trace, trace))
		return address;
	if (lj_trace_read(stack->lua, vm->traces, record->trace, trace) && address_in(trace, copy))
		return address_in(trace, copy);
	/* There may have been a flush since the sample, or the end of the process. */
	if (lj_trace_recall(vm->maps, record->trace, trace) && address_in(trace, copy))
		return address_in(trace, copy);
	/* The collector overwrites the trace's number; each trace has its own size of frame. */
	for (uint64_t size = 0; size < LJ_BELOW_CFRAME; size += 16) {
		address = return_address(copy, size);
		if (address >> 47 || address < VMTOP_PAGE_SIZE)
			continue;
		if (lj_trace_around(stack->lua, vm->traces, address, 0, trace) &&
		    trace->frame_size == size)
			return address;
	}
	return 0;
}

/* False if the frame's code is gone. */
static bool resolve(const struct lj_view *lua, const struct lj_inlined *inlined,
		    struct lj_named_frame *frame)
{
	*frame = (struct lj_named_frame){ .inlined = true, .is_called = true };
	if (!inlined->pc) {
		frame->builtin = inlined->is_xpcall ? "xpcall" : "pcall";
		return true;
	}
	frame->raw.pc = inlined->pc + 4;
	frame->proto = lj_proto_around(lua, inlined->pc);
	return frame->proto;
}

/* The builtin or foreign function that a call out of the trace stands for, as a function id; or 0. */
static uint8_t callee_id(const struct lj_stack *stack, const struct lj_trace_place *place)
{
	const struct lj_view *lua = stack->lua;

	if (!place->is_in_builtin)
		return 0;
	if (!place->is_foreign_call)
		return place->builtin > LJ_ID_C ? place->builtin : 0;
	/* With C frames, a foreign function is there under its own name. */
	return native_wanted(lua->process) ? 0 : lj_builtin_ffi_call(lua, stack->vm);
}

/*
 * Puts the place's frames where the stack has only the one that jit_base points to. That is the
 * outermost of them, unless a tail call has replaced it, or the trace is handing over to another
 * and has moved jit_base inwards already. False if it is none of them.
 */
static bool splice(struct lj_stack *stack, const struct lj_trace_place *place, uint8_t callee)
{
	struct lj_named_frame frames[LJ_INLINED_MAX + 1], *entered = &stack->frames[0];
	unsigned int count = 0;

	if (callee)
		frames[count++] = (struct lj_named_frame){ .raw.id = callee,
							   .foreign = place->foreign,
							   .inlined = true,
							   .is_called = true };
	for (unsigned int i = 0; i < place->count; i++)
		if (!resolve(stack->lua, &place->frames[i], &frames[count++]))
			return false;
	if (!place->count)
		return true;
	if (place->replaces_frame && frames[count - 1].proto != entered->proto) {
		frames[count - 1].is_called = entered->is_called;
	} else {
		while (count && (!entered->proto || frames[count - 1].proto != entered->proto))
			count--;
		if (!count)
			return false;
		entered->raw.pc = frames[count - 1].raw.pc;
		frames[count - 1] = *entered;
	}
	memcpy(stack->frames, frames, count * sizeof(*frames));
	stack->count = count;
	return true;
}

/* With no address, all that is known is the trace. Its time must not pass for one function's own. */
static void mark_whole_trace(struct lj_stack *stack)
{
	const struct lj_proto *proto = stack->frames[0].proto;
	struct lj_trace trace;

	stack->is_whole_trace =
		proto &&
		(!lj_trace_read(stack->lua, stack->vm->traces, stack->record->trace, &trace) ||
		 lj_trace_has_inlined(stack->lua, stack->vm->maps, &trace, proto));
}

void lj_stack_inline(struct lj_stack *stack, const struct lj_stack_copy *copy,
		     struct labels *labels)
{
	const struct vmtop_record *record = stack->record;
	uint64_t ip = record->registers.value[VMTOP_IP], address;
	struct lj_trace_place place;
	struct lj_trace trace;
	bool calls_out;

	if (stack->vm && !ip && record->state == VMTOP_COMPILED)
		return mark_whole_trace(stack);
	/* With a PC, the frame came from the interpreter's registers: the trace has been left. */
	if (!stack->vm || !ip || !record->lua.jit_base || stack->frames[0].raw.pc)
		return;
	address = find_trace(stack, copy, &trace);
	/* On the way from a trace into a stitched builtin, the stack has all the frames already. */
	if (address || (labels->state == VMTOP_COMPILED && stack->frames[0].proto))
		labels->flags |= LABEL_APPROXIMATE;
	if (!address)
		return;
	calls_out = address != ip;
	if (!calls_out)
		labels->state = VMTOP_COMPILED;
	if (labels->state == VMTOP_COMPILED) {
		labels->trace = trace.number;
		labels->detail = calls_out ? VMTOP_HELPER : VMTOP_NO_DETAIL;
	}
	if (!lj_trace_place_before(stack->lua, stack->vm->maps, &trace, address, record->time_ns,
				   &place))
		return;
	if (labels->detail == VMTOP_HELPER && place.is_foreign_call)
		labels->detail = VMTOP_FFI;
	if (!splice(stack, &place, calls_out ? callee_id(stack, &place) : 0))
		return luajit_note_churn(stack->lua);
	if (place.certainty != ORIGIN_APPROXIMATE)
		labels->flags &= ~LABEL_APPROXIMATE;
	if (place.certainty == ORIGIN_BY_ORDER)
		labels->flags |= LABEL_BY_ORDER;
}
