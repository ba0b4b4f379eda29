// SPDX-License-Identifier: GPL-2.0-only
/* Writes a recording (see recording.h), remembering how much of the profile the file has. */
#include "format/pprof/recording.h"
#include "format/pprof/plain.h"
#include "format/pprof/store.h"
#include "profile/compact.h"

#include <stdlib.h>
#include <string.h>

/* Lists go into records of this many items at most, so that a reader needs little memory. */
#define BATCH 4096

/* A fact is written again only after a delay in proportion to its size: 2 KB a second at most. */
#define FACT_BYTES_PER_MS 2

/*
 * The profile_weight() at which to restart: from about 13 MB for one process to 40 MB for many,
 * since each process has buckets of its own. Restarting more often would make the file larger, as
 * each restart writes the stacks in use again.
 */
#define RESTART_WEIGHT 200000
#define RESTART_WEIGHT_EACH 12500
#define RESTART_MAX_PROCESSES 32

struct count {
	uint64_t value, objects;
};

struct written_fact {
	char checksum[33]; /* MD5, in hexadecimal */
	uint64_t due_ms;   /* it is not written again before the profile is this long */
};

struct recording {
	struct wire_writer *wire;
	struct plain_writer *plain;
	bool has_version;
	/* How much of the profile the file has. */
	GArray *functions, *processes, *counts;
	guint frames, stacks, zones, routes, fibers;
	GHashTable *facts; /* by "pid topic" */
};

/* Writes a Record that has only the fields given. */
#define WRITE_RECORD(recording, ...)                                                               \
	WRITE_PART((recording)->wire, .record = MESSAGE(Record, record, __VA_ARGS__))

static void forget_profile(struct recording *recording)
{
	g_array_set_size(recording->functions, 0);
	g_array_set_size(recording->processes, 0);
	g_array_set_size(recording->counts, 0);
	g_hash_table_remove_all(recording->facts);
	recording->frames = 0;
	recording->stacks = recording->zones = recording->routes = recording->fibers = 1;
}

static struct recording *start(FILE *out, bool for_store)
{
	struct recording *recording = g_new0(struct recording, 1);

	recording->wire = wire_writer_new(out);
	recording->plain = plain_writer_new(recording->wire, for_store);
	recording->functions = g_array_new(FALSE, TRUE, sizeof(struct function));
	recording->processes = g_array_new(FALSE, TRUE, sizeof(struct profile_process));
	recording->counts = g_array_new(FALSE, TRUE, sizeof(struct count));
	recording->facts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	forget_profile(recording);
	return recording;
}

struct recording *recording_new(FILE *out)
{
	return start(out, false);
}

struct recording *recording_new_for_store(FILE *out)
{
	return start(out, true);
}

void recording_free(struct recording *recording)
{
	plain_writer_free(recording->plain);
	wire_writer_free(recording->wire);
	g_array_unref(recording->functions);
	g_array_unref(recording->processes);
	g_array_unref(recording->counts);
	g_hash_table_unref(recording->facts);
	g_free(recording);
}

static void write_totals(struct recording *recording, const struct profile *profile)
{
	Pb__Totals *totals =
		MESSAGE(Totals, totals, .unit = profile->unit, .backend = (char *)profile->backend,
			.frequency = profile->frequency, .period_ns = profile->period_ns,
			.start_ns = profile->start_ns, .duration_ms = profile->duration_ms,
			.lost = profile->lost, .wall = profile->wall, .latency = profile->latency,
			.event = (char *)profile->event, .event_period = profile->event_period);

	WRITE_RECORD(recording, .totals = totals);
}

