// SPDX-License-Identifier: GPL-2.0-only
/* What the finder of stalls makes of samples of the CPU, with spans between them. */
#include "profile/stalls/finder.h"
#include "unit.h"

#define PERIOD_MS 5

static struct profile *profile;
static struct stall_finder *finder;
static GString *found;

static void note(const struct stall *stall, void *unused)
{
	g_string_append_printf(found, "%s%d-%d", found->len ? " " : "",
			       (int)(stall->start_us / 1000), (int)(stall->end_us / 1000));
}

static void begin(void)
{
	profile = profile_new();
	found = g_string_new(NULL);
	finder = stall_finder_new(PERIOD_MS * UINT64_C(1000000), false, note, NULL);
}

static void run(uint32_t from_ms, uint32_t to_ms, uint32_t request)
{
	struct labels labels = { .pid = 1, .tid = 1, .state = VMTOP_COMPILED };
	struct tick tick = { .bucket = profile_bucket(profile, &labels),
			     .value = 1,
			     .request = request };

	for (tick.ms = from_ms + PERIOD_MS; tick.ms <= to_ms; tick.ms += PERIOD_MS)
		stall_finder_add(finder, profile, &tick, 0);
}

static void span(enum span_kind kind, int64_t from_ms, int64_t to_ms, uint32_t request)
{
	struct stall_span added = { 1, 1, kind, from_ms * 1000, to_ms * 1000, request };

	stall_finder_add_span(finder, &added);
}

static void assert_stalls(const char *expected)
{
	stall_finder_advance(finder, 10 * (int64_t)G_USEC_PER_SEC);
	ck_assert_str_eq(found->str, expected);
	stall_finder_free(finder);
	profile_free(profile);
	g_string_free(found, TRUE);
}

START_TEST(a_gap_ends_a_stall_unless_the_thread_was_awake)
{
	begin();
	span(SPAN_AWAKE, 90, 200, 0);
	run(0, 100, 0);
	run(180, 300, 0);
	run(380, 500, 0);
	assert_stalls("0-300 380-500");
}
END_TEST

START_TEST(a_blocking_call_joins_the_work_of_its_own_request)
{
	begin();
	span(SPAN_HELD_UP, 100, 400, 7);
	span(SPAN_HELD_UP, 452, 600, 8);
	run(0, 100, 7);
	run(400, 450, 7);
	assert_stalls("0-450 452-600");
}
END_TEST

START_TEST(a_sleep_between_two_samples_ends_a_stall)
{
	begin();
	span(SPAN_IDLE, 102, 102, 0);
	span(SPAN_IDLE, 201, 400, 0);
	run(0, 500, 0);
	assert_stalls("0-100 102-200 400-500");
}
END_TEST

START_TEST(a_thread_that_is_held_up_stays_open_with_no_sample)
{
	begin();
	for (int64_t ms = 0; ms < 3000; ms += 1000) {
		span(SPAN_HELD_UP, ms, ms + 1000, 7);
		stall_finder_advance(finder, (ms + 1000) * 1000);
	}
	ck_assert_str_eq(found->str, "");
	stall_finder_visit_open(finder, note, NULL);
	ck_assert_str_eq(found->str, "0-3000");
	assert_stalls("0-3000 0-3000");
}
END_TEST

UNIT_TESTS(a_gap_ends_a_stall_unless_the_thread_was_awake,
	   a_blocking_call_joins_the_work_of_its_own_request,
	   a_sleep_between_two_samples_ends_a_stall,
	   a_thread_that_is_held_up_stays_open_with_no_sample)
