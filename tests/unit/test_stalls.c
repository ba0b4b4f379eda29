// SPDX-License-Identifier: GPL-2.0-only
/* Stalls and single calls, in threads that are played a millisecond at a time. */
#include "profile/source/loops.h"
#include "profile/stalls/finder.h"
#include "random_profile.h"
#include "sketch.h"
#include "unit.h"

#define MAIN(line) "g.lua:main:1:" #line
#define UPDATE(line) MAIN(3) ";g.lua:update:10:" #line
#define THINK UPDATE(11) ";g.lua:think:20:21"
#define REBUILD UPDATE(12) ";g.lua:rebuild:30:31;g.lua:burn:40:41"
#define READ UPDATE(13) ";g.lua:load:50:51;read"
#define DRAW MAIN(4) ";g.lua:draw:60:61"
#define SLEEP MAIN(5) ";usleep"

#define LENGTHS "count median_ms p90_ms p99_ms longest_ms"

static struct profile *profile;
static uint32_t now_ms;

static void play(uint32_t ms, struct sketch sketch)
{
	sketch.value = 1;
	while (ms--) {
		sketch.ms = ++now_ms;
		sketch_add(profile, &sketch);
	}
}

#define RUN(ms, ...) play(ms, (struct sketch){ .state = 'I', .stack = __VA_ARGS__ })
#define BLOCK(ms, ...)                                                                             \
	play(ms, (struct sketch){ .state = 'C', .flags = LABEL_WAITING, .stack = __VA_ARGS__ })
#define QUEUE(ms, ...)                                                                             \
	play(ms, (struct sketch){ .state = 'I',                                                    \
				  .flags = LABEL_WAITING | LABEL_RUNNABLE,                         \
				  .stack = __VA_ARGS__ })
#define HOST(ms) play(ms, (struct sketch){ .state = 'h' })

/* Every program starts up in its host. */
static void start(void)
{
	profile_free(profile);
	profile = sketch_profile(&(struct sketch){});
	profile->wall = true;
	now_ms = 0;
	HOST(2);
}

/* Says that the function that starts at @line has this loop, or none for 0. */
static void set_loop(uint32_t line, uint32_t first, uint32_t last)
{
	struct loops loops = { true, !!first, { { first, last, true } } };

	for (guint id = 0; id < profile->functions->len; id++)
		if (profile_function_at(profile, id)->line == line)
			profile_note_loops(profile, id, 0, &loops);
}

/* These cells of the first @count rows of a table, or with no @keys all that the report says. */
static char *found(const char *within, const char *table, const char *keys, guint count)
{
	g_autoptr(GRegex) regex = within ? g_regex_new(within, 0, 0, NULL) : NULL;
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});
	g_autoptr(report_t) report = NULL;
	g_autoptr(GError) error = NULL;
	struct view_options options = VIEW_DEFAULTS;

	options.within = regex;
	report = report_new(selection, view_find("stalls"), &options, &error);
	if (!report)
		return g_strdup(error->message);
	if (!keys)
		return sketch_report(profile, NULL, "stalls", "text", options);
	for_each_part(part, report) {
		if (part->table && !strcmp(part->table->key, table)) {
			g_ptr_array_set_size(part->table->rows, MIN(part->table->rows->len, count));
			return sketch_rows(part->table, keys);
		}
	}
	return g_strdup("");
}

#define assert_found(within, table, keys, count, expected)                                         \
	do {                                                                                       \
		g_autofree char *rows = found(within, table, keys, count);                         \
		ck_assert_str_eq(rows, expected);                                                  \
	} while (0)

#define assert_longest(within, keys, count, expected)                                              \
	assert_found(within, "stalls", keys, count, expected)
#define assert_lengths(within, expected) assert_found(within, "lengths", LENGTHS, 10, expected)

