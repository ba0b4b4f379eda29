// SPDX-License-Identifier: GPL-2.0-only
/* Calls of foreign functions and C types, and the builtins of the FFI, after lj_crecord.c. */
#include "runtime/luajit/recorder/rules.h"

#define COPYING                                                                                    \
	(IR_SET(IR_XLOAD) | IR_SET(IR_XSTORE) | IR_HELPER_CALLS | IR_SET(IR_BSHL) | IR_SET(IR_MUL))

/* Copying and filling are unrolled or left to libc, and end with a barrier. */
static void ffi_copy(struct replay *replay, struct arguments arguments)
{
	replay_find(replay, &(struct wanted){ IR_SET(IR_XBAR), .companions = COPYING });
	replay_return(replay, (struct arguments){});
}

/* With no length, strlen() is called first. */
static void ffi_string(struct replay *replay, struct arguments arguments)
{
	struct wanted wanted = { IR_SET(IR_XSNEW), misfit_of_arguments, IR_HELPER_CALLS,
				 .arguments = arguments };

	replay_return_one(replay, replay_find_result(replay, &wanted, VALUE_UNKNOWN_STRING));
}

/* Members are set in order, or by a call of libc. A new cdata may then get a finalizer. */
void replay_fill_aggregate(struct replay *replay, value_t address, uint32_t size, bool with_zeros)
{
	const ir_set helpers = IR_SET(IR_NOP) | IR_SET(IR_CONV) | IR_SET(IR_CARG) |
			       IR_SET(IR_FLOAD) | IR_SET(IR_EQ) | IR_SET(IR_XLOAD);
	struct wanted call = { .arguments = ARGUMENTS(address, VALUE_UNKNOWN) };
	double start, last, offset;
	value_t base = value_split(replay->values, address, &start);

	last = start - 1;
	for (uint32_t ref = replay->now->cursor; ref < replay_stop(replay) && replay_work(replay);
	     ref++) {
		const struct ir_instruction *next = ir_at(replay->ir, ref);

		if (IR_IN(next->opcode, helpers) ||
		    (next->opcode == IR_ADD && next->type != IR_NUM))
			continue;
		if (next->opcode == IR_XSTORE) {
			if (value_split(replay->values, replay_result(replay, next->left),
					&offset) != base ||
			    offset <= last || offset >= start + size ||
			    (with_zeros &&
			     !value_is_constant(replay->values, replay_result(replay, ref))))
				return;
			last = offset;
		} else if (next->opcode != IR_XBAR &&
			   (next->opcode != IR_CALLS ||
			    misfit_of_arguments(replay, &call, ref) > COST_UNKNOWN)) {
			return;
		}
		replay_take(replay, ref + 1, ORIGIN_MATCHED);
	}
}

static int misfit_of_allocation(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct ir *ir = replay->ir;
	struct ctype type = ctype_get(&replay->facts.ctypes, ir_constant(ir, ir_at(ir, ref)->left));

	if (wanted->value && value_number(replay->values, type.id) != wanted->value)
		return NO_FIT;
	return ir_at(ir, ref)->opcode == IR_CNEW ? 0 : 1 + misfit_of_arguments(replay, wanted, ref);
}

/* This follows crec_alloc(). The type is not known if it was given as text. */
static void allocate(struct replay *replay, const struct ctype *type, struct arguments arguments)
{
	struct wanted wanted = { IR_SET(IR_CNEW) | IR_SET(IR_CNEWI), misfit_of_allocation,
				 IR_RANGE(IR_ADDOV, IR_MULOV), .arguments = arguments };
	struct cdata box = { .is_pointer = type->kind == CTYPE_POINTER,
			     .is_integer = type->kind == CTYPE_NUMBER && !type->is_float &&
					   type->size >= 4 };
	uint32_t ref;

	if (box.is_pointer || box.is_integer) {
		box.content = replay_inspect(replay, argument(arguments, 0)).content;
		box.type = ctype_get(&replay->facts.ctypes, type->child);
		return replay_return_one(replay, replay_box(replay, &box));
	}
	if (type->id)
		wanted.value = value_number(replay->values, type->id);
	ref = replay_find(replay, &wanted);
	if (ir_at(replay->ir, ref)->opcode == IR_CNEW)
		replay_fill_aggregate(replay,
				      replay_inspect(replay, replay_result(replay, ref)).content,
				      UINT32_MAX, !arguments.count);
	replay_return_one(replay, replay_result_or(replay, ref, VALUE_UNKNOWN_CDATA));
}

/*
 * ffi.new() and ffi.cast(). The operation is the kind to assume for a type that is given as text: a
 * cast is taken to make a pointer, until a CNEWI says more.
 */
