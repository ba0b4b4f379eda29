// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies of a profile. Nothing can be removed from a profile, as its ids are indexes, so a long run
 * stays small by copying what it still needs and freeing the original. profile_compact() copies the
 * recent ticks with all that they refer to. It then adds the older buckets, busiest first; once its
 * allowance is spent, their counts go under marker names, so that the totals stay exact.
 * selection_extract() copies in the same way whatever a selection refers to.
 */
#include "profile/compact.h"
#include "profile/copier.h"
#include "profile/filter.h"
#include "profile/jit_facts.h"
#include "profile/lost.h"
#include "profile/route/unread.h"
#include "profile/threads/names.h"

#include <math.h>
#include <stdlib.h>

/* The allowance for samples with no tick left: stacks and buckets together, zones, processes. */
#define OLD_ITEMS 40000
#define OLD_ZONES 1000
#define ENDED_PROCESSES 64

/* The fact in which a compacted profile remembers its size. */
#define SIZE_TOPIC "compacted"

/* Leaves out the facts of processes and threads that the copy has forgotten. */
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
	profile_prune_thread_names(to);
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

static uint32_t marker_stack(struct profile *profile)
{
	struct function marker = { .name = FOLDED_STACKS_NAME, .kind = FUNCTION_MARKER };
	struct frame frame = { profile_function(profile, &marker) };

	return profile_stack(profile, 0, profile_frame(profile, &frame));
}

struct profile *profile_copy(const struct profile *profile)
{
	struct copier copier = copier_new(profile_new_like(profile), profile, profile->zones, NULL);
	struct profile *to = copier.to;

	/* Interning distinct things in order gives them the ids that they had. */
	for_each_item(const struct function, function, profile->functions)
		profile_function(to, function);
	for (guint id = 0; id < profile->frames->len; id++)
		copy_frame(&copier, id);
	for (guint id = 1; id < profile->stacks->len; id++)
		copy_stack(&copier, id);
	for (guint id = 1; id < profile->zones->len; id++)
		copy_zone(&copier, id);
	for (guint id = 1; id < profile->routes->len; id++)
		profile_route(to, profile_route_at(profile, id));
	for (guint id = 1; id < profile->fibers->len; id++)
		profile_fiber(to, profile_fiber_at(profile, id));
	for_each_item(const struct bucket, bucket, profile->buckets)
		copy_bucket(&copier, bucket);
	g_array_append_vals(to->ticks, profile->ticks->data, profile->ticks->len);
	g_array_append_vals(to->gauges, profile->gauges->data, profile->gauges->len);
	for_each_process(process, profile)
		profile_set_process(to, process);
	copy_facts(to, profile);
	return copier_finish(&copier);
}

static void copy_recent(struct copier *copier, uint32_t since_ms)
{
	const struct profile *from = copier->from;

	for_each_item(const struct tick, original, from->ticks) {
		struct tick tick = *original;

		if (tick.ms < since_ms)
			continue;
		if (copier->buckets[tick.bucket] == NOT_COPIED)
			copier->buckets[tick.bucket] =
				copy_bucket(copier, profile_bucket_at(from, tick.bucket));
		tick.bucket = copier->buckets[tick.bucket];
		g_array_append_val(copier->to->ticks, tick);
	}
	for_each_item(const struct gauge, gauge, from->gauges)
		if (gauge->ms >= since_ms)
			g_array_append_vals(copier->to->gauges, gauge, 1);
}

/*
 * Keeps the totals of a gauge that counts from its previous reading. Each process's readings from
 * before @since_ms become one, at @last_ms, and those of forgotten processes go under pid 0.
 */
static void sum_old_gauges(struct copier *copier, enum gauge_kind kind, uint32_t since_ms,
			   uint32_t last_ms)
{
	g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	GHashTableIter iter;
	struct gauge *sum;

	for_each_item(const struct gauge, gauge, copier->from->gauges) {
		uint32_t pid;

		if (gauge->kind != kind || gauge->ms >= since_ms)
			continue;
		pid = profile_find_process(copier->to, gauge->pid) ? gauge->pid : 0;
		sum = g_hash_table_lookup(sums, GUINT_TO_POINTER(pid));
		if (!sum) {
			sum = g_memdup2(&(struct gauge){ last_ms, pid, kind }, sizeof(*sum));
			g_hash_table_insert(sums, GUINT_TO_POINTER(pid), sum);
		}
		sum->value += gauge->value;
	}
	g_hash_table_iter_init(&iter, sums);
	while (g_hash_table_iter_next(&iter, NULL, (void **)&sum))
		g_array_prepend_vals(copier->to->gauges, sum, 1);
}

