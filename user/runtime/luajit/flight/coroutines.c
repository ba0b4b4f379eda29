// SPDX-License-Identifier: GPL-2.0-only
/* The host of last resort, whose requests are its coroutines. */
#include "runtime/luajit/flight/flight.h"

static void *open_plain(const struct lj_view *lua, const struct lj_vm *vm)
{
	return g_memdup2(vm, sizeof(*vm));
}

static const char *list(const struct lj_view *lua, void *host, GArray *candidates)
{
	bool is_whole;
	g_autoptr(GArray) threads = lj_objects(lua, host, LJ_THREAD, &is_whole);

	for_each_item(const uint64_t, thread, threads)
		g_array_append_vals(candidates, &(struct lj_candidate){ *thread }, 1);
	return NULL;
}

static void describe(const struct lj_view *lua, void *host, const struct lj_thread_copy *copies,
		     struct lj_waiter *waiters, size_t count)
{
	for (size_t i = 0; i < count; i++)
		waiters[i].share = copies[i].status == LJ_YIELDED;
}

static const struct lj_host plain_host = {
	.preference = 100,
	.is_guess = true,
	.open = open_plain,
	.close = g_free,
	.list = list,
	.describe = describe,
};

REGISTER(lj_hosts, plain_host);
