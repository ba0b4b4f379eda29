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

/* More bits of vmtop_record.flags, which only a poll of LuaJIT sets. */
enum lj_poll_flag {
	LJ_POLL_AT_REST = 1 << 24,    /* the top frame is where the thread stopped just after */
	LJ_POLL_CALL_ENDED = 1 << 25, /* the call was over before it could be captured */
	LJ_POLL_UNKNOWN_FIBER =
		1 << 26, /* the OS thread may or may not be running a call's fiber */
	LJ_POLL_SEARCH_CUT_SHORT = 1 << 27,
	LJ_POLL_FLAGS = 0xf << 24,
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

/* names.c: appends the frames to the sample, each with its function and line. */
void lj_stack_name(struct lj_stack *stack, struct sample *sample);

/* ../poll/: whether the innermost closure may have been freed, and another put at its address. */
bool lj_leaf_may_be_replaced(const struct lj_stack *stack);

/* cframe.c: tells each of the named frames which C frame runs it, for --native. */
void lj_stack_place(const struct lj_stack *stack, struct sample_frame *named);

/* unwind.c: steps to the thread's previous C frame, or to 0 from its first. False if unreadable. */
bool lj_previous_cframe(struct unwinder *reader, const struct lj_layout *layout, uint64_t *cframe);

/* unwind.c: whether Lua frames run in this C frame. */
bool lj_cframe_runs_lua(struct unwinder *reader, const struct lj_layout *layout, uint64_t cframe);

/* Where a Lua function's name is from, for function.name_rank: see ../names/names.c. */
enum lj_name_rank {
	LJ_UNNAMED,
	LJ_NAME_GUESSED, /* a call site, whose name a tail call may have made wrong */
	LJ_NAME_CALLED,	 /* a call site whose variable was seen to hold this function */
	LJ_NAME_FIELD,	 /* the key under which a table holds it */
	LJ_NAME_UPVALUE, /* a local variable of its own chunk */
	LJ_NAME_DEFINED, /* its definition, which may also show that it has none */
};

/* callsite.c reads variables' names, and what calls call, from a function's bytecode. */

struct lj_callsite {
	const struct lj_proto *caller;
	uint32_t position;	/* of the instruction that called */
	uint64_t closure, base; /* the caller's, where known */
};

/*
 * The name of the local variable in a slot, or of an upvalue; or NULL. The text is in the
 * prototype's copy. A for loop's hidden variables are named "".
 */
const char *lj_local_name(const struct lj_proto *proto, uint32_t position, uint32_t slot);
const char *lj_upvalue_name(const struct lj_proto *proto, uint32_t index);

/* Goes through all of a function's local variables, in the order of their declarations. */
struct lj_locals {
	const char *name;
	uint32_t start, length; /* of its scope, in instructions */
	const uint8_t *at, *end;
};

struct lj_locals lj_locals_begin(const struct lj_proto *proto);
bool lj_locals_next(struct lj_locals *locals);

bool lj_writes_slot(uint32_t instruction, uint32_t slot);

/* What a call instruction calls. */
struct lj_callee {
	char *name; /* or NULL; the caller frees it */
	bool is_parameter;
	uint64_t closure; /* what that variable holds now, or 0 if that is not known */
	uint64_t cdata;	  /* the same, if it holds a cdata object */
};

struct lj_callee lj_callsite_callee(const struct lj_view *lua, const struct lj_callsite *site);

/* Gives @callee a name, or a better one, if this call site has one for it. */
void lj_callsite_name(const struct lj_view *lua, const struct lj_callsite *site,
		      struct lj_proto *callee);

/* builtin.c names functions that are not Lua: the VM's builtins, and the host's C functions. */

struct lj_builtins *lj_builtins_new(void);
void lj_builtins_free(struct lj_builtins *builtins);

/* The name of the builtin with this GCfuncC.ffid, or NULL if it is not known. @vm may be NULL. */
const char *lj_builtin_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id);

/* The same with its library's name, as in "string.sub", "_G.select" and "buffer:put". */
const char *lj_builtin_full_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id);

/* The id of the builtin through which the interpreter calls foreign functions, or 0. */
uint8_t lj_builtin_ffi_call(const struct lj_view *lua, const struct lj_vm *vm);
bool lj_builtin_calls_ffi(const struct lj_view *lua, uint8_t id);

/*
 * Names a frame that is not a Lua function's. @vm and @site may be NULL. @foreign is the CTypeID of
 * the foreign function that is being called, or 0. The text lasts until the next sample.
 */
struct function lj_builtin_function(const struct lj_view *lua, const struct lj_vm *vm,
				    const struct lj_frame *frame, uint16_t foreign,
				    const struct lj_callsite *site);

/* Forgets names that only earlier samples needed, once there are many. */
void lj_builtins_trim(struct lj_builtins *builtins);

#endif
