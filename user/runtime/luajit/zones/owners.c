// SPDX-License-Identifier: GPL-2.0-only
/*
 * Learns which zones are held across a yield, by finding a suspended thread that has one open.
 *
 * Waiting for a sample of the owner would not do: a request that opens a zone only to wait in it is
 * hardly ever sampled there. So threads are looked for as soon as a sample has a zone that its own
 * frames have not opened. Those of recent samples come first, and then the collector's list, from
 * its newest object for as long as there is time.
 */
#include "runtime/luajit/zones/zones.h"

#include "runtime/luajit/flight/threads.h"

#include <string.h>

#define NAMES_MAX 4096
#define PATTERNS_MAX 64

/* Past this many names from variables, they are taken to be made for each request. */
#define VARIABLE_NAMES_MAX 64

/* How long a search follows the collector's list, and its share of the time. */
#define SEARCH_NS NSEC_PER_MSEC
#define SEARCH_SHARE 500
#define DEEP_SEARCH_NS (250 * NSEC_PER_MSEC)
#define DEEP_SEARCH_SHARE 100
#define REPEATED_SEARCH_SHARE 2000 /* once a deep search has been through the whole list */
#define BURST_NS (20 * NSEC_PER_MSEC)

#define THREADS_MAX 256 /* that one search reads */
#define LOOKS_MAX 8	/* at threads that keep switching */
#define FRAMES_MAX 64

struct search {
	const struct lj_stack *sampled;
	const struct lj_view *lua; /* as it is now */
	const char *const *strays;
	unsigned int stray_count;
	struct vmtop_record record;
	struct lj_named_frame frames[FRAMES_MAX];
	struct lj_own_zones own;
};

static GHashTable *set_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

bool lj_zone_set_add(GHashTable *set, const char *text)
{
	return g_hash_table_size(set) < NAMES_MAX && !g_hash_table_contains(set, text) &&
	       g_hash_table_add(set, g_strdup(text));
}

struct lj_zone_owners *lj_zone_owners_of(struct lj_vm *vm)
{
	struct lj_zone_owners *owners = vm->zone_owners;

	if (owners)
		return owners;
	owners = vm->zone_owners = g_new0(struct lj_zone_owners, 1);
	owners->held = set_new();
	owners->patterns = g_ptr_array_new_with_free_func(g_free);
	owners->mixed = set_new();
	owners->opened = set_new();
	return owners;
}

void lj_zone_owners_free(struct lj_zone_owners *owners)
{
	if (!owners)
		return;
	g_hash_table_unref(owners->held);
	g_hash_table_unref(owners->mixed);
	g_hash_table_unref(owners->opened);
	g_ptr_array_unref(owners->patterns);
	g_free(owners);
}

bool lj_zones_cross_yields(const struct lj_zone_owners *owners)
{
	return g_hash_table_size(owners->held) || owners->patterns->len;
}

bool lj_zone_is_held(const struct lj_zone_owners *owners, const char *name)
{
	for_each_pointer(const char, pattern, owners->patterns)
		if (lj_zone_pattern_fits(pattern, name))
			return true;
	return g_hash_table_contains(owners->held, name);
}

bool lj_zone_pattern_is_held(const struct lj_zone_owners *owners, const char *pattern)
{
	return g_ptr_array_find_with_equal_func(owners->patterns, pattern, g_str_equal, NULL);
}

void lj_note_held_zone(const struct lj_stack *stack, const struct lj_own_zone *zone)
{
	struct lj_zone_owners *owners = lj_zone_owners_of(stack->vm);
	struct lj_process *shared = stack->lua->state->shared;
	bool is_variable = *zone->pattern, is_vague = g_str_equal(zone->pattern, LJ_ANY_TEXT);

	if (!shared->zones_cross_yields) {
		shared->zones_cross_yields = true;
		luajit_publish(stack->lua->process);
	}
	/* A pattern that fits any name would also take the zones that have no owner. */
	if (*zone->name &&
	    (!is_variable || (is_vague && owners->variable_names < VARIABLE_NAMES_MAX)))
		owners->variable_names += lj_zone_set_add(owners->held, zone->name) && is_variable;
	else if (owners->patterns->len < PATTERNS_MAX &&
		 !lj_zone_pattern_is_held(owners, zone->pattern))
		g_ptr_array_add(owners->patterns, g_strdup(zone->pattern));
}

bool lj_zone_work_is_due(const struct throttle *throttle, unsigned int parts)
{
	return throttle_due_ns(throttle, parts) <= monotonic_ns() + BURST_NS * parts;
}

static bool is_stray(const struct search *search, const struct lj_own_zone *zone)
{
	for (unsigned int i = 0; i < search->stray_count; i++)
		if (lj_zone_may_be(zone, search->strays[i]))
			return true;
	return false;
}

static bool is_settled(const struct search *search)
{
	for (unsigned int i = 0; i < search->stray_count; i++)
		if (!lj_zone_is_held(search->sampled->vm->zone_owners, search->strays[i]))
			return false;
	return search->stray_count;
}

static bool was_sampled(const struct search *search, uint64_t thread)
{
	const struct lj_capture *capture = &search->sampled->record->lua;

	for (unsigned int i = 0; i < capture->thread_count; i++)
		if (capture->threads[i].address == thread)
			return true;
	return false;
}

