// SPDX-License-Identifier: GPL-2.0-only
/*
 * Writes plain pprof: the message Profile of proto/profile.proto in google/pprof. Protobuf joins
 * repeated fields wherever they occur, so each string, Sample, Function and Location is written as
 * a small Profile of its own, and the file can grow without being held in memory. Each of our
 * frames becomes a Location with one Line. Parca wants the ids of functions, and of locations, to
 * count from 1 in the file's order (ValidatePprofProfile() in its pkg/normalizer/validate.go).
 */
#include "format/pprof/plain.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/pprof/store.h"
#include "profile/filter.h"
#include "profile/jit_facts.h"
#include "profile/label.h"
#include "profile/variant.h"

#define MAPPING_ID 1
/* pprof drops a sample with no stack, so the first ids are for "[host]" and "[no stack]". */
#define PSEUDO_FUNCTIONS function_slot(0)

struct plain_writer {
	struct wire_writer *wire;
	GHashTable *strings; /* text to index */
	uint64_t string_count;
	GArray *written; /* of struct bucket: the counts that the file has of this profile */
	/* The file's ids for function 0 and frame 0 of the profile being written. */
	uint64_t first_function, first_location;
	bool timed; /* each sample has a value in nanoseconds as well as a count */
	bool for_store;
};

struct plain_writer *plain_writer_new(struct wire_writer *wire, bool for_store)
{
	struct plain_writer *writer = g_new0(struct plain_writer, 1);

	writer->wire = wire;
	writer->for_store = for_store;
	writer->written = g_array_new(FALSE, TRUE, sizeof(struct bucket));
	writer->strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	writer->first_function = writer->first_location = PSEUDO_FUNCTIONS + 1;
	return writer;
}

void plain_writer_free(struct plain_writer *writer)
{
	g_hash_table_unref(writer->strings);
	g_array_unref(writer->written);
	g_free(writer);
}

static uint64_t append_string(struct plain_writer *writer, const char *text)
{
	WRITE_PART(writer->wire, .n_string_table = 1, .string_table = (char **)&text);
	return writer->string_count++;
}

static uint64_t string_index(struct plain_writer *writer, const char *text)
{
	uint64_t index = GPOINTER_TO_SIZE(g_hash_table_lookup(writer->strings, text));

	if (!index && *text) {
		index = append_string(writer, text);
		g_hash_table_insert(writer->strings, g_strdup(text), GSIZE_TO_POINTER(index));
	}
	return index;
}

static uint64_t period_of(const struct profile *profile)
{
	if (profile->period_ns || !profile->frequency)
		return profile->period_ns;
	return NSEC_PER_SEC / profile->frequency;
}

/* The whole stack of zones, or NULL if at most one is open. */
static char *nested_zones(const struct profile *profile, uint32_t zone)
{
	g_autofree char *path = NULL;

	if (!profile_zone_at(profile, zone)->parent)
		return NULL;
	path = zone_path(profile->zones, zone);
	return text_clean(path, STORE_MAX_LABEL_SIZE);
}

/* Adds the labels to @sample, and writes it. A label with neither text nor a number is left out. */
static void write_labelled(struct plain_writer *writer, Pb__Sample sample,
			   const struct profile *profile, const struct labels *labels)
{
	const struct zone *zone = profile_zone_at(profile, labels->zone);
	const struct profile_process *process = profile_find_process(profile, labels->pid);
	g_autofree char *path = nested_zones(profile, labels->zone);
	const struct {
		const char *key, *text;
		uint32_t number;
	} all[] = {
		{ PPROF_COMMAND, process ? process->command : "" },
		{ PPROF_CONTAINER, process ? process->container : "" },
		{ PPROF_STATE, labels->state == STATE_UNKNOWN ? "" : state_key(labels->state) },
		{ PPROF_DETAIL, detail_key(labels->detail) },
		{ PPROF_ZONE, labels->zone ? zone->name : "" },
		{ PPROF_OWN_ZONE, labels->zone ? zone->name : "" },
		{ PPROF_ZONES, path ?: "" },
		{ PPROF_ROUTE, profile_route_at(profile, labels->route) },
		{ PPROF_FIBER, profile_fiber_at(profile, labels->fiber) },
		{ PPROF_KERNEL, labels->flags & LABEL_KERNEL ? "true" : "" },
		{ PPROF_WAITING, labels->flags & LABEL_WAITING ? "true" : "" },
		{ PPROF_RUNNABLE, labels->flags & LABEL_RUNNABLE ? "true" : "" },
		{ PPROF_PID, "", labels->pid < STORE_FIRST_SERVICE ? labels->pid : 0 },
		{ PPROF_THREAD, "", labels->tid },
		{ PPROF_TRACE, "", trace_number(labels->trace) },
	};
	Pb__Label items[G_N_ELEMENTS(all)], *pointers[G_N_ELEMENTS(all)];

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
		if (!*all[i].text && !all[i].number)
			continue;
		items[i] = *MESSAGE(Label, label, .num = all[i].number);
		/* Interning writes to the file, so these are statements, whose order is fixed. */
		items[i].key = string_index(writer, all[i].key);
		items[i].str = string_index(writer, all[i].text);
		pointers[sample.n_label++] = &items[i];
	}
	sample.label = pointers;
	WRITE_PART(writer->wire, .n_sample = 1, .sample = (Pb__Sample *[]){ &sample });
}

