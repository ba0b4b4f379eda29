// SPDX-License-Identifier: GPL-2.0-only
#include "profile/aborts/aborts.h"
#include "serve/serve.h"
#include "unit.h"

#include <string.h>

static const struct viewer root = { .sees_all = true };

/* Adds a second in which @pid had 100 samples of 10 ms, and returns the whole text. */
static char *add_second(struct metrics *metrics, uint32_t pid, const char *command,
			const char *zone, uint16_t flags)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) selection = NULL;
	struct labels labels = { .zone = profile_zone(profile, 0, zone),
				 .pid = pid,
				 .state = VMTOP_GC,
				 .flags = flags };

	profile->period_ns = 10000000;
	profile->lost = 2;
	profile_set_process(profile, &(struct profile_process){ pid, command });
	profile_count(profile, profile_bucket(profile, &labels), 100, 0);
	g_array_append_vals(profile->gauges, &(struct gauge){ 0, pid, GAUGE_HEAP_BYTES, pid }, 1);
	selection = selection_new(profile, &(struct filter){});
	metrics_add(metrics, selection);
	return metrics_text(metrics, &root);
}

#define assert_line(text, line) ck_assert_msg(strstr(text, "\n" line "\n"), "%.3000s", text)

START_TEST(counters_outlive_processes_and_gauges_do_not)
{
	struct metrics *metrics = metrics_new();
	g_autofree char *text = NULL;

	g_free(add_second(metrics, 100, "nginx", "auth", LABEL_APPROXIMATE));
	g_free(add_second(metrics, 200, "nginx", "auth", LABEL_INCOMPLETE));
	text = add_second(metrics, 300, "nginx", "auth", LABEL_WAITING);
	assert_line(text, "vmtop_cpu_seconds_total{command=\"nginx\",state=\"G\"} 2");
	assert_line(text, "vmtop_cpu_seconds_total{command=\"nginx\",state=\"J\"} 0");
	assert_line(
		text,
		"vmtop_waiting_seconds_total{command=\"nginx\",zone=\"auth\",vmtop_zone=\"auth\"} 1");
	assert_line(text, "vmtop_heap_bytes{command=\"nginx\"} 300");
	assert_line(text, "vmtop_processes{command=\"nginx\"} 1");
	assert_line(text, "vmtop_incomplete_samples_total 100");
	assert_line(text, "vmtop_approximate_samples_total 100");
	assert_line(text, "vmtop_lost_samples_total 6");
	metrics_free(metrics);
}
END_TEST

START_TEST(names_stay_inside_their_label)
{
	struct metrics *metrics = metrics_new();
	g_autofree char *text = add_second(metrics, 1, "a\\", "\"} 9\nup{x=\"", 0);

	assert_line(
		text,
		"vmtop_zone_cpu_seconds_total{command=\"a\\\\\",zone=\"\\\"} 9 up{x=\\\"\",vmtop_zone=\"\\\"} 9 up{x=\\\"\",state=\"G\"} 1");
	metrics_free(metrics);
}
END_TEST

START_TEST(labels_are_bounded_and_nothing_is_dropped)
{
	struct metrics *metrics = metrics_new();
	g_autofree char *text = NULL;

	for (int i = 0; i < METRICS_MAX_NAMES + 7; i++) {
		g_autofree char *name = g_strdup_printf("n%d", i);

		g_free(text);
		text = add_second(metrics, 1, name, name, 0);
	}
	assert_line(text, "vmtop_cpu_seconds_total{command=\"(other)\",state=\"G\"} 175");
	assert_line(
		text,
		"vmtop_zone_cpu_seconds_total{command=\"(other)\",zone=\"(other)\",vmtop_zone=\"(other)\",state=\"G\"} 7");
	metrics_free(metrics);
}
END_TEST

START_TEST(events_have_metrics_of_their_own)
{
	struct metrics *metrics = metrics_new();
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) selection = NULL;
	struct labels labels = { .route = profile_route(profile, "/"),
				 .pid = 1,
				 .state = VMTOP_GC };
	g_autofree char *text = NULL;

	profile->unit = UNIT_EVENTS;
	profile->event = "cycles";
	profile->lost = 2;
	profile_set_process(profile, &(struct profile_process){ 1, "a" });
	profile_count(profile, profile_bucket(profile, &labels), 12345678901234, 5);
	selection = selection_new(profile, &(struct filter){});
	metrics_add(metrics, selection);
	text = metrics_text(metrics, &root);
	assert_line(
		text,
		"vmtop_events_total{command=\"a\",event=\"cycles\",state=\"G\"} 12345678901234");
	assert_line(text, "vmtop_events_total{command=\"a\",event=\"cycles\",state=\"J\"} 0");
	assert_line(
		text,
		"vmtop_route_events_total{command=\"a\",event=\"cycles\",route=\"/\"} 12345678901234");
	assert_line(text, "vmtop_taken_events_total{event=\"cycles\"} 5");
	assert_line(text, "vmtop_lost_events_total{event=\"cycles\"} 2");
	ck_assert(!strstr(text, "seconds") && !strstr(text, "samples") && !strstr(text, "calls"));
	metrics_free(metrics);
}
END_TEST

