// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads a recording (see recording.h) from its Record messages, and skips the plain pprof half. The
 * file is streamed, and each record is applied in turn, as pprof.proto describes. The file's ids
 * start again at each restart and the profile's do not, so every id is translated. The functions
 * that read a part of a record return false if that part is not valid.
 */
#include "base/text.h"
#include "format/format.h"
#include "format/pprof/recording.h"
#include "format/pprof/wire.h"
#include "profile/sample.h"
#include "profile/threads/names.h"

#include <string.h>

/* A recording starts with a Record, whose tag is the varint of 1000 << 3 | 2 (length-delimited). */
#define RECORD_TAG "\xc2\x3e"

#define MAX_HEAD_SIZE 20 /* a field's tag and length: two varints of up to 10 bytes */

/* These bound the reader's memory. Past MAX_TICKS, which is 3 GiB, samples lose their times. */
#define MAX_TICKS (1 << 27)
#define MAX_GAUGES (1 << 25)
#define MAX_DEFINITIONS (1 << 27)

enum table {
	FUNCTIONS,
	FRAMES,
	STACKS,
	ZONES,
	ROUTES,
	FIBERS,
	BUCKETS,
	TABLES
};

struct replay {
	struct profile *profile;
	GArray *ids[TABLES]; /* the profile's id for each of the file's */
	GArray *depths;	     /* of the profile's stacks */
	uint64_t value, objects;
	uint32_t last_ms;
	uint32_t version;
	bool timeless; /* the ticks were too many, and have been dropped */
	bool ended;
};

static void restart(struct replay *replay)
{
	for (enum table table = 0; table < TABLES; table++) {
		bool has_empty =
			table == STACKS || table == ZONES || table == ROUTES || table == FIBERS;

		g_array_set_size(replay->ids[table], has_empty);
	}
}

static bool define(struct replay *replay, enum table table, uint32_t id)
{
	g_array_append_val(replay->ids[table], id);
	return replay->ids[table]->len <= MAX_DEFINITIONS;
}

static bool resolve(const struct replay *replay, enum table table, uint64_t in_file, uint32_t *id)
{
	if (in_file >= replay->ids[table]->len)
		return false;
	*id = g_array_index(replay->ids[table], uint32_t, in_file);
	return true;
}

/* Events have a name and no time, and nothing else has an event. */
static bool event_is_valid(const Pb__Totals *totals)
{
	if (totals->unit != UNIT_EVENTS)
		return !*totals->event && !totals->event_period;
	return *totals->event && !totals->wall && totals->event_period <= PROFILE_MAX_TOTAL;
}

static bool read_totals(struct replay *replay, const Pb__Record *record)
{
	struct profile *profile = replay->profile;
	const Pb__Totals *totals = record->totals;

	if (!totals)
		return true;
	if (totals->unit >= UNITS || totals->lost > PROFILE_MAX_TOTAL || totals->start_ns < 0)
		return false;
	if (!event_is_valid(totals))
		return false;
	if (totals->latency && (totals->unit != UNIT_SAMPLES || !totals->wall))
		return false;
	profile->unit = totals->unit;
	profile->event = profile_text(profile, totals->event);
	profile->event_period = totals->event_period;
	profile->backend = profile_text(profile, totals->backend);
	profile->frequency = totals->frequency;
	profile->period_ns = totals->unit == UNIT_EVENTS ? 0 : totals->period_ns;
	profile->start_ns = totals->start_ns;
	profile->duration_ms = totals->duration_ms;
	profile->lost = totals->lost;
	profile->wall = totals->wall;
	profile->latency = totals->latency;
	return true;
}

static bool read_functions(struct replay *replay, const Pb__Record *record)
{
	for (size_t i = 0; i < record->n_functions; i++) {
		const Pb__NamedFunction *named = record->functions[i];
		struct function function = { named->name,	named->file,	  named->line,
					     named->kind,	named->name_rank, named->twin,
					     named->fingerprint };
		uint32_t id;

		if (named->kind > FUNCTION_MARKER || named->id > replay->ids[FUNCTIONS]->len)
			return false;
		if (named->id < replay->ids[FUNCTIONS]->len &&
		    resolve(replay, FUNCTIONS, named->id, &id))
			profile_identify(replay->profile, id, &function);
		id = profile_function(replay->profile, &function);
		if (named->id == replay->ids[FUNCTIONS]->len && !define(replay, FUNCTIONS, id))
			return false;
	}
	return true;
}

