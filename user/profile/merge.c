// SPDX-License-Identifier: GPL-2.0-only
/*
 * Merges profiles. They are laid end to end, in the order in which they started, so the files of
 * record --rotate become the run that they were cut from.
 *
 * A sample of the result stands for one length of time, the longest of the parts' periods. A part
 * with a shorter period is thinned to it. Multiplying the other parts instead would claim samples
 * that were never taken, and the tests for noise and for too few samples would believe that.
 */
#include "profile/merge.h"

#include "base/clock.h"
#include "base/error.h"
#include "profile/aborts/aborts.h"
#include "profile/copier.h"
#include "profile/lost.h"
#include "profile/run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Periods this close are one rate, rounded differently. Such parts keep all their samples. */
#define SAME_PERIOD 0.999
/* Added to a pid that another program had first. It is above PID_MAX_LIMIT (linux/threads.h). */
#define PID_STEP 10000000

#define for_each_merged(item, parts) for_each_item(const struct merge_part, item, parts)

/* One part on its way into the result. */
struct merger {
	struct copier copier;
	double scale;	   /* of its samples */
	uint32_t start_ms; /* in the result */
	GHashTable *pids;  /* those that have changed, to what */
};

static uint64_t period_of(const struct profile *profile)
{
	if (profile->unit != UNIT_SAMPLES)
		return 0;
	if (profile->period_ns || !profile->frequency)
		return profile->period_ns;
	return NSEC_PER_SEC / profile->frequency;
}

static bool check_alike(const struct merge_part *first, const struct merge_part *other,
			GError **error)
{
	const struct profile *a = first->profile, *b = other->profile;

	if (!profiles_count_alike(a, b))
		return fail(
			error,
			"cannot merge %s, which counts %s, with %s, which counts %s: read them one at a time",
			first->name, profile_counts(a), other->name, profile_counts(b));
	if (a->wall != b->wall)
		return fail(
			error,
			"cannot merge %s, which was taken with --wall, with %s, which has no waiting time: read them one at a time",
			(a->wall ? first : other)->name, (a->wall ? other : first)->name);
	if (!period_of(a) != !period_of(b))
		return fail(
			error,
			"cannot merge %s, which does not say how long a sample is, with %s: if their rates are the same, write both with --format folded and merge those",
			(period_of(a) ? other : first)->name, (period_of(a) ? first : other)->name);
	return true;
}

/* Some files have ticks and gauges a little past their duration. */
static uint32_t length_ms(const struct profile *profile)
{
	uint32_t ms = profile->duration_ms;

	for_each_item(const struct tick, tick, profile->ticks)
		ms = MAX(ms, tick->ms);
	for_each_item(const struct gauge, gauge, profile->gauges)
		ms = MAX(ms, gauge->ms);
	return ms;
}

static uint32_t merged_pid(const struct merger *merger, uint32_t pid)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(merger->pids, GUINT_TO_POINTER(pid))) ?: pid;
}

static bool is_same_program(const struct profile_process *a, const struct profile_process *b)
{
	/* A process has no build until its VM is found. */
	bool same_build = !*a->build || !*b->build || !strcmp(a->build, b->build);

	return same_build && !strcmp(a->command, b->command) && !strcmp(a->container, b->container);
}

static void merge_process(struct merger *merger, const struct profile_process *original)
{
	struct profile *to = merger->copier.to;
	struct profile_process process = *original;
	const struct profile_process *known;
	g_autofree char *note = NULL;

	while ((known = profile_find_process(to, process.pid)) && !is_same_program(known, original))
		process.pid += PID_STEP;
	if (!known || *process.build)
		profile_set_process(to, &process);
	if (process.pid == original->pid)
		return;
	g_hash_table_insert(merger->pids, GUINT_TO_POINTER(original->pid),
			    GUINT_TO_POINTER(process.pid));
	note = g_strdup_printf("Two programs had the pid %u, so %s is shown as %u.", original->pid,
			       process.command, process.pid);
	profile_note(to, note);
}

/* A running sum that is scaled as it grows, so that its rounding errors never add up. */
struct thinning {
	uint64_t before, after;
};

static uint64_t thin(struct thinning *sum, uint64_t value, double scale)
{
	uint64_t given = sum->after;

	if (scale == 1)
		return value;
	sum->before += value;
	sum->after = (uint64_t)round((double)sum->before * scale);
	return sum->after - given;
}