#define assert_says(within, words)                                                                 \
	do {                                                                                       \
		g_autofree char *text = found(within, NULL, NULL, 0);                              \
		g_auto(GStrv) lines = g_strsplit(text, "\n", 0);                                   \
		g_autofree char *joined = g_strjoinv(" ", lines);                                  \
		ck_assert_msg(strstr(joined, words), "%s", text);                                  \
	} while (0)

static void frames(int count)
{
	while (count--) {
		RUN(3, THINK);
		RUN(2, DRAW);
		BLOCK(10, SLEEP);
	}
}

START_TEST(a_loop_is_cut_at_its_waits_from_the_first_frame)
{
	start();
	for (int i = 0; i < 3; i++) {
		RUN(60, REBUILD);
		frames(60);
	}
	assert_longest(NULL, "start length_ms difference", 4,
		       "0.002 s 65 ms +60 ms in rebuild, at g.lua:12|"
		       "0.962 s 65 ms +60 ms in rebuild, at g.lua:12|"
		       "1.922 s 65 ms +60 ms in rebuild, at g.lua:12|0.077 s 5 ms ");
	assert_lengths(NULL, "180 5.0 ms 5.0 ms 65.0 ms 65.0 ms");
	assert_says(NULL, "where it waits in usleep, at g.lua:5");
}

START_TEST(a_blocking_read_lengthens_a_frame)
{
	start();
	/* It recurs, and takes longer in all than the loop's own wait. */
	for (int i = 0; i < 5; i++) {
		BLOCK(200 + i, READ);
		frames(15);
	}
	assert_longest(NULL, "length_ms waiting_ms difference", 1,
		       "209 ms 204 ms +204 ms in load, at g.lua:13");

	/* It is in every frame. */
	start();
	for (int i = 0; i < 50; i++) {
		BLOCK(i == 20 ? 80 : 2, READ);
		frames(1);
	}
	assert_longest(NULL, "length_ms difference", 2, "85 ms +78 ms in read, at g.lua:51|7 ms ");

	/* One frame makes a thousand, and is longer than all the rest. */
	start();
	frames(50);
	for (int i = 0; i < 1000; i++) {
		BLOCK(1, READ);
		RUN(1, THINK);
	}
	frames(50);
	assert_longest(NULL, "length_ms", 2, "2005 ms|5 ms");
}

START_TEST(a_menu_has_a_loop_of_its_own)
{
	start();
	for (int i = 0; i < 50; i++) {
		RUN(4, MAIN(2) ";g.lua:menu:70:71");
		BLOCK(12, MAIN(2) ";g.lua:menu:70:72;usleep");
	}
	RUN(1, THINK);
	frames(100);
	assert_longest(NULL, "length_ms", 2, "6 ms|5 ms");
}

START_TEST(an_event_loop_under_lua_is_cut_around_a_callback)
{
	start();
	BLOCK(500, MAIN(2) ";run");
	for (int i = 0; i < 3; i++) {
		RUN(1, MAIN(2) ";run;g.lua:on_timer:80:81");
		BLOCK(49, MAIN(2) ";run;g.lua:on_timer:80:82;execute");
	}
	BLOCK(500, MAIN(2) ";run");
	assert_longest(NULL, "length_ms name", 2, "150 ms execute");
}

START_TEST(being_preempted_lengthens_a_frame_but_a_late_waking_does_not)
{
	start();
	frames(20);
	QUEUE(50, SLEEP);
	QUEUE(50, MAIN(0) ";[main and what it inlined]");
	frames(20);
	QUEUE(30, THINK);
	frames(20);
	assert_longest(NULL, "length_ms difference", 2,
		       "35 ms +30 ms in think, at g.lua:21, mostly waiting for a CPU|5 ms ");
}

START_TEST(waits_that_recur_in_a_callback_or_a_request_are_one_stall)
{
	start();
	HOST(300);
	frames(40);
	HOST(300);
	assert_longest(NULL, "length_ms", 2, "600 ms");

	start();
	for (int i = 0; i < 40; i++) {
		RUN(5, THINK, .request = 7);
		BLOCK(10, SLEEP, .request = 7);
	}
	assert_longest(NULL, "length_ms unfinished", 2, "600 ms yes");
}

