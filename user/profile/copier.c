// SPDX-License-Identifier: GPL-2.0-only
/* Copies frames, stacks, zones and buckets from one profile into another, each only once. */
#include "profile/copier.h"

#include <string.h>

static uint32_t *id_map_new(const GArray *items)
{
	uint32_t *ids = g_new(uint32_t, items->len + 1);

	memset(ids, 0xff, (items->len + 1) * sizeof(*ids));
	return ids;
}

struct copier copier_new(struct profile *to, const struct profile *from, const GArray *zones,
			 struct function_labels *labels)
{
	struct copier copier = { from,
				 to,
				 zones,
				 labels,
				 id_map_new(from->frames),
				 id_map_new(from->stacks),
				 id_map_new(zones),
				 id_map_new(from->buckets) };

	copier.stacks[0] = copier.zones[0] = 0;
	return copier;
}

struct profile *copier_finish(struct copier *copier)
{
	g_free(copier->frames);
	g_free(copier->stacks);
	g_free(copier->zones);
	g_free(copier->buckets);
	return copier->to;
}

uint32_t copy_frame(struct copier *copier, uint32_t id)
{
	if (copier->frames[id] == NOT_COPIED) {
		struct frame frame = *profile_frame_at(copier->from, id);
		struct function function = *profile_function_at(copier->from, frame.function);

		if (copier->labels)
			function.file = function_mapped_file(copier->labels, frame.function);
		frame.function = profile_function(copier->to, &function);
		copier->frames[id] = profile_frame(copier->to, &frame);
	}
	return copier->frames[id];
}

uint32_t copy_stack(struct copier *copier, uint32_t id) /* NOLINT(misc-no-recursion) */
{
	if (copier->stacks[id] == NOT_COPIED) {
		const struct stack *stack = profile_stack_at(copier->from, id);
		uint32_t parent = copy_stack(copier, stack->parent);

		copier->stacks[id] =
			profile_stack(copier->to, parent, copy_frame(copier, stack->frame));
	}
	return copier->stacks[id];
}

uint32_t copy_zone(struct copier *copier, uint32_t id) /* NOLINT(misc-no-recursion) */
{
	if (copier->zones[id] == NOT_COPIED) {
		const struct zone *zone = &g_array_index(copier->from_zones, struct zone, id);

		copier->zones[id] =
			profile_zone(copier->to, copy_zone(copier, zone->parent), zone->name);
	}
	return copier->zones[id];
}

uint32_t copy_bucket(struct copier *copier, const struct bucket *bucket)
{
	struct labels labels = bucket->labels;
	uint32_t id;

	labels.stack = copy_stack(copier, labels.stack);
	labels.zone = copy_zone(copier, labels.zone);
	labels.route = profile_route(copier->to, profile_route_at(copier->from, labels.route));
	labels.fiber = profile_fiber(copier->to, profile_fiber_at(copier->from, labels.fiber));
	id = profile_bucket(copier->to, &labels);
	profile_count(copier->to, id, bucket->value, bucket->objects);
	return id;
}
