/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Symbolic values, numbered so that two which are computed alike get one number. The IR's results
 * and the replayed bytecode's are numbered by the same rules, so most matches are an equality.
 */
#ifndef LUAJIT_RECORDER_VALUE_H
#define LUAJIT_RECORDER_VALUE_H

#include "runtime/luajit/trace/ir.h"

typedef uint16_t value_t;

enum {
	VALUE_NONE, /* an empty slot, or no answer */
	VALUE_UNKNOWN,
	VALUE_UNKNOWN_NUMBER,
	VALUE_UNKNOWN_STRING,
	VALUE_UNKNOWN_CDATA,
	VALUE_NIL,
	VALUE_FALSE,
	VALUE_TRUE,
	VALUE_STRING_METATABLE,
	VALUE_METATABLE_KEY, /* the key under which an object is taken to hold its metatable */
	VALUE_ANY_KEY,	     /* of a lookup in a table that has no hash part */
	VALUE_FIRST_MADE,
};

#define VALUE_IS_UNKNOWN(value) ((value) < VALUE_NIL)
#define VALUE_TYPE_UNKNOWN 0xff

/* A value's form is the IR opcode that computes it, or one of these. */
enum value_form {
	FORM_NUMBER = IR_OPCODES, /* a constant, which may be an address */
	FORM_OBJECT,		  /* a constant */
	FORM_OPAQUE,		  /* the result of one instruction, equal to no other */
	FORM_LENGTH,		  /* of a string */
	FORM_ENVIRONMENT,	  /* of a function */
	FORM_FIELD,		  /* a location: a table and a key */
	FORM_UPVALUE,		  /* a location: a GCupval, or else a closure and an index */
	FORM_MEMORY,		  /* a location: an address */
	FORM_PAYLOAD,		  /* the pointer or integer that a cdata holds */
	FORM_POINTER,		  /* a cdata: an address, and the C type that is there */
	FORM_REFERENCE,		  /* likewise, but it stands for what is there */
	FORM_SCALAR,		  /* a cdata: an integer */
	FORM_MEMBER,		  /* a name in a C type's metatable */
};

struct value {
	/* Its identity: two values are the same if these fields are. */
	uint64_t bits;
	value_t left, right;
	uint8_t form;

	value_t number;
	uint8_t type; /* enum lj_type */
	uint16_t ref; /* the first instruction that computes it, or the constant; or 0 */

	/* What the trace's guards say of it. */
	uint16_t guard;	  /* that pins down its function, C type, C library or stack slot */
	value_t constant; /* the function, string or userdata that it equals */
	uint64_t entry;	  /* of the Lua function that it is a closure of */
	uint8_t builtin;  /* its function id */
	uint16_t ctype;	  /* its C type's id */
	uint16_t slot;	  /* that an open upvalue stands for */
	bool is_null;	  /* a metatable that is not there */

	value_t resolved; /* what the target had at this location, once that has been read */
};

struct values {
	struct ir *ir;
	GPtrArray *all;
	GHashTable *by_form;
};

void values_init(struct values *values, struct ir *ir);
void values_clear(struct values *values);

static inline struct value *value_at(const struct values *values, value_t value)
{
	return g_ptr_array_index(values->all, value);
}

/* Finds or adds a value, with no folding. When there are too many, further ones are unknown. */
value_t value_make(struct values *values, unsigned int form, enum lj_type type, value_t left,
		   value_t right, uint64_t bits);

value_t value_number(struct values *values, double number);
value_t value_object(struct values *values, enum lj_type type, uint64_t address);

/* The constant that a slot of the target holds. */
value_t value_of_slot(struct values *values, uint64_t slot);

/* Whether it is a constant number, and which. */
bool value_is_number(const struct values *values, value_t value, double *number);

static inline bool value_is_constant(const struct values *values, value_t value)
{
	unsigned int form = value_at(values, value)->form;

	return form == FORM_NUMBER || form == FORM_OBJECT;
}

/* The constant that a guard has proved a value to be, or else the value itself. */
static inline value_t value_pinned(const struct values *values, value_t value)
{
	return value_at(values, value)->constant ?: value;
}

/* A value as a sum of another and a constant. The other is VALUE_NONE for a constant. */
value_t value_split(const struct values *values, value_t value, double *offset);

/* The result of an arithmetic opcode. FPMATH has its function as a number in @right. */
value_t value_compute(struct values *values, enum ir_opcode opcode, value_t left, value_t right);

static inline value_t value_plus(struct values *values, value_t value, double offset)
{
	return value_compute(values, IR_ADD, value, value_number(values, offset));
}

#endif
