/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of this folder share. The top of poll.c says how they fit together. */
#ifndef RUNTIME_LUAJIT_POLL_POLL_H
#define RUNTIME_LUAJIT_POLL_POLL_H

#include "runtime/luajit/stack/stack.h"

#include <vmtop/luajit/capture.h>

/* The sizes of tables that only save work. An entry that is pushed out is learnt again. */
#define LJ_POLLED_THREADS 1024
#define LJ_POLLED_STACKS 1021 /* a prime, as stacks lie at even distances */
#define LJ_USUAL_CFRAMES 6
#define LJ_USUAL_RESUMERS 4

/* The most VMs that one poll asks, one by one, whether they are in a call. */
#define LJ_ASKED_VMS_MAX 8

/* How much of a thread's own C stack is searched, from its top. */
#define LJ_SEARCH_SIZE (256 << 10)

#define LJ_THREAD_SIZE_MAX 88 /* LJ_THREAD_SIZE() with GC64 */

/* The C stack that an OS thread is running on: its own, or a fiber's. Empty if it is not known. */
struct lj_c_stack {
	uint64_t low, high;
	bool is_fiber;
};

static inline bool lj_c_stack_holds(const struct lj_c_stack *stack, uint64_t address)
{
	return address >= stack->low && address < stack->high;
}

/* What earlier polls have learnt of an OS thread. */
struct lj_polled_thread {
	pid_t tid;
	uint64_t stack_top;
	struct lj_c_stack own_stack;
	uint64_t lowest_touched, measured_ns; /* of that stack */
	bool has_other_build;		      /* it has been seen in a call into another LuaJIT */
	uint64_t cframes[LJ_USUAL_CFRAMES];   /* where its calls into a VM have been */

	uint64_t global;	  /* of the VM that it was last seen in, or 0 */
	unsigned int mixed_polls; /* for this many more polls, it may well be in another */
};

/* A VM that may be in a call where no search of a C stack looks. */
struct lj_asked_vm {
	uint64_t global;
	pid_t runner; /* the OS thread that was last seen to run its fibers, or 0 */
};

/* What polls keep of one build in a process. It starts as all zero. */
struct lj_poll {
	/* snapshot.c */
	uint64_t global, current; /* the VM that was captured last, and its cur_L */
	bool keeps_current;	  /* the capture before had the same */
	struct lj_collector_reading before_poll, after_pin;
	uint64_t base_to_pin; /* of a frame whose closure the next poll is to copy, or 0 */
	uint64_t pinned_closure;
	struct snapshot snapshots[2];

	/* poll.c */
	struct throttle search;
	struct {
		uint64_t stack, thread;
	} roots[LJ_POLLED_STACKS]; /* the outermost lua_State that was last seen on a C stack */

	/* c_stack.c */
	struct throttle measuring;
	struct lj_polled_thread threads[LJ_POLLED_THREADS];

	/* fibers.c */
	struct throttle census;
	struct lj_asked_vm asked[LJ_ASKED_VMS_MAX];
	unsigned int asked_count;
	bool has_unasked; /* more VMs than that are in such calls */

	/* switching.c */
	unsigned int wary_polls; /* this many more polls expect coroutines to switch under them */
	uint64_t resumers[LJ_USUAL_RESUMERS]; /* coroutines that have lately resumed others */
	unsigned int resumer_count;
	uint64_t nginx_resume; /* the closure that is coroutine.resume under nginx, once found */
};

/* One poll of one OS thread. */
struct lj_polling {
	const struct lj_view *lua; /* reads the process as it is now */
	struct lj_poll *poll;
	struct vmtop_probe *probe;
	const GArray *threads;
	struct lj_polled_thread *thread;
	struct lj_c_stack stack;
	bool follows_fibers;	   /* if the thread were on a fiber, that would be the stack */
	bool has_seen_other_build; /* a call on that stack into another LuaJIT */
	const struct vmtop_record *fiber; /* has the fiber that Tarantool was running; or NULL */

	/* The VM's state at the moment that the sample stands for, and its cur_L. */
	uint64_t state_address, state_size, current;
	uint8_t state[LJ_GLOBAL_SPAN];
};

/* The calls into one VM that are under way on a C stack. All is 0 if there are none. */
struct lj_calls {
	uint64_t global;
	uint64_t thread, cframe;	  /* of the innermost */
	uint8_t copy[LJ_THREAD_SIZE_MAX]; /* of that lua_State */
	uint64_t root;			  /* the lua_State of the outermost */
	bool is_usual;			  /* the outermost is where an earlier poll has found one */
	bool is_unsure;	   /* there is none, but one has come and gone during the search */
	bool is_cut_short; /* the C stack has too much that looks like a C frame */
};

static inline uint64_t lj_polled_sp(const struct lj_polling *polling)
{
	return polling->probe->record.registers.value[VMTOP_SP];
}

static inline uint64_t lj_main_thread(const struct lj_polling *polling)
{
	return polling->probe->record.lua.vm.global - polling->lua->layout->main_to_global;
}

static inline uint64_t lj_read_current(const struct lj_polling *polling)
{
	const struct lj_view *lua = polling->lua;

	return lj_read_ref(lua, polling->probe->record.lua.vm.global + lua->layout->cur_l);
}

/* Whether a call on this lua_State is under way on the polled thread's C stack. */
static inline bool lj_is_in_call(const struct lj_polling *polling, uint64_t thread)
{
	const struct lj_view *lua = polling->lua;

	return thread &&
	       lj_c_stack_holds(&polling->stack, lj_cframe_of(lua->memory, lua->layout, thread));
}

/* c_stack.c: sets the thread and the stack of @polling, from the record's tid and registers. */
void lj_find_c_stack(struct lj_polling *polling);

/* c_stack.c: where a search of polling->stack ends. It begins at the top. */
uint64_t lj_c_stack_floor(struct lj_polling *polling);

/* search.c: finds the calls into the innermost VM on polling->stack. */
struct lj_calls lj_search_calls(struct lj_polling *polling);

/* search.c: the same, but quickly, as it looks only where the thread has had calls before. */
struct lj_calls lj_find_usual_calls(struct lj_polling *polling);

/*
 * snapshot.c: captures the VM at @global, whichever C stack its call is on, and fills in the rest
 * of @polling. False if it is in no call. @calls, unless NULL, says what it is likely to read.
 */
bool lj_poll_capture(struct lj_polling *polling, uint64_t global, const struct lj_calls *calls);

/* snapshot.c: captures it again, in the same state, but as if cur_L were @thread. */
bool lj_poll_capture_thread(struct lj_polling *polling, uint64_t thread);

/* snapshot.c: mends a capture that has missed the VM's jit.zone table, or had an earlier VM's. */
void lj_poll_check_zones(struct lj_polling *polling);

/* switching.c: mends a capture during which coroutines may have switched. */
void lj_follow_switches(struct lj_polling *polling, uint64_t root);

/* switching.c: adds the request, and the resumers that only nginx knows of. */
void lj_follow_nginx(struct lj_polling *polling);

/*
 * fibers.c: the VM, other than @except, that is in a call on a fiber or too deep in polling->stack
 * for the search; or 0.
 */
uint64_t lj_find_hidden_call(struct lj_polling *polling, uint64_t except);

enum lj_verdict {
	LJ_NO,
	LJ_YES,
	LJ_CANNOT_TELL,
};

/* fibers.c: whether the polled thread runs the captured call, which is not on polling->stack. */
enum lj_verdict lj_runs_fiber(struct lj_polling *polling);

#endif
