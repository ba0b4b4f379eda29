/* SPDX-License-Identifier: GPL-2.0-only */
/* From a record to named frames and zones. */
#ifndef RUNTIME_LUAJIT_STACK_STACK_H
#define RUNTIME_LUAJIT_STACK_STACK_H

#include "runtime/luajit/proto.h"

#include <vmtop/luajit/walk.h>

struct lj_named_frame {
	struct lj_frame raw; /* an inlined frame has only a PC and a link */
	struct lj_proto *proto;
	const char *builtin; /* an inlined builtin's name */
	uint16_t foreign;    /* the id of the C type of a foreign function that a trace calls */
	bool inlined;
	bool is_called; /* by the next frame's current instruction */
};

/* One sample's frames, innermost first. The one to spare shows that there are too many. */
struct lj_stack {
	const struct lj_view *lua;
	struct lj_vm *vm; /* NULL if it has been closed since */
	const struct vmtop_record *record;
	bool is_outermost;   /* the far end of a stack that is too deep */
	bool is_whole_trace; /* the innermost frame stands for a trace and all that it inlined */
	unsigned int count;
	struct lj_named_frame frames[PROFILE_MAX_FRAMES + 1];
};

/* Puts what the running trace had inlined in the place of the one frame so far, and labels it. */
void lj_stack_inline(struct lj_stack *stack, const struct lj_stack_copy *copy,
		     struct labels *labels);

void luajit_name(struct memory_view *at_sample, struct sample *sample);

#endif
