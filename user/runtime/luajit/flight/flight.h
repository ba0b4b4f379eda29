/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The requests in flight in a VM. Only the VM's host knows what a request is, so each kind of host
 * registers a struct lj_host. round.c does what they share.
 */
#ifndef LUAJIT_FLIGHT_FLIGHT_H
#define LUAJIT_FLIGHT_FLIGHT_H

#include "runtime/flight.h"
#include "runtime/luajit/flight/threads.h"

#define LJ_CANDIDATES_MAX (1 << 20)

/* What the host says of a candidate. It is all zero at first. */
struct lj_waiter {
	/* How many requests it stands for: 1, or 0 if it is none or does not wait, or a part. */
	double share;
	uint32_t request;
	char route[NGINX_PATH_MAX + 1], fiber[TEXT_NAME_MAX + 1]; /* or empty */
	/*
	 * Only if the stack is more than the candidate's own: its lua_States, from the one that
	 * waits out to the first resumer. Those that are not the candidate's are then read too.
	 */
	uint64_t threads[LJ_THREADS_MAX];
	unsigned int thread_count;
	/* Optional: a builtin's frame to put on top. With no Lua stack, it is the only one. */
	const char *leaf;
};

/* A round's work on one VM. */
struct lj_look;

/* Every entry gets a view that reads the process itself, with no cache. */
struct lj_host {
	int preference;	 /* the lowest is tried first */
	bool has_fibers; /* a thread that is LJ_IN_CALL may be waiting */
	bool is_guess;	 /* it knows coroutines and not requests, so it gives no gauge */

	/*
	 * The state for one VM, which the other entries get as @host; or NULL if the process is not
	 * such a host. It is asked once, perhaps before the host has set the VM up.
	 */
	void *(*open)(const struct lj_view *lua, const struct lj_vm *vm);
	void (*close)(void *host);

	/*
	 * Appends a struct lj_candidate for everything that may be in flight, each once, and at most
	 * LJ_CANDIDATES_MAX. Idle ones do no harm, so this should read little, and nothing for each
	 * one. Returns NULL, or a lasting sentence on why some may be missing.
	 */
	const char *(*list)(const struct lj_view *lua, void *host, GArray *candidates);

	/*
	 * Fills in a waiter for each of up to LJ_BATCH_MAX copies, which were made microseconds ago.
	 * Whether one waits goes by its copy, as it was then, even if it has moved on since: leaving
	 * those out would count against short waits.
	 */
	void (*describe)(const struct lj_view *lua, void *host, const struct lj_thread_copy *copies,
			 struct lj_waiter *waiters, size_t count);

	/*
	 * In place of describe, for a host whose candidates are not threads. It finds and reads the
	 * threads of each itself, and reports with the lj_look functions.
	 */
	void (*follow)(const struct lj_view *lua, void *host, struct lj_look *look,
		       const struct lj_candidate *candidates, size_t count);

	/*
	 * In place of list and those, for a host whose requests are not threads and belong to no one VM. Only
	 * the build's first VM is asked. The host chooses about @limit requests itself, and reports
	 * each with the lj_look functions, with its weight as its share. Returns as list does.
	 */
	const char *(*scan)(const struct lj_view *lua, void *host, struct lj_look *look,
			    unsigned int limit);

	/*
	 * Optional. How many requests a thread that is in a Lua call stands for, which is otherwise
	 * 1. The record is up to 20 ms old. It is a copy that is named next, and may be changed.
	 */
	double (*weigh_running)(const struct lj_view *lua, void *host, struct vmtop_record *record);

	/* Optional. Adds to the sample of such a record, once it has been named. */
	void (*label_running)(const struct lj_view *lua, const struct vmtop_record *record,
			      struct sample *sample);

	/*
	 * In place of those two, for the host of the first VM: how many requests any thread's sample
	 * stands for, once it has been named. It need not be in a Lua call, and may be changed.
	 */
	double (*weigh_sample)(const struct lj_view *lua, void *host,
			       const struct vmtop_record *record, struct sample *sample);

	/* Optional. Has the last word on a waiter, whose stack is in @record: false leaves it out. */
	bool (*is_request)(const struct lj_view *lua, void *host,
			   const struct vmtop_record *record);
};

DECLARE_REGISTRY(lj_hosts, struct lj_host);

/* round.c */
extern const struct flight_reader luajit_flight;
void lj_flight_free(struct lj_flight *flight);

/* False if the look only counts, so that lj_look_add() is all that it needs. */
bool lj_look_names(const struct lj_look *look);

/*
 * Names up to LJ_THREADS_MAX threads of @vm that have their stacks, innermost first, as one stack.
 * There may be none. The sample may be changed, and lasts until the next call.
 */
struct sample *lj_look_name(struct lj_look *look, const struct lj_vm *vm,
			    const struct lj_thread_copy *const *chain, size_t count);

/* Counts @share requests for a candidate, with the sample that was named last. */
void lj_look_add(struct lj_look *look, double share);

/* The same for one that was waiting, and moved on before its stack was read. */
void lj_look_miss(struct lj_look *look, double share);

/* Puts a builtin's frame on top of a sample. */
void lj_add_leaf(struct sample *sample, const char *name);

/* For GAUGE_IN_FLIGHT. It names nothing, and is an estimate if there are some hundreds. */
bool lj_count_in_flight(struct process *process, uint64_t *count);

#endif
