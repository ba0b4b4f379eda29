// SPDX-License-Identifier: GPL-2.0-only
/*
 * The field "stack" has each Lua function as "file.lua:firstline". The field "names" has the same
 * frames as "file.lua:name", where the module had been taught the name. It may lack outer frames,
 * so the two are paired from the inner end. See include/vmtop/luajit/text.h.
 */
#include "format/perf/fields.h"

#include "format/frame_text.h"
#include "profile/label.h"

#define MODULE_INCOMPLETE "[incomplete:"
#define MODULE_UNPROBED MODULE_INCOMPLETE "run_vmtop_probe]"
#define MODULE_HOST "[host]"
#define MODULE_WHOLE_TRACE "[+inlined]"

#define AMBIGUOUS UINT32_MAX

struct field_reader {
	struct profile *profile;
	GHashTable *frames; /* "place;name" -> the frame's id */
	/* Each maps to the id of a function that the profile had at first, or to AMBIGUOUS. */
	GHashTable *files;  /* by base name */
	GHashTable *places; /* by "base name:first line" */
};

/* NULL unless @key stands for exactly one. */
static const struct function *known(const struct field_reader *reader, GHashTable *table,
				    const char *key)
{
	void *id;

	if (!g_hash_table_lookup_extended(table, key, NULL, &id) ||
	    GPOINTER_TO_UINT(id) == AMBIGUOUS)
		return NULL;
	return profile_function_at(reader->profile, GPOINTER_TO_UINT(id));
}

static void learn_function(struct field_reader *reader, uint32_t id)
{
	const struct function *function = profile_function_at(reader->profile, id);
	char *file = g_path_get_basename(function->file);
	char *place = g_strdup_printf("%s:%u", file, function->line);
	const struct function *sibling = known(reader, reader->files, file);
	bool is_only_file = !g_hash_table_contains(reader->files, file) ||
			    (sibling && sibling->file == function->file);
	bool is_only_function = !g_hash_table_contains(reader->places, place);

	g_hash_table_insert(reader->files, file, GUINT_TO_POINTER(is_only_file ? id : AMBIGUOUS));
	g_hash_table_insert(reader->places, place,
			    GUINT_TO_POINTER(is_only_function ? id : AMBIGUOUS));
}

struct field_reader *field_reader_new(struct profile *profile)
{
	struct field_reader *reader = g_new(struct field_reader, 1);

	*reader = (struct field_reader){ profile, frame_cache_new(), frame_cache_new(),
					 frame_cache_new() };
	for (uint32_t id = 0; id < profile->functions->len; id++)
		if (profile_function_at(profile, id)->kind == FUNCTION_SOURCE)
			learn_function(reader, id);
	return reader;
}

void field_reader_free(struct field_reader *reader)
{
	g_hash_table_unref(reader->frames);
	g_hash_table_unref(reader->files);
	g_hash_table_unref(reader->places);
	g_free(reader);
}

/* The event's values have no blanks, so its "[incomplete:no_top]" is our "[incomplete: no top]". */
static uint32_t incomplete_marker(struct profile *profile, const char *place)
{
	g_autofree char *text =
		g_strconcat(INCOMPLETE_PREFIX, place + strlen(MODULE_INCOMPLETE), NULL);

	return function_from_text(profile, g_strdelimit(text, "_", ' '));
}

static uint32_t parse_function(struct field_reader *reader, const char *place, const char *named)
{
	const char *colon = strrchr(place, ':');
	struct function function = { .kind = FUNCTION_SOURCE };
	const struct function *sibling, *same;
	g_autofree char *file = NULL;
	guint64 line;

	if (g_str_has_prefix(place, MODULE_INCOMPLETE))
		return incomplete_marker(reader->profile, place);
	if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 0, G_MAXUINT32, &line, NULL))
		return function_from_text(reader->profile, place);

	file = g_strndup(place, colon - place);
	if (strcmp(named, place) != 0 && !strncmp(named, place, strlen(file) + 1)) {
		function.name = named + strlen(file) + 1;
		function.name_rank = NAME_IS_IDENTITY;
	}
	sibling = known(reader, reader->files, file);
	same = known(reader, reader->places, place);
	if (sibling && same && (!function.name || !strcmp(function.name, same->name)))
		return same - profile_function_at(reader->profile, 0);
	if (!sibling && !function.name)
		return function_from_text(reader->profile, place);
	function.file = sibling ? sibling->file : file;
	function.line = line;
	return profile_function(reader->profile, &function);
}

static uint32_t parse_frame(struct field_reader *reader, const char *place, const char *named)
{
	g_autofree char *key = g_strconcat(place, ";", named, NULL);
	void *id;

	if (!g_hash_table_lookup_extended(reader->frames, key, NULL, &id)) {
		struct frame frame = { parse_function(reader, place, named) };

		id = GUINT_TO_POINTER(profile_frame(reader->profile, &frame));
		g_hash_table_insert(reader->frames, g_steal_pointer(&key), id);
	}
	return GPOINTER_TO_UINT(id);
}

/* The time of a whole trace goes to a marker inside its function, as it does when polling. */
static uint32_t whole_trace_frame(struct profile *profile, uint32_t inside, const char *place)
{
	const struct function *function =
		profile_function_at(profile, profile_frame_at(profile, inside)->function);
	const char *name = function->line && *function->name ? function->name : place;
	g_autofree char *text = g_strconcat("[", name, WHOLE_TRACE_SUFFIX, NULL);

	return profile_frame(profile, &(struct frame){ function_from_text(profile, text) });
}

static void add_frame(struct field_reader *reader, GArray *frames, const char *place,
		      const char *marked)
{
	bool is_whole_trace = g_str_has_suffix(marked, MODULE_WHOLE_TRACE);
	size_t length = strlen(marked) - (is_whole_trace ? strlen(MODULE_WHOLE_TRACE) : 0);
	g_autofree char *named = g_strndup(marked, length);
	uint32_t frame = parse_frame(reader, place, named);

	g_array_append_val(frames, frame);
	if (is_whole_trace) {
		frame = whole_trace_frame(reader->profile, frame, place);
		g_array_append_val(frames, frame);
	}
}

struct labels field_reader_labels(struct field_reader *reader, const struct perf_lua_fields *fields)
{
	struct labels labels = { .state = state_from_key(fields->state), .trace = fields->traceno };
	g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_auto(GStrv) places = g_strsplit(fields->stack, ";", 0);
	g_auto(GStrv) names = g_strsplit(fields->names ?: "", ";", 0);
	guint depth = strcmp(fields->stack, MODULE_HOST) != 0 ? g_strv_length(places) : 0;
	guint named = g_strv_length(names);

	if (*fields->zone && strcmp(fields->zone, NO_ZONE_NAME) != 0 &&
	    !fields_ask_for_probe(fields))
		labels.zone = profile_zone(reader->profile, 0, fields->zone);
	for (guint i = 0; i < depth; i++) {
		guint from_leaf = depth - i;
		const char *name = from_leaf <= named ? names[named - from_leaf] : places[i];

		if (from_leaf == 1 && fields->name)
			name = fields->name;
		if (*places[i])
			add_frame(reader, frames, places[i], name);
	}
	labels_set_stack(reader->profile, &labels, (uint32_t *)frames->data, frames->len);
	return labels;
}

bool fields_ask_for_probe(const struct perf_lua_fields *fields)
{
	return !strcmp(fields->stack, MODULE_UNPROBED);
}
