// SPDX-License-Identifier: GPL-2.0-only
/* What is said of a profile of latency, and what a diff makes of two. All chance is seeded. */
#include "format/pprof/plain.h"
#include "profile/route/unread.h"
#include "random_profile.h"
#include "sketch.h"
#include "unit.h"
#include "view/diff/diff.h"
#include "view/latency/latency.h"
#include "view/tables.h"

#include <math.h>
#include <string.h>

#define CART "/srv/cart.lua:checkout:80:"
#define HTTP "/usr/share/lua/5.1/resty/http.lua:"
#define LOCK "/usr/local/openresty/lualib/resty/lock.lua:"

/* A stack that was read @stacks times, and stands for @value milliseconds of waiting. */
#define WAIT(value, stacks, stack, ...)                                                            \
	{                                                                                          \
		value, 'C', stack, .objects = stacks, .flags = LABEL_WAITING, __VA_ARGS__          \
	}

static struct profile *as_latency(struct profile *profile, uint32_t duration_ms)
{
	profile->latency = profile->wall = true;
	profile->duration_ms = duration_ms;
	return profile;
}

/* Over one second, 10 requests of /checkout are in flight, 2.5 of /search, and 3 timers. */
static struct profile *shop(void)
{
	return as_latency(
		SKETCH(WAIT(5000, 500,
			    CART "88;" HTTP "request_uri:900:950;" HTTP "status:3:4;receive",
			    .route = "/checkout"),
		       WAIT(2100, 210,
			    CART "88;" HTTP "request_uri:900:960;" HTTP "body:7:8;receive",
			    .route = "/checkout", .ms = 600),
		       WAIT(2400, 240, CART "90;" LOCK "lock:100:120;sleep", .route = "/checkout"),
		       { 500, 'I', CART "95", .objects = 50, .route = "/checkout" },
		       WAIT(2500, 250, "[nginx upstream]", .route = "/search"),
		       WAIT(3000, 300, "[timer];/srv/sync.lua:poll:1:5;sleep")),
		1000);
}

static char *summary_of(const struct profile *profile, const char *format)
{
	return sketch_report(profile, NULL, "summary", format, VIEW_DEFAULTS);
}

#define assert_has(text, part) ck_assert_msg(strstr(text, part), "no '%s' in:\n%s", part, text)

START_TEST(the_summary_says_where_each_route_waits)
{
	g_autoptr(profile_t) profile = shop();
	g_autofree char *text = summary_of(profile, "text");

	assert_has(text, "Estimated from 1,550 stacks: a share may be out by 2.5 points");
	assert_has(text, "On average, 12.5 requests are in flight, besides 3.00 timers.");
	assert_has(text, "Of the requests' time, 57% is waiting in receive");
	assert_has(
		text,
		"Of /checkout's time, 71% is waiting in receive, called from cart.lua:88 through http.lua:request_uri; 24% is waiting in sleep, called from cart.lua:90 through lock.lua:lock; and 5% is running.");
	assert_has(text, "Of /search's time, 100% is waiting in [nginx upstream].");
}

/* Of 100 rounds of 16 stacks, half of the stacks are in each of two calls. */
static double draws_of_rounds(bool are_in_step)
{
	g_autoptr(profile_t) profile = as_latency(profile_new(), 1000);
	g_autoptr(selection_t) selection = NULL;

	for (uint32_t round = 0; round < 100; round++) {
		for (uint32_t i = 0; i < 16; i++) {
			const char *call = (are_in_step ? round : i) % 2 ? "sleep" : "receive";

			sketch_add(profile, &(struct sketch)WAIT(10, 1, call, .ms = 10 * round));
		}
	}
	selection = selection_new(profile, &(struct filter){});
	return selection_draws(selection);
}

START_TEST(requests_in_step_are_one_draw_in_each_round)
{
	ck_assert_double_eq_tol(draws_of_rounds(false), 1600, 0.01);
	ck_assert_double_eq_tol(draws_of_rounds(true), 100, 0.01);
}

START_TEST(timers_are_kept_apart_from_requests)
{
	g_autoptr(profile_t) profile = shop();
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});
	g_autofree char *text = summary_of(profile, "json");
	json_auto_t *json = json_loads(text, 0, NULL);

	assert_rows(waits_table(all, ALL_WAITS), "in_flight call label timer",
		    "7.10 receive cart.lua:88 no|2.50 [nginx upstream]  no|"
		    "2.40 sleep cart.lua:90 no|3.00 sleep sync.lua:5 yes");
	assert_rows(routes_table(all), "in_flight name",
		    "10.0 /checkout|2.50 /search|3.00 [timer]");
	ck_assert_str_eq(json_string_value(json_object_get(json, "event")), "latency");
	ck_assert_double_eq(json_real_value(json_object_get(json, "in_flight")), 15.5);
	ck_assert_double_eq(json_real_value(json_object_get(json, "timers_in_flight")), 3);
	ck_assert_int_eq(json_integer_value(json_object_get(json, "taken")), 1550);
}

