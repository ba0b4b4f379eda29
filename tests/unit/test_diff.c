// SPDX-License-Identifier: GPL-2.0-only
#include "random_profile.h"
#include "sketch.h"
#include "unit.h"
#include "view/diff/diff.h"

#include <math.h>

enum {
	TOTAL,
	STATES,
	ZONES,
	FUNCTIONS
};

/* Each unit of a value is a sample of its own. Takes over the profiles. */
static void assert_changes(struct profile *earlier, struct profile *later, int part,
			   const char *keys, const char *expected)
{
	g_autoptr(profile_t) first = earlier;
	g_autoptr(profile_t) second = later;
	g_autoptr(selection_t) before = selection_new(first, &(struct filter){});
	g_autoptr(selection_t) after = selection_new(second, &(struct filter){});
	g_autoptr(diff_t) diff = NULL;
	g_autoptr(report_t) report = NULL;

	g_array_set_size(first->ticks, 0);
	g_array_set_size(second->ticks, 0);
	diff = diff_new(before, after, NULL, NULL);
	report = diff_report(diff, &VIEW_DEFAULTS);
	assert_rows(g_steal_pointer(&g_array_index(report->parts, struct report_part, part).table),
		    keys, expected);
}

START_TEST(the_same_move_is_noise_only_in_a_short_run)
{
	assert_changes(SKETCH({ 50, 'N', .zones = "a" }, { 50, 'N', .zones = "a/b" }),
		       SKETCH({ 120, 'N', .zones = "a" }, { 80, 'N', .zones = "a/b" }), ZONES,
		       "name change noise", "a 0.0 yes|a > b -10.0 yes");
	assert_changes(SKETCH({ 500, 'N', .zones = "a" }, { 500, 'N', .zones = "a/b" }),
		       SKETCH({ 1200, 'N', .zones = "a" }, { 800, 'N', .zones = "a/b" }), ZONES,
		       "name change noise", "a 0.0 yes|a > b -10.0 no");
}

START_TEST(a_function_is_followed_when_its_line_moves)
{
	assert_changes(SKETCH({ 600, 'I', "a.lua:slow:3" }, { 400, 'I', "a.lua:rest:9" }),
		       SKETCH({ 100, 'N', "a.lua:slow:9" }, { 900, 'I', "a.lua:rest:15" }),
		       FUNCTIONS, "label line change verdict",
		       "a.lua:rest 15 +50.0 more|a.lua:slow 9 -50.0 less");
}

START_TEST(a_function_is_followed_when_one_side_lacks_its_name)
{
	assert_changes(SKETCH({ 5, 'I', "a.lua::3" }), SKETCH({ 9, 'I', "a.lua:f:3" }), FUNCTIONS,
		       "label before after", "a.lua:f 5 9");
}

START_TEST(namesakes_are_not_paired)
{
	assert_changes(SKETCH({ 1, 'I', "a/h.lua:f:1" }, { 2, 'I', "c.lua:new:1" },
			      { 3, 'I', "c.lua:new:5" }),
		       SKETCH({ 6, 'I', "b/h.lua:f:1" }, { 6, 'I', "c.lua:new:5" }), FUNCTIONS,
		       "label before after",
		       "b/h.lua:f 0 6|c.lua:new:5 3 6|c.lua:new:1 2 0|a/h.lua:f 1 0");
}

/* A function's samples, file, name, first line, fingerprint and twin. */
struct code {
	uint32_t value;
	const char *file, *name;
	uint32_t line;
	uint64_t fingerprint;
	uint16_t twin;
};

static struct profile *program(const struct code *code)
{
	struct profile *profile = profile_new();

	for (; code->value; code++) {
		struct function function = { code->name, code->file, code->line,
					     .fingerprint = code->fingerprint, .twin = code->twin };
		struct frame frame = { profile_function(profile, &function) };
		struct labels labels = { profile_stack(profile, 0,
						       profile_frame(profile, &frame)) };

		profile_count(profile, profile_bucket(profile, &labels), code->value, 0);
	}
	return profile;
}