/* Buckets are thinned first. Each one's ticks are then thinned to just what it has kept. */
static void merge_samples(struct merger *merger)
{
	struct copier *copier = &merger->copier;
	const struct profile *from = copier->from;
	g_autofree struct thinning *ticks = g_new0(struct thinning, from->buckets->len + 1);
	g_autofree double *scales = g_new(double, from->buckets->len + 1);
	struct thinning all = {};

	for (guint id = 0; id < from->buckets->len; id++) {
		struct bucket bucket = *profile_bucket_at(from, id);
		uint64_t kept = thin(&all, bucket.value, merger->scale);

		scales[id] = bucket.value ? (double)kept / (double)bucket.value : 1;
		bucket.value = kept;
		bucket.labels.pid = merged_pid(merger, bucket.labels.pid);
		copier->buckets[id] = copy_bucket(copier, &bucket);
	}
	for_each_item(const struct tick, original, from->ticks) {
		uint32_t id = original->bucket;
		struct tick tick = *original;

		tick.ms += merger->start_ms;
		tick.bucket = copier->buckets[id];
		tick.value = thin(&ticks[id], original->value, scales[id]);
		if (tick.value || tick.objects)
			g_array_append_val(copier->to->ticks, tick);
	}
	copier->to->lost += thin(&(struct thinning){}, from->lost, merger->scale);
	/* Zones without samples stay too, for --fail-if to know them. */
	for (guint id = 1; id < from->zones->len; id++)
		copy_zone(copier, id);
}

static void merge_gauges(struct merger *merger)
{
	for_each_item(const struct gauge, original, merger->copier.from->gauges) {
		struct gauge gauge = *original;

		gauge.ms += merger->start_ms;
		gauge.pid = merged_pid(merger, gauge.pid);
		g_array_append_val(merger->copier.to->gauges, gauge);
	}
}

/* What identifies an entry of "traces" or "functions". A trace's id is alike in every run. */
static char *jit_entry_key(const json_t *entry)
{
	json_auto_t *key =
		json_pack("[O?O?O?O?O?]", json_object_get(entry, "id"),
			  json_object_get(entry, "file"), json_object_get(entry, "line"),
			  json_object_get(entry, "variant"), json_object_get(entry, "name"));

	return json_dumps(key, JSON_COMPACT);
}

/* Adds to @later the entries of the list @name that only @earlier has. */
static void keep_jit_entries(json_t *later, const json_t *earlier, const char *name)
{
	g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, free, NULL);
	const json_t *documents[] = { later, earlier };
	json_t *both = json_array(), *entry;
	size_t i;

	for (size_t at = 0; at < G_N_ELEMENTS(documents); at++)
		json_array_foreach(json_object_get(documents[at], name), i, entry)
			if (g_hash_table_add(keys, jit_entry_key(entry)))
				json_array_append(both, entry);
	json_object_set_new(later, name, both);
}

static void merge_notes(struct profile *to, const json_t *notes)
{
	json_t *note;
	size_t i;

	json_array_foreach(notes, i, note)
		if (json_is_string(note))
			profile_note(to, json_string_value(note));
}

/* Counts add up, unlike other facts, of which the later one holds. */
static void merge_aborts(const struct merger *merger, uint32_t pid, const json_t *document)
{
	json_t *earlier = profile_fact(merger->copier.to, ABORTS_TOPIC, pid);
	json_t *later = json_deep_copy(document), *since = json_object_get(later, "since_ms");

	json_integer_set(since, CLAMP(json_integer_value(since), 0, UINT32_MAX) + merger->start_ms);
	if (!earlier)
		return profile_set_fact(merger->copier.to, ABORTS_TOPIC, pid, later);
	aborts_add(earlier, later);
	json_decref(later);
}

static void merge_fact(const struct merger *merger, const char *topic, uint32_t pid,
		       const json_t *document)
{
	struct profile *to = merger->copier.to;
	json_t *earlier = profile_fact(to, topic, pid), *later;

	if (!strcmp(topic, "notes")) {
		merge_notes(to, document);
		return;
	}
	if (!strcmp(topic, ABORTS_TOPIC))
		return merge_aborts(merger, pid, document);
	later = json_deep_copy(document);
	if (earlier && !strcmp(topic, JIT_TOPIC)) {
		keep_jit_entries(later, earlier, "traces");
		keep_jit_entries(later, earlier, "functions");
	}
	json_object_update_missing(later, earlier);
	profile_set_fact(to, topic, pid, later);
}

static void merge_facts(struct merger *merger)
{
	json_t *documents, *document;
	const char *topic, *pid;

	json_object_foreach(merger->copier.from->facts, topic, documents)
		json_object_foreach(documents, pid, document)
			merge_fact(merger, topic, merged_pid(merger, strtoul(pid, NULL, 10)),
				   document);
}

static void merge_backend(struct profile *to, const char *backend)
{
	g_auto(GStrv) names = g_strsplit(to->backend, "+", 0);
	g_autofree char *both = g_strconcat(to->backend, "+", backend, NULL);

	if (*backend && !g_strv_contains((const char **)names, backend))
		to->backend = profile_text(to, *to->backend ? both : backend);
}

/* Each stack of events has its own weight, so parts that were sampled differently just add up. */
static void merge_pace(struct profile *to, const struct profile *from)
{
	if (to->unit != UNIT_EVENTS)
		return;
	if (to->frequency != from->frequency)
		to->frequency = 0;
	if (to->event_period != from->event_period)
		to->event_period = 0;
}

