// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gives each function a label that is short and unique. A file is shown by its base name, with as
 * many folders as it takes to tell it from the others. Functions whose labels still clash get their
 * line or binary added, then the start of their variant, which is the same in every run, and as a
 * last resort their id.
 */
#include "profile/label.h"

#include "base/text.h"
#include "profile/identity.h"
#include "profile/variant.h"

#include <string.h>

struct file_label {
	const char *mapped;
	const char *end; /* within mapped */
	uint64_t id;
};

struct function_labels {
	const struct profile *profile;
	GStringChunk *texts;
	GHashTable *files; /* a function's interned path to its struct file_label */
	const char **labels;
	uint32_t slots;
	GPtrArray *path_map;
	uint64_t names; /* from sum_names() */
};

/* Labelling is slower than selecting, so selections that exist at the same time share labels. */
static _Thread_local struct function_labels *latest;

const struct function *function_of(const struct profile *profile, uint32_t function)
{
	static const struct function none = { "[no stack]", "", .kind = FUNCTION_MARKER };
	static const struct function host = { "[host]", "", .kind = FUNCTION_MARKER };

	if (function == NO_FUNCTION)
		return &none;
	return function == HOST_FUNCTION ? &host : profile_function_at(profile, function);
}

static const char *keep(struct function_labels *labels, char *text)
{
	const char *kept = g_string_chunk_insert_const(labels->texts, text);

	g_free(text);
	return kept;
}

/* Applies the entry of the path map that has the longest matching prefix. */
const char *function_labels_map_path(struct function_labels *labels, const char *path)
{
	const GPtrArray *path_map = labels->path_map;
	const char *label = NULL;
	size_t longest = 0;
	g_autofree char *mapped = NULL;

	for (guint i = 0; path_map && i < path_map->len; i++) {
		const char *entry = path_map->pdata[i], *equals = strrchr(entry, '=');
		size_t length = equals - entry;

		if (length > longest && !strncmp(path, entry, length)) {
			longest = length;
			label = equals + 1;
		}
	}
	if (!label)
		return path;
	mapped = g_strconcat(label, path + longest, NULL);
	return keep(labels, text_clean(mapped, PROFILE_PATH_MAX));
}

/* Extends the part of the path that is shown by one folder. */
static void lengthen(struct file_label *file)
{
	if (file->end > file->mapped)
		file->end--;
	while (file->end > file->mapped && file->end[-1] != '/')
		file->end--;
}

static void count_text(GHashTable *counts, const char *text)
{
	guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, text));

	g_hash_table_insert(counts, (char *)text, GUINT_TO_POINTER(count + 1));
}

static bool is_shared(GHashTable *counts, const char *text)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(counts, text)) > 1;
}

/* Lengthens the ends of @files, in rounds, until each is unique or whole. Empties the array. */
static void tell_files_apart(GPtrArray *files)
{
	while (files->len) {
		g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);

		for_each_pointer(const struct file_label, file, files)
			count_text(counts, file->end);
		for (guint i = files->len; i--;) {
			struct file_label *file = files->pdata[i];

			if (file->end > file->mapped && is_shared(counts, file->end))
				lengthen(file);
			else
				g_ptr_array_remove_index_fast(files, i);
		}
	}
}

static void label_files(struct function_labels *labels)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();

	for (uint32_t slot = 0; slot < labels->slots; slot++) {
		const char *path = function_of(labels->profile, slot_function(slot))->file;
		struct file_label *file;

		if (g_hash_table_contains(labels->files, path))
			continue;
		file = g_new(struct file_label, 1);
		file->mapped = function_labels_map_path(labels, path);
		file->end = file->mapped;
		file->id = row_id_of_text(0, path);
		/* A chunk named [string "a/b"] or (command line) has no folders. */
		if (file->mapped == path && *path != '[' && *path != '(') {
			file->end += strlen(path);
			lengthen(file);
		}
		g_hash_table_insert(labels->files, (char *)path, file);
		g_ptr_array_add(files, file);
	}
	tell_files_apart(files);
}

static const char *plain_label(struct function_labels *labels, uint32_t id)
{
	const struct function *function = function_of(labels->profile, id);
	const char *file = function_short_file(labels, id);

	if (!*file)
		return *function->name ? function->name : "[unnamed]";
	if (function->kind != FUNCTION_SOURCE)
		return *function->name ? function->name :
					 keep(labels, g_strdup_printf("[%s]", file));
	if (*function->name)
		return keep(labels, g_strconcat(file, ":", function->name, NULL));
	return keep(labels, g_strdup_printf("%s:%u", file, function->line));
}

