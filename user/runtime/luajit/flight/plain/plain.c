// SPDX-License-Identifier: GPL-2.0-only
/*
 * The host of last resort, whose requests are its coroutines from their first resume to their end.
 * The main thread is taken for their scheduler, and is no request.
 */
#include "runtime/luajit/flight/plain/plain.h"

struct plain {
	const struct lj_vm *vm;
	struct lj_finder *finder; /* NULL until a request is looked for */
	GHashTable *generators;
	uint32_t running; /* the request of the record that was last weighed */
};

static void *open_plain(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct plain *plain = g_new0(struct plain, 1);

	plain->vm = vm;
	plain->generators = g_hash_table_new(NULL, NULL);
	return plain;
}

static void close_plain(void *host)
{
	struct plain *plain = host;

	g_clear_pointer(&plain->finder, lj_finder_free);
	g_hash_table_unref(plain->generators);
	g_free(plain);
}

/* A new finder walks the whole heap, which a session that only reads gauges must be spared. */
static struct lj_finder *finder_of(const struct lj_view *lua, struct plain *plain)
{
	if (!plain->finder)
		plain->finder = lj_finder_new(lua, plain->vm);
	return plain->finder;
}

static const char *list(const struct lj_view *lua, void *host, GArray *candidates)
{
	return lj_finder_list(lua, finder_of(lua, host), candidates);
}

static bool is_request(const struct lj_view *live, struct plain *plain,
		       const struct vmtop_record *record)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_AT_SAMPLE(live->process, record));

	lj_learn_generators(lua, plain->generators, record);
	return !lj_is_generator(lua, plain->generators, &record->lua.threads[0]) &&
	       !lj_awaits_job(lua, record);
}

static void add_suspended(const struct lj_view *lua, struct plain *plain, struct lj_look *look,
			  const struct lj_thread_copy *copy)
{
	struct sample *sample;

	if (!copy->has_stack)
		return lj_look_miss(look, 1);
	sample = lj_look_name(look, plain->vm, &copy, 1);
	sample->request = lj_finder_serial(plain->finder, copy->candidate.thread);
	if (is_request(lua, plain, lj_look_record(look)))
		lj_look_add(look, 1);
}

static void follow(const struct lj_view *lua, void *host, struct lj_look *look,
		   const struct lj_candidate *candidates, size_t count)
{
	struct lj_thread_copy copies[LJ_BATCH_MAX];
	struct plain *plain = host;

	for (size_t i = 0; i < count; i++)
		copies[i] = (struct lj_thread_copy){ candidates[i] };
	lj_threads_read(lua, plain->vm, copies, count, false);
	lj_finder_review(lua, plain->finder, copies, count);
	for (size_t i = 0; i < count; i++)
		if (copies[i].status == LJ_YIELDED &&
		    lj_finder_has(plain->finder, candidates[i].thread))
			add_suspended(lua, plain, look, &copies[i]);
	lj_threads_clear(copies, count);
}

/* The scheduler's frames are dropped, so that a request has one root, running or suspended. */
static double weigh_running(const struct lj_view *live, void *host, struct vmtop_record *record)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_AT_SAMPLE(live->process, record));
	struct lj_capture *capture = &record->lua;
	uint64_t main_thread = capture->vm.global - lua->layout->main_to_global;
	unsigned int count = capture->thread_count;
	struct plain *plain = host;

	lj_learn_generators(lua, plain->generators, record);
	count -= capture->threads[count - 1].address == main_thread;
	for (unsigned int i = 0; i < count; i++) {
		if (lj_is_generator(lua, plain->generators, &capture->threads[i]))
			continue;
		capture->thread_count = count;
		plain->running =
			lj_finder_serial(finder_of(live, plain), capture->threads[i].address);
		return 1;
	}
	return 0;
}

static double finish_running(const struct lj_view *lua, void *host,
			     const struct vmtop_record *record, struct sample *sample,
			     double requests)
{
	sample->request = ((const struct plain *)host)->running;
	return requests;
}

static const struct lj_host plain_host = {
	.preference = 100,
	.is_guess = true,
	.open = open_plain,
	.close = close_plain,
	.list = list,
	.follow = follow,
	.weigh_running = weigh_running,
	.finish_running = finish_running,
};

REGISTER(lj_hosts, plain_host);
