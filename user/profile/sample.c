// SPDX-License-Identifier: GPL-2.0-only
/*
 * Interns a sample. Consecutive samples mostly have the same outer frames, so each frame is first
 * compared with the last sample's at that depth, which saves the hash lookups.
 */
#include "profile/sample.h"

#include "profile/route/fold.h"
#include "profile/source/stamp.h"
#include "profile/threads/names.h"

#include <string.h>

/* Whether interning @named under @parent would give this stack, and change nothing. */
static bool is_stack_of(const struct profile *profile, uint32_t id, uint32_t parent,
			const struct sample_frame *named)
{
	const struct stack *stack = profile_stack_at(profile, id);
	const struct function *known, *function = &named->function;
	const struct frame *frame;

	if (!id || stack->parent != parent)
		return false;
	frame = profile_frame_at(profile, stack->frame);
	known = profile_function_at(profile, frame->function);
	return frame->line == named->line && frame->inlined == named->inlined &&
	       known->line == function->line && known->kind == function->kind &&
	       known->fingerprint == function->fingerprint && known->twin == function->twin &&
	       known->name_rank == function->name_rank &&
	       !strcmp(known->name, function->name ?: "") &&
	       !strcmp(known->file, function->file ?: "");
}

static uint32_t intern_stack(struct profile *profile, uint32_t parent,
			     const struct sample_frame *named, const struct sample *sample)
{
	guint known = profile->functions->len;
	struct frame frame = { profile_function(profile, &named->function), named->line,
			       named->inlined };

	if (frame.function >= known && sample->began_ns)
		source_stamp(profile, frame.function, &named->function, sample);
	return profile_stack(profile, parent, profile_frame(profile, &frame));
}

uint32_t profile_sample_bucket(struct profile *profile, const struct sample *sample)
{
	struct labels labels = sample->labels;

	for (unsigned int i = sample->frame_count; i--;) {
		uint32_t *last = &profile->last_stacks[sample->frame_count - 1 - i];

		if (!is_stack_of(profile, *last, labels.stack, &sample->frames[i]))
			*last = intern_stack(profile, labels.stack, &sample->frames[i], sample);
		labels.stack = *last;
	}
	for (unsigned int i = 0; i < sample->zone_count; i++)
		labels.zone = profile_zone(profile, labels.zone, sample->zones[i]);
	if (sample->route) {
		g_autofree char *route = route_of_path(sample->route);

		labels.route = profile_route(profile, route);
	}
	if (sample->fiber)
		labels.fiber = profile_fiber(profile, sample->fiber);
	profile_name_thread(profile, labels.pid, labels.tid, sample->thread_name);
	return profile_bucket(profile, &labels);
}

void profile_add_sample(struct profile *profile, const struct sample *sample, uint64_t time_us)
{
	struct tick tick = {
		.ms = time_us / 1000,
		.us = time_us % 1000,
		.bucket = profile_sample_bucket(profile, sample),
		.value = sample->value,
		.objects = sample->objects,
		.request = sample->request,
	};

	profile_tick(profile, &tick);
}
