// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a coroutine's stack keeps alive, and which frame a slot belongs to.
 *
 * This follows gc_traverse_thread() and gc_traverse_frames() (lj_gc.c); lj_frame.h describes the
 * frames. The collector runs when lua_State.base and top are valid, but a census can come at any
 * moment, so for the running coroutine it has to do without them.
 */
#include "runtime/luajit/heap/heap.h"

#define BASES_TRIED_MAX 512

struct frame_cursor {
	struct lj_heap *heap;
	uint64_t thread, stack;
	uint64_t bottom; /* the base of the dummy frame with which every stack starts */
	uint64_t base, pc;
	bool is_vararg; /* this is the lower of a vararg function's two frames, with its arguments */
};

static uint64_t cframe_of(const struct lj_heap *heap, const struct lj_object *thread)
{
	return lj_load(thread->header + LJ_THREAD_CFRAME(heap->layout)) & ~LJ_CFRAME_FLAGS;
}

/* Whether lua_State.top may be stale: the interpreter and traces update it only to call C. */
static bool is_running(const struct lj_heap *heap, const struct lj_object *thread)
{
	const struct lj_layout *layout = heap->layout;
	uint32_t state = ~window_number(heap->window, heap->global + layout->vmstate, 4);

	return cframe_of(heap, thread) &&
	       lj_heap_ref(heap, heap->global + layout->cur_l) == thread->address &&
	       (state >= LJ_VMSTATES || layout->states[state] != VMTOP_C);
}

static uint64_t frame_function(const struct frame_cursor *cursor)
{
	const struct lj_layout *layout = cursor->heap->layout;

	return lj_value_object(layout, window_number(cursor->heap->window,
						     cursor->base - LJ_FRAME_HEADER(layout), 8));
}

static uint64_t link_at(const struct lj_heap *heap, uint64_t base)
{
	return lj_slot_link(heap->layout, window_number(heap->window, base - 8, 8));
}

/* Moves to the calling frame. Returns false if there is no valid frame at the cursor. */
static bool step_down(struct frame_cursor *cursor)
{
	struct lj_heap *heap = cursor->heap;
	uint64_t link = link_at(heap, cursor->base), distance = LJ_LINK_DISTANCE(link);
	uint64_t function = frame_function(cursor);

	heap->slots_read++;
	/* A dummy frame has the lua_State in the place of a function. */
	if (function != cursor->thread && !lj_heap_is(heap, function, LJ_FUNCTION))
		return false;
	cursor->pc = 0;
	cursor->is_vararg = LJ_LINK_TYPE(link) == LJ_LINK_VARARG;
	if (LJ_LINK_IS_PC(link)) {
		/* frame_prevl(): operand A of the call gives the distance to the caller's base. */
		uint32_t call = window_number(heap->window, link - 4, 4);

		distance = LJ_IS_CALL(call) ? lj_call_distance(heap->layout, call) : 0;
		cursor->pc = link;
	} else if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION) {
		/* frame_contpc(): the caller's PC is saved just below the frame's header. */
		cursor->pc = link_at(heap, cursor->base - LJ_FRAME_HEADER(heap->layout));
	}
	if (!distance || distance > cursor->base - cursor->bottom)
		return false;
	cursor->base -= distance;
	return true;
}

static bool leads_to_bottom(struct frame_cursor cursor)
{
	while (cursor.base > cursor.bottom)
		if (!step_down(&cursor))
			return false;
	return true;
}

/*
 * lua_State.base may be stale if the coroutine is active, that is, has a C frame. A base is
 * believed only if its links lead all the way to the bottom. Otherwise the slots below it are tried
 * in turn, and if none works the stack is treated as having no frames.
 */
static struct frame_cursor top_frame(struct lj_heap *heap, const struct lj_object *thread)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t cframe = cframe_of(heap, thread);
	struct frame_cursor cursor = {
		.heap = heap,
		.thread = thread->address,
		.stack = lj_object_ref(heap, thread, LJ_THREAD_STACK(layout)),
		.base = lj_load(thread->header + LJ_THREAD_BASE(layout)),
		.pc = cframe ? lj_heap_ref(heap, cframe + layout->cframe_pc) : 0,
	};

	cursor.bottom = cursor.stack + LJ_FRAME_HEADER(layout);
	if (cursor.base - cursor.bottom > thread->bytes || cursor.bottom >> VMTOP_ADDRESS_BITS)
		cursor.base = cursor.bottom;
	for (int tried = 1; !leads_to_bottom(cursor); tried++)
		cursor.base = cframe && tried < BASES_TRIED_MAX ? cursor.base - 8 : cursor.bottom;
	return cursor;
}

bool lj_thread_edges(struct lj_heap *heap, const struct lj_object *thread,
		     const struct lj_edge_visitor *visitor)
{
	const struct lj_layout *layout = heap->layout;
	uint64_t stack = lj_object_ref(heap, thread, LJ_THREAD_STACK(layout));
	uint64_t used = (lj_load(thread->header + LJ_THREAD_TOP(layout)) - stack) / 8;
	uint64_t capacity = lj_object_number(thread, LJ_THREAD_SLOTS(layout));

	if (used > capacity || is_running(heap, thread))
		used = capacity;
	for (uint64_t slot = LJ_FRAME_HEADER(layout) / 8; slot < used; slot++, heap->slots_read++) {
		const uint8_t *value = window_peek(heap->window, stack + 8 * slot, 8);

		if (!value)
			return false;
		lj_visit_value(heap, visitor, lj_load(value), LJ_EDGE_SLOT, slot);
	}
	/*
	 * Without GC64 a frame's function shares a slot with the link and has no tag, so the loop
	 * above missed it.
	 */
	if (!layout->gc64) {
		struct frame_cursor cursor = top_frame(heap, thread);

		while (cursor.base > cursor.bottom) {
			uint64_t function = frame_function(&cursor);
			uint64_t slot = (cursor.base - stack) / 8 - 1;

			if (!step_down(&cursor))
				return false;
			lj_visit_ref(visitor, function, LJ_ANY_TYPE, LJ_EDGE_SLOT, slot);
		}
	}
	lj_visit_ref(visitor, lj_object_ref(heap, thread, LJ_THREAD_ENVIRONMENT(layout)), LJ_TABLE,
		     LJ_EDGE_ENVIRONMENT, 0);
	return true;
}

bool lj_thread_place(struct lj_heap *heap, const struct lj_object *thread, uint64_t slot,
		     struct lj_slot_place *place)
{
	struct frame_cursor cursor = top_frame(heap, thread);
	uint64_t address = cursor.stack + 8 * slot;

	while (cursor.base > cursor.bottom && address < cursor.base - LJ_FRAME_HEADER(heap->layout))
		if (!step_down(&cursor))
			return false;
	*place = (struct lj_slot_place){ frame_function(&cursor), cursor.pc,
					 (long)(address - cursor.base) / 8, cursor.is_vararg };
	return cursor.base > cursor.bottom;
}