/* Writes the functions that are new, and those that have gained a better name or a fingerprint. */
static void write_functions(struct recording *recording, const struct profile *profile)
{
	g_array_set_size(recording->functions, profile->functions->len);
	for (guint id = 0; id < profile->functions->len; id++) {
		const struct function *function = profile_function_at(profile, id);
		struct function *written = profile_function_at(recording, id);
		Pb__NamedFunction *message = MESSAGE(
			NamedFunction, named_function, .id = id, .name = (char *)function->name,
			.file = (char *)function->file, .line = function->line,
			.kind = function->kind, .name_rank = function->name_rank,
			.fingerprint = function->fingerprint, .twin = function->twin);

		if (written->name == function->name && written->name_rank == function->name_rank &&
		    written->fingerprint == function->fingerprint)
			continue;
		*written = *function;
		WRITE_RECORD(recording, .n_functions = 1, .functions = &message);
	}
}

/* Appends the numbers to @list, and adds how many they are to @count. */
#define PUT(list, count, ...)                                                                      \
	do {                                                                                       \
		const typeof(*(list)) numbers[] = { __VA_ARGS__ };                                 \
		memcpy((list) + (count), numbers, sizeof(numbers));                                \
		(count) += G_N_ELEMENTS(numbers);                                                  \
	} while (0)

static void write_stacks(struct recording *recording, const struct profile *profile)
{
	uint32_t list[BATCH * FRAME_NUMBERS];

	while (recording->frames < profile->frames->len) {
		guint end = MIN(recording->frames + BATCH, profile->frames->len);
		size_t count = 0;

		for (; recording->frames < end; recording->frames++) {
			const struct frame *frame = profile_frame_at(profile, recording->frames);

			PUT(list, count, frame->function, frame->line, frame->inlined);
		}
		WRITE_RECORD(recording, .n_frames = count, .frames = list);
	}
	while (recording->stacks < profile->stacks->len) {
		guint end = MIN(recording->stacks + BATCH, profile->stacks->len);
		size_t count = 0;

		for (; recording->stacks < end; recording->stacks++) {
			const struct stack *stack = profile_stack_at(profile, recording->stacks);

			PUT(list, count, recording->stacks - stack->parent, stack->frame);
		}
		WRITE_RECORD(recording, .n_stacks = count, .stacks = list);
	}
}

static void write_label_names(struct recording *recording, const struct profile *profile)
{
	for (; recording->zones < profile->zones->len; recording->zones++) {
		const struct zone *zone = profile_zone_at(profile, recording->zones);
		Pb__Zone *message =
			MESSAGE(Zone, zone, .parent = zone->parent, .name = (char *)zone->name);

		WRITE_RECORD(recording, .n_zones = 1, .zones = &message);
	}
	for (; recording->routes < profile->routes->len; recording->routes++)
		WRITE_RECORD(recording, .n_routes = 1,
			     .routes = (char **)&profile->routes->pdata[recording->routes]);
	for (; recording->fibers < profile->fibers->len; recording->fibers++)
		WRITE_RECORD(recording, .n_fibers = 1,
			     .fibers = (char **)&profile->fibers->pdata[recording->fibers]);
}

static void write_buckets(struct recording *recording, const struct profile *profile)
{
	uint32_t list[BATCH * BUCKET_NUMBERS], fibers[BATCH];

	for (guint id = recording->counts->len; id < profile->buckets->len;) {
		guint end = MIN(id + BATCH, profile->buckets->len);
		size_t count = 0, fiber_count = 0;
		bool has_fibers = false;

		for (; id < end; id++) {
			const struct labels *labels = &profile_bucket_at(profile, id)->labels;

			PUT(list, count, labels->stack, labels->zone, labels->route, labels->pid,
			    labels->tid, labels->trace, labels->state, labels->detail,
			    labels->flags);
			fibers[fiber_count++] = labels->fiber;
			has_fibers |= labels->fiber != 0;
		}
		WRITE_RECORD(recording, .n_buckets = count, .buckets = list,
			     .n_bucket_fibers = has_fibers ? fiber_count : 0,
			     .bucket_fibers = fibers);
	}
	g_array_set_size(recording->counts, profile->buckets->len);
}

