/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the field that holds a function, in a module, a metatable or the globals. */
#ifndef RUNTIME_LUAJIT_BUILTINS_HOLDERS_H
#define RUNTIME_LUAJIT_BUILTINS_HOLDERS_H

#include "runtime/luajit/luajit.h"

struct lj_holder {
	char key[TEXT_NAME_MAX + 1];  /* "encode" */
	char path[TEXT_NAME_MAX + 1]; /* "cjson.safe.encode", as far back as the keys are names */
	/* The rest is for C closures. */
	bool is_exact;	     /* the field holds this closure, and not just one that is like it */
	bool is_key_shared;  /* with another C function or closure of the same binary */
	bool is_code_shared; /* with a closure under another key */
};

enum lj_holding {
	LJ_HELD,
	LJ_NOT_HELD,	 /* by any table in reach, at the view's moment or after it */
	LJ_NOT_SEARCHED, /* searches have had their share of the time, so ask again later */
};

struct lj_holders *lj_holders_new(void);
void lj_holders_free(struct lj_holders *holders);

/*
 * Both fill in @holder if they return LJ_HELD. @vm may be NULL. A function that is not in the index
 * causes a new search, so the caller must remember the answers. Without @may_search, an old index
 * has the last word.
 */
enum lj_holding lj_holder_of_proto(const struct lj_view *lua, const struct lj_vm *vm,
				   uint64_t proto, struct lj_holder *holder);
enum lj_holding lj_holder_of_c_closure(const struct lj_view *lua, const struct lj_vm *vm,
				       const struct lj_frame *closure, bool may_search,
				       struct lj_holder *holder);

struct lj_field {
	uint64_t closure, key;
};

/* An array of the fields that held closures of one chunk at the last search. It causes none. */
GArray *lj_fields_of_chunk(const struct lj_view *lua, const struct lj_vm *vm, uint64_t chunk_name);

/* An address in a binary, as an offset in its file, which is the same in every run; or 0. */
uint64_t lj_file_offset(const struct lj_view *lua, uint64_t address);

/*
 * A hash of the C functions that a C closure wraps, as its upvalues. They say what it does, while
 * other upvalues may be only what it works on. It is the same in every run, and 0 for none.
 */
uint64_t lj_c_closure_purpose(const struct lj_view *lua, uint64_t closure);

#endif