static bool read_frames(struct replay *replay, const Pb__Record *record)
{
	for (size_t i = 0; i + FRAME_NUMBERS <= record->n_frames; i += FRAME_NUMBERS) {
		struct frame frame = { .line = record->frames[i + 1],
				       .inlined = record->frames[i + 2] };

		if (!resolve(replay, FUNCTIONS, record->frames[i], &frame.function) ||
		    !define(replay, FRAMES, profile_frame(replay->profile, &frame)))
			return false;
	}
	return record->n_frames % FRAME_NUMBERS == 0;
}

static bool read_stacks(struct replay *replay, const Pb__Record *record)
{
	for (size_t i = 0; i + STACK_NUMBERS <= record->n_stacks; i += STACK_NUMBERS) {
		uint32_t parent, frame, id;
		uint16_t depth;

		if (!resolve(replay, STACKS, (uint64_t)replay->ids[STACKS]->len - record->stacks[i],
			     &parent) ||
		    !resolve(replay, FRAMES, record->stacks[i + 1], &frame))
			return false;
		depth = g_array_index(replay->depths, uint16_t, parent) + 1;
		id = profile_stack(replay->profile, parent, frame);
		if (id == replay->depths->len)
			g_array_append_val(replay->depths, depth);
		if (depth > PROFILE_MAX_FRAMES || !define(replay, STACKS, id))
			return false;
	}
	return record->n_stacks % STACK_NUMBERS == 0;
}

static bool read_label_names(struct replay *replay, const Pb__Record *record)
{
	struct profile *profile = replay->profile;

	for (size_t i = 0; i < record->n_zones; i++) {
		uint32_t parent, depth = 1;

		if (!resolve(replay, ZONES, record->zones[i]->parent, &parent))
			return false;
		for (uint32_t at = parent; at; at = profile_zone_at(profile, at)->parent)
			depth++;
		if (depth > SAMPLE_MAX_ZONES ||
		    !define(replay, ZONES, profile_zone(profile, parent, record->zones[i]->name)))
			return false;
	}
	for (size_t i = 0; i < record->n_routes; i++)
		if (!define(replay, ROUTES, profile_route(profile, record->routes[i])))
			return false;
	for (size_t i = 0; i < record->n_fibers; i++)
		if (!define(replay, FIBERS, profile_fiber(profile, record->fibers[i])))
			return false;
	return true;
}

static bool read_buckets(struct replay *replay, const Pb__Record *record)
{
	size_t size = record->n_buckets / BUCKET_NUMBERS;

	if ((record->n_bucket_fibers ?: size) != size)
		return false;
	for (size_t i = 0; i < size; i++) {
		const uint32_t *numbers = &record->buckets[i * BUCKET_NUMBERS];
		uint32_t fiber = record->n_bucket_fibers ? record->bucket_fibers[i] : 0;
		struct labels labels = {
			.pid = numbers[3],
			.tid = numbers[4],
			.trace = numbers[5],
			/* A later version may know more states and details. */
			.state = MIN(numbers[6], STATE_UNKNOWN),
			.detail = numbers[7] < VMTOP_DETAILS ? numbers[7] : VMTOP_NO_DETAIL,
			.flags = numbers[8],
		};

		if (!resolve(replay, STACKS, numbers[0], &labels.stack) ||
		    !resolve(replay, ZONES, numbers[1], &labels.zone) ||
		    !resolve(replay, ROUTES, numbers[2], &labels.route) ||
		    !resolve(replay, FIBERS, fiber, &labels.fiber) ||
		    !define(replay, BUCKETS, profile_bucket(replay->profile, &labels)))
			return false;
	}
	return record->n_buckets % BUCKET_NUMBERS == 0;
}

static bool count(struct replay *replay, uint32_t bucket, uint64_t value, uint64_t objects)
{
	if (value > PROFILE_MAX_TOTAL - replay->value ||
	    objects > PROFILE_MAX_TOTAL - replay->objects)
		return false;
	replay->value += value;
	replay->objects += objects;
	profile_count(replay->profile, bucket, value, objects);
	return true;
}

