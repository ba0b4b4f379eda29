// SPDX-License-Identifier: GPL-2.0-only
/* Copies a selection into a profile of its own, whose time starts with the selection's. */
#include "profile/filter.h"
#include "profile/jit_facts.h"

struct extraction {
	const struct selection *selection;
	struct profile *copy;
	uint32_t *stacks; /* the copy's id for each of the profile's, or 0 */
	uint32_t *zones;
};

static uint32_t copy_frame(struct extraction *work, struct frame frame)
{
	struct function function = function_mapped(work->selection->labels, frame.function);

	frame.function = profile_function(work->copy, &function);
	return profile_frame(work->copy, &frame);
}

/* Copies the marked stacks in order of id, which puts callers first. */
static void copy_stacks(struct extraction *work)
{
	const struct profile *profile = work->selection->profile;
	g_autofree uint32_t *frames = g_new0(uint32_t, profile->frames->len + 1);

	for (uint32_t id = 1; id < profile->stacks->len; id++) {
		const struct stack *stack = profile_stack_at(profile, id);

		if (!work->stacks[id])
			continue;
		if (!frames[stack->frame])
			frames[stack->frame] = 1 + copy_frame(work, *stack_frame(profile, id));
		work->stacks[id] = profile_stack(work->copy, work->stacks[stack->parent],
						 frames[stack->frame] - 1);
	}
}

/* JIT facts name functions by their paths, which must stay those of the copy's functions. */
static void map_fact_paths(struct function_labels *labels, const json_t *entries)
{
	json_t *entry;
	size_t i;

	json_array_foreach(entries, i, entry) {
		const char *file = json_string_value(json_object_get(entry, "file"));

		if (file)
			json_object_set_new(entry, "file",
					    json_string(function_labels_map_path(labels, file)));
	}
}

static void map_jit_facts(struct extraction *work)
{
	json_t *document;
	const char *pid;

	json_object_foreach(json_object_get(work->copy->facts, JIT_TOPIC), pid, document) {
		map_fact_paths(work->selection->labels, json_object_get(document, "functions"));
		map_fact_paths(work->selection->labels, json_object_get(document, "traces"));
	}
}

static void copy_zones(struct extraction *work)
{
	for (uint32_t id = 1; id < work->selection->zones->len; id++) {
		const struct zone *zone = selection_zone_at(work->selection, id);

		work->zones[id] = profile_zone(work->copy, work->zones[zone->parent], zone->name);
	}
}

static void copy_samples(struct extraction *work)
{
	const struct selection *selection = work->selection;
	const struct profile *profile = selection->profile;
	const struct bucket *first = (void *)selection->buckets->data;
	g_autofree uint32_t *ids = g_new0(uint32_t, selection->buckets->len + 1);

	for_each_bucket(bucket, selection) {
		struct labels labels = bucket->labels;

		labels.stack = work->stacks[labels.stack];
		labels.zone = work->zones[labels.zone];
		labels.route = profile_route(work->copy, profile_route_at(profile, labels.route));
		ids[bucket - first] = profile_bucket(work->copy, &labels);
		profile_count(work->copy, ids[bucket - first], bucket->value, bucket->objects);
	}
	for (guint i = selection->first_tick; i < profile->ticks->len; i++) {
		struct tick tick = g_array_index(profile->ticks, struct tick, i);
		const struct bucket *bucket = selection_tick_bucket(selection, &tick);

		if (!bucket)
			continue;
		tick.bucket = ids[bucket - first];
		tick.ms -= selection->from_ms;
		g_array_append_val(work->copy->ticks, tick);
	}
}

static void copy_processes(const struct selection *selection, struct profile *copy)
{
	const struct profile *profile = selection->profile;

	for_each_process(process, profile)
		if (selection_has_pid(selection, process->pid))
			profile_set_process(copy, process);
	for (guint i = 0; i < profile->gauges->len; i++) {
		struct gauge gauge = *profile_gauge_at(profile, i);

		if (!selection_has_gauge(selection, &gauge))
			continue;
		gauge.ms -= selection->from_ms;
		g_array_append_val(copy->gauges, gauge);
	}
}

struct profile *selection_extract(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	g_autofree uint32_t *stacks = selection_mark_stacks(selection);
	g_autofree uint32_t *zones = g_new0(uint32_t, selection->zones->len);
	struct profile *copy = profile_new_like(profile);
	struct extraction work = { selection, copy, stacks, zones };

	if (profile->start_ns)
		copy->start_ns = profile->start_ns + selection->from_ms * INT64_C(1000000);
	copy->duration_ms = selection->to_ms - selection->from_ms;
	json_decref(copy->facts);
	copy->facts = json_deep_copy(profile->facts);
	/* This fact describes the whole run, and would be wrong for a part of it. */
	if (copy->duration_ms < profile->duration_ms)
		json_object_del(copy->facts, "run");
	/* These facts describe a whole call trace, and would be wrong for a part of it. */
	if (!selection_is_whole(selection)) {
		json_object_del(copy->facts, "flow");
		json_object_del(copy->facts, "call_times");
	}

	map_jit_facts(&work);
	copy_stacks(&work);
	copy_zones(&work);
	copy_samples(&work);
	copy_processes(selection, copy);
	return copy;
}