static double scale_to(struct profile *to, const struct merge_part *part)
{
	double from_ns = (double)period_of(part->profile), to_ns = (double)period_of(to);
	g_autofree char *note = NULL;

	if (from_ns >= SAME_PERIOD * to_ns)
		return 1;
	note = g_strdup_printf(
		"Samples taken at %.5g Hz are thinned to %.5g Hz, so that each file counts for its time.",
		NSEC_PER_SEC / from_ns, NSEC_PER_SEC / to_ns);
	profile_note(to, note);
	return from_ns / to_ns;
}

/* Adds to the set @unwatched the processes whose compilers a part has not watched. */
static void find_unwatched(const struct merger *merger, GHashTable *unwatched)
{
	const struct profile *from = merger->copier.from;

	for_each_process(process, from)
		if (!aborts_are_watched(profile_fact(from, ABORTS_TOPIC, process->pid)))
			g_hash_table_add(unwatched,
					 GUINT_TO_POINTER(merged_pid(merger, process->pid)));
}

static void note_unwatched(void *pid, void *unused, void *to)
{
	json_t *document = profile_fact(to, ABORTS_TOPIC, GPOINTER_TO_UINT(pid));

	if (aborts_are_watched(document))
		aborts_note_gap(document, JIT_GAP_MERGED);
}

static bool append_part(struct profile *to, const struct merge_part *part, GHashTable *unwatched,
			GError **error)
{
	const struct profile *from = part->profile;
	struct merger merger = { .scale = scale_to(to, part), .start_ms = to->duration_ms };

	if (!g_uint_checked_add(&to->duration_ms, merger.start_ms, length_ms(from)))
		return fail(
			error,
			"cannot merge %s: the files last more than the limit of 49 days; give fewer",
			part->name);
	merger.copier = copier_new(to, from, from->zones, NULL);
	merger.pids = g_hash_table_new(NULL, NULL);
	merge_backend(to, from->backend);
	merge_pace(to, from);
	for_each_process(process, from)
		merge_process(&merger, process);
	merge_samples(&merger);
	merge_gauges(&merger);
	merge_facts(&merger);
	find_unwatched(&merger, unwatched);
	g_hash_table_unref(merger.pids);
	copier_finish(&merger.copier);
	return true;
}

static bool lacks_cpu_time(const struct profile *profile)
{
	for_each_item(const struct gauge, gauge, profile->gauges)
		if (gauge->kind == GAUGE_CPU_MS)
			return false;
	return profile_total(profile);
}

static void drop_cpu_time(struct profile *profile)
{
	guint kept = 0;

	for_each_item(const struct gauge, gauge, profile->gauges)
		if (gauge->kind != GAUGE_CPU_MS)
			*profile_gauge_at(profile, kept++) = *gauge;
	g_array_set_size(profile->gauges, kept);
}

/* What only some of the parts know would be wrong if it were told of the whole. */
static void drop_partial_facts(struct profile *to, const GArray *parts)
{
	bool complete = true, has_cpu_time = true, had_flow, had_times;
	json_int_t runs = 0;

	for_each_merged(part, parts)
	{
		complete &= profile_is_complete(part->profile);
		runs += profile_runs(part->profile);
		has_cpu_time &= !lacks_cpu_time(part->profile);
	}
	json_object_set_new(profile_fact(to, RUN_TOPIC, 0), "complete", json_boolean(complete));
	json_object_set_new(profile_fact(to, RUN_TOPIC, 0), "runs", json_integer(runs));
	if (!has_cpu_time)
		drop_cpu_time(to);
	had_flow = !json_object_del(to->facts, "flow");
	had_times = !json_object_del(to->facts, "call_times");
	if (had_flow || had_times)
		profile_note(
			to,
			"Merged call traces keep their counts, but not their order or times: read them one at a time for those.");
}

static int earliest_first(const void *a, const void *b)
{
	return COMPARE(((const struct merge_part *)a)->profile->start_ns,
		       ((const struct merge_part *)b)->profile->start_ns);
}

struct profile *profile_merge(GArray *parts, GError **error)
{
	const struct merge_part *first = &g_array_index(parts, struct merge_part, 0);
	const struct profile *slowest = first->profile;
	g_autoptr(GHashTable) unwatched = g_hash_table_new(NULL, NULL);
	g_autoptr(profile_t) to = NULL;
	bool dated = true;

	for_each_merged(part, parts)
	{
		if (!check_alike(first, part, error))
			return NULL;
		if (period_of(part->profile) > period_of(slowest))
			slowest = part->profile;
		dated &= part->profile->start_ns != 0;
	}
	if (dated)
		g_array_sort(parts, earliest_first);
	to = profile_new_like(slowest);
	to->backend = "";
	to->start_ns = first->profile->start_ns;
	to->duration_ms = 0;
	to->lost = 0;
	for_each_merged(part, parts) if (!append_part(to, part, unwatched, error)) return NULL;
	g_hash_table_foreach(unwatched, note_unwatched, to);
	drop_partial_facts(to, parts);
	return g_steal_pointer(&to);
}
