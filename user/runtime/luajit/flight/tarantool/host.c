// SPDX-License-Identifier: GPL-2.0-only
/*
 * The requests in flight in Tarantool, which are its fibers that have work. These are:
 *
 * - The fibers of iproto's pool that are serving a request, with Lua or without: see pool.c.
 * - Fibers that are in a Lua call, apart from Tarantool's own, such as a net.box connection's or a
 *   server's that waits in accept(), and apart from those that another is joining: see joins.c.
 *
 * One reading of a struct fiber decides whether it is in flight. Its stacks are read in the next few
 * microseconds, one fiber at a time, so that even a short wait is seldom over by then.
 */
#include "runtime/luajit/flight/tarantool/fibers.h"

#include <string.h>
#include <vmtop/luajit/capture.h>

#define BUILTIN_PREFIX "builtin/" /* of the chunk names of Tarantool's own Lua modules */
#define RUNNING_REQUEST "[iproto request]"

#define PLACES_LIFE_NS (5 * NSEC_PER_SEC)

struct host {
	struct fiber_pool pool;
	struct fiber_joins joins;
	GArray *places;	    /* of struct lj_candidate: where fibers have been since @listed_ns */
	GHashTable *listed; /* the same addresses */
	uint64_t listed_ns;
};

/* Its record's data has the part of a waiting fiber's C stack that is in use. */
static struct vmtop_probe c_stack;

/* The Lua threads that have calls on a fiber's C stack, innermost first. */
struct chain {
	struct lj_thread_copy copies[LJ_BATCH_MAX];
	size_t copied;
	const struct lj_thread_copy *threads[LJ_BATCH_MAX];
	size_t count;
};

static void *open_host(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct host *host;

	if (!lua->state->shared->tarantool || lua->state != lua->state->shared->builds->pdata[0] ||
	    vm != lj_vm_at(lua, 0))
		return NULL;
	host = g_new0(struct host, 1);
	host->joins.verdicts = g_hash_table_new(NULL, NULL);
	host->places = g_array_new(FALSE, FALSE, sizeof(struct lj_candidate));
	host->listed = g_hash_table_new(NULL, NULL);
	return host;
}

static void close_host(void *data)
{
	struct host *host = data;

	g_hash_table_unref(host->joins.verdicts);
	g_array_unref(host->places);
	g_hash_table_unref(host->listed);
	g_free(host);
}

/*
 * Fibers end while a round is under way, and others begin. To read only those that were listed would
 * count against brief ones. But a new fiber takes the place of one that has ended, so the candidates
 * are all the places that have lately been in use.
 */
static void add_places(const struct lj_view *lua, struct host *host, const GArray *list)
{
	if (lua->memory->moment_ns - host->listed_ns > PLACES_LIFE_NS) {
		host->listed_ns = lua->memory->moment_ns;
		g_hash_table_remove_all(host->listed);
		g_array_set_size(host->places, 0);
	}
	for_each_item(const struct fiber_entry, entry, list) {
		struct lj_candidate place = { .tag = entry->address };

		if (host->places->len < LJ_CANDIDATES_MAX &&
		    g_hash_table_add(host->listed, GSIZE_TO_POINTER(place.tag)))
			g_array_append_val(host->places, place);
	}
}

static const char *list_fibers(const struct lj_view *lua, void *data, GArray *candidates)
{
	struct host *host = data;
	const struct tarantool *tarantool = tarantool_of(lua->process);
	g_autoptr(GArray) list = NULL;

	if (!tarantool && runtime_is_young(lua->process))
		return NULL;
	if (!tarantool)
		return "vmtop cannot find the fibers of this Tarantool, so no waiting request is shown. Report this with the output of tarantool --version.";
	list = fibers_list(lua->process, tarantool->registry);
	if (!list)
		return NULL;
	fiber_pool_learn(lua, &host->pool);
	add_places(lua, host, list);
	g_array_append_vals(candidates, host->places->data, host->places->len);
	return NULL;
}

/* Copies up to VMTOP_RANGE_MAX bytes from @start to the stack's end, and returns their offset or 0. */
static uint32_t copy_c_stack(const struct lj_view *lua, const struct fiber *fiber, uint64_t start)
{
	c_stack.reader = lua->memory;
	c_stack.record.data_size = 0;
	return vmtop_copy(&c_stack, start, MIN(fiber->stack_end - start, VMTOP_RANGE_MAX));
}