static void copy_old_gauges(struct copier *copier, uint32_t since_ms)
{
	uint32_t last_ms = 0;

	for_each_item(const struct gauge, gauge, copier->from->gauges)
		if (gauge->ms < since_ms)
			last_ms = MAX(last_ms, gauge->ms);
	sum_old_gauges(copier, GAUGE_CPU_MS, since_ms, last_ms);
	sum_old_gauges(copier, GAUGE_FREED_BYTES, since_ms, last_ms);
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
	guint max_fibers = to->fibers->len + OLD_ZONES;

	for (uint32_t id = 0; id < from->buckets->len; id++)
		if (copier->buckets[id] == NOT_COPIED)
			g_array_append_val(old, id);
	g_array_sort_with_data(old, busiest_first, (void *)from);
	for (guint i = 0; i < old->len; i++) {
		const struct bucket *bucket =
			profile_bucket_at(from, g_array_index(old, uint32_t, i));
		struct labels labels = bucket->labels;
		bool known_zone = copier->zones[labels.zone] != NOT_COPIED;
		bool room_for_route = !labels.route || route_is_unread(from, labels.route) ||
				      to->routes->len < max_routes;
		bool room_for_fiber = !labels.fiber || to->fibers->len < max_fibers;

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
		labels.fiber =
			profile_fiber(to, room_for_fiber ? profile_fiber_at(from, labels.fiber) :
							   OTHER_ZONE_NAME);
		profile_count(to, profile_bucket(to, &labels), bucket->value, bucket->objects);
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
	struct copier copier = copier_new(profile_new_like(profile), profile, profile->zones, NULL);

	copy_recent(&copier, since_ms);
	copy_processes(&copier);
	copy_old(&copier);
	copy_old_gauges(&copier, since_ms);
	copy_facts(copier.to, profile);
	profile_set_fact(copier.to, SIZE_TOPIC, 0, json_integer(profile_weight(copier.to)));
	return copier_finish(&copier);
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

/* JIT facts name functions by their paths, which must stay those of the copy's functions. */
static void map_fact_path(struct function_labels *labels, json_t *place)
{
	const char *file = json_string_value(json_object_get(place, "file"));

	if (file)
		json_object_set_new(place, "file",
				    json_string(function_labels_map_path(labels, file)));
}

static void map_fact_paths(struct function_labels *labels, const json_t *entries)
{
	json_t *entry;
	size_t i;

	json_array_foreach(entries, i, entry) {
		map_fact_path(labels, entry);
		map_fact_path(labels, json_object_get(entry, "start"));
	}
}

static void extract_facts(const struct selection *selection, struct profile *copy)
{
	json_t *document;
	const char *pid;

	json_decref(copy->facts);
	copy->facts = json_deep_copy(selection->profile->facts);
	/* This fact describes the whole run, and would be wrong for a part of it. */
	if (copy->duration_ms < selection->profile->duration_ms)
		json_object_del(copy->facts, "run");
	/* These facts describe a whole call trace, and would be wrong for a part of it. */
	if (!selection_is_whole(selection)) {
		json_object_del(copy->facts, "flow");
		json_object_del(copy->facts, "call_times");
	}
	json_object_foreach(json_object_get(copy->facts, JIT_TOPIC), pid, document) {
		map_fact_paths(selection->labels, json_object_get(document, "functions"));
		map_fact_paths(selection->labels, json_object_get(document, "traces"));
	}
	json_object_foreach(json_object_get(copy->facts, ABORTS_TOPIC), pid, document)
		map_fact_paths(selection->labels, json_object_get(document, "aborts"));
}

static void extract_samples(const struct selection *selection, struct copier *copier)
{
	const struct profile *profile = selection->profile;
	const struct bucket *first = (void *)selection->buckets->data;
	g_autofree uint32_t *selected = selection_mark_stacks(selection);

	/* Stacks keep their order. Zones without samples stay too, for --fail-if to know them. */
	for (uint32_t id = 1; id < profile->stacks->len; id++)
		if (selected[id])
			copy_stack(copier, id);
	for (uint32_t id = 1; id < selection->zones->len; id++)
		copy_zone(copier, id);
	/* Here the map of buckets is indexed by their places in the selection. */
	for_each_bucket(bucket, selection)
		copier->buckets[bucket - first] = copy_bucket(copier, bucket);
	for (guint i = selection->first_tick; i < profile->ticks->len; i++) {
		struct tick tick = g_array_index(profile->ticks, struct tick, i);
		const struct bucket *bucket = selection_tick_bucket(selection, &tick);

		if (!bucket)
			continue;
		tick.bucket = copier->buckets[bucket - first];
		tick.ms -= selection->from_ms;
		g_array_append_val(copier->to->ticks, tick);
	}
}

/* Lost samples have no labels, so a part of a profile gets its share of them, and not them all. */
static uint64_t lost_from(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	uint64_t total = profile_total(profile);

	if (unit_is_probed(profile->unit) || selection->total.value == total)
		return profile->lost;
	return (uint64_t)ceil((double)profile->lost * (double)selection->total.value /
			      (double)total);
}

/* The copy's time starts with the selection's. */
struct profile *selection_extract(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct copier copier =
		copier_new(profile_new_like(profile), profile, selection->zones, selection->labels);
	struct profile *copy = copier.to;

	if (profile->start_ns)
		copy->start_ns = profile->start_ns + selection->from_ms * INT64_C(1000000);
	copy->duration_ms = selection->to_ms - selection->from_ms;
	copy->lost = lost_from(selection);
	extract_facts(selection, copy);
	extract_samples(selection, &copier);
	profile_prune_thread_names(copy);
	for_each_process(process, profile)
		if (selection_has_pid(selection, process->pid))
			profile_set_process(copy, process);
	for_each_item(const struct gauge, gauge, profile->gauges) {
		struct gauge moved = *gauge;

		moved.ms -= selection->from_ms;
		if (selection_has_gauge(selection, gauge))
			g_array_append_val(copy->gauges, moved);
	}
	return copier_finish(&copier);
}