#define written_count(recording, bucket) (&g_array_index((recording)->counts, struct count, bucket))

static void write_ticks(struct recording *recording, const struct tick *ticks, size_t count)
{
	uint32_t buckets[BATCH], values[BATCH], objects[BATCH];
	/* The list of values is left out if all are 1, and each of the others if all are 0. */
	size_t value_count = 0, object_count = 0, us_count = 0, request_count = 0;
	int64_t ms[BATCH], requests[BATCH];
	int32_t us[BATCH];

	for (size_t i = 0; i < count; i++) {
		ms[i] = (int64_t)ticks[i].ms - (i ? ticks[i - 1].ms : 0);
		buckets[i] = ticks[i].bucket;
		values[i] = ticks[i].value;
		objects[i] = ticks[i].objects;
		us[i] = (int32_t)((ticks[i].us + 1500 - (i ? ticks[i - 1].us : 0)) % 1000) - 500;
		requests[i] = (int64_t)ticks[i].request - (i ? ticks[i - 1].request : 0);
		if (us[i])
			us_count = count;
		if (requests[i])
			request_count = count;
		if (values[i] != 1)
			value_count = count;
		if (objects[i])
			object_count = count;
		written_count(recording, buckets[i])->value += values[i];
		written_count(recording, buckets[i])->objects += objects[i];
	}
	WRITE_RECORD(recording, .n_tick_ms = count, .tick_ms = ms, .n_tick_buckets = count,
		     .tick_buckets = buckets, .n_tick_values = value_count, .tick_values = values,
		     .n_tick_objects = object_count, .tick_objects = objects, .n_tick_us = us_count,
		     .tick_us = us, .n_tick_requests = request_count, .tick_requests = requests);
}

/* Writes what the buckets have counted beyond their ticks, which is samples with no time. */
static void write_counts(struct recording *recording, const struct profile *profile)
{
	uint64_t list[BATCH * COUNT_NUMBERS];

	for (guint id = 0; id < profile->buckets->len;) {
		size_t count = 0;

		for (; id < profile->buckets->len && count < G_N_ELEMENTS(list); id++) {
			const struct bucket *bucket = profile_bucket_at(profile, id);
			struct count *written = written_count(recording, id);

			if (bucket->value != written->value || bucket->objects != written->objects)
				PUT(list, count, id, bucket->value - written->value,
				    bucket->objects - written->objects);
			*written = (struct count){ bucket->value, bucket->objects };
		}
		if (count)
			WRITE_RECORD(recording, .n_counts = count, .counts = list);
	}
}

static void write_gauges(struct recording *recording, const struct gauge *gauges, size_t count)
{
	uint64_t list[BATCH * GAUGE_NUMBERS];
	size_t used = 0;

	for (const struct gauge *gauge = gauges; gauge < gauges + count; gauge++)
		PUT(list, used, gauge->ms, gauge->pid, gauge->kind, gauge->value);
	WRITE_RECORD(recording, .n_gauges = used, .gauges = list);
}

/* A profile's text is interned, so equal text has one address. */
static bool same_process(const struct profile_process *a, const struct profile_process *b)
{
	bool same_program =
		a->command == b->command && a->runtime == b->runtime && a->build == b->build;
	bool same_state = a->vms == b->vms && a->ended == b->ended;

	if (a->pid != b->pid || a->container != b->container)
		return false;
	return same_program && same_state;
}

static void write_processes(struct recording *recording, const struct profile *profile)
{
	g_array_set_size(recording->processes, profile->processes->len);
	for (guint i = 0; i < profile->processes->len; i++) {
		struct profile_process *written =
			&g_array_index(recording->processes, struct profile_process, i);
		const struct profile_process *process =
			&g_array_index(profile->processes, struct profile_process, i);
		Pb__Process *message = MESSAGE(
			Process, process, .pid = process->pid, .command = (char *)process->command,
			.runtime = (char *)process->runtime, .build = (char *)process->build,
			.container = (char *)process->container, .vms = process->vms,
			.ended = process->ended);

		if (same_process(written, process))
			continue;
		*written = *process;
		WRITE_RECORD(recording, .n_processes = 1, .processes = &message);
	}
}