static void add_to_chain(const struct lj_view *lua, struct chain *chain, const struct fiber *fiber,
			 uint64_t thread)
{
	for (size_t i = 0; i < chain->copied; i++)
		if (chain->copies[i].candidate.thread == thread)
			return;
	if (thread && chain->copied < LJ_BATCH_MAX)
		chain->copies[chain->copied++] =
			(struct lj_thread_copy){ { thread, fiber->address,
						   tarantool_of(lua->process)->fibers.cord } };
}

static uint64_t cframe_of(const struct lj_layout *layout, const struct lj_thread_copy *copy)
{
	return lj_load(copy->state + LJ_THREAD_CFRAME(layout)) & ~LJ_CFRAME_FLAGS;
}

static int innermost_first(const void *a, const void *b, void *layout)
{
	return COMPARE(cframe_of(layout, *(const struct lj_thread_copy *const *)a),
		       cframe_of(layout, *(const struct lj_thread_copy *const *)b));
}

/*
 * A fiber knows only its outermost thread, and none at all in a trigger. It may wait inside a
 * coroutine, or in a stored function that another has called. So each thread that a supposed C frame
 * on its stack names is read, and kept if its own innermost C frame is on that stack.
 */
static void read_chain(const struct lj_view *lua, const struct fiber *fiber, struct chain *chain)
{
	const struct lj_layout *layout = lua->layout;
	uint64_t start = fiber->saved_sp & -LJ_CFRAME_ALIGNMENT;
	uint64_t first = copy_c_stack(lua, fiber, start), size = c_stack.record.data_size;

	chain->copied = chain->count = 0;
	add_to_chain(lua, chain, fiber, fiber->thread);
	for (uint64_t at = first; first && at + layout->cframe_size <= size;
	     at += LJ_CFRAME_ALIGNMENT) {
		uint64_t thread = lj_peek_ref(&c_stack, layout, at + layout->cframe_l);

		if (lj_next_cframe(&c_stack, layout, at, at + 1, start - first) == at &&
		    (thread < fiber->stack || thread >= fiber->stack_end))
			add_to_chain(lua, chain, fiber, thread);
	}
	lj_threads_read(lua, lj_vm_at(lua, 0), chain->copies, chain->copied, true);
	for (size_t i = 0; i < chain->copied; i++) {
		const struct lj_thread_copy *copy = &chain->copies[i];
		uint64_t cframe = cframe_of(layout, copy);

		if (copy->status >= LJ_IN_CALL && cframe >= fiber->stack &&
		    cframe < fiber->stack_end)
			chain->threads[chain->count++] = copy;
	}
	g_qsort_with_data(chain->threads, (int)chain->count, sizeof(chain->threads[0]),
			  innermost_first, (void *)layout);
}

static const char *find_request(const struct lj_view *lua, const struct fiber *fiber)
{
	uint64_t size = MIN(fiber->stack_end - fiber->saved_sp, VMTOP_PAGE_SIZE) & -sizeof(size);
	uint32_t at = copy_c_stack(lua, fiber, fiber->stack_end - size);

	if (!at)
		return NULL;
	return fiber_pool_request(lua, fiber, (const void *)&c_stack.record.data[at],
				  size / sizeof(size));
}

static bool has_moved_on(const struct lj_view *lua, const struct fiber *fiber)
{
	struct fiber now;
	bool is_running;

	return !fiber_read_now(lua->process, fiber->address, &now, &is_running) || is_running ||
	       now.id != fiber->id || now.switches != fiber->switches;
}

/*
 * Tarantool's own fibers run only its own Lua modules. So may the program's, after a tail call, but
 * Tarantool names all of its own, apart from the one of fiber.lua in old releases. In new ones, the
 * fiber of a net.box connection runs only C functions.
 */
static bool is_tarantools_own(const struct sample *sample, const char *name)
{
	const char *outermost = NULL;

	if (sample->labels.flags & LABEL_INCOMPLETE)
		return false;
	for (unsigned int i = 0; i < sample->frame_count; i++) {
		const struct function *function = &sample->frames[i].function;

		if (function->kind != FUNCTION_SOURCE)
			continue;
		if (!g_str_has_prefix(function->file, BUILTIN_PREFIX))
			return false;
		outermost = function->file;
	}
	if (!outermost)
		return g_str_has_suffix(name, "(net.box)");
	return strcmp(name, "lua") != 0 || !strcmp(outermost, BUILTIN_PREFIX "fiber.lua");
}

