// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies of a profile. Nothing can be removed from a profile, as its ids are indexes, so a long run
 * stays small by copying what it still needs and freeing the original. profile_compact() copies the
 * recent ticks with all that they refer to. It then adds the older buckets, busiest first; once its
 * allowance is spent, their counts go under marker names, so that the totals stay exact.
 */
#include "profile/compact.h"

#include <stdlib.h>
#include <string.h>

/* The allowance for samples with no tick left: stacks and buckets together, zones, processes. */
#define OLD_ITEMS 40000
#define OLD_ZONES 1000
#define ENDED_PROCESSES 64

/* The fact in which a compacted profile remembers its size. */
#define SIZE_TOPIC "compacted"

#define NOT_COPIED UINT32_MAX

struct copier {
	const struct profile *from;
	struct profile *to;
	uint32_t *frames, *stacks, *zones, *buckets; /* the copy's ids, or NOT_COPIED */
};

static uint32_t *id_map_new(const GArray *items)
{
	uint32_t *ids = g_new(uint32_t, items->len + 1);

	memset(ids, 0xff, (items->len + 1) * sizeof(*ids));
	return ids;
}

/* Leaves out the facts of processes that the copy has forgotten. */
static void copy_facts(struct profile *to, const struct profile *from)
{
	json_t *documents, *document;
	const char *topic, *key;

	json_object_foreach(from->facts, topic, documents) {
		json_object_foreach(documents, key, document) {
			uint32_t pid = strtoul(key, NULL, 10);

			if (profile_find_process(to, pid) || !profile_find_process(from, pid))
				profile_set_fact(to, topic, pid, json_deep_copy(document));
		}
	}
}

struct profile *profile_successor(const struct profile *profile)
{
	struct profile *to = profile_new_like(profile);

	for_each_process(process, profile)
		if (!process->ended)
			profile_set_process(to, process);
	copy_facts(to, profile);
	return to;
}

struct profile *profile_copy(const struct profile *profile)
{
	struct profile *to = profile_new_like(profile);

	/* Interning distinct things in order gives them the ids that they had. */
	for_each_item(const struct function, function, profile->functions)
		profile_function(to, function);
	for_each_item(const struct frame, frame, profile->frames)
		profile_frame(to, frame);
	for (guint id = 1; id < profile->stacks->len; id++)
		profile_stack(to, profile_stack_at(profile, id)->parent,
			      profile_stack_at(profile, id)->frame);
	for (guint id = 1; id < profile->zones->len; id++)
		profile_zone(to, profile_zone_at(profile, id)->parent,
			     profile_zone_at(profile, id)->name);
	for (guint id = 1; id < profile->routes->len; id++)
		profile_route(to, profile_route_at(profile, id));
	for_each_item(const struct bucket, bucket, profile->buckets)
		profile_count(to, profile_bucket(to, &bucket->labels), bucket->value,
			      bucket->objects);
	g_array_append_vals(to->ticks, profile->ticks->data, profile->ticks->len);
	g_array_append_vals(to->gauges, profile->gauges->data, profile->gauges->len);
	for_each_process(process, profile)
		profile_set_process(to, process);
	copy_facts(to, profile);
	return to;
}

static uint32_t copy_frame(struct copier *copier, uint32_t id)
{
	if (copier->frames[id] == NOT_COPIED) {
		struct frame frame = *profile_frame_at(copier->from, id);

		frame.function = profile_function(
			copier->to, profile_function_at(copier->from, frame.function));
		copier->frames[id] = profile_frame(copier->to, &frame);
	}
	return copier->frames[id];
}

static uint32_t copy_stack(struct copier *copier, uint32_t id) /* NOLINT(misc-no-recursion) */
{
	if (copier->stacks[id] == NOT_COPIED) {
		const struct stack *stack = profile_stack_at(copier->from, id);
		uint32_t parent = copy_stack(copier, stack->parent);

		copier->stacks[id] =
			profile_stack(copier->to, parent, copy_frame(copier, stack->frame));
	}
	return copier->stacks[id];
}

static uint32_t copy_zone(struct copier *copier, uint32_t id) /* NOLINT(misc-no-recursion) */
{
	if (copier->zones[id] == NOT_COPIED) {
		const struct zone *zone = profile_zone_at(copier->from, id);

		copier->zones[id] =
			profile_zone(copier->to, copy_zone(copier, zone->parent), zone->name);
	}
	return copier->zones[id];
}

static uint32_t marker_stack(struct profile *profile)
{
	struct function marker = { .name = FOLDED_STACKS_NAME, .kind = FUNCTION_MARKER };
	struct frame frame = { profile_function(profile, &marker) };

	return profile_stack(profile, 0, profile_frame(profile, &frame));
}

static void add_bucket(struct copier *copier, uint32_t id, const struct labels *labels)
{
	const struct bucket *bucket = profile_bucket_at(copier->from, id);

	copier->buckets[id] = profile_bucket(copier->to, labels);
	profile_count(copier->to, copier->buckets[id], bucket->value, bucket->objects);
}

