/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of this folder share. The top of stack.c says how they fit together. */
#ifndef RUNTIME_LUAJIT_STACK_STACK_H
#define RUNTIME_LUAJIT_STACK_STACK_H

#include "runtime/luajit/proto.h"

#include <vmtop/luajit/walk.h>

struct lj_named_frame {
	struct lj_frame raw;	/* from the walk; an inlined frame has only a PC or an id */
	struct lj_proto *proto; /* NULL unless it is a Lua function */
	const char *builtin;	/* an inlined builtin's name */
	uint16_t foreign;	/* the CTypeID of a foreign function that a trace calls */
	bool inlined;
	bool is_called; /* by the current instruction of the next frame out */
};

/* One sample's frames, innermost first. A stack that fills the spare last entry is too deep. */
struct lj_stack {
	const struct lj_view *lua;
	struct lj_vm *vm; /* NULL if it has been closed since */
	const struct vmtop_record *record;
	bool is_outermost;   /* these are the outermost few frames of a stack that is too deep */
	bool is_whole_trace; /* the innermost frame stands for a trace and all that it inlined */
	unsigned int count;
	struct lj_named_frame *frames;
};

/* Whether the record was read from outside while the VM ran on, as the poll back end does. */
static inline bool lj_stack_is_polled(const struct lj_stack *stack)
{
	return stack->record->flags & VMTOP_NO_REGISTERS;
}

/* Entries of struct runtime and struct inspector. */
void luajit_name(struct memory_view *at_sample, struct sample *sample);
void luajit_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe);
unwind_hook luajit_unwind;
bool luajit_each_coroutine(struct process *process, const GPtrArray *records,
			   coroutine_visitor *visit, void *client);

/*
 * frames.c: fills an empty stack, which has room for PROFILE_MAX_FRAMES + 1 frames, and adds them
 * to the sample.
 */
void lj_stack_walk(struct lj_stack *stack, struct sample *sample);

/*
 * inline.c: replaces the stack's only frame so far by the frames that the running trace has
 * inlined, and corrects the labels.
 */
void lj_stack_inline(struct lj_stack *stack, const struct lj_stack_copy *copy,
		     struct labels *labels);

/* names.c: appends the frames to the sample, each with its function and line; or the zones. */
void lj_stack_name(struct lj_stack *stack, struct sample *sample);
void lj_stack_name_zones(const struct lj_stack *stack, struct sample *sample);

/* poll.c: whether the innermost closure may have been freed, and another put at its address. */
bool lj_leaf_may_be_replaced(const struct lj_stack *stack);

/* cframe.c: tells each of the named frames which C frame runs it, for --native. */
void lj_stack_place(const struct lj_stack *stack, struct sample_frame *named);

/* arch/: steps to the thread's previous C frame, or to 0 from its first. False if unreadable. */
bool lj_previous_cframe(struct unwinder *reader, const struct lj_layout *layout, uint64_t *cframe);

/* arch/: whether Lua frames run in this C frame. */
bool lj_cframe_runs_lua(struct unwinder *reader, const struct lj_layout *layout, uint64_t cframe);

/* arch/: the return address of a call made by a trace whose GCtrace.spadjust is @frame_size. */
uint64_t lj_trace_return_address(const struct lj_stack_copy *copy, uint64_t frame_size);

#endif