static void ffi_new(struct replay *replay, struct arguments arguments)
{
	struct cdata first = replay_inspect(replay, argument(arguments, 0));
	struct ctype type =
		first.is_constructor ? first.type : (struct ctype){ .kind = CTYPE_INVALID };

	if (type.kind == CTYPE_INVALID)
		type.kind = replay->builtin->operation;
	allocate(replay, &type, arguments_after(arguments, 1));
}

/* These are constants, behind guards for the types of their arguments. */
static void ffi_query(struct replay *replay, struct arguments arguments)
{
	for (unsigned int i = 0; i < MIN(arguments.count, 2); i++)
		replay_inspect(replay, arguments.values[i]);
	replay_return_one(replay, replay->builtin->operation);
}

static void ffi_gc(struct replay *replay, struct arguments arguments)
{
	replay_find(replay, &(struct wanted){ IR_SET(IR_CALLS) });
	replay_return_one(replay, argument(arguments, 0));
}

/* A boolean result is guarded only after a snapshot in the caller: see crec_snap_caller(). */
static value_t foreign_result(struct replay *replay, uint32_t call)
{
	const struct ir_instruction *next = ir_at(replay->ir, call + 1);

	if (call + 1 == replay->ir->loop)
		return replay_result(replay, call);
	if (ir_at(replay->ir, call)->type == IR_U8 && next->left == call &&
	    IR_IN(next->opcode, IR_RANGE(IR_EQ, IR_NE))) {
		replay_take(replay, call + 2, ORIGIN_MATCHED);
		return next->opcode == IR_NE ? VALUE_TRUE : VALUE_FALSE;
	}
	if ((next->opcode == IR_CNEWI && next->right == call) ||
	    (next->opcode == IR_CONV && next->left == call && call + 1 < replay_stop(replay))) {
		replay_take(replay, call + 2, ORIGIN_MATCHED);
		return replay_result(replay, call + 1);
	}
	return replay_result(replay, call);
}

/* A foreign call is never shared or dropped, so it is the next that there is. */
static void call_foreign(struct replay *replay, const struct ctype *function)
{
	struct ctype returned = ctype_get(&replay->facts.ctypes, function->child);
	uint32_t call = replay_find_ahead(replay, IR_SET(IR_CALLXS));
	struct cdata box;
	value_t result;

	if (!call)
		return replay_fail(replay);
	replay->now->origin.foreign = function->id;
	replay_take_needed(replay, call);
	result = foreign_result(replay, call);
	if (returned.kind == CTYPE_VOID)
		return replay_return(replay, (struct arguments){});
	box = (struct cdata){ result, ctype_get(&replay->facts.ctypes, returned.child),
			      .is_pointer = returned.kind == CTYPE_POINTER,
			      .is_integer = returned.kind == CTYPE_NUMBER && returned.size == 8 &&
					    !returned.is_float };
	if (replay_type(replay, result) != LJ_CDATA && (box.is_pointer || box.is_integer))
		result = replay_box(replay, &box);
	replay_return_one(replay, result);
}

/* This follows recff_cdata_call(). */
void replay_cdata_call(struct replay *replay, value_t callee, struct arguments arguments)
{
	struct cdata cdata = replay_inspect(replay, callee);
	value_t metamethod = replay_ctype_metamethod(replay, &cdata.type,
						     cdata.is_constructor ? "__new" : "__call");
	value_t with_self[TRACE_SLOTS + 1] = { callee };

	if (metamethod != VALUE_NIL) {
		for (unsigned int i = 0; i < arguments.count; i++)
			with_self[i + 1] = arguments.values[i];
		replay_tail_call(replay, metamethod,
				 (struct arguments){ with_self, arguments.count + 1 });
	} else if (cdata.is_constructor ||
		   (cdata.type.kind == CTYPE_INVALID && replay_choose(replay))) {
		allocate(replay, &cdata.type, arguments);
	} else {
		call_foreign(replay, &cdata.type);
	}
}

const struct builtin ffi_builtins[] = {
	{ "ffi.new", ffi_new, CTYPE_INVALID },
	{ "ffi.cast", ffi_new, CTYPE_POINTER },
	{ "ffi.string", ffi_string },
	{ "ffi.copy", ffi_copy },
	{ "ffi.fill", ffi_copy },
	{ "ffi.gc", ffi_gc },
	{ "ffi.istype", ffi_query, VALUE_UNKNOWN },
	{ "ffi.typeof", ffi_query, VALUE_UNKNOWN_CDATA },
	{ "ffi.sizeof", ffi_query, VALUE_UNKNOWN_NUMBER },
	{ "ffi.alignof", ffi_query, VALUE_UNKNOWN_NUMBER },
	{ "ffi.offsetof", ffi_query, VALUE_UNKNOWN_NUMBER },
	{},
};
