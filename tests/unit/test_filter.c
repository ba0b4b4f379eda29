// SPDX-License-Identifier: GPL-2.0-only
#include "sketch.h"
#include "unit.h"
#include "view/tables.h"

static struct profile *game(void)
{
	return SKETCH(
		{ 1, 'N', "main.lua:step:1;mods/a/init.lua:run:1", "ai", 0, 7 },
		{ 2, 'I',
		  "main.lua:step:1;mods/a/init.lua:run:1;mods/b/init.lua:run:1;lib.lua:sort:4",
		  "ai/path", 1000, 7 },
		{ 4, 'G', "main.lua:step:1", "draw/path", 2000, 8, .route = "/x" },
		{ 8, 'h', .ms = 3000, .pid = 8 });
}

static uint64_t selected(struct filter filter)
{
	g_autoptr(profile_t) profile = game();
	g_autoptr(selection_t) selection = selection_new(profile, &filter);

	return selection->total.value;
}

static uint64_t focused(const char *pattern)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);

	return selected((struct filter){ .focus = regex });
}

START_TEST(each_filter_keeps_its_samples)
{
	ck_assert_uint_eq(selected((struct filter){}), 15);
	ck_assert_uint_eq(selected((struct filter){ 1 << VMTOP_COMPILED | 1 << VMTOP_GC }), 5);
	ck_assert_uint_eq(selected((struct filter){ .zone = "ai" }), 3);
	ck_assert_uint_eq(selected((struct filter){ .zone = "path" }), 6);
	ck_assert_uint_eq(selected((struct filter){ .zone = NO_ZONE_NAME }), 8);
	ck_assert_uint_eq(selected((struct filter){ .zone = "a" }), 0);
	ck_assert_uint_eq(selected((struct filter){ .pid = 8 }), 12);
	ck_assert_uint_eq(selected((struct filter){ .route = "/x" }), 4);
	ck_assert_uint_eq(selected((struct filter){ .from_ms = 1000, .to_ms = 3000 }), 6);
	ck_assert_uint_eq(selected((struct filter){ .zone = "path", .pid = 7 }), 2);
	ck_assert_uint_eq(focused("^run$"), 3);
	ck_assert_uint_eq(focused("^mods/b/"), 2);
	ck_assert_uint_eq(focused("lib.lua:sort"), 2);
	ck_assert_uint_eq(focused("host"), 8);
}

START_TEST(a_zones_row_selects_that_branch_alone)
{
	g_autoptr(profile_t) profile = game();
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});
	g_autoptr(table_t) zones = zones_table(selection);

	ck_assert_uint_eq(zones->rows->len, 5);
	for (guint i = 0; i < zones->rows->len; i++)
		ck_assert_uint_eq(selected((struct filter){ .zone_row = table_row(zones, i)->id }),
				  table_row(zones, i)->tally.value);
}

START_TEST(a_group_is_the_innermost_match)
{
	g_autoptr(profile_t) profile = game();
	g_autoptr(GRegex) group = g_regex_new("mods/([^/]+)", 0, 0, NULL);
	g_autoptr(selection_t) selection =
		selection_new(profile, &(struct filter){ .group = group });

	assert_rows(zones_table(selection), "name total", "(none) 12|b 2|a 1");
	ck_assert_uint_eq(selected((struct filter){ .group = group, .zone = "b" }), 2);
}

START_TEST(a_sliding_window_allows_for_late_ticks)
{
	g_autoptr(profile_t) profile = SKETCH({ 1, 'N', .ms = 100 }, { 2, 'N', .ms = 59500 },
					      { 4, 'N', .ms = 58000 }, { 8, 'N', .ms = 59999 });
	g_autoptr(selection_t) window = selection_new(profile, &(struct filter){ .last_ms = 1000 });

	ck_assert_uint_eq(window->total.value, 10);
	ck_assert_uint_eq(window->first_tick, 1);
}

START_TEST(a_sliding_window_looks_past_time_that_was_held_back)
{
	g_autoptr(profile_t) profile =
		SKETCH({ 1, 'N', .ms = 59500 }, { 2, 'h', .ms = 100 }, { 4, 'N', .ms = 59999 });
	g_autoptr(selection_t) window = selection_new(profile, &(struct filter){ .last_ms = 1000 });

	ck_assert_uint_eq(window->total.value, 5);
}

START_TEST(totals_outlast_their_ticks)
{
	g_autoptr(profile_t) profile = game();
	g_autoptr(selection_t) selection = NULL;

	g_array_set_size(profile->ticks, 0);
	selection = selection_new(profile, &(struct filter){});
	ck_assert_uint_eq(selection->total.value, 15);
	ck_assert(!filter_check(&(struct filter){ .from_ms = 1 }, profile, NULL));
}

