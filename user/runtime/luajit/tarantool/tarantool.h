/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tarantool's fibers: where they are, and what they are called.
 *
 * Files named in this folder's comments are Tarantool's. struct cord, which is a thread's scheduler,
 * and struct fiber are in src/lib/core/fiber.h.
 */
#ifndef RUNTIME_LUAJIT_TARANTOOL_TARANTOOL_H
#define RUNTIME_LUAJIT_TARANTOOL_TARANTOOL_H

#include "runtime/luajit/luajit.h"

#include <vmtop/luajit/tarantool.h>

#define FIBER_SIZE_MAX 768 /* bounds sizeof(struct fiber), which is 376 in 2.6 and 448 in 3.1 */
#define FIBER_ID_SCHED 1

/* From fiber.f to storage.session. Between them lie f_data, and f_ret with its padding. */
#define FIBER_TO_SESSION (sizeof(uint64_t) + sizeof(va_list) + sizeof(uint64_t))

/* The offsets of fields of struct fiber, besides that of name, which the probe needs too. */
struct fiber_layout {
	uint32_t switches;  /* csw */
	uint32_t id, flags; /* fid, of which the low half is enough */
	uint32_t link, state, wake;
	uint32_t function;	/* f */
	uint32_t thread;	/* storage.lua.stack */
	uint32_t joinable_flag; /* FIBER_IS_JOINABLE, which is no offset */
};

/* What is known of a process that is Tarantool. */
struct tarantool {
	struct lj_fibers fibers; /* all 0 until calibration has succeeded */
	struct fiber_layout layout;
	uint64_t registry; /* the address of the first thread's cord.fiber_registry */
	struct throttle calibrating;

	/* label.c */
	GHashTable *names, *families;
	char *label;
};

/* A struct fiber, at one moment. */
struct fiber {
	uint64_t address;
	uint32_t id;		   /* 0 once it has ended; a fiber that is reused gets a new one */
	uint32_t switches;	   /* how many turns it has had */
	uint64_t saved_sp;	   /* where coro_transfer() last left its C stack */
	uint64_t stack, stack_end; /* the bounds of that stack; the second is 0 if it has none */
	uint64_t function;	   /* the C function that it runs */
	uint64_t thread;	   /* its lua_State, or 0 */
	uint64_t session, sync;	   /* of its last iproto request, which together they identify */
	bool is_joinable;
	uint64_t joiner;       /* the fiber that waits for it to end, or 0 */
	uint64_t older, newer; /* its neighbours in cord.alive, which at the ends are no fibers */
	uint64_t state_next;   /* the next link of the list that it waits in, if any */
	uint64_t long_name;    /* the address of a name that does not fit the next field, or 0 */
	char short_name[FIBER_NAME_INLINE];
};

/* An entry of cord.fiber_registry: mh_i32ptr_node_t or mh_i64ptr_node_t in src/lib/core/assoc.h. */
struct fiber_entry {
	uint32_t id, unused;
	uint64_t address;
};

/* calibrate.c: NULL unless the selected build of LuaJIT is Tarantool's. */
struct tarantool *tarantool_new(const struct lj_view *lua);
void tarantool_free(struct tarantool *tarantool);

/* calibrate.c: finds the fibers, if the process is Tarantool and that has yet to be done. */
void tarantool_calibrate(const struct lj_view *lua);

/* calibrate.c: a copy of the program's variables, and their address. Empty on failure. */
GArray *tarantool_read_data(const struct lj_view *lua, uint64_t *start);

/* The process's, if it is Tarantool and its fibers have been found; or NULL. */
static inline struct tarantool *tarantool_of(const struct process *process)
{
	struct tarantool *tarantool = lj_process_of(process)->tarantool;

	return tarantool && tarantool->fibers.cord ? tarantool : NULL;
}

/*
 * fiber.c: the fibers that have not ended, as struct fiber_entry, from the address of a pointer to
 * their hash table. NULL if that makes no sense.
 */
GArray *fibers_list(const struct process *process, uint64_t registry);
int fiber_entry_compare(const void *a, const void *b); /* the oldest first */

/* fiber.c: @bytes are FIBER_SIZE() bytes from @address. */
struct fiber fiber_decode(const struct tarantool *tarantool, uint64_t address, const void *bytes);
bool fiber_read(const struct memory_view *memory, uint64_t address, struct fiber *fiber);

/* fiber.c: the same from the process itself, with whether it was running just before. */
bool fiber_read_now(const struct process *process, uint64_t address, struct fiber *fiber,
		    bool *is_running);

/* fiber.c: false if the name is a long one, and has been freed. */
bool fiber_name(const struct memory_view *memory, const struct fiber *fiber,
		char name[FIBER_NAME_MAX]);

/* fiber.c: the name of each fiber that has a Lua thread, by the address of that. May be empty. */
GHashTable *fiber_names_by_thread(struct process *process);

/* label.c: what samples call a fiber of this name. It lasts until the next call. */
const char *fiber_label(struct tarantool *tarantool, const char *name);

/* label.c: the number of the request that a fiber serves, for as long as that lasts. Never 0. */
uint32_t fiber_request(const struct fiber *fiber);

/* label.c: the fiber that was running when a record was made. False if the record does not say. */
bool fiber_of_record(const struct process *process, const struct vmtop_record *record,
		     struct fiber *fiber);

/* label.c: sets a sample's fiber and request, if its record has the running fiber. */
void tarantool_label_sample(const struct lj_view *lua, struct sample *sample);

/*
 * label.c: for a poll. The first copies the running fiber, and returns a record that has it until
 * the next call, or NULL. The second adds that copy to the record of the capture that followed.
 */
const struct vmtop_record *tarantool_begin_poll(const struct lj_view *lua,
						const struct vmtop_record *header);
void tarantool_end_poll(const struct lj_view *lua, const struct vmtop_record *before,
			struct vmtop_probe *probe);

#endif