static void write_sample(struct plain_writer *writer, const struct profile *profile,
			 const struct bucket *bucket)
{
	Pb__Sample sample = PB__SAMPLE__INIT;
	uint64_t locations[PROFILE_MAX_FRAMES];
	int64_t values[2];

	for (uint32_t at = bucket->labels.stack; at && sample.n_location_id < PROFILE_MAX_FRAMES;
	     at = stack_parent(profile, at))
		locations[sample.n_location_id++] =
			writer->first_location + profile_stack_at(profile, at)->frame;
	if (!bucket->labels.stack)
		locations[sample.n_location_id++] =
			1 + function_slot(bucket_function(profile, bucket));
	sample.location_id = locations;
	sample.value = values;
	if (profile->unit == UNIT_BYTES || profile->unit == UNIT_EVENTS)
		values[sample.n_value++] = (int64_t)bucket->objects;
	if (profile->latency && writer->timed)
		values[sample.n_value++] = (int64_t)bucket->objects;
	else
		values[sample.n_value++] = (int64_t)bucket->value;
	if (writer->timed)
		values[sample.n_value++] = (int64_t)(bucket->value * period_of(profile));

	write_labelled(writer, sample, profile, &bucket->labels);
}

static void write_function(struct plain_writer *writer, const struct function *function,
			   const char *label, uint64_t id)
{
	Pb__Function *message = MESSAGE(Function, function, .id = id, .start_line = function->line);

	/* Other tools merge functions by name, so the name has to tell them apart. */
	message->name = string_index(writer, label);
	message->filename = string_index(writer, function->file);
	if (function_variant(function) && *function->file) {
		g_autofree char *exact = g_strdup_printf("%s#" VARIANT_FORMAT, function->name,
							 function_variant(function));

		message->system_name = string_index(writer, exact);
	}
	WRITE_PART(writer->wire, .n_function = 1, .function = &message);
}

static void write_location(struct plain_writer *writer, uint64_t function, uint32_t number,
			   uint64_t id)
{
	Pb__Line *line = MESSAGE(Line, line, .function_id = function, .line = number);
	Pb__Location *location = MESSAGE(Location, location, .id = id, .mapping_id = MAPPING_ID,
					 .n_line = 1, .line = &line);

	WRITE_PART(writer->wire, .n_location = 1, .location = &location);
}

static void begin(struct plain_writer *writer, const struct profile *profile)
{
	writer->timed = profile->unit == UNIT_SAMPLES && period_of(profile);
	/* The format requires string 0 to be empty. */
	append_string(writer, "");
	for (uint32_t slot = 0; slot < PSEUDO_FUNCTIONS; slot++) {
		const struct function *function = function_of(profile, slot_function(slot));

		write_function(writer, function, function->name, 1 + slot);
		write_location(writer, 1 + slot, 0, 1 + slot);
	}
}

static int compare_stacks(const void *a, const void *b)
{
	const struct labels *first = a, *second = b;

	return COMPARE(first->stack, second->stack) ?: COMPARE(first->state, second->state);
}

