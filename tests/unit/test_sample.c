// SPDX-License-Identifier: GPL-2.0-only
#include "profile/sample.h"
#include "unit.h"

static const struct sample pathfinding = {
	.labels = { .pid = 42, .tid = 43, .state = VMTOP_COMPILED },
	.value = 1,
	.route = "/move",
	.zone_count = 2,
	.zones = { "ai", "pathfinding" },
	.frame_count = 2,
	.frames = { { { "search", "ai.lua", 10 }, 12, true }, { { "think", "ai.lua", 30 }, 33 } },
};

START_TEST(frames_and_zones_keep_their_order)
{
	g_autoptr(profile_t) profile = profile_new();
	uint32_t bucket = profile_sample_bucket(profile, &pathfinding);
	const struct labels *labels = &profile_bucket_at(profile, bucket)->labels;
	const struct stack *leaf = profile_stack_at(profile, labels->stack);
	const struct stack *root = profile_stack_at(profile, leaf->parent);
	const struct frame *frame = profile_frame_at(profile, leaf->frame);
	const struct zone *zone = profile_zone_at(profile, labels->zone);

	ck_assert_str_eq(profile_function_at(profile, frame->function)->name, "search");
	ck_assert_uint_eq(frame->line, 12);
	ck_assert(frame->inlined);
	ck_assert_uint_eq(profile_frame_at(profile, root->frame)->line, 33);
	ck_assert_uint_eq(root->parent, 0);
	ck_assert_str_eq(zone->name, "pathfinding");
	ck_assert_str_eq(profile_zone_at(profile, zone->parent)->name, "ai");
	ck_assert_str_eq(profile_route_at(profile, labels->route), "/move");
	ck_assert_uint_eq(profile_bucket_at(profile, bucket)->value, 0);
}
END_TEST

START_TEST(equal_samples_share_a_bucket_and_keep_their_times)
{
	g_autoptr(profile_t) profile = profile_new();

	profile_add_sample(profile, &pathfinding, 5000);
	profile_add_sample(profile, &pathfinding, 10250);
	ck_assert_uint_eq(profile->buckets->len, 1);
	ck_assert_uint_eq(profile_bucket_at(profile, 0)->value, 2);
	ck_assert_uint_eq(g_array_index(profile->ticks, struct tick, 0).ms, 5);
	ck_assert_uint_eq(g_array_index(profile->ticks, struct tick, 1).ms, 10);
	ck_assert_uint_eq(g_array_index(profile->ticks, struct tick, 1).us, 250);
}
END_TEST

START_TEST(any_difference_makes_a_new_bucket)
{
	g_autoptr(profile_t) profile = profile_new();
	struct sample samples[9];

	for (size_t i = 0; i < G_N_ELEMENTS(samples); i++)
		samples[i] = pathfinding;
	samples[1].labels.tid++;
	samples[2].labels.state = VMTOP_GC;
	samples[3].labels.flags = LABEL_KERNEL;
	samples[4].frames[1].line++;
	samples[5].frames[0].inlined = false;
	samples[6].zones[0] = "physics";
	samples[7].route = NULL;
	samples[8].frame_count = 0;
	for (size_t i = 0; i < G_N_ELEMENTS(samples); i++)
		ck_assert_uint_eq(profile_sample_bucket(profile, &samples[i]), i);
	ck_assert_uint_eq(profile->functions->len, 2);
}
END_TEST

UNIT_TESTS(frames_and_zones_keep_their_order, equal_samples_share_a_bucket_and_keep_their_times,
	   any_difference_makes_a_new_bucket)