START_TEST(a_script_that_never_waits_is_one_stall_with_no_median)
{
	start();
	RUN(500, THINK);
	BLOCK(1, THINK);
	RUN(500, DRAW);
	BLOCK(1, THINK);
	assert_lengths(NULL, "1    1002.0 ms");
	assert_says(NULL, "--within REGEX");
}

START_TEST(a_stall_never_spans_two_requests)
{
	start();
	RUN(9, THINK, .request = 1, .route = "/a");
	RUN(4, THINK, .request = 2, .route = "/a");
	/* A sample that tells no request, and a path that is rewritten, change nothing. */
	RUN(1, THINK);
	RUN(3, THINK, .request = 2, .route = "/b");
	HOST(5);
	RUN(7, THINK, .route = "/c");
	RUN(6, THINK, .route = "/d");
	assert_longest(NULL, "length_ms route maybe_several", 9,
		       "9 ms /a no|8 ms /a no|7 ms /c yes|6 ms /d yes");
	assert_longest("think", "length_ms route", 9, "9 ms /a|8 ms /a|7 ms /c|6 ms /d");
}

START_TEST(a_call_ends_where_its_caller_moves_on)
{
	start();
	RUN(9, UPDATE(11) ";g.lua:burn:40:41");
	RUN(8, UPDATE(12) ";g.lua:burn:40:41");
	RUN(7, MAIN(4) ";g.lua:draw:60:12;g.lua:burn:40:41");
	RUN(2, DRAW);
	RUN(6, MAIN(4) ";g.lua:draw:60:12;g.lua:burn:40:41");
	assert_longest("burn", "length_ms", 9, "9 ms|8 ms|7 ms|6 ms");
}

START_TEST(a_recursive_call_is_part_of_the_outermost)
{
	start();
	RUN(3, THINK);
	RUN(4, UPDATE(12) ";g.lua:update:10:11");
	RUN(5, UPDATE(12) ";g.lua:update:10:12;g.lua:update:10:11");
	set_loop(10, 0, 0);
	assert_longest("update", "length_ms time_in", 9, "12 ms update 9 ms, think 3 ms");
}

START_TEST(a_line_that_goes_back_begins_a_call_unless_a_loop_leads_there)
{
	start();
	for (int i = 0; i < 10; i++) {
		RUN(3, THINK);
		RUN(i == 4 ? 40 : 2, REBUILD);
	}
	HOST(1);
	assert_longest("update", "length_ms", 2, "88 ms");
	assert_says("update", "does not say where functions have loops");
	set_loop(10, 11, 12);
	assert_longest("update", "length_ms", 2, "88 ms");
	set_loop(10, 12, 13);
	assert_longest("update", "length_ms difference", 2,
		       "43 ms +38 ms in burn, at g.lua:41|5 ms ");
	assert_lengths("update", "10 5.0 ms 5.0 ms  43.0 ms");
}

START_TEST(missing_frames_and_lost_samples_do_not_split_a_call)
{
	start();
	RUN(10, THINK);
	RUN(1, "[incomplete: torn frame]");
	RUN(1, "[incomplete: torn frame];g.lua:think:20:21");
	RUN(1, MAIN(3) ";[main and what it inlined]");
	RUN(10, THINK);
	/* What is known of this one is enough to show that it is outside. */
	RUN(3, MAIN(4) ";g.lua:draw:60;[draw and what it inlined]");
	RUN(2, THINK);
	now_ms += 16;
	RUN(2, THINK);
	HOST(1);
	assert_longest("update", "length_ms maybe_several", 9, "23 ms no|20 ms yes");
}

START_TEST(a_hole_too_short_to_hide_the_loops_wait_leaves_no_doubt)
{
	start();
	for (int i = 0; i < 20; i++) {
		RUN(1, THINK);
		now_ms += i == 5 ? 20 : 5;
		frames(1);
	}
	assert_longest(NULL, "length_ms maybe_several", 2, "26 ms yes|11 ms no");
	assert_lengths(NULL, "20 11.0 ms 11.0 ms  26.0 ms");
}

