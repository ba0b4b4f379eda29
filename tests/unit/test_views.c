// SPDX-License-Identifier: GPL-2.0-only
#include "sketch.h"
#include "unit.h"
#include "view/tables.h"

#define MAIN "a.lua:main:1:2"
#define WALK "a.lua:walk:10:12"
#define LEAF "a.lua:leaf:20:21"

static const struct filter everything;

static struct profile *recursive(void)
{
	return SKETCH({ 5, 'N', MAIN ";" WALK ";" WALK ";" WALK ";" LEAF },
		      { 3, 'I', MAIN ";" WALK ";a.lua:walk:10:11" }, { 2, 'G', MAIN ";" LEAF });
}

static void assert_view(const struct profile *profile, const struct filter *filter,
			const char *view, const char *keys, const char *expected)
{
	g_autoptr(selection_t) selection = selection_new(profile, filter);
	g_autoptr(report_t) report = report_new(selection, view_find(view), &VIEW_DEFAULTS, NULL);

	if (report->view->flatten)
		assert_rows(report->view->flatten(report), keys, expected);
	else
		assert_rows(
			g_steal_pointer(&g_array_index(report->parts, struct report_part, 0).table),
			keys, expected);
}

START_TEST(recursion_counts_once)
{
	g_autoptr(profile_t) profile = recursive();

	assert_view(profile, &everything, "functions", "name self total children states",
		    "leaf 7 7 0 N 71% G 29%|walk 3 8 5 I 100%|main 0 10 10 ");
	assert_view(profile, &everything, "lines", "label self total",
		    "a.lua:21 7 7|a.lua:11 3 3|a.lua:2 0 10|a.lua:12 0 8");
	assert_view(profile, &everything, "callers", "name value",
		    "walk 8|.main 8|.walk 8|leaf 7|.walk 5|.main 2");
	assert_view(profile, &everything, "callees", "name value",
		    "main 10|.walk 8|.leaf 2|walk 8|.walk 8|.leaf 5");
	assert_view(profile, &everything, "tree", "name total self",
		    "main 10 0|.walk 8 0|..walk 8 3|...walk 5 0|....leaf 5 5|.leaf 2 2");
}

START_TEST(counted_calls_belong_to_one_edge)
{
	g_autoptr(profile_t) profile = SKETCH({ 1, 'I', MAIN }, { 3, 'I', MAIN ";" WALK },
					      { 30, 'I', MAIN ";" WALK ";" LEAF });

	profile->unit = UNIT_CALLS;
	assert_view(profile, &everything, "callers", "name value",
		    "leaf 30|.walk 30|walk 3|.main 3");
	assert_view(profile, &everything, "callees", "name value",
		    "walk 3|.leaf 30|main 1|.walk 3");
}

START_TEST(stacks_have_a_running_sum_and_inclusive_shares)
{
	g_autoptr(profile_t) profile = SKETCH({ 1, 'N', MAIN }, { 3, 'N', MAIN ";" LEAF });

	assert_view(profile, &everything, "stacks", "name share sum_share total_share",
		    "leaf 75.0% 75.0% 75.0%|.main   100.0%|main 25.0% 100.0% 100.0%");
}

START_TEST(states_show_details_and_waiting_apart)
{
	g_autoptr(profile_t) profile = SKETCH(
		{ 4, 'N', MAIN }, { 2, 'N', MAIN, .detail = VMTOP_FFI, .flags = LABEL_KERNEL },
		{ 4, 'C', MAIN, .flags = LABEL_WAITING });

	profile->wall = true;
	assert_view(profile, &everything, "states", "name value waiting",
		    "Compiled 6 0|.ffi 2 0|.in the kernel 2 0|Interpreted 0 0|C code 4 4|"
		    "Garbage Collector 0 0|JIT Compiler 0 0|Host 0 0");
}

START_TEST(bytes_come_with_objects)
{
	g_autoptr(profile_t) profile = SKETCH({ 3072, 'I', LEAF, .objects = 12 });

	profile->unit = UNIT_BYTES;
	assert_view(profile, &everything, "functions", "name self objects", "leaf 3.0 KiB 12");
}

START_TEST(the_timeline_has_every_step_and_the_heap)
{
	g_autoptr(profile_t) profile =
		SKETCH({ 3, 'N', .ms = 10 }, { 1, 'G', .ms = 999 }, { 2, 'G', .ms = 2999 });
	const struct gauge gauges[] = { { 500, 1, GAUGE_HEAP_BYTES, 100 },
					{ 600, 2, GAUGE_HEAP_BYTES, 10 },
					{ 700, 2, GAUGE_TRACES, 5 },
					{ 3000, 1, GAUGE_HEAP_BYTES, 300 } };
	g_autoptr(selection_t) selection = selection_new(profile, &everything);

	g_array_append_vals(profile->gauges, gauges, G_N_ELEMENTS(gauges));
	assert_rows(timeline_table(selection, 1000), "value G_share heap",
		    "4 25.0% 110 B|0  110 B|2 100.0% 300 B");
	ck_assert_uint_eq(timeline_step(selection, 3), 1000);
	ck_assert_uint_eq(timeline_step(selection, 30), 100);
}