#define PROGRAM(...) program((const struct code[]){ __VA_ARGS__, {} })

/* Each function has a count of its own, so "11 12|21 0" shows which were paired. */
static void assert_pairs(struct profile *earlier, struct profile *later, const char *expected)
{
	g_autoptr(profile_t) first = earlier;
	g_autoptr(profile_t) second = later;
	g_autoptr(selection_t) before = selection_new(first, &(struct filter){});
	g_autoptr(selection_t) after = selection_new(second, &(struct filter){});
	g_autoptr(diff_t) diff = diff_new(before, after, NULL, NULL);
	g_autoptr(report_t) report = diff_report(diff, &VIEW_DEFAULTS);
	struct table *table = g_array_index(report->parts, struct report_part, FUNCTIONS).table;
	g_autofree char *rows = NULL;

	table_sort(table, table_column(table, "after"), true);
	table_sort(table, table_column(table, "before"), true);
	rows = sketch_rows(table, "before after");
	ck_assert_str_eq(rows, expected);
}

START_TEST(code_is_followed_through_edits_above_it_and_changes_of_alias)
{
	assert_pairs(PROGRAM({ 1, "a.lua", "get", 3, 0xa }, { 2, "a.lua", "", 9, 0xb },
			     { 3, "a.lua", "new", 15, 0xc }, { 4, "a.lua", "new", 21, 0xd }),
		     PROGRAM({ 1, "a.lua", "cache_get", 9, 0xa }, { 2, "a.lua", "", 15, 0xb },
			     { 3, "a.lua", "new", 21, 0xc }, { 4, "a.lua", "new", 27, 0xd }),
		     "1 1|2 2|3 3|4 4");
	/* Older recordings have no fingerprints, and have the names of call sites. */
	assert_pairs(PROGRAM({ 1, "a.lua", "get", 3 }), PROGRAM({ 1, "a.lua", "cache_get", 3 }),
		     "1 1");
	assert_pairs(PROGRAM({ 1, "a.lua", "cb", 9 }, { 2, "a.lua", "f", 3 }),
		     PROGRAM({ 1, "a.lua", "filter", 14, 0xa }, { 2, "a.lua", "f", 8, 0xb }),
		     "1 1|2 2");
}

START_TEST(an_edited_function_is_followed_by_its_name_or_its_place)
{
	assert_pairs(PROGRAM({ 1, "a.lua", "f", 3, 0xa }, { 2, "a.lua", "g", 9, 0xb }),
		     PROGRAM({ 1, "a.lua", "f", 30, 0xb }, { 2, "a.lua", "g", 5, 0xa }), "1 1|2 2");
	/* The one is as far from the function above it as it was, and the other from that below. */
	assert_pairs(PROGRAM({ 1, "a.lua", "f", 3, 0xa }, { 2, "a.lua", "", 9, 0xb },
			     { 3, "a.lua", "", 20, 0xc }, { 4, "a.lua", "g", 30, 0xd }),
		     PROGRAM({ 1, "a.lua", "f", 5, 0xa }, { 2, "a.lua", "", 11, 0xe },
			     { 3, "a.lua", "", 27, 0xf }, { 4, "a.lua", "g", 37, 0xd }),
		     "1 1|2 2|3 3|4 4");
	/* Both namesakes are edited, and the first has come to the line that the second had. */
	assert_pairs(PROGRAM({ 11, "a.lua", "new", 3, 0xa }, { 12, "a.lua", "new", 9, 0xb }),
		     PROGRAM({ 11, "a.lua", "new", 9, 0xc }, { 12, "a.lua", "new", 17, 0xd }),
		     "11 11|12 12");
	assert_pairs(PROGRAM({ 1, "a.lua", "", 0, 0x1 }, { 12, "a.lua", "", 3, 0xa }),
		     PROGRAM({ 1, "a.lua", "", 0, 0x2 }, { 12, "a.lua", "", 8, 0xb }), "1 1|12 12");
}