static bool read_ticks(struct replay *replay, const Pb__Record *record)
{
	GArray *all = replay->profile->ticks;
	size_t size = record->n_tick_ms;
	struct tick *ticks;
	uint64_t ms = 0;
	uint32_t us = 0, request = 0;

	if (record->n_tick_buckets != size || (record->n_tick_values ?: size) != size ||
	    (record->n_tick_objects ?: size) != size)
		return false;
	if ((record->n_tick_us ?: size) != size || (record->n_tick_requests ?: size) != size)
		return false;
	if (!size)
		return true;
	g_array_set_size(all, all->len + size);
	ticks = &g_array_index(all, struct tick, all->len - size);
	for (size_t i = 0; i < size; i++) {
		ms += record->tick_ms[i];
		ticks[i].ms = ms;
		ticks[i].value = record->n_tick_values ? record->tick_values[i] : 1;
		ticks[i].objects = record->n_tick_objects ? record->tick_objects[i] : 0;
		if (record->n_tick_us)
			us = (us + 1000 + record->tick_us[i] % 1000) % 1000;
		ticks[i].us = us;
		request += record->n_tick_requests ? (uint32_t)record->tick_requests[i] : 0;
		ticks[i].request = request;
		if (ms > G_MAXUINT32 ||
		    !resolve(replay, BUCKETS, record->tick_buckets[i], &ticks[i].bucket))
			return false;
		replay->last_ms = MAX(replay->last_ms, ticks[i].ms);
		/* Buckets are far apart in memory: fetch them all before counting into any. */
		__builtin_prefetch(&profile_bucket_at(replay->profile, ticks[i].bucket)->value, 1);
	}
	for (size_t i = 0; i < size; i++)
		if (!count(replay, ticks[i].bucket, ticks[i].value, ticks[i].objects))
			return false;
	replay->timeless |= all->len > MAX_TICKS;
	if (replay->timeless)
		g_array_set_size(all, 0);
	return true;
}

static bool read_counts(struct replay *replay, const Pb__Record *record)
{
	for (size_t i = 0; i + COUNT_NUMBERS <= record->n_counts; i += COUNT_NUMBERS) {
		uint32_t bucket;

		if (!resolve(replay, BUCKETS, record->counts[i], &bucket) ||
		    !count(replay, bucket, record->counts[i + 1], record->counts[i + 2]))
			return false;
	}
	return record->n_counts % COUNT_NUMBERS == 0;
}

static bool read_gauges(struct replay *replay, const Pb__Record *record)
{
	GArray *gauges = replay->profile->gauges;

	for (size_t i = 0; i + GAUGE_NUMBERS <= record->n_gauges; i += GAUGE_NUMBERS) {
		const uint64_t *numbers = &record->gauges[i];
		struct gauge gauge = { numbers[0], numbers[1], numbers[2], numbers[3] };

		if (gauge.value > PROFILE_MAX_TOTAL)
			return false;
		if (gauges->len == MAX_GAUGES) {
			profile_note(
				replay->profile,
				"The recording is so long that its later heap and trace readings are left out.");
			break;
		}
		if (numbers[2] < GAUGE_KINDS)
			g_array_append_val(gauges, gauge);
	}
	return record->n_gauges % GAUGE_NUMBERS == 0;
}

/* A copy whose text is safe to show. Jansson's parser bounds the depth. */
static json_t *clean_document(json_t *document) /* NOLINT(misc-no-recursion) */
{
	json_t *clean, *item;
	const char *key;
	size_t i;

	if (json_is_string(document)) {
		g_autofree char *text = text_clean(json_string_value(document), G_MAXSIZE);

		return json_string(text);
	}
	if (json_is_array(document)) {
		clean = json_array();
		json_array_foreach(document, i, item)
			json_array_append_new(clean, clean_document(item));
		return clean;
	}
	if (!json_is_object(document))
		return json_incref(document);
	clean = json_object();
	json_object_foreach(document, key, item) {
		g_autofree char *text = text_clean(key, G_MAXSIZE);

		json_object_set_new(clean, text, clean_document(item));
	}
	return clean;
}

