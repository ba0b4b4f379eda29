// SPDX-License-Identifier: GPL-2.0-only
#include "profile/compact.h"
#include "profile/filter.h"
#include "random_profile.h"
#include "unit.h"

#include <string.h>

static struct profile *some_seconds(guint32 seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct profile *profile = random_profile_new(random);

	for (int second = 0; second < 4; second++)
		random_profile_grow(profile, g_rand_int(random), 50);
	return profile;
}

START_TEST(a_copy_has_everything_under_the_same_ids)
{
	g_autoptr(profile_t) profile = some_seconds(1);
	g_autoptr(profile_t) copy = profile_copy(profile);
	g_autofree char *want = profile_description(profile), *got = profile_description(copy);

	ck_assert(!strcmp(got, want));
	for (guint id = 0; id < profile->buckets->len; id++)
		ck_assert_mem_eq(profile_bucket_at(copy, id), profile_bucket_at(profile, id),
				 sizeof(struct labels));
}
END_TEST

static struct tally total_of(const struct profile *profile, const struct filter *filter)
{
	g_autoptr(selection_t) selection = selection_new(profile, filter);

	return selection->total;
}

static uint64_t gauge_sum(const struct profile *profile, enum gauge_kind kind)
{
	uint64_t sum = 0;

	for_each_item(const struct gauge, gauge, profile->gauges)
		if (gauge->kind == kind)
			sum += gauge->value;
	return sum;
}

START_TEST(compacting_keeps_totals_and_recent_samples)
{
	const struct filter filters[] = { {}, { .zone = "a" }, { .pid = 2 }, { .from_ms = 2000 } };

	for (guint32 seed = 0; seed < 8; seed++) {
		g_autoptr(profile_t) profile = some_seconds(seed);
		g_autoptr(profile_t) compact = NULL;

		profile_set_process(profile, &(struct profile_process){ 2 });
		compact = profile_compact(profile, 2000);
		for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
			struct tally want = total_of(profile, &filters[i]);
			struct tally got = total_of(compact, &filters[i]);

			ck_assert_uint_gt(want.value, 0);
			ck_assert_mem_eq(&got, &want, sizeof(want));
		}
		ck_assert_uint_eq(total_of(compact, &(struct filter){ .to_ms = 2000 }).value, 0);
		ck_assert_uint_eq(gauge_sum(compact, GAUGE_CPU_MS),
				  gauge_sum(profile, GAUGE_CPU_MS));
		ck_assert_uint_eq(gauge_sum(compact, GAUGE_FREED_BYTES),
				  gauge_sum(profile, GAUGE_FREED_BYTES));
		ck_assert_uint_lt(gauge_sum(compact, GAUGE_TRACES),
				  gauge_sum(profile, GAUGE_TRACES));
	}
}
END_TEST

static void add_call(struct profile *profile, const char *name, uint32_t pid, uint32_t value)
{
	struct function generated = { name, "template", 1, .fingerprint = g_str_hash(name) };
	struct frame frame = { profile_function(profile, &generated) };
	struct labels labels = { profile_stack(profile, 0, profile_frame(profile, &frame)),
				 profile_zone(profile, 0, name), .pid = pid, .state = VMTOP_GC,
				 .flags = LABELS_UNCERTAIN };

	profile_tick(profile, &(struct tick){ profile->duration_ms,
					      profile_bucket(profile, &labels), value });
}

START_TEST(memory_is_flat_while_code_and_processes_come_and_go)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(GRegex) busiest = g_regex_new("^busiest$", 0, 0, NULL);
	g_autoptr(GRegex) marker = g_regex_new("^\\[older stacks]$", 0, 0, NULL);
	const uint32_t calls = 100000;

	add_call(profile, "busiest", 1, 5);
	for (uint32_t i = 0; i < calls; i++, profile->duration_ms++) {
		g_autofree char *name = g_strdup_printf("f%u", i);
		uint32_t pid = 2 + i / 100, since_ms = i - MIN(i, 1000);

		add_call(profile, name, pid, 1);
		if (i % 100 == 0)
			profile_set_process(profile,
					    &(struct profile_process){ pid, .ended = true });
		if (profile_wants_compacting(profile, since_ms)) {
			g_autoptr(profile_t) old = profile;

			profile = profile_compact(old, since_ms);
			ck_assert(!profile_wants_compacting(profile, since_ms));
			ck_assert_uint_le(profile->functions->len, 22000);
			ck_assert_uint_le(profile->zones->len, 2100);
			ck_assert_uint_le(profile->processes->len, 100);
		}
	}
	ck_assert_uint_le(profile->functions->len, 33000);
	ck_assert_uint_eq(total_of(profile, &(struct filter){}).states[VMTOP_GC], calls + 5);
	ck_assert_uint_eq(total_of(profile, &(struct filter){ .focus = busiest }).value, 5);
	ck_assert_uint_gt(total_of(profile, &(struct filter){ .focus = marker }).value, calls / 2);
	for (guint id = 0; id < profile->buckets->len; id++)
		ck_assert_uint_eq(profile_bucket_at(profile, id)->labels.flags, LABELS_UNCERTAIN);
}
END_TEST

UNIT_TESTS(a_copy_has_everything_under_the_same_ids, compacting_keeps_totals_and_recent_samples,
	   memory_is_flat_while_code_and_processes_come_and_go)
