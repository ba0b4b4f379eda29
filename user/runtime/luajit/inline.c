// SPDX-License-Identifier: GPL-2.0-only
/* The frames that exist only in a trace's snapshots. */
#include "runtime/luajit/stack.h"
#include "runtime/luajit/trace.h"

#include <string.h>

/* A foreign call ends its snapshot's stretch of code, bar the boxing of its result. */
#define CODE_AFTER_FFI_CALL 48

#define OP_TESTS 12 /* the first opcodes compare, and the next instruction has their jump */
#define OP_FORI 77
#define OP_JFORL 81
#define JUMP_BIAS 0x8000
#define BRANCH_REACH 1024

/* The address to which C code will return, in the trace that called it. */
static bool find_caller(const struct lua_stack *stack, const struct vmtop_stack *copy,
			struct lua_trace *trace, uint64_t *address)
{
	const struct vmtop_record *record = stack->record;
	uint64_t top = copy->thread->cframe - VMTOP_TRACE_FRAME_GAP - 8;
	struct lua_traces *traces = stack->vm->traces;

	if (lua_trace_read(traces, record->trace, trace)) {
		*address = vmtop_c_stack_word(copy, top - trace->frame_size) - 1;
		if (*address - trace->code < trace->code_size)
			return true;
	}
	/* The collector overwrites the trace's number; each trace has its own size of frame. */
	for (uint64_t size = 0; size < VMTOP_BELOW_CFRAME; size += 16) {
		*address = vmtop_c_stack_word(copy, top - size) - 1;
		if (*address >> 47 || *address < VMTOP_PAGE_SIZE)
			continue;
		if (lua_trace_around(traces, *address, 0, trace) && trace->frame_size == size)
			return true;
	}
	return false;
}

/* Whether code at this address is of a kind that the VM calls for its own needs. */
static bool is_helper_code(const struct lua_stack *stack, uint64_t address)
{
	const GArray *maps = stack->lua->process->maps;
	const struct mapping *mapping = maps_find(maps, address);

	return mapping && (mapping == maps_find(maps, stack->vm->probe.interpreter) ||
			   strstr(mapping->path, "/libm."));
}

/* The frame that has a PC or link of a snapshot. False if its code is gone. */
static bool resolve(struct lua_stack *stack, uint64_t link, struct lua_frame *frame)
{
	struct luajit *lua = stack->lua;

	*frame = (struct lua_frame){ .inlined = true };
	if (!LUA_LINK_IS_PC(link)) {
		/* Between the two, only xpcall keeps an argument: its handler. */
		frame->builtin = LUA_LINK_DISTANCE(link) > LUA_FRAME_HEADER(lua->layout) ?
					 "xpcall" :
					 "pcall";
		return true;
	}
	frame->raw.pc = link;
	frame->proto = lua_proto_around(lua->protos, link - 4);
	return frame->proto;
}

static bool jumps_to(const struct lua_proto *proto, uint32_t test, uint32_t target)
{
	return test && test + 1 < proto->is.instructions &&
	       LUA_OPCODE(lua_proto_instruction(proto, test)) < OP_TESTS &&
	       (test + 2 == target ||
		test + 2 + LUA_OPERAND_D(lua_proto_instruction(proto, test + 1)) - JUMP_BIAS ==
			target);
}

/* Moves a frame from the way that a branch does not take, and which may never run, to the branch. */
static void return_to_branch(struct lua_frame *frame)
{
	const struct lua_proto *proto = frame->proto;
	uint32_t target = lua_proto_position(proto, frame->raw.pc - 4);
	uint32_t before = LUA_OPCODE(lua_proto_instruction(proto, target - 1));

	if (before >= OP_FORI && before <= OP_JFORL) {
		frame->raw.pc -= 4;
		return;
	}
	for (uint32_t distance = 1; distance < BRANCH_REACH; distance++) {
		if (distance < target && jumps_to(proto, target - distance, target)) {
			frame->raw.pc -= 4ULL * distance;
			return;
		}
		if (jumps_to(proto, target + distance, target)) {
			frame->raw.pc += 4ULL * distance;
			return;
		}
	}
}

static void replace_top(struct lua_stack *stack, const struct lua_trace_place *place)
{
	struct lua_frame frames[LUA_INLINED_MAX + 1], *entered = &stack->frames[0], *outermost;
	unsigned int count = 0;

	/* A builtin's one instruction lies with the VM's own state, and says little. */
	if (place->pc - stack->vm->probe.global >= stack->lua->build.size &&
	    !resolve(stack, place->pc + 4, &frames[count++]))
		return luajit_note_churn(stack->lua);
	if (count && place->is_branch && frames[0].proto)
		return_to_branch(&frames[0]);
	for (unsigned int i = 0; i < place->link_count; i++) {
		if (!resolve(stack, place->links[i], &frames[count]))
			return luajit_note_churn(stack->lua);
		if (count)
			frames[count - 1].is_called = true;
		count++;
	}
	if (!count)
		return;

	outermost = &frames[count - 1];
	if (outermost->proto == entered->proto && entered->proto) {
		entered->raw.pc = outermost->raw.pc;
		*outermost = *entered;
	} else if (place->replaces_frame) {
		outermost->is_called = entered->is_called;
	} else {
		/* The trace is handing over, and jit_base is at its innermost frame already. */
		if (frames[0].proto == entered->proto)
			entered->raw.pc = frames[0].raw.pc;
		return;
	}
	memcpy(stack->frames, frames, count * sizeof(*frames));
	stack->count = count;
}

void lua_stack_inline(struct lua_stack *stack, const struct vmtop_stack *copy,
		      struct labels *labels)
{
	const struct vmtop_record *record = stack->record;
	uint64_t ip = record->registers.value[VMTOP_IP], address = ip;
	bool is_compiled = record->state == VMTOP_COMPILED, calls_out = false;
	struct lua_trace_place place;
	struct lua_trace trace;

	/* With a PC, the frame came from the interpreter's registers: the trace has been left. */
	if (!stack->vm || !ip || !record->lua.jit_base || stack->frames[0].raw.pc)
		return;
	/* vmstate lags a jump between traces, so the address decides. */
	if (!is_compiled || !lua_trace_around(stack->vm->traces, ip, record->trace, &trace)) {
		calls_out = true;
		if (!find_caller(stack, copy, &trace, &address))
			return;
	}
	if (!lua_trace_place(stack->vm->traces, &trace, address, &place))
		return;

	labels->trace = is_compiled ? trace.number : 0;
	if (place.is_start)
		labels->flags |= LABEL_APPROXIMATE;
	if (calls_out && is_compiled)
		labels->detail = place.calls_ffi && (place.code_left <= CODE_AFTER_FFI_CALL ||
						     !is_helper_code(stack, ip)) ?
					 VMTOP_FFI :
					 VMTOP_HELPER;
	replace_top(stack, &place);
}
