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

/* A round's work on one VM. */
struct lj_look;

/*
 * A host has either list and follow, or scan. Every entry gets a view that reads the process itself,
 * with no cache.
 */
struct lj_host {
	int preference; /* the lowest is tried first */
	bool is_guess;	/* it knows coroutines and not requests, so it gives no gauge */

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
	 * Reads up to LJ_BATCH_MAX candidates that have been chosen, and reports those that wait with
	 * the lj_look functions. One that was seen waiting is reported even if it has moved on since:
	 * leaving those out would count against short waits.
	 */
	void (*follow)(const struct lj_view *lua, void *host, struct lj_look *look,
		       const struct lj_candidate *candidates, size_t count);

	/*
	 * For a host whose requests belong to no one VM. Only the build's first VM is asked. The host
	 * chooses about @limit requests itself, and reports each with its weight as its share. Returns
	 * as list does.
	 */
	const char *(*scan)(const struct lj_view *lua, void *host, struct lj_look *look,
			    unsigned int limit);

	/*
	 * Optional. How many requests a thread that is in a Lua call stands for, which is otherwise
	 * 1. The record is up to 20 ms old. It is a copy that is named next, and may be changed.
	 */
	double (*weigh_running)(const struct lj_view *lua, void *host, struct vmtop_record *record);

	/*
	 * Optional. Adds to any thread's sample once it has been named, and has the last word on its
	 * @requests. Outside a Lua call that is 0 so far, and it is the first VM's host that is asked.
	 */
	double (*finish_running)(const struct lj_view *lua, void *host,
				 const struct vmtop_record *record, struct sample *sample,
				 double requests);

	/* Optional: as in struct flight_reader. */
	uint64_t (*turn)(const struct lj_view *lua, void *host);
};

DECLARE_REGISTRY(lj_hosts, struct lj_host);

/* round.c */
extern const struct flight_reader luajit_flight;
void lj_flight_free(struct lj_flight *flight);

/* False if the look only counts, so that lj_look_add() is all that it needs. */
bool lj_look_names(const struct lj_look *look);

/*
 * Names threads of @vm that have their stacks, innermost first, as one stack. There may be none, and
 * past LJ_THREADS_MAX it is cut. The sample may be changed, and lasts until the next call.
 */
struct sample *lj_look_name(struct lj_look *look, const struct lj_vm *vm,
			    const struct lj_thread_copy *const *chain, size_t count);

/* The record of the sample that was named last. */
const struct vmtop_record *lj_look_record(const struct lj_look *look);

/* Counts @share requests for a candidate, with the sample that was named last. */
void lj_look_add(struct lj_look *look, double share);

/* The same for one that was waiting, and moved on before its stack was read. */
void lj_look_miss(struct lj_look *look, double share);

/* Puts a builtin's frame on top of a sample. */
void lj_add_leaf(struct sample *sample, const char *name);

/* For GAUGE_IN_FLIGHT. It names nothing, and is an estimate if there are some hundreds. */
bool lj_count_in_flight(struct process *process, uint64_t *count);

#endif
