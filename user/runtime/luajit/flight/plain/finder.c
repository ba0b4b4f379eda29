// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps up with a VM's coroutines. Nothing lists them but the collector's list of all objects,
 * which may have millions, so it is walked whole only once before the run.
 *
 * LuaJIT puts a new object at the head of that list (lj_mem_newgco() in lj_gc.c), and a sweep only
 * takes objects out. So each round walks from the head to the anchor, which is where the last walk
 * began, and thereby finds every coroutine that is alive at its moment, however briefly.
 *
 * The anchor may be freed, and a newer object put at its address. It is never one that is already
 * dead, so that takes a new cycle of the collector, which shows as a flip of GCState.currentwhite.
 * After a flip the walk goes instead past several times as many objects as can be expected to be
 * new. Two flips look like none, so a heap that shrinks counts as one too, and an anchor is trusted
 * only after some rounds without any.
 *
 * A freed coroutine may still look like one. So each flip also starts a pass over the whole list, a
 * little in each round, as now and then does any change of the heap. Coroutines that a whole pass
 * has not met are forgotten.
 */
#include "runtime/luajit/flight/plain/plain.h"

#include "runtime/luajit/collector.h"
#include "runtime/luajit/heap/shape.h"

#define CALM_ROUNDS 4
#define ATTEMPTS 4
#define CAUGHT_UP 64 /* a walk of so few objects takes only microseconds */

/* With no anchor, a walk takes this many times the objects that are expected, and so many more. */
#define NEW_OBJECTS_MARGIN 4
#define NEW_OBJECTS_MIN 16384

/* The rate of allocation is the highest of late: each measurement leaves this much of the last. */
#define RATE_KEPT 0.75

#define HEAD_WALK_NS (20 * NSEC_PER_MSEC)
#define PASS_SLICE_NS (NSEC_PER_MSEC / 5)
#define PASS_SHARE 1000 /* of the time, for passes that no sweep has called for */
#define STEPS_PER_CLOCK 128

/*
 * Finished threads are not worth reading, but a host in C may run one again. So this many are kept,
 * and all are once a few have been seen to come back.
 */
#define FINISHED_KEPT 8
#define REVIVALS_MIN 4

/* A program that loads its data outruns a few walks, and the next pass makes up for that. */
#define CUT_WALKS_MAX 8

#define TOO_MANY_NOTE "A VM had over a million coroutines, and vmtop follows no more than that."
#define BEHIND_NOTE                                                                                \
	"The program made objects faster than vmtop could search them for coroutines, so some that lived briefly may be missing."

struct coroutine {
	uint64_t address;
	uint32_t serial;
	uint32_t pass; /* the last that has met it */
	guint index;   /* in the finder's array */
	bool has_finished;
};

struct lj_finder {
	const struct lj_vm *vm;
	uint64_t global;
	GPtrArray *all; /* of struct coroutine */
	GHashTable *by_address;
	uint32_t serials;
	unsigned int finished, revivals;

	uint8_t white;
	uint64_t total;
	bool is_shrinking;
	unsigned int calm_rounds; /* since a sweep last began */
	uint64_t anchor, walked_ns;
	double rate; /* of new objects, a nanosecond */

	struct lj_object_walk pass;
	uint32_t passes;
	struct throttle passing; /* the cost is the sum of a pass's slices */
	bool needs_pass;
	uint64_t cut_walks;
};

static struct coroutine *find(const struct lj_finder *finder, uint64_t address)
{
	return g_hash_table_lookup(finder->by_address, GSIZE_TO_POINTER(address));
}

/* A thread that runs again has a new request. */
static void set_finished(struct lj_finder *finder, struct coroutine *coroutine, bool has_finished)
{
	if (coroutine->has_finished && !has_finished)
		coroutine->serial = ++finder->serials;
	finder->finished += has_finished - coroutine->has_finished;
	coroutine->has_finished = has_finished;
}

/* @coroutine may be NULL, for one that is not listed. */
static bool keeps_finished(const struct lj_finder *finder, const struct coroutine *coroutine)
{
	if (coroutine && coroutine->has_finished)
		return true;
	return finder->finished < FINISHED_KEPT || finder->revivals >= REVIVALS_MIN;
}

/* NULL if there is no room. */
static struct coroutine *meet(struct lj_finder *finder, uint64_t address)
{
	struct coroutine *coroutine = find(finder, address);

	if (!coroutine && finder->all->len == LJ_CANDIDATES_MAX)
		return NULL;
	if (!coroutine) {
		coroutine = g_new(struct coroutine, 1);
		*coroutine =
			(struct coroutine){ address, ++finder->serials, .index = finder->all->len };
		g_ptr_array_add(finder->all, coroutine);
		g_hash_table_insert(finder->by_address, GSIZE_TO_POINTER(address), coroutine);
	}
	coroutine->pass = finder->passes;
	return coroutine;
}