START_TEST(a_wait_is_called_from_the_innermost_line_outside_the_libraries)
{
	static const char *const cases[][2] = {
		{ "a.lua:f:1:2;pcall;receive", "receive a.lua:2 " },
		{ "a.lua:f:1:2;/usr/share/lua/5.1/ngx/semaphore.lua:wait:5:6",
		  "semaphore.lua:wait a.lua:2 " },
		{ "a.lua:f:1:2;builtin/socket.lua:read:5:6;iowait",
		  "iowait a.lua:2 socket.lua:read" },
		{ "a.lua:f:1:2;a.lua:pause:7:8;coroutine.yield", "a.lua:pause a.lua:2 " },
		{ "a.lua:f:1:2;a.lua:block:7", "a.lua:block a.lua:2 " },
		{ "a.lua:f:1:2;coroutine.yield", "coroutine.yield a.lua:2 " },
		/* A callback of the user's is nearer than the call of the library that ran it. */
		{ "a.lua:f:1:2;" LOCK "run:1:2;a.lua:fill:7:8;sleep", "sleep a.lua:8 " },
		{ "a.lua:f:1:2;/usr/share/lua/5.1/kong/auth.lua:g:3:4;sleep", "sleep auth.lua:4 " },
		{ "a.lua:f:1:2;/home/resty/app/b.lua:g:3:4;sleep", "sleep b.lua:4 " },
		{ LOCK "run:1:2;" LOCK "pause:5:6;sleep", "sleep lock.lua:6 " },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(profile_t) profile = as_latency(SKETCH(WAIT(1, 1, cases[i][0])), 1);
		g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});

		assert_rows(waits_table(all, ALL_WAITS), "call label through", cases[i][1]);
	}
}

START_TEST(code_that_has_lost_its_cpu_is_not_blamed_for_the_wait)
{
	g_autoptr(profile_t) profile = as_latency(
		SKETCH({ 4, 'N', "a.lua:f:1:2", .flags = LABEL_WAITING | LABEL_RUNNABLE }), 4);
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});

	assert_rows(waits_table(all, ALL_WAITS), "value call label", "4 [queue for a CPU] ");
}

START_TEST(the_mean_in_flight_is_over_the_time_that_is_shown)
{
	g_autoptr(profile_t) profile = shop();
	g_autoptr(selection_t) late = selection_new(profile, &(struct filter){ .from_ms = 500 });
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});

	ck_assert_double_eq(selection_in_flight(late, late->total.value), 4.2);
	assert_rows(timeline_table(all, 600), "in_flight", "22.3|5.25");
}

START_TEST(a_route_that_was_read_only_later_has_no_mean)
{
	g_autoptr(profile_t) profile =
		as_latency(SKETCH(WAIT(5, 5, "sleep", .route = UNREAD_ROUTE),
				  WAIT(5, 5, "sleep", .route = "/a", .ms = 5)),
			   10);
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){ .route = "/a" });
	g_autoptr(selection_t) late =
		selection_new(profile, &(struct filter){ .route = "/a", .from_ms = 5 });

	ck_assert(isnan(selection_in_flight(all, 5)));
	ck_assert_double_eq(selection_in_flight(late, 5), 1);
}

START_TEST(few_stacks_are_few_however_much_they_stand_for)
{
	g_autoptr(profile_t) profile = as_latency(SKETCH(WAIT(90000, 9, "sleep")), 1000);
	g_autofree char *text = summary_of(profile, "text");

	assert_has(text, "Too few samples to trust: with only 9 samples");
}

START_TEST(only_a_profile_of_threads_gets_findings)
{
	g_autoptr(profile_t) profile = SKETCH(WAIT(900, 900, "a.lua:f:1:2;sleep"),
					      { 900, 'G', "a.lua:f:1:3", .objects = 900 });
	g_autofree char *of_threads = NULL, *of_requests = NULL;

	profile->wall = true;
	of_threads = summary_of(profile, "json");
	of_requests = summary_of(as_latency(profile, 1000), "json");
	assert_has(of_threads, "the thread runs nothing else");
	assert_has(of_threads, "in the garbage collector");
	assert_has(of_requests, "\"findings\": []");
}

static bool points_to_latency(const char *command, uint32_t host, uint32_t lua)
{
	g_autoptr(profile_t) profile =
		SKETCH({ host, 'h', .pid = 7 }, { lua, 'N', "a.lua:f:1:2", .pid = 7, .ms = 999 });
	g_autofree char *text = NULL;

	profile_set_process(profile, &(struct profile_process){ 7, command, "luajit", "", "" });
	text = summary_of(profile, "text");
	return strstr(text, "-e latency");
}

