// SPDX-License-Identifier: GPL-2.0-only
/*
 * Puts C and kernel frames among a runtime's own, for --native.
 *
 * Both lists are innermost first, and each of the runtime's frames has an address on the C stack:
 * that of the interpreter or trace that runs it. So the lists are merged by address, and the
 * runtime's frames take the place of the C frame that contains theirs.
 */
#include "process/symbols.h"
#include "runtime/runtime.h"

#include <string.h>

#define KERNEL_FRAMES_MAX 128
/* Enough to reach past the C library and the host to the first of the runtime's frames. */
#define OUTERMOST_KEPT 32

struct merge {
	const struct memory_view *view;
	unsigned int count;
	struct sample_frame frames[KERNEL_FRAMES_MAX + UNWIND_MAX_FRAMES + PROFILE_MAX_FRAMES + 1];
	uint64_t last_start; /* of the C function that was added last, if it is the last frame */
	bool is_last_named;  /* that function has a symbol */
};

static void add(struct merge *merge, const char *name, const char *file, enum function_kind kind)
{
	merge->frames[merge->count++] =
		(struct sample_frame){ .function = { name, file, .kind = kind } };
	merge->last_start = 0;
}

static void add_kernel_frames(struct merge *merge, const struct vmtop_record *record)
{
	const struct vmtop_range *range = NULL;
	bool was_named = true;

	while ((range = vmtop_next_range(record, range)) && range->address != VMTOP_KERNEL_STACK)
		;
	for (size_t i = 0; range && i < MIN(range->size / 8, KERNEL_FRAMES_MAX); i++) {
		/* All but the first are return addresses, so step back into the call. */
		uint64_t address = ((const uint64_t *)(range + 1))[i] - (i > 0);
		const struct kernel_symbol *symbol = kallsyms_find(kallsyms_running(), address);

		/* Frames with no name become one, and their addresses are never shown. */
		if (symbol)
			add(merge, symbol->name, symbol->module, FUNCTION_KERNEL);
		else if (was_named)
			add(merge, KERNEL_NAME, KERNEL_NAME, FUNCTION_KERNEL);
		was_named = symbol;
	}
	if (!merge->count && record->flags & VMTOP_IN_KERNEL)
		add(merge, KERNEL_NAME, KERNEL_NAME, FUNCTION_KERNEL);
}

static void add_c_frame(struct merge *merge, const struct native_frame *frame)
{
	const struct runtime *runtime = merge->view->process->runtime;
	struct function own;
	struct symbol symbol;

	if (frame->hidden)
		return;
	if (runtime->name_code && runtime->name_code(merge->view, frame->ip, &own)) {
		add(merge, own.name, own.file, own.kind);
	} else if (symbols_name(merge->view, frame->ip, &symbol)) {
		add(merge, symbol.name, symbol.file, FUNCTION_NATIVE);
		merge->frames[merge->count - 1].address = frame->ip;
		merge->last_start = symbol.start;
		merge->is_last_named = symbol.is_named;
	}
}

/* The runtime has a frame for the C function that was just added, so only that one is kept. */
static void rename_c_frame(struct merge *merge, const struct sample_frame *own)
{
	struct sample_frame *last = &merge->frames[merge->count - 1];
	/* Without a symbol, perf would show the address in place of the runtime's name. */
	uint64_t address = merge->is_last_named ? last->address : 0;
	bool has_alias = g_strcmp0(last->function.name, own->function.name) != 0;

	*last = *own;
	last->address = address;
	last->has_alias = address && has_alias;
}

/* Adds the runtime's frames from @next on that lie below @end, and returns the first left. */
static unsigned int add_own_frames(struct merge *merge, const struct sample *sample,
				   unsigned int next, uint64_t end)
{
	for (; next < sample->frame_count && sample->frames[next].stack_address < end; next++) {
		const struct sample_frame *frame = &sample->frames[next];

		if (frame->c_function && frame->c_function == merge->last_start)
			rename_c_frame(merge, frame);
		else
			merge->frames[merge->count++] = *frame;
		merge->last_start = 0;
	}
	return next;
}

static bool is_elision(const struct sample_frame *frame)
{
	return frame->function.kind == FUNCTION_MARKER &&
	       !strcmp(frame->function.name, ELISION_NAME);
}

/* Copies the frames into the sample. Of a stack that is too deep, both ends are kept. */
static void deliver(const struct merge *merge, struct sample *sample)
{
	unsigned int inner = merge->count, outer = 0;

	if (merge->count > PROFILE_MAX_FRAMES) {
		while (outer < OUTERMOST_KEPT &&
		       !is_elision(&merge->frames[merge->count - outer - 1]))
			outer++;
		inner = PROFILE_MAX_FRAMES - 1 - outer;
	}
	memcpy(sample->frames, merge->frames, inner * sizeof(*merge->frames));
	sample->frame_count = inner;
	if (inner < merge->count)
		sample_add_marker(sample, ELISION_NAME);
	memcpy(sample->frames + sample->frame_count, merge->frames + merge->count - outer,
	       outer * sizeof(*merge->frames));
	sample->frame_count += outer;
}

void native_interleave(struct memory_view *at_sample, struct sample *sample)
{
	const struct vmtop_record *record = at_sample->copies;
	static struct native_stack stack;
	static struct merge merge;
	unsigned int next = 0;

	/* A running thread that was polled has no stack to show. */
	if (!record->registers.value[VMTOP_SP])
		return;
	merge.view = at_sample;
	merge.count = 0;
	merge.last_start = 0;
	add_kernel_frames(&merge, record);
	unwind(at_sample, at_sample->process->runtime->unwind, &stack);

	for (unsigned int i = 0; i < stack.count; i++) {
		const struct native_frame *frame = &stack.frames[i];
		unsigned int first = next;

		/* A frame with no address at all goes with the one before it, or else outermost. */
		if (next < sample->frame_count && sample->frames[next].stack_address)
			next = add_own_frames(&merge, sample, next, frame->end);
		if (next == first)
			add_c_frame(&merge, frame);
	}
	if (stack.result == UNWIND_STUCK) {
		add(&merge, INCOMPLETE("C stack not unwound"), NULL, FUNCTION_MARKER);
		sample->labels.flags |= LABEL_INCOMPLETE;
	} else if (stack.result == UNWIND_CUT &&
		   !(merge.count && is_elision(&merge.frames[merge.count - 1]))) {
		add(&merge, ELISION_NAME, NULL, FUNCTION_MARKER);
	}
	add_own_frames(&merge, sample, next, UINT64_MAX);
	deliver(&merge, sample);
}
