// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads other tools' pprof files. Such a file is one protobuf message, Profile (proto/profile.proto
 * in google/pprof), usually gzipped. A Sample lists the ids of Locations, leaf first. A Location
 * has a Line for each function that is inlined there, a Line names a Function, and all text is an
 * index into Profile.string_table.
 *
 * These parts may come in any order, so the file is held in memory, and each kind of part is read
 * in a pass of its own, after the kinds that it refers to.
 */
#include "base/clock.h"
#include "format/format.h"
#include "format/frame_text.h"
#include "format/pprof/plain.h"
#include "profile/label.h"
#include "profile/sample.h"
#include "profile/variant.h"

#include <string.h>

/* To bound memory: the most fields other than samples, and the most bytes in any one field. */
#define MAX_PARTS (1 << 24)

struct pprof {
	struct profile *profile;
	const uint8_t *start, *end;
	GStringChunk *storage;
	GPtrArray *strings;
	GArray *types; /* of struct pprof_type */
	struct pprof_type period_type;
	uint64_t scalars[PPROF_LAST_FIELD + 1];
	GHashTable *mappings, *functions, *locations; /* by the file's ids */
	struct pprof_choice choice;
	GArray *frames;
	uint64_t parts, value, objects;
	const char *fault;
};

#define ID(number) GSIZE_TO_POINTER(number)

static bool damaged(struct pprof *pprof, const char *fault)
{
	pprof->fault = pprof->fault ?: fault;
	return false;
}

static const char *string_at(struct pprof *pprof, uint64_t index)
{
	if (index < pprof->strings->len)
		return pprof->strings->pdata[index];
	damaged(pprof, "is damaged: it refers to a string that it lacks");
	return "";
}

/* The first pass: checks that every field is whole, and keeps the strings and integers. */
static bool read_outline(struct pprof *pprof)
{
	const uint8_t *at = pprof->start;
	struct wire_field field;
	enum wire_status status;

	for (; (status = wire_parse(&at, pprof->end, &field)) == WIRE_OK; at += field.size) {
		if (field.size > (size_t)(pprof->end - at))
			return damaged(pprof, "is cut off: copy or record it again");
		if (field.number > PPROF_LAST_FIELD)
			continue;
		if (field.size > MAX_PARTS ||
		    (field.number != PPROF_SAMPLE && ++pprof->parts > MAX_PARTS))
			return damaged(
				pprof,
				"is past the limit of 16 million names and locations, each under 16 MiB");
		pprof->scalars[field.number] = field.integer;
		if (field.number == PPROF_STRING)
			g_ptr_array_add(pprof->strings,
					g_string_chunk_insert_len(pprof->storage, (const char *)at,
								  (gssize)field.size));
	}
	return status == WIRE_END ||
	       damaged(pprof, status == WIRE_CUT_OFF ? "is cut off: copy or record it again" :
						       "is damaged: it is not valid protobuf");
}

static bool read_each(struct pprof *pprof, enum pprof_field number,
		      const ProtobufCMessageDescriptor *descriptor,
		      void (*take)(struct pprof *pprof, const void *message))
{
	struct wire_field field;

	for (const uint8_t *at = pprof->start;
	     !pprof->fault && wire_parse(&at, pprof->end, &field) == WIRE_OK; at += field.size) {
		ProtobufCMessage *message;

		if (field.number != number)
			continue;
		message = protobuf_c_message_unpack(descriptor, NULL, field.size, at);
		if (!message)
			return damaged(pprof, "is damaged: it is not valid protobuf");
		take(pprof, message);
		protobuf_c_message_free_unpacked(message, NULL);
	}
	return !pprof->fault;
}

static struct pprof_type type_of(struct pprof *pprof, const Pb__ValueType *type)
{
	return (struct pprof_type){ string_at(pprof, type->type), string_at(pprof, type->unit) };
}

static void take_type(struct pprof *pprof, const void *message)
{
	struct pprof_type type = type_of(pprof, message);

	g_array_append_val(pprof->types, type);
}

static void take_period_type(struct pprof *pprof, const void *message)
{
	pprof->period_type = type_of(pprof, message);
}