START_TEST(calls_shorter_than_a_period_have_no_median)
{
	start();
	for (int i = 0; i < 50; i++) {
		RUN(i == 20 ? 30 : 1, THINK);
		RUN(9, DRAW);
	}
	assert_lengths("update", "50    30.0 ms");
	assert_says("update", "too short to measure, and more were missed. It is under 2 ms.");
}

START_TEST(calls_that_are_barely_apart_have_no_median)
{
	start();
	for (int i = 0; i < 50; i++) {
		RUN(20, THINK);
		RUN(1, MAIN(2));
	}
	assert_lengths("update", "50    20.0 ms");
	assert_longest("update", "maybe_several", 1, "yes");
	assert_says("update", "may be several, which the samples cannot tell apart");
}

START_TEST(a_loop_that_does_nothing_else_may_be_many_calls)
{
	start();
	frames(20);
	set_loop(1, 3, 5);
	assert_lengths("update", "20 3.0 ms 3.0 ms  3.0 ms");
	set_loop(1, 3, 3);
	assert_lengths("update", "20    3.0 ms");
}

START_TEST(each_function_has_its_own_lengths_and_names_come_before_paths)
{
	start();
	frames(10);
	assert_lengths("update|draw", "10 3.0 ms 3.0 ms  3.0 ms|10 2.0 ms 2.0 ms  2.0 ms");
	assert_found("u", "lengths", "called", 9, "usleep|g.lua:update");
	assert_found("g.lua:d", "lengths", "called", 9, "g.lua:draw");
}

/* Requests 1 to 4 begin 50 ms apart, and the last waits longer. They are read every 10 ms. */
static void play_requests(uint32_t thinning, bool has_ids)
{
	start();
	profile->latency = true;
	for (uint32_t ms = 100; ms < 700; ms += 10) {
		for (uint32_t id = 1; id <= 4; id++) {
			uint32_t age = ms - 50 - 50 * id;

			if (age < (id == 4 ? 300 : 200))
				sketch_add(profile,
					   &(struct sketch){ 10 * thinning, 'C',
							     age < 200 ? THINK ";sleep" : READ,
							     .ms = ms, .flags = LABEL_WAITING,
							     .request = has_ids ? id : 0 });
		}
	}
	profile->duration_ms = 1000;
}

START_TEST(under_latency_a_call_includes_its_waits)
{
	play_requests(1, true);
	assert_longest("update", "length_ms waiting_ms difference", 2,
		       "300 ms 300 ms +100 ms in load, at g.lua:13|200 ms 200 ms ");
	assert_lengths(NULL, "4 200.0 ms   300.0 ms");

	play_requests(5, true);
	assert_lengths("update", "4    300.0 ms");
	assert_says("update", "lower bounds");

	play_requests(1, false);
	assert_says("update", "needs to tell one request from another");
}

/* Returns how many rows there were. */
static guint check_rows(const struct profile *any, const GRegex *within)
{
	g_autoptr(selection_t) selection = selection_new(any, &(struct filter){});
	struct view_options options = { .limit = -1, .within = within };
	g_autoptr(report_t) report = report_new(selection, view_find("stalls"), &options, NULL);
	g_autoptr(table_t) table = report->view->flatten(report);

	for_each_row(row, table) {
		double length_ms = row->cells[table_column(table, "length_ms")].number;
		double parts_ms = row->cells[table_column(table, "cpu_ms")].number +
				  row->cells[table_column(table, "waiting_ms")].number;

		ck_assert_double_le_tol(parts_ms, length_ms, 1e-3);
		ck_assert(
			!(row->cells[table_column(table, "excess_ms")].number > length_ms + 1e-3));
	}
	return table->rows->len;
}