static void add_fiber(const struct lj_view *lua, struct lj_look *look, const struct fiber *fiber,
		      const struct chain *chain, const char *request, bool is_pooled)
{
	char name[FIBER_NAME_MAX];
	struct sample *sample;

	if (is_pooled && !lj_look_names(look))
		return lj_look_add(look, 1);
	if (!fiber_name(lua->memory, fiber, name))
		return lj_look_miss(look, 1);
	sample = lj_look_name(look, lj_vm_at(lua, 0), chain->threads, chain->count);
	if (!is_pooled && is_tarantools_own(sample, name))
		return;
	if (request)
		lj_add_leaf(sample, request);
	sample->fiber = fiber_label(tarantool_of(lua->process), name);
	sample->request = fiber_request(fiber);
	lj_look_add(look, 1);
}

static void follow_waiting(const struct lj_view *lua, struct lj_look *look,
			   const struct fiber *fiber, bool is_pooled)
{
	const char *request = NULL;
	struct chain chain;
	bool is_whole = true;

	read_chain(lua, fiber, &chain);
	for (size_t i = 0; i < chain.count; i++)
		is_whole &= chain.threads[i]->has_stack;
	if (!chain.count && is_pooled)
		request = find_request(lua, fiber);
	/* With neither, it has yet to start, or does Tarantool's own work in C. */
	if (!is_whole || (!chain.count && !request && has_moved_on(lua, fiber)))
		lj_look_miss(look, 1);
	else if (chain.count || request)
		add_fiber(lua, look, fiber, &chain, request, is_pooled);
	lj_threads_clear(chain.copies, chain.copied);
}

/* A joinable fiber that has ended stays listed until it is joined, but has no function. */
static bool may_be_request(const struct lj_view *lua, struct host *host, const struct fiber *fiber)
{
	if (!fiber->id || !fiber->function || !fiber->stack_end)
		return false;
	if (fiber_pool_has(&host->pool, fiber))
		return true;
	return fiber->thread && !fiber_is_covered(lua, &host->joins, fiber);
}

static void follow_fibers(const struct lj_view *lua, void *data, struct lj_look *look,
			  const struct lj_candidate *candidates, size_t count)
{
	struct host *host = data;

	for (size_t i = 0; i < count; i++) {
		bool is_running, is_pooled;
		struct fiber fiber;

		if (!fiber_read_now(lua->process, candidates[i].tag, &fiber, &is_running) ||
		    !may_be_request(lua, host, &fiber))
			continue;
		is_pooled = fiber.function == host->pool.function;
		if (is_running && !lj_look_names(look))
			lj_look_add(look, 1);
		if (!is_running && !(is_pooled && fiber_pool_is_idle(&host->pool, &fiber)))
			follow_waiting(lua, look, &fiber, is_pooled);
	}
}

/* A fiber of the pool that runs no Lua is at work on a request all the same. */
static double finish_running(const struct lj_view *lua, void *data,
			     const struct vmtop_record *record, struct sample *sample,
			     double requests)
{
	bool is_in_call = sample->labels.state != VMTOP_HOST;
	struct host *host = data;
	struct fiber fiber;

	if (!fiber_of_record(lua->process, record, &fiber))
		return requests;
	if (!may_be_request(lua, host, &fiber))
		return 0;
	sample->request = fiber_request(&fiber);
	if (fiber.function != host->pool.function)
		return is_in_call && !is_tarantools_own(sample, sample->fiber);
	if (!is_in_call && !sample->frame_count)
		lj_add_leaf(sample, RUNNING_REQUEST);
	return 1;
}

/* The scheduler gets back to the loop only by a switch of fibers. */
static uint64_t turn(const struct lj_view *lua, void *data)
{
	const struct tarantool *tarantool = tarantool_of(lua->process);
	struct fiber fiber;
	uint64_t running;

	if (!tarantool)
		return 0;
	if (!memory_read(lua->memory, &running, tarantool->fibers.cord, sizeof(running)) ||
	    !fiber_read(lua->memory, running, &fiber) || fiber.id <= FIBER_ID_SCHED)
		return 0;
	return vmtop_mix(fiber.id, (uint64_t)fiber.switches << 32);
}

static const struct lj_host tarantool_host = {
	.preference = 20,
	.open = open_host,
	.close = close_host,
	.list = list_fibers,
	.follow = follow_fibers,
	.finish_running = finish_running,
	.turn = turn,
};
REGISTER(lj_hosts, tarantool_host);