/* Each of these is for a function whose label so far is another's too. */
typedef const char *label_refiner(struct function_labels *labels, uint32_t id, const char *label);

static const char *add_place(struct function_labels *labels, uint32_t id, const char *label)
{
	const struct function *function = function_of(labels->profile, id);
	const char *file = function_short_file(labels, id);

	if (function->kind == FUNCTION_KERNEL)
		return keep(labels, g_strconcat(label, " [kernel]", NULL));
	if (function->kind == FUNCTION_NATIVE && *file)
		return keep(labels, g_strconcat(file, ":", function->name, NULL));
	if (*function->name && function->line)
		return keep(labels, g_strdup_printf("%s:%u", label, function->line));
	return label;
}

static const char *add_short_variant(struct function_labels *labels, uint32_t id, const char *label)
{
	uint64_t variant = function_variant(function_of(labels->profile, id));

	if (!variant)
		return label;
	return keep(labels,
		    g_strdup_printf("%s#" VARIANT_HEAD_FORMAT, label, variant_head(variant)));
}

static const char *add_rest_of_variant(struct function_labels *labels, uint32_t id,
				       const char *label)
{
	uint64_t variant = function_variant(function_of(labels->profile, id));

	if (!variant)
		return label;
	return keep(labels,
		    g_strdup_printf("%s" VARIANT_TAIL_FORMAT, label, variant_tail(variant)));
}

/*
 * Returns whether any label was shared. Pseudo-functions do not count: our pprof files have
 * functions of the same names.
 */
static bool refine_shared(struct function_labels *labels, label_refiner *refine)
{
	g_autoptr(GHashTable) counts = g_hash_table_new(g_str_hash, g_str_equal);

	for (uint32_t slot = function_slot(0); slot < labels->slots; slot++)
		count_text(counts, labels->labels[slot]);
	if (g_hash_table_size(counts) == labels->profile->functions->len)
		return false;
	for (uint32_t slot = function_slot(0); slot < labels->slots; slot++)
		if (is_shared(counts, labels->labels[slot]))
			labels->labels[slot] =
				refine(labels, slot_function(slot), labels->labels[slot]);
	return true;
}

static void label_functions(struct function_labels *labels)
{
	label_refiner *const refiners[] = { add_place, add_short_variant, add_rest_of_variant };
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);

	for (uint32_t slot = 0; slot < labels->slots; slot++)
		labels->labels[slot] = plain_label(labels, slot_function(slot));
	for (size_t i = 0; i < G_N_ELEMENTS(refiners); i++)
		if (!refine_shared(labels, refiners[i]))
			return;
	for (uint32_t slot = function_slot(0); slot < labels->slots; slot++) {
		const char *label = labels->labels[slot];

		while (g_hash_table_contains(taken, label))
			label = keep(labels, g_strdup_printf("%s#%u", label, slot_function(slot)));
		g_hash_table_add(taken, (char *)label);
		labels->labels[slot] = label;
	}
}

/* A checksum that changes when a function gains a better name or a fingerprint under one id. */
static uint64_t sum_names(const struct profile *profile)
{
	uint64_t sum = 0;

	for_each_item(const struct function, function, profile->functions)
		sum = row_id(sum, (uintptr_t)function->name + function->fingerprint);
	return sum;
}

struct function_labels *function_labels_new(const struct profile *profile, GPtrArray *path_map)
{
	uint64_t names = sum_names(profile);
	struct function_labels *labels = latest;

	if (labels && labels->profile == profile && labels->path_map == path_map &&
	    labels->slots == function_slots(profile) && labels->names == names)
		return g_rc_box_acquire(labels);
	labels = g_rc_box_new(struct function_labels);
	*labels = (struct function_labels){
		.profile = profile,
		.texts = g_string_chunk_new(4096),
		.files = g_hash_table_new_full(NULL, NULL, NULL, g_free),
		.labels = g_new(const char *, function_slots(profile)),
		.slots = function_slots(profile),
		.path_map = path_map,
		.names = names,
	};
	label_files(labels);
	label_functions(labels);
	latest = labels;
	return labels;
}

