// SPDX-License-Identifier: GPL-2.0-only
/*
 * Sorts ticks into tracks. Only their indexes move, so this takes four bytes for each.
 *
 * Under latency a thread has many requests at one moment, so its ticks are dealt out to lanes. A
 * request keeps its lane for as long as it is seen, and a new one takes the lowest that is free.
 * So there are about as many lanes as requests that were read at once.
 */
#include "profile/order/tracks.h"

#include "profile/threads/names.h"

#include <math.h>

/* Rounds come at random moments, so a lane is free only after this many without its request. */
#define IDLE_ROUNDS 3
#define MULTIPLIED_ROUNDS 1.5
#define ROUNDS_KEPT 8

struct rounds {
	uint64_t times_us[ROUNDS_KEPT]; /* a ring */
	guint count;
};

struct lane {
	GList link; /* among the busy ones */
	uint32_t number, request;
	uint64_t last_us;
	double width_us; /* of its last sample */
};

struct lanes {
	GPtrArray *all;
	GQueue busy;	 /* in the order of last use */
	GSequence *free; /* by number */
	GHashTable *by_request;
};

bool profile_has_tracks(const struct profile *profile)
{
	bool has_period = profile->period_ns || profile->frequency;

	return profile->unit == UNIT_SAMPLES && has_period && profile->ticks->len;
}

static uint64_t time_of(const struct tracks *tracks, guint index)
{
	return tick_time_us(tracks_tick(tracks, index));
}

static int earliest_first(const void *left, const void *right, void *tracks)
{
	return COMPARE(time_of(tracks, *(const guint *)left),
		       time_of(tracks, *(const guint *)right));
}

/* Under --wall a thread's samples come from two samplers, of which one delivers later. */
static void sort_by_time(struct tracks *tracks, guint *ticks, guint count)
{
	for (guint i = 1; i < count; i++)
		if (time_of(tracks, ticks[i]) < time_of(tracks, ticks[i - 1]))
			return g_qsort_with_data(ticks, (int)count, sizeof(*ticks), earliest_first,
						 tracks);
}

static void add_if_selected(struct tracks *tracks, const struct track *track)
{
	for (guint i = 0; i < track->count; i++) {
		const struct tick *tick = tracks_tick(tracks, track->ticks[i]);

		if (tick->value && selection_tick_bucket(tracks->selection, tick)) {
			g_array_append_vals(tracks->list, track, 1);
			return;
		}
	}
}

static int by_number(const void *left, const void *right, void *unused)
{
	return COMPARE(((const struct lane *)left)->number, ((const struct lane *)right)->number);
}

static void release_lanes(struct lanes *lanes, uint64_t now_us, double round_us)
{
	struct lane *lane;

	while ((lane = g_queue_peek_head(&lanes->busy))) {
		if ((double)(now_us - lane->last_us) <=
		    IDLE_ROUNDS * fmax(round_us, lane->width_us))
			return;
		g_queue_unlink(&lanes->busy, &lane->link);
		if (g_hash_table_lookup(lanes->by_request, GUINT_TO_POINTER(lane->request)) == lane)
			g_hash_table_remove(lanes->by_request, GUINT_TO_POINTER(lane->request));
		g_sequence_insert_sorted(lanes->free, lane, by_number, NULL);
	}
}

static struct lane *lowest_free_lane(struct lanes *lanes)
{
	GSequenceIter *lowest = g_sequence_get_begin_iter(lanes->free);
	struct lane *lane;

	if (!g_sequence_iter_is_end(lowest)) {
		lane = g_sequence_get(lowest);
		g_sequence_remove(lowest);
		return lane;
	}
	lane = g_new0(struct lane, 1);
	g_ptr_array_add(lanes->all, lane);
	lane->link.data = lane;
	lane->number = lanes->all->len;
	return lane;
}

/* Two light threads of one request may be read at once, and then the second needs another lane. */
static uint32_t take_lane(struct lanes *lanes, const struct tick *tick, double width_us)
{
	void *request = GUINT_TO_POINTER(tick->request);
	struct lane *lane = g_hash_table_lookup(lanes->by_request, request);

	if (lane && lane->last_us < tick_time_us(tick))
		g_queue_unlink(&lanes->busy, &lane->link);
	else
		lane = lowest_free_lane(lanes);
	lane->request = tick->request;
	lane->last_us = tick_time_us(tick);
	lane->width_us = width_us;
	g_queue_push_tail_link(&lanes->busy, &lane->link);
	if (tick->request)
		g_hash_table_insert(lanes->by_request, request, lane);
	return lane->number;
}

/* The mean time between the latest rounds, or else the last such time if that is longer. */
static double note_round(struct rounds *rounds, uint64_t time_us)
{
	guint back = MIN(rounds->count, ROUNDS_KEPT);
	uint64_t oldest_us = rounds->times_us[(rounds->count - back) % ROUNDS_KEPT];
	uint64_t last_us = rounds->times_us[(rounds->count - 1) % ROUNDS_KEPT];

	rounds->times_us[rounds->count++ % ROUNDS_KEPT] = time_us;
	if (!back)
		return 0;
	return fmax((double)(time_us - oldest_us) / back, (double)(time_us - last_us));
}

/*
 * Sets the periods of a thread's ticks, and their lanes in @numbers, which is by tick too. A round
 * reads many requests at one time. A value that is well over the time between rounds has been
 * multiplied, for the requests that were not read.
 */
