// SPDX-License-Identifier: GPL-2.0-only
#include "profile/latency/timers.h"

bool bucket_is_timer(const struct profile *profile, const struct bucket *bucket)
{
	uint32_t root = bucket->labels.stack;

	if (!profile->latency || !root)
		return false;
	while (stack_parent(profile, root))
		root = stack_parent(profile, root);
	return g_str_equal(function_of(profile, stack_frame(profile, root)->function)->name,
			   TIMER_FRAME_NAME);
}

uint64_t selection_timers(const struct selection *selection)
{
	uint64_t value = 0;

	for_each_bucket(bucket, selection)
		if (bucket_is_timer(selection->profile, bucket))
			value += bucket->value;
	return value;
}