static void take_mapping(struct pprof *pprof, const void *message)
{
	const Pb__Mapping *mapping = message;

	g_hash_table_insert(pprof->mappings, ID(mapping->id),
			    (char *)string_at(pprof, mapping->filename));
}

/*
 * Our own files name a function "file.lua:name", "file.lua:name:LINE" or "file.lua:LINE", and keep
 * those names when another tool rewrites them. Returns the name alone, which may be "".
 */
static char *name_in(const char *label, const struct function *function)
{
	g_autofree char *line = g_strdup_printf(":%u", function->line);
	size_t file_length = strnlen(function->file, PROFILE_PATH_MAX);

	for (const char *colon = label; (colon = strchr(colon, ':')); colon++) {
		size_t length = colon - label;

		if (length > file_length)
			break;
		if (!length || memcmp(function->file + file_length - length, label, length) != 0)
			continue;
		if (!strcmp(colon, line))
			return g_strdup("");
		if (function->line && g_str_has_suffix(colon, line))
			return g_strndup(colon + 1, strlen(colon + 1) - strlen(line));
		return g_strdup(colon + 1);
	}
	return g_strdup(label);
}

/* Our own files give a function that has a variant the system name "NAME#VARIANT". Or else 0. */
static uint64_t variant_in(const char *system_name)
{
	const char *mark = strrchr(system_name, '#');
	guint64 variant;

	if (!mark || strlen(mark + 1) != VARIANT_DIGITS ||
	    !g_ascii_string_to_unsigned(mark + 1, 16, 0, G_MAXUINT64, &variant, NULL))
		return 0;
	return variant;
}

static void take_function(struct pprof *pprof, const void *message)
{
	const Pb__Function *from = message;
	const char *name = string_at(pprof, from->name ?: from->system_name);
	const char *system_name = string_at(pprof, from->system_name);
	g_autofree char *own_name = NULL;
	struct function function = { .file = string_at(pprof, from->filename),
				     .line = CLAMP(from->start_line, 0, G_MAXUINT32),
				     .fingerprint = variant_in(system_name) };
	uint32_t id;

	if (function.fingerprint) {
		own_name = g_strndup(system_name, strrchr(system_name, '#') - system_name);
	} else {
		/* Only their names tell apart two closures on one line, or a generic's instances. */
		own_name = name_in(name, &function);
		function.name_rank = *own_name ? NAME_IS_IDENTITY : 0;
	}
	function.name = own_name;
	if (*function.file)
		id = profile_function(pprof->profile, &function);
	else
		id = function_from_text(pprof->profile, *name ? name : "[unknown]");
	g_hash_table_insert(pprof->functions, ID(from->id), GUINT_TO_POINTER(id));
}

static uint32_t address_frame(struct pprof *pprof, const Pb__Location *location)
{
	g_autofree char *name = g_strdup_printf("0x%" G_GINT64_MODIFIER "x", location->address);
	struct function function = { name,
				     g_hash_table_lookup(pprof->mappings, ID(location->mapping_id)),
				     .kind = FUNCTION_NATIVE };

	return profile_frame(pprof->profile,
			     &(struct frame){ profile_function(pprof->profile, &function) });
}

static void take_location(struct pprof *pprof, const void *message)
{
	const Pb__Location *location = message;
	GArray *frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	size_t lines = MIN(location->n_line, PROFILE_MAX_FRAMES);

	g_hash_table_insert(pprof->locations, ID(location->id), frames);
	if (!lines)
		g_array_append_vals(frames, &(uint32_t){ address_frame(pprof, location) }, 1);
	for (size_t i = lines; i--;) {
		const Pb__Line *line = location->line[i];
		struct frame frame = { .line = CLAMP(line->line, 0, G_MAXUINT32),
				       .inlined = i + 1 < location->n_line };
		void *function = NULL;

		if (!g_hash_table_lookup_extended(pprof->functions, ID(line->function_id), NULL,
						  &function)) {
			damaged(pprof, "is damaged: it refers to a function that it lacks");
			return;
		}
		frame.function = GPOINTER_TO_UINT(function);
		g_array_append_vals(frames, &(uint32_t){ profile_frame(pprof->profile, &frame) },
				    1);
	}
}

