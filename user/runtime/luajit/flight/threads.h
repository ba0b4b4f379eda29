/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads and names Lua threads that are not running, many at a time: see threads.c. */
#ifndef LUAJIT_FLIGHT_THREADS_H
#define LUAJIT_FLIGHT_THREADS_H

#include "runtime/luajit/luajit.h"

/* The most threads that one call reads. */
#define LJ_BATCH_MAX 32

/* Covers sizeof(lua_State), with the fields that forks add. */
#define LJ_STATE_COPIED 128

/* The cases of coroutine_status in lib_base.c, and two more. */
enum lj_thread_status {
	LJ_IDLE,    /* it has no frames, has failed, or is no thread of this VM */
	LJ_NEW,	    /* as LJ_IDLE, with one value on its stack, as before it is first resumed */
	LJ_YIELDED, /* lua_State.status is LUA_YIELD */
	LJ_IN_CALL, /* it has a C frame: it runs, has resumed another, or waits on a fiber */
	LJ_RUNNING, /* the word at running_at held its tag */
};

/* A Lua thread that may be a request's. */
struct lj_candidate {
	uint64_t thread; /* the lua_State, or 0 for a fiber that has none */
	uint64_t tag;	 /* the host's own, such as the address of a fiber */
	/* For a host with fibers: the address of a word that is @tag while this one runs; or 0. */
	uint64_t running_at;
};

/* A thread at one moment. */
struct lj_thread_copy {
	struct lj_candidate candidate;
	enum lj_thread_status status;
	bool has_stack;			/* it waits, and held still while its stack was copied */
	uint8_t state[LJ_STATE_COPIED]; /* its lua_State, or zeros */

	/* The rest is the reader's own. */
	uint64_t low, high; /* the part of the stack that is in @bytes */
	uint8_t *bytes;
};

/* From the first LJ_THREAD_SIZE() bytes of a lua_State. It is never LJ_RUNNING. */
enum lj_thread_status lj_thread_status(const struct lj_layout *layout, const struct lj_vm *vm,
				       const uint8_t *state);

/*
 * Fills in up to LJ_BATCH_MAX copies that have their candidates, and are otherwise zero. Unless
 * @calls_wait, a thread that is LJ_IN_CALL is taken to be running, and has no stack.
 */
void lj_threads_read(const struct lj_view *lua, const struct lj_vm *vm,
		     struct lj_thread_copy *copies, size_t count, bool calls_wait);
void lj_threads_clear(struct lj_thread_copy *copies, size_t count);

/* Makes the record of a thread that has a stack, as if it had been polled in a C call. */
void lj_record_begin(const struct lj_view *lua, const struct lj_vm *vm,
		     struct vmtop_record *record);
/* Adds a thread to it: first the one that waits, and then each resumer outwards. */
void lj_record_add(const struct lj_view *lua, struct vmtop_record *record,
		   const struct lj_thread_copy *copy);

/* As runtime_name(), but the build of @lua stays selected. */
void lj_record_name(const struct lj_view *lua, const struct vmtop_record *record,
		    struct sample *sample);

#endif