START_TEST(a_server_that_is_seldom_in_lua_is_pointed_to_latency)
{
	ck_assert(points_to_latency("nginx", 980, 20));
	ck_assert(points_to_latency("tarantool", 1, 5));
	ck_assert(!points_to_latency("nginx", 400, 600));
	ck_assert(!points_to_latency("love", 980, 20));
}

START_TEST(plain_pprof_keeps_the_time_and_the_stacks_read)
{
	g_autoptr(profile_t) profile = shop();
	g_autoptr(profile_t) read = NULL;
	g_autoptr(selection_t) all = NULL;
	g_autofree char *bytes = NULL;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);
	struct wire_writer *wire = wire_writer_new(out);
	struct plain_writer *writer = plain_writer_new(wire, false);

	plain_write_profile(writer, profile);
	plain_write_totals(writer, profile);
	ck_assert(wire_flush(wire, true, NULL));
	plain_writer_free(writer);
	wire_writer_free(wire);
	fclose(out);
	read = profile_from_bytes(bytes, size, NULL);
	all = selection_new(read, &(struct filter){});
	ck_assert(read->latency);
	ck_assert_double_eq(selection_in_flight(all, all->total.value), 15.5);
	ck_assert_uint_eq(selection_samples(all), 1550);
	ck_assert_uint_eq(all->total.waiting, 15000);
}

#define WATCHED_MS 10000
#define PERIOD_MS 20
#define PAIRS 40

/* Requests come at random, and each waits for a random time. */
struct load {
	double per_second, wait_ms;
	uint32_t one_in; /* of those in flight is read at each look */
};

static int by_time(const void *a, const void *b)
{
	return COMPARE(((const struct tick *)a)->ms, ((const struct tick *)b)->ms);
}

static struct profile *watch(struct load load, GRand *random)
{
	struct profile *profile = as_latency(SKETCH(WAIT(1, 1, "a.lua:f:1:2;receive")), WATCHED_MS);
	double start = -8 * load.wait_ms;
	uint32_t request = 0;

	profile->frequency = 1000 / PERIOD_MS;
	while (start < WATCHED_MS) {
		double end = start - log(1 - g_rand_double(random)) * load.wait_ms;
		uint32_t ms = (uint32_t)ceil(fmax(start, 0) / PERIOD_MS) * PERIOD_MS;

		for (request++; ms < fmin(end, WATCHED_MS); ms += PERIOD_MS)
			if (!g_rand_int_range(random, 0, (int)load.one_in))
				profile_tick(profile, &(struct tick){ ms, 0, load.one_in, 1,
								      .request = request });
		start -= log(1 - g_rand_double(random)) * 1000 / load.per_second;
	}
	g_array_sort(profile->ticks, by_time);
	return profile;
}

/* In how many of the PAIRS the gate holds, if waits get so many times as long. */
static int times_held(struct load load, double factor)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct rule *rule = rule_parse_growth("func:receive>10", NULL);
	struct load slower = { load.per_second, load.wait_ms * factor, load.one_in };
	int held = 0;

	for (int pair = 0; pair < PAIRS; pair++) {
		g_autoptr(profile_t) first = watch(load, random);
		g_autoptr(profile_t) second = watch(slower, random);
		g_autoptr(selection_t) before = selection_new(first, &(struct filter){});
		g_autoptr(selection_t) after = selection_new(second, &(struct filter){});
		g_autoptr(diff_t) diff = diff_new(before, after, NULL, NULL);
		struct gate gate;

		ck_assert(diff_judge(diff, rule, &gate, NULL));
		held += gate.held;
		g_free(gate.remark);
	}
	rule_free(rule);
	return held;
}

START_TEST(a_diff_counts_a_long_wait_once)
{
	ck_assert_int_le(times_held((struct load){ 3, 3000, 1 }, 1), PAIRS / 20);
}

START_TEST(a_diff_goes_by_the_stacks_that_were_read)
{
	ck_assert_int_le(times_held((struct load){ 100, 100, 50 }, 1), PAIRS / 20);
}

START_TEST(a_diff_catches_waits_that_got_longer)
{
	ck_assert_int_ge(times_held((struct load){ 200, 30, 1 }, 1.3), PAIRS - PAIRS / 20);
}

UNIT_TESTS(the_summary_says_where_each_route_waits, requests_in_step_are_one_draw_in_each_round,
	   timers_are_kept_apart_from_requests,
	   a_wait_is_called_from_the_innermost_line_outside_the_libraries,
	   code_that_has_lost_its_cpu_is_not_blamed_for_the_wait,
	   the_mean_in_flight_is_over_the_time_that_is_shown,
	   a_route_that_was_read_only_later_has_no_mean,
	   few_stacks_are_few_however_much_they_stand_for, only_a_profile_of_threads_gets_findings,
	   a_server_that_is_seldom_in_lua_is_pointed_to_latency,
	   plain_pprof_keeps_the_time_and_the_stacks_read, a_diff_counts_a_long_wait_once,
	   a_diff_goes_by_the_stacks_that_were_read, a_diff_catches_waits_that_got_longer)
