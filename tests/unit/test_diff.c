// SPDX-License-Identifier: GPL-2.0-only
#include "sketch.h"
#include "unit.h"
#include "view/diff/diff.h"

enum {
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
	diff = diff_new(before, after, NULL);
	report = diff_report(diff, &VIEW_DEFAULTS);
	assert_rows(g_steal_pointer(&g_array_index(report->parts, struct report_part, part).table),
		    keys, expected);
}

START_TEST(the_same_move_is_noise_only_in_a_short_run)
{
	assert_changes(SKETCH({ 50, 'N', .zones = "a" }, { 50, 'N', .zones = "a/b" }),
		       SKETCH({ 120, 'N', .zones = "a" }, { 80, 'N', .zones = "a/b" }), ZONES,
		       "name change noise", "a > b -10.0 yes|a 0.0 yes");
	assert_changes(SKETCH({ 500, 'N', .zones = "a" }, { 500, 'N', .zones = "a/b" }),
		       SKETCH({ 1200, 'N', .zones = "a" }, { 800, 'N', .zones = "a/b" }), ZONES,
		       "name change noise", "a > b -10.0 no|a 0.0 yes");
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
		       "b/h.lua:f 0 6|c.lua:new:1 2 0|a/h.lua:f 1 0|c.lua:new:5 3 6");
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

UNIT_TESTS(the_same_move_is_noise_only_in_a_short_run, a_function_is_followed_when_its_line_moves,
	   a_function_is_followed_when_one_side_lacks_its_name, namesakes_are_not_paired,
	   chance_is_seldom_taken_for_a_change)