/* Lists the frames of the record, without the cost of naming them. False if some are missing. */
static bool list_frames(struct lj_stack *stack)
{
	const struct lj_view *lua = stack->lua;
	struct lj_frame raw;
	struct lj_walk walk;

	lj_walk_begin(&walk, lua->memory, lua->layout, stack->record);
	while (stack->count < FRAMES_MAX && lj_walk_next(&walk, &raw) == LJ_WALK_FRAME)
		stack->frames[stack->count++] =
			(struct lj_named_frame){ raw,
						 raw.proto ? lj_proto_at(lua, raw.proto) : NULL };
	return stack->count && (stack->count == FRAMES_MAX || walk.status == LJ_WALK_DONE);
}

/*
 * A thread that is in a call may wait on a fiber, or it may be running by now. So it counts only if
 * it is in a C function, with a zone that was open while the sample ran elsewhere.
 */
static void examine(struct search *search, const struct lj_thread_copy *copy)
{
	struct vmtop_record *record = &search->record;
	struct memory_view memory = { search->lua->process, MEMORY_CACHED,
				      search->lua->memory->moment_ns, record };
	struct lj_stack stack = { LJ_VIEW(&memory), search->sampled->vm, record,
				  .frames = search->frames };
	bool has_yielded = copy->status == LJ_YIELDED;

	if (!has_yielded && was_sampled(search, copy->candidate.thread))
		return;
	lj_record_begin(search->lua, stack.vm, record);
	lj_record_add(search->lua, record, copy);
	if (!list_frames(&stack) || (!has_yielded && stack.frames[0].proto))
		return;
	lj_find_own_zones(&stack, true, &search->own);
	for (unsigned int i = 0; i < search->own.count; i++) {
		const struct lj_own_zone *zone = &search->own.zones[i];

		if ((has_yielded && !zone->is_unsure) || is_stray(search, zone))
			lj_note_held_zone(&stack, zone);
	}
}

/* Returns whether a thread other than the main one was running, which may be the owner. */
static bool examine_batch(struct search *search, const uint64_t *threads, size_t count)
{
	const struct lj_vm *vm = search->sampled->vm;
	uint64_t main_thread = vm->config.global - search->lua->layout->main_to_global;
	struct lj_thread_copy copies[LJ_BATCH_MAX] = {};
	bool has_running = false;

	for (size_t i = 0; i < count; i++)
		copies[i].candidate.thread = threads[i];
	lj_threads_read(search->lua, vm, copies, count, true);
	for (size_t i = 0; i < count; i++) {
		has_running |= copies[i].status == LJ_IN_CALL && threads[i] != main_thread;
		if (copies[i].has_stack)
			examine(search, &copies[i]);
	}
	lj_threads_clear(copies, count);
	return has_running;
}

static void examine_threads(struct search *search, const uint64_t *threads, size_t count)
{
	/* A few threads are read again, if one of them may have been caught in its turn. */
	int looks = count <= LJ_BATCH_MAX ? LOOKS_MAX : 1;
	bool has_running = true;

	count = MIN(count, THREADS_MAX);
	for (; looks && has_running; looks--)
		for (size_t i = 0; i < count && !is_settled(search); i += LJ_BATCH_MAX)
			has_running =
				examine_batch(search, threads + i, MIN(count - i, LJ_BATCH_MAX));
}

static void search_list(struct search *search, struct lj_object_walk *walk, uint64_t limit_ns)
{
	g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	uint64_t *addresses;

	lj_object_walk_until(search->lua, walk, LJ_THREAD, monotonic_ns() + limit_ns, threads);
	addresses = (void *)threads->data;
	/* Most of the newest threads may have ended, so each search reads other ones. */
	for (guint i = 0; threads->len > THREADS_MAX && i < THREADS_MAX; i++) {
		guint other = g_random_int_range((gint32)i, (gint32)threads->len);
		uint64_t thread = addresses[other];

		addresses[other] = addresses[i];
		addresses[i] = thread;
	}
	examine_threads(search, addresses, threads->len);
}

void lj_seek_zone_owners(const struct lj_stack *stack, const char *const *strays,
			 unsigned int count, bool is_lasting)
{
	struct lj_zone_owners *owners = stack->vm->zone_owners;
	const struct lj_view *now = LJ_VIEW(MEMORY_NOW(stack->lua->process));
	uint64_t began_ns = monotonic_ns();
	g_autofree struct search *search = NULL;
	unsigned int share = owners->deep_walk.is_whole ? REPEATED_SEARCH_SHARE : DEEP_SEARCH_SHARE;
	struct lj_object_walk walk;

	if (!lj_zone_work_is_due(&owners->searches, SEARCH_SHARE))
		return;
	search = g_new(struct search, 1);
	search->sampled = stack;
	search->lua = now;
	search->strays = strays;
	search->stray_count = count;
	examine_threads(search, owners->recent_threads, LJ_RECENT_THREADS);
	walk = lj_object_walk_begin(now, stack->vm->config.global);
	if (!is_settled(search))
		search_list(search, &walk, SEARCH_NS);
	throttle_charge(&owners->searches, SEARCH_SHARE, began_ns, monotonic_ns() - began_ns);
	if (!is_lasting || walk.is_whole || is_settled(search) ||
	    !throttle_allows(&owners->deep_searches, share))
		return;
	/* A deep search goes on where the last one stopped, so that it reaches the oldest too. */
	if (!owners->deep_walk.next)
		owners->deep_walk = walk;
	throttle_begin(&owners->deep_searches);
	search_list(search, &owners->deep_walk, DEEP_SEARCH_NS);
	throttle_end(&owners->deep_searches);
}