static bool read_processes_and_facts(struct replay *replay, const Pb__Record *record)
{
	struct profile *profile = replay->profile;

	for (size_t i = 0; i < record->n_processes; i++) {
		const Pb__Process *from = record->processes[i];
		struct profile_process process = { from->pid,	from->command,	 from->runtime,
						   from->build, from->container, from->vms,
						   from->ended };

		profile_set_process(profile, &process);
	}
	for (size_t i = 0; i < record->n_facts; i++) {
		const Pb__Fact *fact = record->facts[i];
		json_auto_t *document = json_loads(fact->json, JSON_DECODE_ANY, NULL);
		json_t *clean;

		if (!document || (!strcmp(fact->topic, "notes") && !json_is_array(document)))
			return false;
		clean = clean_document(document);
		/* After a restart, the writer knows only the threads that it has seen since. */
		if (!strcmp(fact->topic, THREADS_TOPIC) &&
		    !json_object_update(profile_fact(profile, THREADS_TOPIC, fact->pid), clean))
			json_decref(clean);
		else
			profile_set_fact(profile, profile_text(profile, fact->topic), fact->pid,
					 clean);
	}
	return true;
}

static bool apply(struct replay *replay, const Pb__Record *record)
{
	static bool (*const parts[])(struct replay *, const Pb__Record *) = {
		read_totals,  read_functions, read_frames, read_stacks, read_label_names,
		read_buckets, read_ticks,     read_counts, read_gauges, read_processes_and_facts,
	};

	/*
	 * The first record, and no other, has a version. A second one means that two files were
	 * joined end to end, and their times would not agree.
	 */
	if (!replay->version == !record->version)
		return false;
	replay->version = replay->version ?: record->version;
	replay->ended = record->end;
	if (replay->version > RECORDING_VERSION)
		return false;
	if (record->restart)
		restart(replay);
	for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
		if (!parts[i](replay, record))
			return false;
	return true;
}

static enum wire_status read_field(struct replay *replay, struct input *input)
{
	size_t size = MAX_HEAD_SIZE;
	const uint8_t *bytes = input_peek(input, &size), *body = bytes;
	struct wire_field field;
	enum wire_status status = wire_parse(&body, bytes + size, &field);
	Pb__Record *record;

	if (status != WIRE_OK)
		return status;
	input_skip(input, body - bytes);
	if (field.number != PPROF_RECORD)
		return input_skip(input, field.size) ? WIRE_OK : WIRE_CUT_OFF;
	if (field.size > WIRE_MAX_FIELD)
		return WIRE_DAMAGED;
	size = field.size;
	bytes = input_peek(input, &size);
	if (!input_skip(input, field.size))
		return WIRE_CUT_OFF;
	record = pb__record__unpack(NULL, field.size, bytes);
	if (!record || !apply(replay, record))
		status = WIRE_DAMAGED;
	pb__record__free_unpacked(record, NULL);
	return status;
}

static bool read_recording(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(GArray) depths = g_array_new(FALSE, TRUE, sizeof(uint16_t));
	struct replay replay = { .profile = profile, .depths = g_array_set_size(depths, 1) };
	enum wire_status status;

	input->limit = G_MAXUINT64;
	for (enum table table = 0; table < TABLES; table++)
		replay.ids[table] = g_array_new(FALSE, TRUE, sizeof(uint32_t));
	restart(&replay);
	do
		status = read_field(&replay, input);
	while (status == WIRE_OK);
	for (enum table table = 0; table < TABLES; table++)
		g_array_unref(replay.ids[table]);

	if (replay.version > RECORDING_VERSION)
		return fail(
			error,
			"%s is in recording format %u, and this vmtop reads up to %u: use a newer vmtop",
			input->name, replay.version, RECORDING_VERSION);
	if (status == WIRE_DAMAGED && replay.ended)
		return fail(
			error,
			"%s goes on after its end, as files joined together do: read them one at a time, or merge them with pprof -proto",
			input->name);
	if (status == WIRE_DAMAGED)
		return fail(error,
			    "%s is damaged: a record makes no sense; copy or record it again",
			    input->name);
	if (!replay.ended)
		profile_note(profile, CUT_OFF_NOTE);
	if (replay.timeless)
		profile_note(
			profile,
			"The recording has too many samples to hold their times; all are counted. Use record --rotate for shorter files.");
	profile->duration_ms = MAX(profile->duration_ms, replay.last_ms);
	return true;
}

static bool recognise_recording(const char *head, size_t size)
{
	return g_str_has_prefix(head, RECORD_TAG);
}

static const struct reader recording_reader = { "recording", READER_BY_MAGIC, recognise_recording,
						read_recording };
REGISTER(readers, recording_reader);
