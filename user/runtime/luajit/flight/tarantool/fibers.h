/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of this folder share. The top of host.c says which fibers are requests. */
#ifndef LUAJIT_FLIGHT_TARANTOOL_FIBERS_H
#define LUAJIT_FLIGHT_TARANTOOL_FIBERS_H

#include "runtime/luajit/flight/flight.h"
#include "runtime/luajit/tarantool/tarantool.h"

/* The fibers that serve iproto's requests. All is 0 until it has been learnt. */
struct fiber_pool {
	uint64_t idle_list;  /* the address of fiber_pool.idle */
	uint64_t function;   /* fiber_pool_f() */
	uint64_t idle_depth; /* how much of its C stack an idle one uses */
	struct throttle search;
};

/* pool.c: learns what it still can. It is called once in each round. */
void fiber_pool_learn(const struct lj_view *lua, struct fiber_pool *pool);

/* pool.c: whether a fiber is one of the pool's, and if so and it waits, whether it has no work. */
bool fiber_pool_has(struct fiber_pool *pool, const struct fiber *fiber);
bool fiber_pool_is_idle(const struct fiber_pool *pool, const struct fiber *fiber);

/*
 * pool.c: the name of the iproto request that a waiting fiber of the pool serves, or NULL if it does
 * other work. @words are the outer end of its C stack.
 */
const char *fiber_pool_request(const struct lj_view *lua, const struct fiber *fiber,
			       const uint64_t *words, size_t count);

enum join_verdict {
	NOT_JOINED,
	JOINED_BY_REQUEST,
	STANDS_ALONE,
};

/* What has been found out about joinable fibers. */
struct fiber_joins {
	GHashTable *verdicts; /* by id: enum join_verdict */
	uint64_t since_ns;
	enum join_verdict last; /* it stands in for one that can no longer be reached */
};

/* joins.c: whether a fiber's time is counted already, as that of another that takes part in a join. */
bool fiber_is_covered(const struct lj_view *lua, struct fiber_joins *joins,
		      const struct fiber *fiber);

#endif