static void forget(struct lj_finder *finder, struct coroutine *coroutine)
{
	struct coroutine *last = finder->all->pdata[finder->all->len - 1];

	set_finished(finder, coroutine, false);
	last->index = coroutine->index;
	g_hash_table_remove(finder->by_address, GSIZE_TO_POINTER(coroutine->address));
	g_ptr_array_remove_index_fast(finder->all, coroutine->index);
}

/* isdead() in lj_gc.h: the last cycle did not reach it, and it only waits to be swept. */
static bool is_dead(const struct lj_layout *layout, const uint8_t *header, uint8_t white)
{
	return header[LJ_OBJECT_MARKS(layout)] & ~white & LJ_WHITES;
}

static uint8_t read_white(const struct lj_view *lua, const struct lj_finder *finder)
{
	return lj_collector_read(lua, finder->global).white & LJ_WHITES;
}

/* Garbage is listed too, as the white may have flipped since it was read. */
static void meet_thread(const struct lj_view *lua, struct lj_finder *finder, struct window *window,
			uint64_t address)
{
	const uint8_t *state = window_peek(window, address, LJ_THREAD_SIZE(lua->layout));
	bool has_finished = !state || lj_thread_status(lua->layout, finder->vm, state) == LJ_IDLE;
	struct coroutine *coroutine = find(finder, address);

	if (has_finished && !keeps_finished(finder, coroutine)) {
		if (coroutine)
			forget(finder, coroutine);
		return;
	}
	coroutine = meet(finder, address);
	if (coroutine)
		set_finished(finder, coroutine, has_finished);
}

/* Returns whether the object lives. */
static bool step(const struct lj_view *lua, struct lj_finder *finder, struct window *window,
		 struct lj_object_walk *walk)
{
	uint64_t object = walk->next;
	const uint8_t *header = lj_object_walk_step(lua, window, walk);
	bool lives = header && !is_dead(lua->layout, header, finder->white);

	if (header && header[LJ_OBJECT_TYPE(lua->layout)] == LJ_THREAD && !walk->is_whole)
		meet_thread(lua, finder, window, object);
	return lives;
}

static bool has_time(const struct lj_object_walk *walk, uint64_t deadline_ns)
{
	return (walk->steps + 1) % STEPS_PER_CLOCK || monotonic_ns() < deadline_ns;
}

static void end_pass(struct lj_finder *finder)
{
	for (guint i = finder->all->len; i--;) {
		struct coroutine *coroutine = finder->all->pdata[i];

		if (coroutine->pass != finder->passes)
			forget(finder, coroutine);
	}
	finder->pass.next = 0;
}

static void advance_pass(const struct lj_view *lua, struct lj_finder *finder)
{
	uint64_t began_ns = monotonic_ns();
	g_autofree struct window *window = window_new(lua->process);
	struct lj_object_walk *pass = &finder->pass;

	if (!pass->next) {
		*pass = lj_object_walk_begin(lua, finder->global);
		finder->passes++;
		finder->passing.cost_ns = 0;
		finder->needs_pass = false;
	}
	do
		step(lua, finder, window, pass);
	while (pass->next && has_time(pass, began_ns + PASS_SLICE_NS));
	finder->passing.began_ns = began_ns;
	finder->passing.cost_ns += monotonic_ns() - began_ns;
	if (pass->is_whole)
		end_pass(finder);
	else if (!pass->next)
		finder->needs_pass = true;
}

static double new_objects_bound(const struct lj_finder *finder, uint64_t now)
{
	return NEW_OBJECTS_MIN +
	       NEW_OBJECTS_MARGIN * finder->rate * (double)(now - finder->walked_ns);
}

static void note_rate(struct lj_finder *finder, uint32_t objects, uint64_t now)
{
	finder->rate =
		MAX(RATE_KEPT * finder->rate, objects / (double)MAX(now - finder->walked_ns, 1));
}

/*
 * Walks the objects that are newer than @anchor, or if that is 0, that may be new. Returns how many
 * there were, or -1 if a link was broken.
 */
static int64_t walk_head(const struct lj_view *lua, struct lj_finder *finder, uint64_t anchor)
{
	struct lj_object_walk walk = lj_object_walk_begin(lua, finder->global);
	uint64_t now = monotonic_ns(), newest = 0;
	double bound = anchor ? G_MAXUINT32 : new_objects_bound(finder, now);
	g_autofree struct window *window = walk.next == anchor ? NULL : window_new(lua->process);

	while (walk.next && walk.next != anchor && walk.steps < bound) {
		uint64_t object = walk.next;

		if (step(lua, finder, window, &walk) && !newest)
			newest = object;
		if (!has_time(&walk, now + HEAD_WALK_NS)) {
			finder->cut_walks += finder->all->len > 0;
			finder->needs_pass = true;
			break;
		}
	}
	if (!walk.next && !walk.is_whole)
		return -1;
	if (anchor && !walk.is_whole)
		note_rate(finder, walk.steps, now);
	finder->anchor = newest ?: anchor;
	finder->walked_ns = now;
	return walk.steps;
}

