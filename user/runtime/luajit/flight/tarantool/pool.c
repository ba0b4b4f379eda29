// SPDX-License-Identifier: GPL-2.0-only
/*
 * The pool of fibers that serve iproto's requests: tx_fiber_pool in src/box/box.cc, which is a
 * struct fiber_pool of src/lib/core/fiber_pool.h.
 *
 * A request such as a plain insert runs no Lua, and nothing in its struct fiber tells it from an
 * idle fiber, which keeps the session of its last request. But all idle ones wait at one place, and
 * so at one depth of their C stacks. A busy one has its request's message on its C stack.
 */
#include "runtime/luajit/flight/tarantool/fibers.h"

#include <string.h>

/* Searches for the pool, which box.cfg() makes, take at most one part in this many of the time. */
#define SEARCH_SHARE 500

#define POOL_WORDS_MAX 32 /* from the start of struct fiber_pool to its endpoint */
#define POINTERS_MAX 32	  /* on a C stack that are tried as a message */

struct pool_head {
	uint64_t idle_previous, idle_next;
	int32_t size, max_size;
	float idle_timeout; /* FIBER_POOL_IDLE_TIMEOUT, which is 1 */
};

/*
 * The start of struct iproto_msg (src/box/iproto.cc): a struct cmsg, the connection, and a struct
 * xrow_header. That begins with the type, and has sync two words on. The latest releases put
 * another word before it.
 */
struct message {
	uint64_t next, route, hop, connection;
	uint64_t header[4];
};

/* By enum iproto_type (src/box/iproto_constants.h). Replication's types, from 65 on, never end. */
static const char *const request_names[] = {
	[1] = "[iproto select]",    [2] = "[iproto insert]",   [3] = "[iproto replace]",
	[4] = "[iproto update]",    [5] = "[iproto delete]",   [6] = "[iproto call]",
	[7] = "[iproto auth]",	    [8] = "[iproto eval]",     [9] = "[iproto upsert]",
	[10] = "[iproto call]",	    [11] = "[iproto execute]", [12] = "[iproto nop]",
	[13] = "[iproto prepare]",  [14] = "[iproto begin]",   [15] = "[iproto commit]",
	[16] = "[iproto rollback]", [17] = "[iproto insert]",
};

/* The pool's endpoint starts with its name, which follows a pointer to the cord's event loop. */
static void find_pool(const struct lj_view *lua, struct fiber_pool *pool)
{
	uint64_t cord = tarantool_of(lua->process)->fibers.cord;
	uint64_t loop = memory_number(lua->memory, cord + sizeof(uint64_t), sizeof(uint64_t));
	uint64_t address;
	g_autoptr(GArray) data = tarantool_read_data(lua, &address);
	const uint64_t *words = (const void *)data->data;

	for (size_t i = POOL_WORDS_MAX; i + 1 < data->len; i++) {
		if (words[i] != loop || memcmp(&words[i + 1], "tx", sizeof("tx")) != 0)
			continue;
		for (size_t start = i - POOL_WORDS_MAX; start + 4 < i; start++) {
			struct pool_head head;

			memcpy(&head, &words[start], sizeof(head));
			if (head.idle_timeout == 1 && head.max_size > 0 && head.idle_next)
				pool->idle_list = address + start * sizeof(*words);
		}
	}
}

static uint64_t depth_of(const struct fiber *fiber)
{
	return fiber->stack_end - fiber->saved_sp;
}

/*
 * The idle fibers are linked through fiber.state, and the last has been idle longest. One that has
 * just added itself has yet to store its stack pointer, so it must not be running.
 */
static void learn_idle_depth(const struct lj_view *lua, struct fiber_pool *pool)
{
	const struct tarantool *tarantool = tarantool_of(lua->process);
	uint64_t last = memory_number(lua->memory, pool->idle_list, sizeof(last));
	uint64_t address = last - tarantool->layout.state;
	struct fiber fiber, again;
	bool is_running;

	if (last == pool->idle_list || !fiber_read(lua->memory, address, &fiber))
		return;
	if (!fiber_read_now(lua->process, address, &again, &is_running) || is_running)
		return;
	if (again.state_next != pool->idle_list || again.switches != fiber.switches ||
	    again.saved_sp != fiber.saved_sp || !again.stack_end)
		return;
	pool->function = again.function;
	pool->idle_depth = depth_of(&again);
}

void fiber_pool_learn(const struct lj_view *lua, struct fiber_pool *pool)
{
	if (!pool->idle_list && throttle_allows(&pool->search, SEARCH_SHARE)) {
		throttle_begin(&pool->search);
		find_pool(lua, pool);
		throttle_end(&pool->search);
	}
	if (pool->idle_list && !pool->idle_depth)
		learn_idle_depth(lua, pool);
}

/* The pool may never be idle. But only tx_fiber_init() in src/box/iproto.cc sets net.sync. */
bool fiber_pool_has(struct fiber_pool *pool, const struct fiber *fiber)
{
	if (!pool->function && fiber->sync)
		pool->function = fiber->function;
	return fiber->function == pool->function;
}

bool fiber_pool_is_idle(const struct fiber_pool *pool, const struct fiber *fiber)
{
	return depth_of(fiber) == pool->idle_depth;
}

static bool is_in_file(const struct lj_view *lua, uint64_t address)
{
	const struct mapping *mapping = maps_find(lua->process->maps, address);

	return mapping && mapping->inode;
}

/* While a fiber serves it, a message is at the first hop of its route, which starts with a function. */
static const char *name_message(const struct lj_view *lua, const struct fiber *fiber,
				const struct message *message)
{
	if (message->hop != message->route ||
	    !is_in_file(lua, memory_number(lua->memory, message->hop, sizeof(uint64_t))))
		return NULL;
	for (int shift = 0; shift < 2; shift++) {
		uint32_t type = (uint32_t)message->header[shift];

		if (type && message->header[shift + 2] == fiber->sync)
			return type < G_N_ELEMENTS(request_names) ? request_names[type] : NULL;
	}
	return NULL;
}

const char *fiber_pool_request(const struct lj_view *lua, const struct fiber *fiber,
			       const uint64_t *words, size_t count)
{
	unsigned int tries = 0;

	while (count-- && tries < POINTERS_MAX) {
		uint64_t word = words[count];
		struct message message;
		const char *name;

		if (word % sizeof(word) || !vmtop_is_user_address(word) || is_in_file(lua, word) ||
		    (word >= fiber->stack && word < fiber->stack_end))
			continue;
		tries++;
		if (!process_read(lua->process, &message, word, sizeof(message)))
			continue;
		name = name_message(lua, fiber, &message);
		if (name)
			return name;
	}
	return NULL;
}
