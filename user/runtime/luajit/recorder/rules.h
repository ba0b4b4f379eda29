/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the recorder makes of each kind of bytecode. A rule takes its instructions from the IR. One
 * that returns nothing also moves the replay on, to the next instruction or into a call.
 */
#ifndef LUAJIT_RECORDER_RULES_H
#define LUAJIT_RECORDER_RULES_H

#include "runtime/luajit/recorder/match.h"

/* arithmetic.c */

/* On numbers, as value_compute() takes them. */
value_t replay_compute(struct replay *replay, enum ir_opcode opcode, value_t left, value_t right);
value_t replay_to_number(struct replay *replay, value_t value);
value_t replay_table_length(struct replay *replay, value_t table);

/* On numbers, strings that hold them and cdata, with no metamethod. */
value_t replay_arithmetic(struct replay *replay, enum ir_opcode opcode, value_t left,
			  value_t right);

/* On values of any type. */
void replay_operator(struct replay *replay, enum ir_opcode opcode, value_t left, value_t right);
void replay_length(struct replay *replay, value_t value);

/* branch.c */

void replay_comparison(struct replay *replay, uint32_t instruction, value_t left, value_t right);

/* Goes on from the present test, given what it tested for. Any value may be unknown. */
void replay_test_result(struct replay *replay, value_t result);
void replay_truth_test(struct replay *replay, uint32_t instruction);

/* Whether two objects are the same, as VALUE_TRUE, VALUE_FALSE or VALUE_UNKNOWN. */
value_t replay_raw_equal(struct replay *replay, value_t left, value_t right);

void replay_for_loop(struct replay *replay, uint32_t instruction);
void replay_iterator_loop(struct replay *replay, uint32_t instruction);

/* Takes what a trace that starts in a numeric loop does before its first bytecode. */
void replay_loop_entry(struct replay *replay);

/* Takes this stretch's guard for the @nth test that can jump here. False if there is none. */
bool replay_resume_after_test(struct replay *replay, unsigned int nth);

/* call.c */

void replay_call_instruction(struct replay *replay, uint32_t instruction);
void replay_function_header(struct replay *replay, uint32_t instruction);
void replay_varargs(struct replay *replay, uint32_t instruction);
void replay_return_instruction(struct replay *replay, uint32_t instruction);

/* The function that is running, which in the trace's first frame may have to be loaded. */
value_t replay_function(struct replay *replay);

/* A function's value. For a constant one, its id and entry are first read from the target. */
const struct value *replay_read_function(struct replay *replay, value_t value);

/* With the function in the slot @operand of the present frame. */
void replay_call(struct replay *replay, enum ir_link link, unsigned int operand, value_t function,
		 struct arguments arguments);
void replay_tail_call(struct replay *replay, value_t function, struct arguments arguments);
void replay_call_metamethod(struct replay *replay, value_t function, struct arguments arguments);

/* If the last result is VALUE_UNKNOWN, more may follow it. */
void replay_return(struct replay *replay, struct arguments results);

static inline void replay_return_one(struct replay *replay, value_t result)
{
	replay_return(replay, ARGUMENTS(result));
}

/* Completes the present instruction with the results of what it did or called. */
void replay_deliver(struct replay *replay, struct arguments results);

/* location.c */

/* The value that is loaded or known to be there, or VALUE_NONE if the load has vanished. */
value_t replay_load(struct replay *replay, const struct wanted *wanted);

/* Stores wanted->value. False if that has left no instruction. */
bool replay_store(struct replay *replay, const struct wanted *wanted);

value_t replay_get_upvalue(struct replay *replay, unsigned int index);
void replay_set_upvalue(struct replay *replay, unsigned int index, value_t value);

/* table.c */

value_t replay_new_table(struct replay *replay, value_t template);
value_t replay_raw_get(struct replay *replay, value_t table, value_t key);
void replay_raw_set(struct replay *replay, value_t table, value_t key, value_t value);
value_t replay_metatable(struct replay *replay, value_t object);
void replay_set_metatable(struct replay *replay, value_t table, value_t metatable);

/* What a constant table holds now under a constant string. */
value_t replay_constant_field(struct replay *replay, value_t table, value_t key);

/* VALUE_NIL if there is none. The second takes it from either operand. */
value_t replay_metamethod(struct replay *replay, value_t object, const char *name);
value_t replay_operator_metamethod(struct replay *replay, const char *name, value_t left,
				   value_t right);

/* With a @value, it is a store. */
void replay_index(struct replay *replay, value_t object, value_t key, value_t value);

/* The next key of a traversal and its value. */
void replay_traverse(struct replay *replay, value_t table, value_t pair[2]);

/* library/builtins.c, and a file beside it for each group of libraries */

typedef void builtin_rule(struct replay *replay, struct arguments arguments);

struct builtin {
	const char *name;
	builtin_rule *rule;
	unsigned int operation; /* for a rule that serves several */
};

extern const struct builtin base_builtins[], math_builtins[], string_builtins[], ffi_builtins[],
	buffer_builtins[];

/* Runs the function, other than a Lua one, that the replay has just entered. */
void replay_builtin(struct replay *replay);

/* For a builtin that has no rule of its own. */
builtin_rule replay_any_builtin;

/* The string that a buffer makes of these pieces. */
value_t replay_buffer(struct replay *replay, struct arguments pieces);
value_t replay_to_string(struct replay *replay, value_t number);
void replay_concatenation(struct replay *replay, uint32_t instruction);

/* cdata.c */

/* What a cdata stands for: an integer, or else the address of something of a C type. */
struct cdata {
	value_t content;
	struct ctype type; /* of the kind CTYPE_INVALID if it is not known */
	bool is_integer, is_pointer, is_constructor;
};

struct cdata replay_inspect(struct replay *replay, value_t value);
value_t replay_box(struct replay *replay, const struct cdata *cdata);
value_t replay_ctype_metamethod(struct replay *replay, const struct ctype *type, const char *name);
value_t replay_cdata_operator_metamethod(struct replay *replay, const char *name, value_t left,
					 value_t right);
value_t replay_cdata_compute(struct replay *replay, enum ir_opcode opcode, value_t left,
			     value_t right);
void replay_cdata_index(struct replay *replay, value_t object, value_t key, value_t value);

/* False if the userdata is no C library. */
bool replay_library_index(struct replay *replay, value_t userdata, value_t key, value_t value);

/* library/ffi.c */

/* Takes the stores that set a whole struct or array. */
void replay_fill_aggregate(struct replay *replay, value_t address, uint32_t size, bool with_zeros);
void replay_cdata_call(struct replay *replay, value_t callee, struct arguments arguments);

#endif