START_TEST(functions_of_one_line_stay_apart)
{
	assert_pairs(PROGRAM({ 1, "a.lua", "", 3, 0xa }, { 2, "a.lua", "", 3, 0xa, 1 },
			     { 3, "a.lua", "", 3, 0xb }),
		     PROGRAM({ 3, "a.lua", "", 4, 0xb }, { 2, "a.lua", "", 4, 0xa, 1 },
			     { 1, "a.lua", "", 4, 0xa }),
		     "1 1|2 2|3 3");
	/* A new twin above them has changed their numbers. */
	assert_pairs(PROGRAM({ 1, "a.lua", "x", 3, 0xa }, { 2, "a.lua", "y", 4, 0xa, 1 }),
		     PROGRAM({ 9, "a.lua", "w", 3, 0xa }, { 1, "a.lua", "x", 4, 0xa, 1 },
			     { 2, "a.lua", "y", 5, 0xa, 2 }),
		     "0 9|1 1|2 2");
	assert_pairs(PROGRAM({ 1, "stripped", "", 0, 0xa }, { 12, "stripped", "", 0, 0xb }),
		     PROGRAM({ 12, "stripped", "", 0, 0xc }, { 1, "stripped", "", 0, 0xa }),
		     "1 1|12 12");
}

START_TEST(different_functions_are_not_paired)
{
	assert_pairs(PROGRAM({ 11, "a.lua", "old", 3, 0xa }),
		     PROGRAM({ 12, "a.lua", "new", 3, 0xb }), "0 12|11 0");
	/* Each was met in only one of the runs. */
	assert_pairs(PROGRAM({ 1, "a.lua", "", 3, 0xa }), PROGRAM({ 2, "a.lua", "", 9, 0xb }),
		     "0 2|1 0");
	assert_pairs(PROGRAM({ 1, "a.lua", "", 0, 0x1 }, { 11, "a.lua", "", 3, 0xa }),
		     PROGRAM({ 1, "a.lua", "", 0, 0x1 }, { 12, "a.lua", "", 9, 0xb }),
		     "0 12|1 1|11 0");
	assert_pairs(PROGRAM({ 1, "stripped", "", 0, 0xa }), PROGRAM({ 2, "stripped", "", 0, 0xb }),
		     "0 2|1 0");
	/* Two plugins have some boilerplate in common. */
	assert_pairs(PROGRAM({ 1, "/p/main.lua", "f", 3, 0x1 }, { 2, "/p/c/init.lua", "g", 3, 0x2 },
			     { 3, "/p/a/init.lua", "new", 3, 0xa }),
		     PROGRAM({ 1, "/p/main.lua", "f", 3, 0x1 }, { 2, "/p/c/init.lua", "g", 3, 0x2 },
			     { 4, "/p/b/init.lua", "new", 3, 0xa }),
		     "0 4|1 1|2 2|3 0");
}

START_TEST(files_are_followed_to_another_folder_or_name)
{
	assert_pairs(PROGRAM({ 1, "/lib/x.lua", "f", 3, 0x1 }, { 2, "/v1/app.lua", "g", 3, 0x2 },
			     { 3, "/v1/a/init.lua", "run", 3, 0xa },
			     { 4, "/v1/b/init.lua", "run", 3, 0xb }),
		     PROGRAM({ 1, "/lib/x.lua", "f", 3, 0x1 }, { 2, "/ci/v2/app.lua", "g", 3, 0x2 },
			     { 4, "/ci/v2/b/init.lua", "run", 3, 0xc },
			     { 3, "/ci/v2/a/init.lua", "run", 5, 0xd }),
		     "1 1|2 2|3 3|4 4");
	assert_pairs(PROGRAM({ 1, "/v1/a.lua", "f", 3, 0xa }),
		     PROGRAM({ 1, "/v2/a.lua", "f", 7, 0xb }), "1 1");
	assert_pairs(PROGRAM({ 1, "/old.lua", "f", 3, 0xa }, { 2, "/old.lua", "g", 9, 0xb }),
		     PROGRAM({ 1, "/new.lua", "f", 3, 0xa }, { 2, "/new.lua", "g", 9, 0xc }),
		     "1 1|2 2");
}

