/* SPDX-License-Identifier: GPL-2.0-only */
/* Plain coroutines as requests: plain.c is the host, and the other files are its two halves. */
#ifndef LUAJIT_FLIGHT_PLAIN_PLAIN_H
#define LUAJIT_FLIGHT_PLAIN_PLAIN_H

#include "runtime/luajit/flight/flight.h"

/* finder.c keeps a list of a VM's coroutines. Making one walks the whole heap. */

struct lj_finder *lj_finder_new(const struct lj_view *lua, const struct lj_vm *vm);
void lj_finder_free(struct lj_finder *finder);

/* As lj_host.list. */
const char *lj_finder_list(const struct lj_view *lua, struct lj_finder *finder, GArray *candidates);

/* Learns from copies of listed threads, and forgets those that are garbage. */
void lj_finder_review(const struct lj_view *lua, struct lj_finder *finder,
		      const struct lj_thread_copy *copies, size_t count);

bool lj_finder_has(const struct lj_finder *finder, uint64_t thread);

/* A number for sample.request, which the next coroutine at this address seldom shares. */
uint32_t lj_finder_serial(struct lj_finder *finder, uint64_t thread);

/* roles.c tells the coroutines that are no requests. @generators is a set that it keeps. */

/* Looks for the generators of the loops that the record's threads are in. */
void lj_learn_generators(const struct lj_view *lua, GHashTable *generators,
			 const struct vmtop_record *record);
bool lj_is_generator(const struct lj_view *lua, GHashTable *generators,
		     const struct lj_thread *thread);

/* Whether the suspended thread of the record belongs to a pool, and waits to be given work. */
bool lj_awaits_job(const struct lj_view *lua, const struct vmtop_record *record);

#endif
