/* SPDX-License-Identifier: GPL-2.0-only */
/* What nginx's Lua module knows of the threads of one request: see contexts.c. */
#ifndef LUAJIT_FLIGHT_NGINX_CONTEXTS_H
#define LUAJIT_FLIGHT_NGINX_CONTEXTS_H

#include "runtime/luajit/flight/nginx/worker.h"

/* An ngx_http_lua_co_ctx_t. */
struct context {
	uint64_t address; /* or 0 for none */
	uint64_t thread, parent;
	uint32_t flags;
};

/* An ngx_http_lua_ctx_t. */
struct contexts {
	size_t anchor;	  /* the offset of co_ref in a context */
	uint64_t own_vm;  /* vm_state, which is 0 unless lua_code_cache is off */
	uint64_t request; /* as its threads have it in lua_State.exdata */
	struct context entry;
	uint64_t list;
	GArray *others; /* of struct context; NULL until that list is needed */
};

/* False if it cannot be read. @contexts has only its anchor, and is cleared in either case. */
bool contexts_read(const struct search *search, uint64_t address, struct contexts *contexts);
void contexts_clear(struct contexts *contexts);

/* The thread that keeps the request waiting, or one of those that do; or none. */
struct context contexts_first(const struct search *search, struct contexts *contexts);

bool context_has_resumed(const struct context *context);

/*
 * The coroutine that a thread has resumed. If it has not, it must be in ngx.thread.wait(), and this
 * is one of the threads that it waits for. Or none.
 */
struct context contexts_next(const struct search *search, struct contexts *contexts,
			     const struct context *waiter);

#endif
