// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/stack/cframe.h"

#include "process/symbols.h"

#include <vmtop/luajit/capture.h>

#define CHAIN_MAX PROFILE_MAX_FRAMES
#define FFI_CALLBACK 1 /* in the place of a continuation's address */

/* Further out than any C frame that was copied. */
#define BEYOND (UINT64_MAX - 1)

/* A Lua thread's C frames, innermost first. */
struct chain {
	unsigned int count;
	bool is_whole;
	uint64_t cframes[CHAIN_MAX];
};

static bool previous_cframe(struct unwinder *reader, const struct lj_layout *layout,
			    uint64_t *cframe)
{
	uint64_t previous;

	if (!unwind_read(reader, *cframe + layout->cframe_previous, &previous))
		return false;
	previous &= ~LJ_CFRAME_FLAGS;
	if (previous && previous <= *cframe)
		return false;
	*cframe = previous;
	return true;
}

/* The parser and the compiler run in protected calls with no Lua frame, and a negative count. */
static bool runs_lua(struct unwinder *reader, const struct lj_layout *layout, uint64_t cframe)
{
	uint64_t results;

	return !unwind_read(reader, cframe + layout->cframe_l - 8, &results) ||
	       (int32_t)results >= 0;
}

static void read_chain(const struct lj_stack *stack, const struct lj_thread *thread,
		       struct chain *chain)
{
	struct unwinder reader = { .record = stack->record };
	uint64_t cframe = thread->cframe;

	chain->count = 0;
	do {
		if (runs_lua(&reader, stack->lua->layout, cframe))
			chain->cframes[chain->count++] = cframe;
	} while (previous_cframe(&reader, stack->lua->layout, &cframe) && cframe &&
		 chain->count < CHAIN_MAX);
	chain->is_whole = !cframe;
}

/* Whether C code, not Lua, called the frame at this base. */
static bool is_entry(const struct lj_stack_copy *copy, uint64_t base, uint64_t link)
{
	uint64_t continuation = lj_slot(copy, base - 2ULL * LJ_FRAME_HEADER(copy->layout));

	if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION)
		return (copy->layout->gc64 ? continuation : (uint32_t)continuation) == FFI_CALLBACK;
	return (link & 3) == LJ_LINK_C;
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

/* A frame that a trace has inlined has no base of its own. */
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

	if (!(base > thread->low ?
		      lj_stack_open(&copy, thread) :
		      lj_stack_open_part(&copy, thread, start, start + LJ_STACK_BOTTOM)))
		return first;
	read_chain(stack, thread, &chain);
	/* At the top an entry may be half made or undone, so counting from the bottom is surer. */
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

/* The C frame of the trace, or the piece of the interpreter, whose stack pointer this is. */
static uint64_t cframe_above(struct unwinder *unwinder, const struct lj_layout *layout, uint64_t sp)
{
	const struct vmtop_record *record = unwinder->record;
	unsigned int threads = record->state == VMTOP_HOST ? 0 : record->lua.thread_count;

	for (unsigned int i = 0; i < MIN(threads, VMTOP_THREADS_MAX); i++) {
		uint64_t cframe = record->lua.threads[i].cframe;

		while (cframe && cframe < sp && previous_cframe(unwinder, layout, &cframe))
			;
		if (cframe >= sp)
			return cframe - sp <= LJ_BELOW_CFRAME + LJ_EXIT_STATE_SIZE ? cframe : 0;
	}
	return 0;
}

/* The exit handler saves all of a trace's registers, its stack pointer among them. */
static bool is_leaving_trace(struct unwinder *unwinder, uint64_t sp)
{
	uint64_t saved;

	return unwind_read(unwinder, sp + LJ_EXIT_STATE_SP, &saved) &&
	       saved == sp + LJ_EXIT_STATE_SIZE;
}

static bool is_trace(struct unwinder *unwinder, uint64_t ip)
{
	const struct code *code;

	if (unwinder->record->state == VMTOP_HOST || !unwinder->record->lua.jit_base)
		return false;
	code = symbols_code(unwinder->view, ip);
	return !code || !*code->mapping.path;
}

enum unwind_result luajit_unwind(struct unwinder *unwinder, struct native_frame *frame)
{
	static const enum vmtop_register pushed[] = { LJ_CFRAME_PUSHED };
	const struct lj_view *lua = LJ_VIEW(unwinder->view);
	const struct lj_vm *vm = lua->state->vms->len ? lj_vm_at(lua, 0) : NULL;
	bool in_interpreter =
		vm && frame->ip - vm->config.interpreter < lua->layout->interpreter_size;
	uint64_t cframe = frame->sp;

	if (!in_interpreter && !is_trace(unwinder, frame->ip))
		return UNWIND_DECLINED;
	frame->hidden = true;
	/* Only when the interpreter calls out for its own needs is the stack pointer at the frame. */
	if (!in_interpreter || unwinder->interrupted || is_leaving_trace(unwinder, frame->sp)) {
		cframe = cframe_above(unwinder, lua->layout, frame->sp);
		unwinder->known = 0;
	}
	if (!cframe)
		return UNWIND_STUCK;

	frame->end = cframe + lua->layout->cframe_size;
	unwinder->known = (unwinder->known & VMTOP_CALLEE_SAVED) | 1U << VMTOP_SP;
	unwinder->registers[VMTOP_SP] = frame->end;
	unwinder->interrupted = false;
	for (size_t i = 0; i < G_N_ELEMENTS(pushed); i++)
		if (!unwind_restore(unwinder, pushed[i], frame->end - 8 * (i + 1)))
			return UNWIND_CUT;
	return UNWIND_STEPPED;
}