static uint32_t zone_of_path(struct profile *profile, const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, ZONE_SEPARATOR, SAMPLE_MAX_ZONES);
	uint32_t zone = 0;

	for (char **name = names; *name; name++)
		zone = profile_zone(profile, zone, *name);
	return zone;
}

static void take_label(struct pprof *pprof, const Pb__Label *label, struct labels *labels)
{
	const char *key = string_at(pprof, label->key), *text = string_at(pprof, label->str);
	uint32_t number = CLAMP(label->num, 0, G_MAXINT32);

	if (!strcmp(key, PPROF_STATE))
		labels->state = state_from_key(text);
	else if (!strcmp(key, PPROF_ZONES))
		labels->zone = zone_of_path(pprof->profile, text);
	else if (!strcmp(key, PPROF_ZONE) && *text && !labels->zone)
		labels->zone = profile_zone(pprof->profile, 0, text);
	else if (!strcmp(key, PPROF_ROUTE))
		labels->route = profile_route(pprof->profile, text);
	else if (!strcmp(key, PPROF_FIBER))
		labels->fiber = profile_fiber(pprof->profile, text);
	else if (!strcmp(key, PPROF_KERNEL) && !strcmp(text, "true"))
		labels->flags |= LABEL_KERNEL;
	else if (!strcmp(key, PPROF_WAITING) && !strcmp(text, "true"))
		labels->flags |= LABEL_WAITING;
	else if (!strcmp(key, PPROF_RUNNABLE) && !strcmp(text, "true"))
		labels->flags |= LABEL_WAITING | LABEL_RUNNABLE;
	else if (!strcmp(key, PPROF_PID))
		labels->pid = number;
	else if (!strcmp(key, PPROF_THREAD))
		labels->tid = number;
	else if (!strcmp(key, PPROF_TRACE))
		labels->trace = number;
	else if (!strcmp(key, PPROF_DETAIL))
		for (enum vmtop_detail detail = 0; detail < VMTOP_DETAILS; detail++)
			if (!strcmp(text, detail_key(detail)))
				labels->detail = detail;
}

static bool add_up(struct pprof *pprof, uint64_t *total, int64_t value)
{
	if (value < 0)
		return damaged(
			pprof,
			"has negative values, as a difference does: give both profiles to vmtop diff");
	if ((uint64_t)value > PROFILE_MAX_TOTAL - *total)
		return damaged(pprof, "is refused: " TOTAL_TOO_LARGE);
	*total += value;
	return true;
}

static bool take_stack(struct pprof *pprof, const Pb__Sample *sample, struct labels *labels)
{
	g_array_set_size(pprof->frames, 0);
	for (size_t i = sample->n_location_id; i--;) {
		GArray *frames = g_hash_table_lookup(pprof->locations, ID(sample->location_id[i]));

		if (!frames)
			return damaged(pprof, "is damaged: it refers to a location that it lacks");
		/*
		 * Skip the middle of a very deep stack, which labels_set_stack() would cut anyway.
		 */
		if (pprof->frames->len <= PROFILE_MAX_FRAMES || i < PROFILE_MAX_FRAMES)
			g_array_append_vals(pprof->frames, frames->data, frames->len);
	}
	labels_set_stack(pprof->profile, labels, (uint32_t *)pprof->frames->data,
			 pprof->frames->len);
	return true;
}

static void take_sample(struct pprof *pprof, const void *message)
{
	const Pb__Sample *sample = message;
	struct labels labels = { .state = STATE_UNKNOWN };
	int64_t value, objects;

	if (sample->n_value != pprof->types->len) {
		damaged(pprof, "is damaged: a sample has the wrong number of values");
		return;
	}
	value = sample->value[pprof->choice.value];
	objects = pprof->choice.objects < 0 ? 0 : sample->value[pprof->choice.objects];
	if (!add_up(pprof, &pprof->value, value) || !add_up(pprof, &pprof->objects, objects))
		return;
	if (!(value || objects) || !take_stack(pprof, sample, &labels))
		return;
	for (size_t i = 0; i < sample->n_label; i++)
		take_label(pprof, sample->label[i], &labels);
	profile_count(pprof->profile, profile_bucket(pprof->profile, &labels), value, objects);
}