START_TEST(no_part_exceeds_its_whole_in_any_profile)
{
	g_autoptr(GRegex) any = g_regex_new(".", 0, 0, NULL);

	for (guint32 seed = 0; seed < 8; seed++) {
		g_autoptr(profile_t) random = sketch_profile(&(struct sketch){});

		random->latency = seed % 2;
		random_profile_grow(random, seed, 200);
		ck_assert_uint_gt(check_rows(random, NULL), 0);
		ck_assert_uint_gt(check_rows(random, any), 0);
	}
}

static void list_stall(const struct stall *stall, void *text)
{
	g_string_append_printf(text, "%ld-%ld ", (long)stall->start_us, (long)stall->end_us);
}

/* As serve does, from profiles that each begin at 0. */
static void feed(struct stall_finder *finder, int64_t origin_us)
{
	for_each_item(const struct tick, tick, profile->ticks)
		stall_finder_add(finder, profile, tick, origin_us);
}

START_TEST(the_finder_sorts_ticks_and_outlasts_their_profiles)
{
	g_autoptr(GString) ended = g_string_new(NULL);
	g_autoptr(GString) open = g_string_new(NULL);
	g_autoptr(stall_finder_t) finder = stall_finder_new(1000000, true, list_stall, ended);

	start();
	now_ms = 12;
	HOST(20);
	now_ms = 2;
	RUN(10, THINK);
	g_array_index(profile->ticks, struct tick, profile->ticks->len - 1).us = 400;
	now_ms = 32;
	RUN(968, DRAW);
	feed(finder, 0);
	stall_finder_advance(finder, 1000000);
	stall_finder_visit_open(finder, list_stall, open);
	ck_assert_str_eq(ended->str, "2000-12400 ");
	ck_assert_str_eq(open->str, "32000-750000 ");

	start();
	g_array_set_size(profile->ticks, 0);
	now_ms = 0;
	RUN(100, DRAW);
	feed(finder, 1000000);
	stall_finder_advance(finder, 2000000);
	ck_assert_str_eq(ended->str, "2000-12400 32000-1100000 ");
}

static void keep_longest(const struct stall *stall, void *data)
{
	int64_t *longest_us = data;

	*longest_us = MAX(*longest_us, stall->end_us - stall->start_us);
}

START_TEST(in_one_pass_a_loops_first_waits_are_no_stall)
{
	int64_t longest_us = 0;
	g_autoptr(stall_finder_t) finder =
		stall_finder_new(1000000, true, keep_longest, &longest_us);

	start();
	frames(400);
	feed(finder, 0);
	stall_finder_finish(finder, 10000000);
	ck_assert_int_eq(longest_us, 5000);
}

UNIT_TESTS(a_loop_is_cut_at_its_waits_from_the_first_frame, a_blocking_read_lengthens_a_frame,
	   a_menu_has_a_loop_of_its_own, an_event_loop_under_lua_is_cut_around_a_callback,
	   being_preempted_lengthens_a_frame_but_a_late_waking_does_not,
	   waits_that_recur_in_a_callback_or_a_request_are_one_stall,
	   a_script_that_never_waits_is_one_stall_with_no_median, a_stall_never_spans_two_requests,
	   a_call_ends_where_its_caller_moves_on, a_recursive_call_is_part_of_the_outermost,
	   a_line_that_goes_back_begins_a_call_unless_a_loop_leads_there,
	   missing_frames_and_lost_samples_do_not_split_a_call,
	   calls_shorter_than_a_period_have_no_median, calls_that_are_barely_apart_have_no_median,
	   a_loop_that_does_nothing_else_may_be_many_calls,
	   each_function_has_its_own_lengths_and_names_come_before_paths,
	   under_latency_a_call_includes_its_waits, no_part_exceeds_its_whole_in_any_profile,
	   a_hole_too_short_to_hide_the_loops_wait_leaves_no_doubt,
	   the_finder_sorts_ticks_and_outlasts_their_profiles,
	   in_one_pass_a_loops_first_waits_are_no_stall)