START_TEST(a_rule_follows_a_function_whose_name_changed)
{
	g_autoptr(profile_t) first = PROGRAM({ 1000, "a.lua", "get", 3, 0xa });
	g_autoptr(profile_t) second = PROGRAM({ 1000, "a.lua", "fetch", 5, 0xa });
	g_autoptr(selection_t) before = selection_new(first, &(struct filter){});
	g_autoptr(selection_t) after = selection_new(second, &(struct filter){});
	g_autoptr(diff_t) diff = diff_new(before, after, NULL, NULL);
	struct rule *rule = rule_parse_growth("func:fetch>10", NULL);
	struct gate gate;

	ck_assert(diff_judge(diff, rule, &gate, NULL));
	ck_assert(!gate.held);
	ck_assert_ptr_null(gate.remark);
	rule_free(rule);
}

/* Every sample of each side is in just one function's row, and every row has a margin. */
static void assert_sound(const struct diff *diff, const struct table *table)
{
	static const char *const keys[SIDES] = { "before", "after" };
	int margin = table_column(table, "cost_margin");

	for (int side = 0; side < SIDES; side++) {
		uint64_t sum = 0;

		for_each_row(row, table) {
			sum += row->cells[table_column(table, keys[side])].integer;
			ck_assert(isfinite(row->cells[margin].number));
		}
		ck_assert_uint_eq(sum, diff->sides[side]->total.value);
	}
}

START_TEST(any_profile_equals_itself_and_compares_with_another)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 30; round++) {
		g_autoptr(profile_t) first = random_profile_new(random);
		g_autoptr(profile_t) second = profile_new_like(first);
		g_autoptr(selection_t) before = NULL;
		g_autoptr(selection_t) after = NULL;

		random_profile_grow(first, round, 60);
		random_profile_grow(second, round + round % 2, 60);
		before = selection_new(first, &(struct filter){});
		after = selection_new(second, &(struct filter){});

		g_autoptr(diff_t) diff = diff_new(before, after, NULL, NULL);
		g_autoptr(report_t) report = diff_report(diff, &VIEW_DEFAULTS);
		struct table *table =
			g_array_index(report->parts, struct report_part, FUNCTIONS).table;

		assert_sound(diff, table);
		for_each_row(row, table)
			ck_assert(round % 2 ||
				  row->cells[table_column(table, "shift")].number == 0);
	}
}

/* Two runs of one program should seldom seem to differ. */
START_TEST(chance_is_seldom_taken_for_a_change)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autoptr(profile_t) profile = SKETCH({ 1000, 'N' });
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});
	const struct diff diff = { { selection, selection }, { 1000, 1000 } };
	int false_alarms = 0;

	for (int round = 0; round < 1000; round++) {
		uint64_t hits[SIDES] = {};

		for (int draw = 0; draw < 1000 * SIDES; draw++)
			hits[draw % SIDES] += g_rand_double(random) < 0.2;
		false_alarms += !diff_change(&diff, hits[BEFORE], hits[AFTER]).noise;
	}
	ck_assert_int_le(false_alarms, 10);
	ck_assert(!diff_change(&diff, 200, 260).noise);
}

UNIT_TESTS(any_profile_equals_itself_and_compares_with_another,
	   the_same_move_is_noise_only_in_a_short_run, a_function_is_followed_when_its_line_moves,
	   a_function_is_followed_when_one_side_lacks_its_name, namesakes_are_not_paired,
	   code_is_followed_through_edits_above_it_and_changes_of_alias,
	   an_edited_function_is_followed_by_its_name_or_its_place,
	   functions_of_one_line_stay_apart, different_functions_are_not_paired,
	   files_are_followed_to_another_folder_or_name,
	   a_rule_follows_a_function_whose_name_changed, chance_is_seldom_taken_for_a_change)