static void copy_recent(struct copier *copier, uint32_t since_ms)
{
	const struct profile *from = copier->from;

	for_each_item(const struct tick, original, from->ticks) {
		struct tick tick = *original;

		if (tick.ms < since_ms)
			continue;
		if (copier->buckets[tick.bucket] == NOT_COPIED) {
			struct labels labels = profile_bucket_at(from, tick.bucket)->labels;

			labels.stack = copy_stack(copier, labels.stack);
			labels.zone = copy_zone(copier, labels.zone);
			labels.route =
				profile_route(copier->to, profile_route_at(from, labels.route));
			add_bucket(copier, tick.bucket, &labels);
		}
		tick.bucket = copier->buckets[tick.bucket];
		g_array_append_val(copier->to->ticks, tick);
	}
	for_each_item(const struct gauge, gauge, from->gauges)
		if (gauge->ms >= since_ms)
			g_array_append_vals(copier->to->gauges, gauge, 1);
}

/* Keeps the processes that are alive, have recent ticks or gauges, or are among the newest. */
static void copy_processes(struct copier *copier)
{
	g_autoptr(GHashTable) recent = g_hash_table_new(NULL, NULL);
	struct profile *to = copier->to;
	guint later = copier->from->processes->len;

	for_each_item(const struct bucket, bucket, to->buckets)
		g_hash_table_add(recent, GUINT_TO_POINTER(bucket->labels.pid));
	for_each_item(const struct gauge, gauge, to->gauges)
		g_hash_table_add(recent, GUINT_TO_POINTER(gauge->pid));
	for_each_process(process, copier->from)
		if (--later < ENDED_PROCESSES || !process->ended ||
		    g_hash_table_contains(recent, GUINT_TO_POINTER(process->pid)))
			profile_set_process(to, process);
}

static int busiest_first(const void *a, const void *b, void *data)
{
	const struct profile *profile = data;

	return COMPARE(profile_bucket_at(profile, *(uint32_t *)b)->value,
		       profile_bucket_at(profile, *(uint32_t *)a)->value);
}

static guint item_count(const struct profile *profile)
{
	return profile->stacks->len + profile->buckets->len;
}

static void copy_old(struct copier *copier)
{
	g_autoptr(GArray) old = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	const struct profile *from = copier->from;
	struct profile *to = copier->to;
	guint max_items = item_count(to) + OLD_ITEMS;
	guint max_zones = to->zones->len + OLD_ZONES, max_routes = to->routes->len + OLD_ZONES;

	for (uint32_t id = 0; id < from->buckets->len; id++)
		if (copier->buckets[id] == NOT_COPIED)
			g_array_append_val(old, id);
	g_array_sort_with_data(old, busiest_first, (void *)from);
	for (guint i = 0; i < old->len; i++) {
		uint32_t id = g_array_index(old, uint32_t, i);
		struct labels labels = profile_bucket_at(from, id)->labels;
		bool known_zone = copier->zones[labels.zone] != NOT_COPIED;
		bool room_for_route = !labels.route || to->routes->len < max_routes;

		if (item_count(to) < max_items) {
			labels.stack = copy_stack(copier, labels.stack);
		} else {
			labels.stack = marker_stack(to);
			labels.tid = labels.trace = 0;
		}
		if (!profile_find_process(to, labels.pid))
			labels.pid = labels.tid = labels.trace = 0;
		labels.zone = known_zone || to->zones->len < max_zones ?
				      copy_zone(copier, labels.zone) :
				      profile_zone(to, 0, OTHER_ZONE_NAME);
		labels.route =
			profile_route(to, room_for_route ? profile_route_at(from, labels.route) :
							   OTHER_ZONE_NAME);
		add_bucket(copier, id, &labels);
	}
}

/* A function weighs more for its name and path, and a process for its facts. */
int64_t profile_weight(const struct profile *profile)
{
	return item_count(profile) + profile->frames->len + 4LL * profile->functions->len +
	       100LL * profile->processes->len;
}

struct profile *profile_compact(const struct profile *profile, uint32_t since_ms)
{
	g_autofree uint32_t *frames = id_map_new(profile->frames);
	g_autofree uint32_t *stacks = id_map_new(profile->stacks);
	g_autofree uint32_t *zones = id_map_new(profile->zones);
	g_autofree uint32_t *buckets = id_map_new(profile->buckets);
	struct copier copier = {
		profile, profile_new_like(profile), frames, stacks, zones, buckets
	};

	stacks[0] = zones[0] = 0;
	copy_recent(&copier, since_ms);
	copy_processes(&copier);
	copy_old(&copier);
	copy_facts(copier.to, profile);
	profile_set_fact(copier.to, SIZE_TOPIC, 0, json_integer(profile_weight(copier.to)));
	return copier.to;
}

bool profile_wants_compacting(const struct profile *profile, uint32_t since_ms)
{
	const struct tick *ticks = (void *)profile->ticks->data;
	const struct gauge *gauges = (void *)profile->gauges->data;
	json_int_t compacted = json_integer_value(profile_fact(profile, SIZE_TOPIC, 0));
	guint tick_count = profile->ticks->len, gauge_count = profile->gauges->len;

	/* Wait until a third or more can go, so that copying costs little for each sample. */
	if (profile_weight(profile) > MAX(compacted, OLD_ITEMS) * 3 / 2)
		return true;
	if (tick_count > OLD_ITEMS && ticks[tick_count / 3].ms < since_ms)
		return true;
	return gauge_count > OLD_ITEMS && gauges[gauge_count / 3].ms < since_ms;
}