/* Adds a second in which each of @count processes had 100 samples, in a zone of its own name. */
static void add_processes(struct metrics *metrics, const struct profile_process *processes,
			  size_t count)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) selection = NULL;

	profile->period_ns = 10000000;
	for (const struct profile_process *each = processes; each < processes + count; each++) {
		struct labels labels = { .zone = profile_zone(profile, 0, each->command),
					 .pid = each->pid };

		profile_set_process(profile, each);
		profile_count(profile, profile_bucket(profile, &labels), 100, 0);
	}
	selection = selection_new(profile, &(struct filter){});
	metrics_add(metrics, selection);
}

START_TEST(a_user_is_sent_the_sum_of_that_user_s_audiences_until_they_are_idle)
{
	static const struct profile_process processes[] = {
		{ 1, "own", .audience = { 7, 70 } },
		{ 2, "own", .audience = { 7, ANY_GROUP } },
		{ 3, "secret", .audience = { 7, 71 } },
		{ 4, "secret", .audience = { 8, 70 } },
		{ 5, "secret" },
	};
	g_auto(viewer_t) viewer = { .user = 7, .groups = g_array_new(FALSE, FALSE, sizeof(gid_t)) };
	g_autofree char *text = NULL, *idle = NULL, *dropped = NULL, *all = NULL;
	struct metrics *metrics = metrics_new();

	g_array_append_vals(viewer.groups, &(gid_t){ 70 }, 1);
	add_processes(metrics, processes, G_N_ELEMENTS(processes));
	text = metrics_text(metrics, &viewer);
	assert_line(text, "vmtop_processes{command=\"own\"} 2");
	assert_line(text, "vmtop_samples_total 200");
	assert_line(text, "vmtop_restricted 1");
	ck_assert(!strstr(text, "secret"));

	for (int second = 0; second < METRICS_IDLE_UPDATES; second++)
		add_processes(metrics, processes, 0);
	idle = metrics_text(metrics, &viewer);
	assert_line(idle, "vmtop_processes{command=\"own\"} 0");
	assert_line(idle, "vmtop_samples_total 200");
	add_processes(metrics, processes, 0);
	dropped = metrics_text(metrics, &viewer);
	assert_line(dropped, "vmtop_samples_total 0");
	all = metrics_text(metrics, &root);
	assert_line(all, "vmtop_samples_total 500");
	ck_assert(!strstr(all, "vmtop_restricted"));
	metrics_free(metrics);
}
END_TEST

static void add_news(struct metrics *metrics, double shortest, const struct stall_length *ended,
		     guint ended_count, const struct stall_length *stuck, guint stuck_count)
{
	g_autoptr(GArray) all_ended = g_array_new(FALSE, FALSE, sizeof(*ended));
	g_autoptr(GArray) all_stuck = g_array_new(FALSE, FALSE, sizeof(*stuck));
	g_autoptr(profile_t) profile = profile_new();
	struct stall_news news = { g_array_append_vals(all_ended, ended, ended_count),
				   g_array_append_vals(all_stuck, stuck, stuck_count), shortest };

	metrics_add_stalls(metrics, profile, &news);
}