static void clear_labels(void *data)
{
	struct function_labels *labels = data;

	if (latest == labels)
		latest = NULL;
	g_string_chunk_free(labels->texts);
	g_hash_table_unref(labels->files);
	g_free(labels->labels);
}

void function_labels_free(struct function_labels *labels)
{
	g_rc_box_release_full(labels, clear_labels);
}

const char *function_label(struct function_labels *labels, uint32_t function)
{
	if (function_slot(function) >= labels->slots)
		return plain_label(labels, function);
	return labels->labels[function_slot(function)];
}

const char *function_short_file(struct function_labels *labels, uint32_t function)
{
	const char *path = function_of(labels->profile, function)->file;
	const struct file_label *file = g_hash_table_lookup(labels->files, path);

	return file ? file->end : path;
}

const char *function_mapped_file(struct function_labels *labels, uint32_t function)
{
	const char *path = function_of(labels->profile, function)->file;
	const struct file_label *file = g_hash_table_lookup(labels->files, path);

	return file ? file->mapped : path;
}

struct function function_mapped(struct function_labels *labels, uint32_t function)
{
	struct function mapped = *function_of(labels->profile, function);

	mapped.file = function_mapped_file(labels, function);
	return mapped;
}

uint64_t function_id(struct function_labels *labels, uint32_t function)
{
	const struct function *known = function_of(labels->profile, function);
	const struct file_label *file = g_hash_table_lookup(labels->files, known->file);
	uint64_t id = row_id(file ? file->id : row_id_of_text(0, known->file), known->kind);

	if (function_name_is_identity(known))
		id = row_id_of_text(id, known->name);
	return row_id(row_id(id, known->line), function_variant(known));
}

bool function_matches(struct function_labels *labels, uint32_t function, const GRegex *regex)
{
	const struct function *known = function_of(labels->profile, function);
	const char *texts[] = { known->name, function_label(labels, function), known->file };

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		if (*texts[i] && g_regex_match(regex, texts[i], 0, NULL))
			return true;
	return false;
}

const char *state_name(unsigned int state)
{
	static const char *const names[VMTOP_STATES] = {
		"Compiled", "Interpreted", "C code", "Garbage Collector", "JIT Compiler", "Host",
	};

	return state < VMTOP_STATES ? names[state] : "Unknown";
}

const char *state_key(unsigned int state)
{
	return state < VMTOP_STATES ? vmtop_state_key(state) : "unknown";
}

int state_parse(const char *key)
{
	for (int state = 0; state < VMTOP_STATES; state++)
		if (!g_ascii_strcasecmp(key, vmtop_state_key(state)))
			return state;
	return -1;
}

const char *detail_key(enum vmtop_detail detail)
{
	static const char *const keys[VMTOP_DETAILS] = { "",	   "ffi", "helper", "exit",
							 "record", "opt", "asm" };

	return detail < VMTOP_DETAILS ? keys[detail] : "";
}

const struct unit_words *unit_words(enum unit unit)
{
	static const struct unit_words words[UNITS] = {
		[UNIT_SAMPLES] = { "samples", "Samples", "Samples", UNIT_SAMPLES },
		[UNIT_BYTES] = { "bytes", "Bytes", "Allocated", UNIT_SAMPLES },
		[UNIT_CALLS] = { "calls", "Calls", "Calls", UNIT_SAMPLES },
		[UNIT_EVENTS] = { "events", "Events", "Events", UNIT_EVENTS },
	};

	return &words[unit];
}

const char *profile_counts(const struct profile *profile)
{
	if (profile->latency)
		return "latency";
	return *profile->event ? profile->event : unit_name(profile->unit);
}

bool profiles_count_alike(const struct profile *a, const struct profile *b)
{
	return a->unit == b->unit && a->latency == b->latency && !strcmp(a->event, b->event);
}

/* A longer title would crowd out the names on a terminal of 80 columns. */
#define VALUE_TITLE_MAX strlen("context-switches")
/* What follows a colon is a tracepoint's own name, unless it is as short as the "u" of cycles:u. */
#define MODIFIERS_MAX 4

const char *profile_value_title(const struct profile *profile)
{
	const char *title = profile->event, *colon = strchr(title, ':');

	if (strlen(title) > VALUE_TITLE_MAX && colon && strlen(colon + 1) > MODIFIERS_MAX)
		title = colon + 1;
	if (!*title || strlen(title) > VALUE_TITLE_MAX)
		return unit_words(profile->unit)->title;
	return title;
}