START_TEST(an_extract_holds_the_selection)
{
	g_autoptr(profile_t) profile = game();
	g_autoptr(selection_t) selection =
		selection_new(profile, &(struct filter){ .zone = "path", .from_ms = 500 });
	g_autoptr(profile_t) copy = selection_extract(selection);
	g_autoptr(selection_t) all = selection_new(copy, &(struct filter){});

	assert_rows(zones_table(all), "name total", "draw 4|.path 4|ai 2|.path 2");
	assert_rows(timeline_table(all, 1000), "time value", "0.000 s 2|1.000 s 4|2.000 s 0");
	assert_rows(routes_table(all), "name value", "/x 4|(none) 2");
}

START_TEST(no_two_functions_look_the_same)
{
	g_autoptr(profile_t) profile = SKETCH(
		{ 9, 'N', "/k/a/handler.lua:access:1" }, { 8, 'N', "/k/b/handler.lua:access:1" },
		{ 7, 'N', "/x/b/handler.lua:log:1" }, { 6, 'N', "b/handler.lua:init:1" },
		{ 5, 'N', "/k/db.lua:new:3" }, { 4, 'N', "/k/db.lua:new:9" },
		{ 3, 'N', "/k/db.lua::20" }, { 2, 'N', "/k/db.lua:20:30" }, { 1, 'C', "print" });
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});

	assert_rows(
		functions_table(selection), "label",
		"a/handler.lua:access|k/b/handler.lua:access|x/b/handler.lua:log|b/handler.lua:init|"
		"db.lua:new:3|db.lua:new:9|db.lua:20|db.lua:20:30|print");
}

START_TEST(the_longest_mapped_prefix_wins)
{
	g_autoptr(profile_t) profile = SKETCH({ 2, 'N', "/usr/share/lua/kong/db.lua:f:1" },
					      { 1, 'N', "/usr/share/lua/json.lua:g:1" });
	g_autoptr(GPtrArray) map = g_ptr_array_new();
	g_autoptr(selection_t) selection = NULL;

	g_ptr_array_add(map, "/usr/share/lua/kong=KONG");
	g_ptr_array_add(map, "/usr/share/=");
	selection = selection_new(profile, &(struct filter){ .path_map = map });
	assert_rows(functions_table(selection), "label file",
		    "KONG/db.lua:f KONG/db.lua|lua/json.lua:g lua/json.lua");
}

START_TEST(labels_are_shared_until_a_name_improves)
{
	g_autoptr(profile_t) profile = SKETCH({ 1, 'N', "a.lua::3" });
	g_autoptr(selection_t) first = selection_new(profile, &(struct filter){});
	g_autoptr(selection_t) second = selection_new(profile, &(struct filter){ .pid = 1 });
	g_autoptr(selection_t) third = NULL;

	ck_assert_ptr_eq(first->labels, second->labels);
	sketch_add(profile, &(struct sketch){ 1, 'N', "a.lua:named:3" });
	third = selection_new(profile, &(struct filter){});
	ck_assert_str_eq(function_label(first->labels, 0), "a.lua:3");
	ck_assert_str_eq(function_label(third->labels, 0), "a.lua:named");
}

START_TEST(a_report_by_time_says_when_ticks_are_missing)
{
	g_autoptr(profile_t) profile = game();
	g_autofree char *whole = NULL, *part = NULL, *timeline = NULL;

	g_array_remove_range(profile->ticks, 0, 2);
	whole = sketch_report(profile, NULL, "states", "text", VIEW_DEFAULTS);
	part = sketch_report(profile, &(struct filter){ .to_ms = 2500 }, "states", "text",
			     VIEW_DEFAULTS);
	timeline = sketch_report(profile, NULL, "timeline", "text", VIEW_DEFAULTS);
	ck_assert_ptr_null(strstr(whole, "no time"));
	ck_assert_ptr_nonnull(strstr(part, "20% of the samples have no time"));
	ck_assert_ptr_nonnull(strstr(timeline, "20% of the samples have no time"));
}

UNIT_TESTS(labels_are_shared_until_a_name_improves, a_report_by_time_says_when_ticks_are_missing,
	   each_filter_keeps_its_samples, a_zones_row_selects_that_branch_alone,
	   a_group_is_the_innermost_match, a_sliding_window_allows_for_late_ticks,
	   a_sliding_window_looks_past_time_that_was_held_back, totals_outlast_their_ticks,
	   an_extract_holds_the_selection, no_two_functions_look_the_same,
	   the_longest_mapped_prefix_wins)