/* Returns whether a sweep has begun since the last call, as far as that shows. */
static bool notice_sweep(const struct lj_view *lua, struct lj_finder *finder)
{
	struct lj_collector_reading now = lj_collector_read(lua, finder->global);
	bool is_shrinking = now.total < finder->total;
	bool has_begun =
		(now.white & LJ_WHITES) != finder->white || (is_shrinking && !finder->is_shrinking);

	if (has_begun)
		finder->calm_rounds = 0;
	finder->needs_pass |= has_begun || (now.total != finder->total &&
					    throttle_allows(&finder->passing, PASS_SHARE));
	finder->white = now.white & LJ_WHITES;
	finder->total = now.total;
	finder->is_shrinking = is_shrinking;
	return has_begun;
}

static void find_new(const struct lj_view *lua, struct lj_finder *finder)
{
	int64_t walked = -1;

	notice_sweep(lua, finder);
	for (int i = 0; i < ATTEMPTS && walked < 0; i++) {
		bool is_calm = !i && finder->calm_rounds >= CALM_ROUNDS;

		walked = walk_head(lua, finder, is_calm ? finder->anchor : 0);
	}
	if (walked < 0) {
		finder->cut_walks += finder->all->len > 0;
		finder->calm_rounds = 0;
		return;
	}
	finder->calm_rounds = MIN(finder->calm_rounds + 1, CALM_ROUNDS);
	/* Coroutines that end during a walk are not counted, so those that begin must be. */
	for (int i = 0; i < ATTEMPTS && walked > 0 && !notice_sweep(lua, finder); i++)
		walked = walk_head(lua, finder, finder->anchor) - CAUGHT_UP;
}

const char *lj_finder_list(const struct lj_view *lua, struct lj_finder *finder, GArray *candidates)
{
	struct lj_candidate *listed;

	if (finder->pass.next || finder->needs_pass)
		advance_pass(lua, finder);
	find_new(lua, finder);
	listed = (void *)g_array_set_size(candidates, finder->all->len)->data;
	for_each_pointer(const struct coroutine, coroutine, finder->all)
		*listed++ = (struct lj_candidate){ coroutine->address };
	if (finder->all->len == LJ_CANDIDATES_MAX)
		return TOO_MANY_NOTE;
	return finder->cut_walks > CUT_WALKS_MAX ? BEHIND_NOTE : NULL;
}

void lj_finder_review(const struct lj_view *lua, struct lj_finder *finder,
		      const struct lj_thread_copy *copies, size_t count)
{
	bool knows_white = read_white(lua, finder) == finder->white;

	for (size_t i = 0; i < count; i++) {
		struct coroutine *coroutine = find(finder, copies[i].candidate.thread);
		bool has_finished = copies[i].status == LJ_IDLE;

		if (!coroutine)
			continue;
		if ((has_finished && !keeps_finished(finder, coroutine)) ||
		    (knows_white && is_dead(lua->layout, copies[i].state, finder->white))) {
			forget(finder, coroutine);
			continue;
		}
		/* Soon after a sweep, it may be a new thread at the same address. */
		if (coroutine->has_finished && !has_finished &&
		    finder->calm_rounds == CALM_ROUNDS && finder->revivals < REVIVALS_MIN)
			finder->needs_pass |= ++finder->revivals == REVIVALS_MIN;
		set_finished(finder, coroutine, has_finished);
	}
}

bool lj_finder_has(const struct lj_finder *finder, uint64_t thread)
{
	return find(finder, thread);
}

uint32_t lj_finder_serial(struct lj_finder *finder, uint64_t thread)
{
	const struct coroutine *coroutine = find(finder, thread) ?: meet(finder, thread);

	return coroutine ? coroutine->serial : 0;
}

struct lj_finder *lj_finder_new(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct lj_finder *finder = g_new0(struct lj_finder, 1);
	g_autoptr(GArray) threads = NULL;
	bool is_whole;

	finder->vm = vm;
	finder->global = vm->config.global;
	finder->all = g_ptr_array_new_with_free_func(g_free);
	finder->by_address = g_hash_table_new(NULL, NULL);
	finder->white = read_white(lua, finder);
	finder->calm_rounds = CALM_ROUNDS;
	walk_head(lua, finder, 0);
	threads = lj_objects(lua, vm, LJ_THREAD, &is_whole);
	finder->needs_pass = !is_whole;
	for_each_item(const uint64_t, thread, threads)
		if (*thread != finder->global - lua->layout->main_to_global)
			meet(finder, *thread);
	return finder;
}

void lj_finder_free(struct lj_finder *finder)
{
	g_hash_table_unref(finder->by_address);
	g_ptr_array_unref(finder->all);
	g_free(finder);
}
