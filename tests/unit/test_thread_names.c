// SPDX-License-Identifier: GPL-2.0-only
#include "format/pprof/recording.h"
#include "profile/compact.h"
#include "profile/threads/names.h"
#include "random_profile.h"
#include "sketch.h"
#include "unit.h"
#include "view/tables.h"

#define PID 10

static void add_thread(struct profile *profile, uint32_t tid, const char *name, uint32_t value)
{
	sketch_add(profile, &(struct sketch){ value, 'I', "a.lua:f:1", .pid = PID, .tid = tid });
	profile_name_thread(profile, PID, tid, name);
}

static struct profile *game(void)
{
	struct profile *profile = sketch_profile(&(struct sketch){});

	profile_set_process(profile, &(struct profile_process){ PID, "game", "luajit", "", "" });
	add_thread(profile, PID, "", 1);
	add_thread(profile, 11, "game", 2);
	add_thread(profile, 11, "render", 4);
	add_thread(profile, 12, "\033[2Jjob\xff", 3);
	return profile;
}

static struct table *threads_of(const struct profile *profile)
{
	g_autoptr(selection_t) all = selection_new(profile, &(struct filter){});

	return threads_table(all);
}

START_TEST(a_thread_goes_by_its_last_name_made_safe)
{
	g_autoptr(profile_t) profile = game();

	assert_rows(threads_of(profile), "tid samples", "11 6|12 3|10 1");
	ck_assert_str_eq(profile_thread_name(profile, PID, PID), "game");
	ck_assert_str_eq(profile_thread_name(profile, PID, 11), "render");
	ck_assert_ptr_null(strchr(profile_thread_name(profile, PID, 12), '\033'));
	ck_assert(g_utf8_validate(profile_thread_name(profile, PID, 12), -1, NULL));
}

START_TEST(a_recording_keeps_the_names_that_its_writer_has_dropped)
{
	g_autoptr(profile_t) first = game();
	g_autoptr(profile_t) second = profile_successor(first);
	g_autoptr(profile_t) read = NULL;
	g_autofree char *bytes = NULL;
	size_t size;
	FILE *out = open_memstream(&bytes, &size);
	g_autoptr(recording_t) recording = recording_new(out);

	ck_assert_ptr_null(profile_fact(second, THREADS_TOPIC, PID));
	add_thread(second, 13, "loader", 1);
	ck_assert(recording_append(recording, first, RECORDING_RESTARTS, NULL));
	ck_assert(recording_append(recording, second, RECORDING_ENDS, NULL));
	fclose(out);
	read = profile_from_bytes(bytes, size, NULL);
	ck_assert_str_eq(profile_thread_name(read, PID, 11), "render");
	ck_assert_str_eq(profile_thread_name(read, PID, 13), "loader");
}

START_TEST(compacting_bounds_the_names_of_endless_threads)
{
	const uint32_t threads = 50000;
	g_autoptr(profile_t) profile = game();
	g_autoptr(profile_t) compact = NULL;
	size_t names;

	for (uint32_t tid = 100; tid < 100 + threads; tid++) {
		struct labels labels = { .pid = PID, .tid = tid };

		profile_count(profile, profile_bucket(profile, &labels), 1, 0);
		profile_name_thread(profile, PID, tid, "job");
	}
	compact = profile_compact(profile, profile->duration_ms);
	names = json_object_size(profile_fact(compact, THREADS_TOPIC, PID));
	ck_assert_uint_le(names, compact->buckets->len);
	ck_assert_uint_lt(names, threads);
	ck_assert_str_eq(profile_thread_name(compact, PID, 11), "render");
}

START_TEST(some_threads_do_not_get_their_process_s_cpu_time)
{
	g_autoptr(profile_t) profile = game();
	g_autoptr(selection_t) render = NULL;
	g_autoptr(profile_t) copy = NULL;
	uint64_t used_ms;

	g_array_append_vals(profile->gauges, &(struct gauge){ 0, PID, GAUGE_CPU_MS, 10 }, 1);
	profile_set_process(profile, &(struct profile_process){ 20, "other", "luajit", "", "" });
	render = selection_new(profile, &(struct filter){ .tid = 11 });
	copy = selection_extract(render);
	ck_assert(!selection_sum_gauge(render, GAUGE_CPU_MS, &used_ms));
	ck_assert_uint_eq(copy->gauges->len, 0);
	assert_rows(processes_table(render), "pid samples", "10 6");
	assert_rows(threads_of(copy), "tid name samples", "11 render 6");
}

UNIT_TESTS(a_thread_goes_by_its_last_name_made_safe,
	   a_recording_keeps_the_names_that_its_writer_has_dropped,
	   compacting_bounds_the_names_of_endless_threads,
	   some_threads_do_not_get_their_process_s_cpu_time)
