/* SPDX-License-Identifier: GPL-2.0-only */
/* From a record to named frames and zones. */
#ifndef LUAJIT_STACK_H
#define LUAJIT_STACK_H

#include "runtime/luajit/proto.h"

#include <vmtop/lua_walk.h>

struct lua_frame {
	struct vmtop_frame raw; /* an inlined frame has only a PC and a link */
	struct lua_proto *proto;
	const char *builtin; /* an inlined builtin's name */
	uint16_t foreign;    /* the id of the C type of a foreign function that a trace calls */
	bool inlined;
	bool is_called; /* by the next frame's current instruction */
};

/* One sample's frames, innermost first. The one to spare shows that there are too many. */
struct lua_stack {
	struct luajit *lua;
	struct lua_vm *vm; /* NULL if it has been closed since */
	const struct vmtop_record *record;
	bool is_outermost;   /* the far end of a stack that is too deep */
	bool is_whole_trace; /* the innermost frame stands for a trace and all that it inlined */
	unsigned int count;
	struct lua_frame frames[PROFILE_MAX_FRAMES + 1];
};

/* Puts what the running trace had inlined in the place of the one frame so far, and labels it. */
void lua_stack_inline(struct lua_stack *stack, const struct vmtop_stack *copy,
		      struct labels *labels);

void luajit_name(struct process *process, const struct vmtop_record *record, struct sample *sample);

#endif
