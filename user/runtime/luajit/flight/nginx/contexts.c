// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which of a request's Lua threads waits for which.
 *
 * The Lua module has a context for the request's entry thread, and a list of others for its light
 * threads and coroutines (ngx_http_lua_common.h, and the stream module's copy of it). Every one of
 * them yields to the module's scheduler, so Lua's own status does not tell a coroutine that waits
 * for a socket from one that is idle. The context's does.
 *
 * Where a request waits for several threads at once, one is chosen at random, so that on average
 * they share its time equally.
 */
#include "runtime/luajit/flight/nginx/contexts.h"

#define CONTEXT_SIZE_MAX 384 /* bounds sizeof(ngx_http_lua_co_ctx_t) */
#define PART_ITEMS_MAX 4     /* as ngx_http_lua_create_co_ctx() makes the list */
#define PARTS_MAX 256

/* The start of ngx_http_lua_ctx_t. */
struct head {
	uint64_t vm_state, request, resume_handler, current, list;
	uint8_t entry[CONTEXT_SIZE_MAX];
};

/* ngx_list_part_t (ngx_list.h) */
struct list_part {
	uint64_t items, count, next;
};

/* The start of ngx_list_t. */
struct list {
	uint64_t last;
	struct list_part first;
	uint64_t size;
};

/* The flags are the half of a word that follows co_ref. */
static struct context context_of(const struct contexts *contexts, uint64_t address,
				 const uint8_t *bytes)
{
	return (struct context){ address, lj_load(bytes + offsetof(struct nginx_context, thread)),
				 lj_load(bytes + offsetof(struct nginx_context, parent)),
				 lj_load(bytes + contexts->anchor) >> 32 };
}

static bool add_part(const struct search *search, struct contexts *contexts,
		     const struct list_part *part, uint64_t size)
{
	uint8_t items[PART_ITEMS_MAX * CONTEXT_SIZE_MAX];

	if (part->count > PART_ITEMS_MAX ||
	    !memory_read(search->lua->memory, items, part->items, part->count * size))
		return false;
	for (uint64_t at = 0; at < part->count * size; at += size) {
		struct context context = context_of(contexts, part->items + at, items + at);

		g_array_append_val(contexts->others, context);
	}
	return true;
}

bool contexts_read(const struct search *search, uint64_t address, struct contexts *contexts)
{
	size_t size = offsetof(struct head, entry) + contexts->anchor + WORD;
	struct head head;

	if (contexts->anchor < sizeof(struct nginx_context) || size > sizeof(head) ||
	    !memory_read(search->lua->memory, &head, address, size))
		return false;
	contexts->own_vm = head.vm_state;
	contexts->request = head.request;
	contexts->list = head.list;
	contexts->entry = context_of(contexts, address + offsetof(struct head, entry), head.entry);
	return true;
}

void contexts_clear(struct contexts *contexts)
{
	g_clear_pointer(&contexts->others, g_array_unref);
}

/*
 * False if there are no others. The list never shrinks, and of a very long one only the oldest
 * contexts and the very newest are read.
 */
static bool read_others(const struct search *search, struct contexts *contexts)
{
	const struct memory_view *memory = search->lua->memory;
	struct list_part part;
	struct list list;

	if (contexts->others)
		return true;
	if (!contexts->list || !memory_read(memory, &list, contexts->list, sizeof(list)) ||
	    list.size < contexts->anchor + WORD || list.size > CONTEXT_SIZE_MAX)
		return false;
	contexts->others = g_array_new(FALSE, FALSE, sizeof(struct context));
	part = list.first;
	for (unsigned int i = 1; add_part(search, contexts, &part, list.size); i++) {
		if (!part.next || i > PARTS_MAX)
			break;
		if (!memory_read(memory, &part, i == PARTS_MAX ? list.last : part.next,
				 sizeof(part)))
			break;
	}
	return true;
}

bool context_has_resumed(const struct context *context)
{
	return (context->flags & NGINX_STATUS) == NGINX_NORMAL;
}

static bool is_active(const struct context *context)
{
	uint32_t status = context->flags & NGINX_STATUS;

	return context->thread && (status == NGINX_RUNNING || status == NGINX_NORMAL);
}

/* Makes @context the choice with a chance of one in @count, so that all in turn have the same. */
static void offer(struct context *choice, const struct context *context, int count)
{
	if (!g_random_int_range(0, count))
		*choice = *context;
}

static bool has_waiter(const struct contexts *contexts, const struct context *context)
{
	if (!(context->flags & NGINX_WAITED_FOR))
		return false;
	for_each_item(const struct context, other, contexts->others)
		if (other->address == context->parent)
			return is_active(other);
	return false;
}

/* A request outlives its entry thread for as long as it has light threads. */
struct context contexts_first(const struct search *search, struct contexts *contexts)
{
	struct context choice = {};
	int count = 0;

	if (is_active(&contexts->entry))
		return contexts->entry;
	if (!read_others(search, contexts))
		return choice;
	for_each_item(const struct context, other, contexts->others)
		if (is_active(other) && other->flags & NGINX_LIGHT_THREAD &&
		    !has_waiter(contexts, other))
			offer(&choice, other, ++count);
	return choice;
}

struct context contexts_next(const struct search *search, struct contexts *contexts,
			     const struct context *waiter)
{
	const uint32_t awaited = NGINX_LIGHT_THREAD | NGINX_WAITED_FOR;
	uint32_t wanted = context_has_resumed(waiter) ? 0 : awaited;
	struct context choice = {};
	int count = 0;

	if (!read_others(search, contexts))
		return choice;
	for_each_item(const struct context, other, contexts->others)
		if (other->parent == waiter->address && is_active(other) &&
		    (other->flags & awaited) == wanted)
			offer(&choice, other, ++count);
	return choice;
}
