// SPDX-License-Identifier: GPL-2.0-only
#include "profile/sample.h"

uint32_t profile_sample_bucket(struct profile *profile, const struct sample *sample)
{
	struct labels labels = sample->labels;

	for (unsigned int i = sample->frame_count; i--;) {
		const struct sample_frame *named = &sample->frames[i];
		struct frame frame = { profile_function(profile, &named->function), named->line,
				       named->inlined };

		labels.stack = profile_stack(profile, labels.stack, profile_frame(profile, &frame));
	}
	for (unsigned int i = 0; i < sample->zone_count; i++)
		labels.zone = profile_zone(profile, labels.zone, sample->zones[i]);
	if (sample->route)
		labels.route = profile_route(profile, sample->route);
	return profile_bucket(profile, &labels);
}

void profile_add_sample(struct profile *profile, const struct sample *sample, uint32_t ms)
{
	struct tick tick = { ms, profile_sample_bucket(profile, sample), sample->value,
			     sample->objects };

	profile_tick(profile, &tick);
}