static void run_for(struct profile *profile, uint32_t from_ms, uint32_t to_ms, struct sketch sketch)
{
	for (sketch.ms = from_ms + 1; sketch.ms <= to_ms; sketch.ms++)
		sketch_add(profile, &sketch);
}

START_TEST(a_stall_lasts_until_its_thread_returns_to_the_host)
{
	g_autoptr(profile_t) profile = SKETCH({ 1, 'h', .tid = 1 });
	g_autoptr(GRegex) leaf = g_regex_new("leaf", 0, 0, NULL);
	const char *keys = "start length_ms cpu_ms waiting_ms tid stack unfinished";

	profile->wall = true;
	run_for(profile, 100, 120, (struct sketch){ 1, 'N', MAIN ";" LEAF, .tid = 1 });
	run_for(profile, 110, 130, (struct sketch){ 1, 'h', .tid = 2 });
	sketch_add(profile, &(struct sketch){ 130, 'C', MAIN ";os.execute", .ms = 250, .tid = 1,
					      .flags = LABEL_WAITING });
	run_for(profile, 250, 251, (struct sketch){ 1, 'h', .tid = 1 });
	run_for(profile, 251, 291, (struct sketch){ 1, 'I', MAIN ";" WALK, .tid = 1 });
	assert_view(profile, &everything, "stalls", keys,
		    "0.100 s 150 ms 20 ms 130 ms 1 a.lua:main;os.execute no|"
		    "0.251 s 40 ms 40 ms 0 ms 1 a.lua:main;a.lua:walk yes");
	assert_view(profile, &(struct filter){ .focus = leaf }, "stalls", "length_ms name",
		    "150 ms leaf");
}

START_TEST(without_waiting_time_a_silence_ends_a_stall)
{
	g_autoptr(profile_t) profile = SKETCH({ 1, 'h' });

	run_for(profile, 100, 130, (struct sketch){ 1, 'N', LEAF });
	run_for(profile, 200, 250, (struct sketch){ 1, 'N', WALK });
	assert_view(profile, &everything, "stalls", "length_ms name", "50 ms walk|30 ms leaf");
}

START_TEST(sorting_keeps_children_under_their_parent)
{
	g_autoptr(profile_t) profile =
		SKETCH({ 1, 'N', .zones = "a/y" }, { 2, 'N', .zones = "a/z" },
		       { 4, 'N', .zones = "b/x/w" });
	g_autoptr(selection_t) selection = selection_new(profile, &everything);
	struct table *zones = zones_table(selection);
	g_auto(GStrv) guides = table_guides(zones, true);
	g_autofree char *drawn = g_strjoinv(",", guides);

	ck_assert_str_eq(drawn, ",`- ,   `- ,,|- ,`- ");
	table_sort(zones, table_column(zones, "name"), false);
	assert_rows(zones, "name", "a|.y|.z|b|.x|..w");
}

START_TEST(rows_keep_their_ids_in_another_profile)
{
	g_autoptr(profile_t) first = SKETCH({ 1, 'N', MAIN, "a" }, { 2, 'N', LEAF, "b" });
	g_autoptr(profile_t) second = SKETCH({ 2, 'N', LEAF, "b" });
	g_autoptr(selection_t) earlier = selection_new(first, &everything);
	g_autoptr(selection_t) later = selection_new(second, &everything);
	struct table *(*makers[])(const struct selection *) = { functions_table, lines_table,
								zones_table };

	for (size_t i = 0; i < G_N_ELEMENTS(makers); i++) {
		g_autoptr(table_t) a = makers[i](earlier);
		g_autoptr(table_t) b = makers[i](later);

		ck_assert_uint_eq(table_row(a, 0)->id, table_row(b, 0)->id);
		ck_assert_uint_ne(table_row(a, 1)->id, table_row(b, 0)->id);
	}
}

UNIT_TESTS(recursion_counts_once, counted_calls_belong_to_one_edge,
	   stacks_have_a_running_sum_and_inclusive_shares, states_show_details_and_waiting_apart,
	   bytes_come_with_objects, the_timeline_has_every_step_and_the_heap,
	   a_stall_lasts_until_its_thread_returns_to_the_host,
	   without_waiting_time_a_silence_ends_a_stall, sorting_keeps_children_under_their_parent,
	   rows_keep_their_ids_in_another_profile)