void plain_write_gains(struct plain_writer *writer, const struct profile *profile)
{
	g_autoptr(GArray) gains = g_array_new(FALSE, FALSE, sizeof(struct bucket));

	if (!writer->string_count)
		begin(writer, profile);
	g_array_set_size(writer->written, profile->buckets->len);
	for (guint id = 0; id < profile->buckets->len; id++) {
		struct bucket *written = &g_array_index(writer->written, struct bucket, id);
		struct bucket gain = *profile_bucket_at(profile, id);

		gain.value -= written->value;
		gain.objects -= written->objects;
		*written = *profile_bucket_at(profile, id);
		if (gain.value || gain.objects)
			g_array_append_val(gains, gain);
	}
	/* Sorted by stack, they compress better. */
	g_array_sort(gains, compare_stacks);
	for_each_item(const struct bucket, gain, gains)
		write_sample(writer, profile, gain);
}

void plain_write_profile(struct plain_writer *writer, const struct profile *profile)
{
	struct function_labels *labels = function_labels_new(profile, NULL);

	plain_write_gains(writer, profile);
	g_array_set_size(writer->written, 0);
	for (guint id = 0; id < profile->functions->len; id++)
		write_function(writer, profile_function_at(profile, id), function_label(labels, id),
			       writer->first_function + id);
	for (guint id = 0; id < profile->frames->len; id++)
		write_location(writer,
			       writer->first_function + profile_frame_at(profile, id)->function,
			       profile_frame_at(profile, id)->line, writer->first_location + id);
	writer->first_function += profile->functions->len;
	writer->first_location += profile->frames->len;
	g_hash_table_remove_all(writer->strings);
	function_labels_free(labels);
}

static Pb__ValueType value_type(struct plain_writer *writer, const char *type, const char *unit)
{
	Pb__ValueType message = PB__VALUE_TYPE__INIT;

	message.type = string_index(writer, type);
	message.unit = string_index(writer, unit);
	return message;
}

/* Pyroscope refuses a type with "-" in it, and both stores split a type's full name at ":". */
static char *event_type(const struct plain_writer *writer, const struct profile *profile)
{
	char *type = g_strdup(profile->event);

	if (writer->for_store)
		g_strcanon(type, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '_');
	return type;
}

static const char *time_type(const struct profile *profile)
{
	if (profile->latency)
		return PPROF_LATENCY;
	return profile->wall ? "wall" : "cpu";
}

void plain_write_totals(struct plain_writer *writer, const struct profile *profile)
{
	Pb__Profile part = PB__PROFILE__INIT;
	Pb__Mapping mapping = PB__MAPPING__INIT;
	Pb__ValueType types[2];

	if (profile->unit == UNIT_BYTES) {
		types[part.n_sample_type++] = value_type(writer, "alloc_objects", "count");
		types[part.n_sample_type++] = value_type(writer, "alloc_space", "bytes");
	} else if (profile->unit == UNIT_EVENTS) {
		g_autofree char *event = event_type(writer, profile);
		g_autofree char *taken = g_strconcat(event, PPROF_TAKEN_SUFFIX, NULL);

		types[part.n_sample_type++] = value_type(writer, taken, "count");
		types[part.n_sample_type++] = value_type(writer, event, "count");
		part.period = (int64_t)profile->event_period;
	} else if (profile->latency && writer->timed) {
		types[part.n_sample_type++] =
			value_type(writer, PPROF_LATENCY PPROF_TAKEN_SUFFIX, "count");
	} else {
		types[part.n_sample_type++] = value_type(writer, unit_name(profile->unit), "count");
	}
	if (writer->timed) {
		types[part.n_sample_type++] = value_type(writer, time_type(profile), "nanoseconds");
		part.period = (int64_t)period_of(profile);
	}
	part.sample_type = (Pb__ValueType *[]){ &types[0], &types[1] };
	part.period_type = &types[part.n_sample_type - 1];
	part.time_nanos = profile->start_ns;
	part.duration_nanos = (int64_t)(profile->duration_ms * NSEC_PER_MSEC);

	/* Without a Mapping that says it has names already, pprof would look for a binary. */
	mapping.id = MAPPING_ID;
	mapping.filename = string_index(writer, "vmtop");
	mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
	part.n_mapping = 1;
	part.mapping = (Pb__Mapping *[]){ &mapping };
	wire_write(writer->wire, &part);
}