static bool read_parts(struct pprof *pprof)
{
	struct profile *profile = pprof->profile;
	const struct pprof_type *type;

	if (!read_outline(pprof) ||
	    !read_each(pprof, PPROF_SAMPLE_TYPE, &pb__value_type__descriptor, take_type) ||
	    !read_each(pprof, PPROF_PERIOD_TYPE, &pb__value_type__descriptor, take_period_type))
		return false;
	if (!pprof->types->len)
		return damaged(pprof, "is damaged, or is not pprof: it names no sample type");
	pprof->choice =
		pprof_choose(pprof->types, string_at(pprof, pprof->scalars[PPROF_DEFAULT_TYPE]));
	if (!read_each(pprof, PPROF_MAPPING, &pb__mapping__descriptor, take_mapping) ||
	    !read_each(pprof, PPROF_FUNCTION, &pb__function__descriptor, take_function) ||
	    !read_each(pprof, PPROF_LOCATION, &pb__location__descriptor, take_location) ||
	    !read_each(pprof, PPROF_SAMPLE, &pb__sample__descriptor, take_sample))
		return false;
	profile->start_ns = MAX((int64_t)pprof->scalars[PPROF_TIME], 0);
	profile->duration_ms = CLAMP(
		(int64_t)pprof->scalars[PPROF_DURATION] / (int64_t)NSEC_PER_MSEC, 0, G_MAXUINT32);
	type = &g_array_index(pprof->types, struct pprof_type, pprof->choice.value);
	if (pprof->choice.is_event)
		pprof_set_event(profile, type, pprof->scalars[PPROF_PERIOD]);
	else
		pprof_set_unit(profile, type, &pprof->period_type, pprof->scalars[PPROF_PERIOD]);
	if (pprof->choice.is_latency)
		profile->latency = profile->wall = true;
	return true;
}

static bool read_pprof(struct input *input, struct profile *profile, GError **error)
{
	size_t size = INPUT_MAX_UNPACKED + 1;
	struct pprof pprof = { .profile = profile, .start = input_peek(input, &size) };

	if (input->error || size > INPUT_MAX_UNPACKED)
		return fail(error, "%s is larger than 2 GiB, the limit for another tool's file",
			    input->name);
	if (input->cut_off)
		return fail(error, "%s is cut off: copy or record it again", input->name);
	pprof.end = pprof.start + size;
	pprof.storage = g_string_chunk_new(INPUT_HEAD_SIZE);
	pprof.strings = g_ptr_array_new();
	pprof.types = g_array_new(FALSE, FALSE, sizeof(struct pprof_type));
	pprof.period_type = (struct pprof_type){ "", "" };
	pprof.mappings = g_hash_table_new(NULL, NULL);
	pprof.functions = g_hash_table_new(NULL, NULL);
	pprof.locations = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	pprof.frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	read_parts(&pprof);
	g_array_unref(pprof.frames);
	g_hash_table_unref(pprof.locations);
	g_hash_table_unref(pprof.functions);
	g_hash_table_unref(pprof.mappings);
	g_array_unref(pprof.types);
	g_ptr_array_unref(pprof.strings);
	g_string_chunk_free(pprof.storage);
	return !pprof.fault || fail(error, "%s %s", input->name, pprof.fault);
}

/*
 * pprof has no magic number. A file is taken for pprof if it has control bytes that text does not,
 * and its first three fields fit Profile, whose fields up to string_table are never integers.
 */
static bool recognise_pprof(const char *head, size_t size)
{
	const uint8_t *at = (const uint8_t *)head, *end = at + size;
	struct wire_field field;
	bool binary = false;

	for (size_t i = 0; i < size && !binary; i++)
		binary = (uint8_t)head[i] < '\t';
	for (int seen = 0; binary && seen < 3; seen++, at += field.size) {
		if (wire_parse(&at, end, &field) != WIRE_OK || field.number > PPROF_LAST_FIELD ||
		    (field.number <= PPROF_STRING && field.integer))
			return false;
		if (field.size >= (size_t)(end - at))
			return seen || size == INPUT_HEAD_SIZE;
	}
	return binary;
}

static const struct reader pprof_reader = { "pprof", READER_BY_SHAPE, recognise_pprof, read_pprof };
REGISTER(readers, pprof_reader);