static void deal_lanes(struct tracks *tracks, const struct track *thread, uint32_t *numbers)
{
	g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GSequence) free_lanes = g_sequence_new(NULL);
	g_autoptr(GHashTable) by_request = g_hash_table_new(NULL, NULL);
	double period_us = 1000 * selection_period_ms(tracks->selection), round_periods = 1;
	struct lanes lanes = { all, G_QUEUE_INIT, free_lanes, by_request };
	struct rounds rounds = {};

	for (guint i = 0; i < thread->count; i++) {
		guint index = thread->ticks[i];
		const struct tick *tick = tracks_tick(tracks, index);
		uint64_t time_us = tick_time_us(tick);
		bool is_like_last = i && time_of(tracks, thread->ticks[i - 1]) == time_us;
		bool is_like_next =
			i + 1 < thread->count && time_of(tracks, thread->ticks[i + 1]) == time_us;
		uint32_t periods = tick->value;

		if (is_like_next && !is_like_last)
			round_periods = fmax(note_round(&rounds, time_us) / period_us, 1);
		if ((is_like_last || is_like_next) && periods > MULTIPLIED_ROUNDS * round_periods)
			periods = (uint32_t)lround(round_periods);
		tracks->periods[index] = periods;
		release_lanes(&lanes, time_us, fmax(periods, round_periods) * period_us);
		numbers[index] = take_lane(&lanes, tick, periods * period_us);
	}
}

static int by_lane(const void *left, const void *right, void *data)
{
	const uint32_t *numbers = data;

	return COMPARE(numbers[*(const guint *)left], numbers[*(const guint *)right]);
}

static void add_lanes(struct tracks *tracks, const struct track *thread, guint *ticks,
		      uint32_t *numbers)
{
	struct track lane = *thread;

	deal_lanes(tracks, thread, numbers);
	/* This sort is stable, so each lane stays in the order of time. */
	g_qsort_with_data(ticks, (int)thread->count, sizeof(*ticks), by_lane, numbers);
	for (guint first = 0; first < thread->count; first += lane.count) {
		lane.lane = numbers[ticks[first]];
		lane.ticks = ticks + first;
		lane.count = 0;
		while (first + lane.count < thread->count &&
		       numbers[lane.ticks[lane.count]] == lane.lane)
			lane.count++;
		add_if_selected(tracks, &lane);
	}
}

/* Returns the threads, with only their ids set. @places, by bucket, gets an index into them. */
static GArray *list_threads(const struct profile *profile, guint *places)
{
	g_autoptr(GHashTable) known = g_hash_table_new(hash_packed_pair, NULL);
	GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct track));

	for (guint id = 0; id < profile->buckets->len; id++) {
		const struct labels *labels = &profile_bucket_at(profile, id)->labels;
		void *thread = pack_pair(labels->pid, labels->tid), *place;

		if (!g_hash_table_lookup_extended(known, thread, NULL, &place)) {
			place = GUINT_TO_POINTER(threads->len);
			g_hash_table_insert(known, thread, place);
			g_array_append_vals(threads, &(struct track){ labels->pid, labels->tid },
					    1);
		}
		places[id] = GPOINTER_TO_UINT(place);
	}
	return threads;
}

/* A counting sort, which leaves each thread's ticks in the order that the profile has them. */
static GArray *group_by_thread(struct tracks *tracks)
{
	const struct profile *profile = tracks->selection->profile;
	g_autofree guint *places = g_new(guint, profile->buckets->len);
	GArray *threads = list_threads(profile, places);
	guint taken = 0;

	for_each_item(const struct tick, tick, profile->ticks)
		g_array_index(threads, struct track, places[tick->bucket]).count++;
	for_each_item(struct track, thread, threads) {
		thread->ticks = tracks->order + taken;
		taken += thread->count;
		thread->count = 0;
	}
	for (guint i = 0; i < profile->ticks->len; i++) {
		struct track *thread = &g_array_index(threads, struct track,
						      places[tracks_tick(tracks, i)->bucket]);

		tracks->order[thread->ticks - tracks->order + thread->count++] = i;
	}
	return threads;
}

static int by_thread(const void *left, const void *right)
{
	const struct track *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid);
}

struct tracks *tracks_new(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct tracks *tracks = g_new0(struct tracks, 1);
	g_autofree uint32_t *numbers = NULL;
	g_autoptr(GArray) threads = NULL;

	tracks->selection = selection;
	tracks->list = g_array_new(FALSE, FALSE, sizeof(struct track));
	if (!profile_has_tracks(profile))
		return tracks;
	tracks->order = g_new(guint, profile->ticks->len);
	if (profile->latency) {
		tracks->periods = g_new(uint32_t, profile->ticks->len);
		numbers = g_new(uint32_t, profile->ticks->len);
	}
	threads = group_by_thread(tracks);
	g_array_sort(threads, by_thread);
	for_each_item(const struct track, thread, threads) {
		guint *ticks = tracks->order + (thread->ticks - tracks->order);

		sort_by_time(tracks, ticks, thread->count);
		if (numbers)
			add_lanes(tracks, thread, ticks, numbers);
		else
			add_if_selected(tracks, thread);
	}
	return tracks;
}

void tracks_free(struct tracks *tracks)
{
	g_array_unref(tracks->list);
	g_free(tracks->order);
	g_free(tracks->periods);
	g_free(tracks);
}

const char *track_command(const struct profile *profile, const struct track *track)
{
	const struct profile_process *process = profile_find_process(profile, track->pid);

	return process && *process->command ? process->command : "unnamed";
}

char *track_name(const struct profile *profile, const struct track *track)
{
	const char *name = profile_thread_name(profile, track->pid, track->tid);

	if (!*name)
		name = track->tid == track->pid ? track_command(profile, track) : "thread";
	if (track->lane)
		return g_strdup_printf("%s, lane %u", name, track->lane);
	return g_strdup(name);
}