START_TEST(stalls_and_stuck_workers_are_shown_to_their_audience)
{
	static const struct profile_process processes[] = {
		{ 1, "own", .audience = { 7, 70 } },
		{ 2, "own", .audience = { 7, ANY_GROUP } },
		{ 3, "secret", .audience = { 8, 70 } },
	};
	static const struct stall_length ended[] = {
		{ 1, 0.046 }, { 1, 0.25 }, { 2, 12 }, { 3, 0.5 }, { 99, 0.5 }
	};
	static const struct stall_length stuck[] = { { 1, 4 }, { 2, 3 }, { 3, 9 } };
	g_auto(viewer_t) viewer = { .user = 7, .groups = g_array_new(FALSE, FALSE, sizeof(gid_t)) };
	g_autofree char *text = NULL, *later = NULL;
	struct metrics *metrics = metrics_new();

	g_array_append_vals(viewer.groups, &(gid_t){ 70 }, 1);
	add_processes(metrics, processes, G_N_ELEMENTS(processes));
	/* The stalls are reported after their processes have gone. */
	add_processes(metrics, processes, 0);
	add_news(metrics, 0.045, ended, G_N_ELEMENTS(ended), stuck, G_N_ELEMENTS(stuck));
	text = metrics_text(metrics, &viewer);
	assert_line(text, "# TYPE vmtop_stall_seconds histogram\n"
			  "vmtop_stall_seconds_bucket{command=\"own\",le=\"0.1\"} 0\n"
			  "vmtop_stall_seconds_bucket{command=\"own\",le=\"0.25\"} 1");
	assert_line(text, "vmtop_stall_seconds_bucket{command=\"own\",le=\"10\"} 1\n"
			  "vmtop_stall_seconds_bucket{command=\"own\",le=\"+Inf\"} 2\n"
			  "vmtop_stall_seconds_sum{command=\"own\"} 12.25\n"
			  "vmtop_stall_seconds_count{command=\"own\"} 2");
	assert_line(text, "vmtop_stuck_workers{command=\"own\"} 2");
	assert_line(text, "vmtop_stuck_seconds{command=\"own\"} 4");
	ck_assert(!strstr(text, "secret") && !strstr(text, OTHER_ZONE_NAME));

	add_news(metrics, 0.045, NULL, 0, NULL, 0);
	later = metrics_text(metrics, &root);
	assert_line(later, "vmtop_stall_seconds_count{command=\"secret\"} 1");
	assert_line(later, "vmtop_stuck_workers{command=\"own\"} 0");
	assert_line(later, "vmtop_stuck_seconds{command=\"secret\"} 0");
	metrics_free(metrics);
}
END_TEST

START_TEST(a_low_rate_has_no_fine_buckets)
{
	static const struct stall_length ended[] = { { 1, 0.3 } };
	struct metrics *metrics = metrics_new();
	g_autofree char *text = NULL;

	add_processes(metrics, &(struct profile_process){ 1, "a" }, 1);
	add_news(metrics, 0.225, ended, 1, NULL, 0);
	text = metrics_text(metrics, &root);
	assert_line(text, "# TYPE vmtop_stall_seconds histogram\n"
			  "vmtop_stall_seconds_bucket{command=\"a\",le=\"0.5\"} 1");
	metrics_free(metrics);
}
END_TEST

/* Adds a second in which a watchpoint has seen so many flushes. */
static char *add_flushes(struct metrics *metrics, int seen, int found_so_far, const char *gap)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) selection = NULL;
	json_t *watch = aborts_new();

	while (seen--)
		aborts_count_flush(watch, "call");
	aborts_note_gap(watch, gap);
	profile_set_process(profile, &(struct profile_process){ 1, "a" });
	profile_set_fact(profile, ABORTS_TOPIC, 1, watch);
	profile_set_fact(profile, JIT_TOPIC, 1,
			 json_pack("{s{s{si}}}", "compilers", "vm", "flushes", found_so_far));
	selection = selection_new(profile, &(struct filter){});
	metrics_add(metrics, selection);
	return metrics_text(metrics, &root);
}

START_TEST(a_flush_counts_once_whoever_notices_it)
{
	struct metrics *metrics = metrics_new();
	g_autofree char *seen = add_flushes(metrics, 2, 0, NULL);
	g_autofree char *found_again = add_flushes(metrics, 0, 1, JIT_GAP_SWITCHES);
	g_autofree char *only_found = add_flushes(metrics, 0, 2, JIT_GAP_SWITCHES);

	assert_line(seen, "vmtop_trace_flushes_total{command=\"a\"} 2");
	assert_line(seen, "vmtop_trace_unwatched_processes{command=\"a\"} 0");
	assert_line(found_again, "vmtop_trace_flushes_total{command=\"a\"} 2");
	assert_line(only_found, "vmtop_trace_flushes_total{command=\"a\"} 3");
	assert_line(only_found, "vmtop_trace_unwatched_processes{command=\"a\"} 1");
	metrics_free(metrics);
}
END_TEST

UNIT_TESTS(stalls_and_stuck_workers_are_shown_to_their_audience, a_low_rate_has_no_fine_buckets,
	   a_flush_counts_once_whoever_notices_it,
	   a_user_is_sent_the_sum_of_that_user_s_audiences_until_they_are_idle,
	   events_have_metrics_of_their_own, counters_outlive_processes_and_gauges_do_not,
	   names_stay_inside_their_label, labels_are_bounded_and_nothing_is_dropped)
