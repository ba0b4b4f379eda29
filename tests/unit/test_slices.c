// SPDX-License-Identifier: GPL-2.0-only
/* What holds for the slices of any profile. tests/test_trace_format.py has exact cases. */
#include "profile/order/slices.h"
#include "random_profile.h"
#include "sketch.h"
#include "unit.h"

#define ROUNDS 40

struct checker {
	unsigned int depth;
	uint64_t now_us;
	uint64_t inner_values[SLICE_MAX_DEPTH + 1];
};

static void begin(void *data, const struct slice *slice)
{
	struct checker *checker = data;

	ck_assert(slice->depth == checker->depth && slice->start_us >= checker->now_us);
	checker->inner_values[++checker->depth] = 0;
	checker->now_us = slice->start_us;
}

static void end(void *data, const struct slice *slice)
{
	struct checker *checker = data;

	ck_assert(slice->end_us > slice->start_us && slice->end_us >= checker->now_us);
	ck_assert(slice->tally.value >= checker->inner_values[checker->depth]);
	ck_assert(slice->depth == --checker->depth);
	checker->inner_values[checker->depth] += slice->tally.value;
	checker->now_us = slice->end_us;
}

static uint64_t sliced_value(const struct selection *selection)
{
	g_autoptr(tracks_t) tracks = tracks_new(selection);
	uint64_t value = 0;

	for_each_item(const struct track, track, tracks->list) {
		struct checker checker = {};

		track_slice(tracks, track, &(struct slice_reader){ begin, end, &checker });
		ck_assert(!checker.depth && checker.inner_values[0]);
		value += checker.inner_values[0];
	}
	return value;
}

START_TEST(slices_nest_and_hold_each_selected_sample_once)
{
	for (int seed = 0; seed < ROUNDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(profile_t) profile = random_profile_new(random);
		/* With a window, a selection leaves out the samples that have no time. */
		struct filter filter = { .from_ms = 1 + seed, .states = seed % 2 ? 5 : 0 };
		g_autoptr(selection_t) selection = NULL;
		g_autofree char *text = NULL;
		json_auto_t *trace = NULL;

		profile->unit = UNIT_SAMPLES;
		profile->latency = profile->wall && seed % 3;
		profile->period_ns = seed % 5 ? profile->period_ns + 1 : UINT64_MAX >> seed;
		random_profile_grow(profile, seed, 30);
		selection = selection_new(profile, &filter);
		ck_assert_uint_eq(sliced_value(selection), selection->total.value);

		text = sketch_report(profile, &filter, "states", "trace", VIEW_DEFAULTS);
		trace = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
		ck_assert(json_is_array(json_object_get(trace, "traceEvents")));
	}
}
END_TEST

UNIT_TESTS(slices_nest_and_hold_each_selected_sample_once)