static void write_fact(struct recording *recording, const char *topic, const char *pid,
		       const json_t *document, uint64_t now_ms)
{
	g_autofree char *key = g_strjoin(" ", pid, topic, NULL);
	struct written_fact *written = g_hash_table_lookup(recording->facts, key);
	g_autofree char *checksum = NULL, *json = NULL;
	Pb__Fact *fact;

	if (!written) {
		written = g_new0(struct written_fact, 1);
		g_hash_table_insert(recording->facts, g_steal_pointer(&key), written);
	}
	if (now_ms < written->due_ms)
		return;
	json = json_dumps(document, JSON_COMPACT | JSON_ENCODE_ANY);
	if (!json)
		return;
	checksum = g_compute_checksum_for_string(G_CHECKSUM_MD5, json, -1);
	written->due_ms = now_ms + strlen(json) / FACT_BYTES_PER_MS;
	if (!strcmp(checksum, written->checksum))
		return;
	g_strlcpy(written->checksum, checksum, sizeof(written->checksum));
	fact = MESSAGE(Fact, fact, .topic = (char *)topic, .pid = strtoul(pid, NULL, 10),
		       .json = json);
	WRITE_RECORD(recording, .n_facts = 1, .facts = &fact);
}

static void write_facts(struct recording *recording, const struct profile *profile, bool all)
{
	json_t *documents, *document;
	const char *topic, *pid;

	json_object_foreach(profile->facts, topic, documents)
		json_object_foreach(documents, pid, document)
			write_fact(recording, topic, pid, document,
				   all ? G_MAXINT64 : profile->duration_ms);
}

bool recording_append(struct recording *recording, const struct profile *profile,
		      enum recording_step step, GError **error)
{
	if (!recording->has_version)
		WRITE_RECORD(recording, .version = recording_version_for(profile));
	recording->has_version = true;
	write_totals(recording, profile);
	write_processes(recording, profile);
	write_functions(recording, profile);
	write_stacks(recording, profile);
	write_label_names(recording, profile);
	write_buckets(recording, profile);
	for (guint at = 0; at < profile->ticks->len; at += BATCH)
		write_ticks(recording, &g_array_index(profile->ticks, struct tick, at),
			    MIN(BATCH, profile->ticks->len - at));
	write_counts(recording, profile);
	for (guint at = 0; at < profile->gauges->len; at += BATCH)
		write_gauges(recording, &g_array_index(profile->gauges, struct gauge, at),
			     MIN(BATCH, profile->gauges->len - at));
	write_facts(recording, profile, step != RECORDING_GOES_ON);

	/*
	 * Pyroscope counts samples before it merges them, so they are held back while the file may yet
	 * fit it. More than that, written at once, would hold up sampling.
	 */
	if (profile->buckets->len > STORE_MAX_SAMPLES)
		plain_write_gains(recording->plain, profile);
	if (step != RECORDING_GOES_ON) {
		plain_write_profile(recording->plain, profile);
		if (step == RECORDING_ENDS)
			plain_write_totals(recording->plain, profile);
		WRITE_RECORD(recording, .end = step == RECORDING_ENDS,
			     .restart = step == RECORDING_RESTARTS);
		forget_profile(recording);
	}
	return wire_flush(recording->wire, step == RECORDING_ENDS, error);
}

bool recording_wants_restart(const struct profile *profile)
{
	return profile_weight(profile) >
	       RESTART_WEIGHT +
		       RESTART_WEIGHT_EACH * MIN(profile->processes->len, RESTART_MAX_PROCESSES);
}
