// SPDX-License-Identifier: GPL-2.0-only
/* Profiles of perf's events: every view in every format, and what chance can do to their figures. */
#include "format/format.h"
#include "profile/events/events.h"
#include "sketch.h"
#include "unit.h"
#include "view/diff/diff.h"
#include "view/tables.h"

#include <math.h>

#define EVENT "<b>:\"w&\033"
#define CLEAN_EVENT "<b>:\"w&\uFFFD"

#define HEAVY "app.lua::0:9;app.lua:heavy:1:3;write"
#define LIGHT "app.lua::0:10;app.lua:light:6:7;write"

/* Two seconds in which two lines made so many events, and each stack stands for @period of them. */
static struct profile *writes(uint32_t heavy, uint32_t light, uint32_t period)
{
	struct profile *profile = sketch_profile(&(struct sketch){});

	profile->unit = UNIT_EVENTS;
	profile->event = profile_text(profile, EVENT);
	profile->frequency = profile->period_ns = 0;
	for (uint32_t i = 0; i < heavy; i++)
		sketch_add(profile,
			   &(struct sketch){ period, 'C', HEAVY, "out", .ms = 500, .pid = 1,
					     .tid = 1, .objects = 1, .route = "/a", .fiber = "a" });
	for (uint32_t i = 0; i < light; i++)
		sketch_add(profile, &(struct sketch){ period, 'N', LIGHT, .ms = 1500, .pid = 2,
						      .tid = 2, .objects = 1, .route = "/b" });
	profile_set_fact(profile, "jit", 2, json_object());
	profile->duration_ms = 2000;
	return profile;
}

/* What each view must show of 3,000 writes and 1,000; 0 if it must refuse them. */
static const struct {
	const char *view;
	uint64_t count;
} shown[] = {
	{ "summary", 3000 }, { "states", 3000 },    { "zones", 3000 },	 { "functions", 4000 },
	{ "lines", 3000 },   { "callers", 3000 },   { "callees", 3000 }, { "tree", 3000 },
	{ "stacks", 3000 },  { "processes", 3000 }, { "routes", 3000 },	 { "timeline", 3000 },
	{ "jit", 1000 },     { "stalls", 0 },	    { "flow", 0 },	 { "times", 0 },
	{ "latency", 0 },    { "threads", 3000 },   { "fibers", 3000 },
};

static uint64_t count_shown_by(const struct view *view)
{
	for (size_t i = 0; i < G_N_ELEMENTS(shown); i++)
		if (!strcmp(shown[i].view, view->name))
			return shown[i].count;
	ck_abort_msg("say what the view %s shows of events", view->name);
	return 0;
}

#define assert_has(text, part) ck_assert_msg(strstr(text, part), "no %s in %.2000s", part, text)

static void check_for_people(const char *format, const char *text, uint64_t count)
{
	bool is_markup = strcmp(format, "text") != 0;

	assert_has(text, is_markup ? "4,000 events of &lt;b&gt;:&quot;w&amp;\uFFFD in 2.00 s" :
				     "4,000 events of " CLEAN_EVENT " in 2.00 s");
	assert_has(text, "(2,000 a second), exact");
	assert_has(text, COUNT_TEXT(count));
	if (is_markup)
		ck_assert_ptr_null(strstr(text, "<b>"));
	else
		ck_assert_msg(!g_regex_match_simple("CPU|Hz|[Ss]amples| ms|the time", text, 0, 0),
			      "%.2000s", text);
}

static void check_json(const char *text)
{
	json_auto_t *document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);

	ck_assert_str_eq(fact_text(document, "unit"), "events");
	ck_assert_str_eq(fact_text(document, "event"), CLEAN_EVENT);
	ck_assert_uint_eq(fact_number(document, "samples"), 4000);
	ck_assert_uint_eq(fact_number(document, "taken"), 4000);
	ck_assert(fact_holds(document, "exact"));
	ck_assert_double_eq(json_real_value(json_object_get(document, "rate")), 2000);
}

static void check_output(const char *format, const char *text, uint64_t count)
{
	g_autofree char *digits = g_strdup_printf("%u", (unsigned int)count);

	ck_assert_ptr_null(strchr(text, '\033'));
	if (!strcmp(format, "json"))
		check_json(text);
	if (!strcmp(format, "json") || !strcmp(format, "csv") || !strcmp(format, "folded"))
		assert_has(text, digits);
	else
		check_for_people(format, text, count);
}

START_TEST(every_view_counts_events_in_every_format)
{
	g_autoptr(profile_t) profile = writes(3000, 1000, 1);

	for_each_registered(format, report_formats) {
		if (format->check && !format->check(profile, NULL))
			continue;
		for_each_registered(view, views) {
			uint64_t count = count_shown_by(view);
			g_autofree char *text = NULL;

			if (format->binary || (format->stacks_only && view != view_find("lines")))
				continue;
			text = sketch_report(profile, NULL, view->name, format->name,
					     VIEW_DEFAULTS);
			ck_assert_msg(!text == !count, "%s as %s", view->name, format->name);
			if (text)
				check_output(format->name, text, count);
		}
	}
}

START_TEST(rates_are_of_the_time_that_a_row_covers)
{
	g_autoptr(profile_t) profile = writes(3000, 1000, 1);
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});
	g_autoptr(selection_t) part =
		selection_new(profile, &(struct filter){ .from_ms = 400, .to_ms = 1600 });

	assert_rows(routes_table(all), "name value rate", "/a 3,000 1,500|/b 1,000 500");
	assert_rows(routes_table(part), "value rate", "3,000 2,500|1,000 833");
	assert_rows(timeline_table(part, 1000), "value rate", "3,000 5,000|1,000 1,667");
}

START_TEST(a_route_that_was_read_late_has_no_rate)
{
	g_autoptr(profile_t) profile = writes(30, 0, 1);
	g_autoptr(selection_t) all = NULL;
	g_autoptr(selection_t) one = NULL;
	g_autoptr(selection_t) later = NULL;

	sketch_add(profile, &(struct sketch){ 10, 'C', HEAVY, .route = "(not read)" });
	all = selection_new(profile, &(struct filter){});
	one = selection_new(profile, &(struct filter){ .route = "/a" });
	assert_rows(routes_table(all), "value rate", "30 |10 ");
	assert_rows(zones_table(one), "total rate", "30 ");
	later = selection_new(profile, &(struct filter){ .route = "/a", .from_ms = 500 });
	assert_rows(routes_table(later), "value rate", "30 20");
}

START_TEST(counts_pass_32_bits)
{
	g_autoptr(profile_t) profile = writes(3, 1, 4000000000);
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});

	assert_rows(timeline_table(all, 1000), "value", "12,000,000,000|4,000,000,000");
	assert_rows(routes_table(all), "rate", "6,000,000,000|2,000,000,000");
}

START_TEST(heavy_stacks_set_the_margin_among_many_light_ones)
{
	g_autoptr(profile_t) profile = writes(1000, 0, 1);
	g_autoptr(selection_t) all = NULL;
	g_autoptr(selection_t) early = NULL;

	for (int i = 0; i < 9; i++)
		sketch_add(profile, &(struct sketch){ 1000, 'N', LIGHT, .ms = 1500, .objects = 1 });
	all = selection_new(profile, &(struct filter){});
	early = selection_new(profile, &(struct filter){ .to_ms = 1000 });
	ck_assert_uint_eq(selection_thinning(all).stacks, 1009);
	ck_assert_double_eq_tol(selection_draws(all), 1e8 / (9 * 1000 * 999), 1e-6);
	ck_assert(selection_thinning(early).is_exact);
	g_array_set_size(profile->ticks, 0);
	ck_assert_double_eq_tol(selection_draws(all), 1e8 / (9 * 1000 * 999), 1e-6);
}

START_TEST(no_count_is_exact_once_events_are_lost_or_skipped)
{
	g_autoptr(profile_t) lossy = writes(3000, 1000, 1);
	g_autoptr(profile_t) empty = writes(0, 0, 1);
	g_autofree char *text = NULL;
	g_autofree char *nothing = NULL;

	lossy->lost = 1;
	text = sketch_report(lossy, NULL, "lines", "text", VIEW_DEFAULTS);
	assert_has(text, ", 1 lost");
	empty->event_period = 1000;
	nothing = sketch_report(empty, NULL, "lines", "text", VIEW_DEFAULTS);
	assert_has(nothing, "events were sampled.");
	ck_assert(!strstr(text, "exact") && !strstr(nothing, "exact"));
}

/* The verdict on light in a diff of one operation. Takes over the profiles. */
static void assert_light(struct profile *earlier, struct profile *later, const char *expected)
{
	g_autoptr(profile_t) first = earlier;
	g_autoptr(profile_t) second = later;
	g_autoptr(selection_t) before = selection_new(first, &(struct filter){});
	g_autoptr(selection_t) after = selection_new(second, &(struct filter){});
	g_autoptr(diff_t) diff = diff_new(before, after, (uint64_t[]){ 1, 1 }, NULL);
	g_autoptr(report_t) report = diff_report(diff, &VIEW_DEFAULTS);
	g_autofree char *rows =
		sketch_rows(g_array_index(report->parts, struct report_part, 3).table,
			    "label verdict cost_margin");

	assert_has(rows, expected);
	ck_assert_ptr_null(strstr(rows, "nan"));
}

START_TEST(margins_of_a_diff_come_from_the_stacks_taken)
{
	struct profile *lossy = writes(3000, 990, 1);

	assert_light(writes(3000, 1000, 1), writes(3000, 1001, 1), "light more 0|");
	assert_light(writes(3000, 1000, 1), writes(0, 0, 1), "light gone 0");
	assert_light(writes(300, 100, 10), writes(290, 110, 10), "light noise");
	assert_light(writes(300, 100, 10), writes(250, 150, 10), "light more");
	/* One stack in 1,000 can well miss what the other side counted 500 times. */
	assert_light(writes(19500, 500, 1), writes(20, 0, 1000), "light noise");
	lossy->lost = 10;
	assert_light(writes(3000, 1000, 1), lossy, "light noise");
}

/* Whether the rule could be judged. Takes over the profile. */
static bool can_judge(struct profile *made, const char *text)
{
	g_autoptr(profile_t) profile = made;
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});
	struct rule *rule = rule_parse(text, NULL);
	bool judged = rule_judge(rule, selection, &(struct verdict){}, NULL);

	rule_free(rule);
	return judged;
}

START_TEST(a_rule_needs_enough_stacks_unless_all_were_taken)
{
	ck_assert(can_judge(writes(3, 1, 1), "func:heavy>74"));
	ck_assert(!can_judge(writes(30, 10, 1000), "func:heavy>70"));
	ck_assert(can_judge(writes(30, 10, 1000), "func:heavy>20"));
}

UNIT_TESTS(every_view_counts_events_in_every_format, rates_are_of_the_time_that_a_row_covers,
	   a_route_that_was_read_late_has_no_rate, counts_pass_32_bits,
	   heavy_stacks_set_the_margin_among_many_light_ones,
	   no_count_is_exact_once_events_are_lost_or_skipped,
	   margins_of_a_diff_come_from_the_stacks_taken,
	   a_rule_needs_enough_stacks_unless_all_were_taken)
