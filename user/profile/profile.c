// SPDX-License-Identifier: GPL-2.0-only
/* The profile's arrays, and the hash tables that intern what goes into them. */
#include "profile/profile.h"

#include "base/text.h"

#include <string.h>

/* Each table maps a copy of an item's identifying bytes to its id. */
struct profile_index {
	GStringChunk *storage;	   /* text and keys, freed all at once */
	GHashTable *paths, *names; /* raw bytes to clean text */
	GHashTable *functions, *frames, *stacks, *zones, *routes, *fibers, *buckets;
	GHashTable *places; /* a function_key without its variant, to a struct place */
};

/*
 * A function that is_unread is taken for the only one that has been seen at its file and line,
 * before it or after. Where there are several, it stays a function of its own.
 */
struct place {
	uint32_t first; /* the id of the first function there */
	bool is_unread; /* as that one still is */
	bool is_shared;
};

struct function_key {
	const char *file, *name;
	uint64_t fingerprint;
	uint32_t line;
	uint16_t kind, twin;
};

struct zone_key {
	const char *name;
	uint64_t parent;
};

/* The multiplier is 2^64 divided by the golden ratio, as in Fibonacci hashing. */
static guint hash_words(const void *key, size_t size)
{
	uint64_t hash = 0;

	for (size_t at = 0; at < size; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, (const char *)key + at, sizeof(word));
		hash = (hash ^ word) * 0x9e3779b97f4a7c15;
		hash ^= hash >> 32;
	}
	return hash;
}

/* Keys have no padding, so they hash and compare as bytes. */
#define DEFINE_KEY(type)                                                                           \
	static guint type##_hash(const void *key)                                                  \
	{                                                                                          \
		return hash_words(key, sizeof(struct type));                                       \
	}                                                                                          \
	static gboolean type##_equal(const void *a, const void *b)                                 \
	{                                                                                          \
		return !memcmp(a, b, sizeof(struct type));                                         \
	}

DEFINE_KEY(function_key)
DEFINE_KEY(zone_key)
DEFINE_KEY(frame)
DEFINE_KEY(stack)
DEFINE_KEY(labels)

/* Returns the id that @table has for @key. If it has none, @item is appended to @items. */
static uint32_t intern(struct profile *profile, GHashTable *table, const void *key, size_t key_size,
		       GArray *items, const void *item)
{
	void *id;

	if (g_hash_table_lookup_extended(table, key, NULL, &id))
		return GPOINTER_TO_UINT(id);
	g_hash_table_insert(table,
			    g_string_chunk_insert_len(profile->index->storage, key, key_size),
			    GUINT_TO_POINTER(items->len));
	g_array_append_vals(items, item, 1);
	return items->len - 1;
}

/* Equal text gets one address, so keys can hold the pointer. */
static const char *intern_text(struct profile *profile, GHashTable *table, const char *raw,
			       size_t limit)
{
	GStringChunk *storage = profile->index->storage;
	char *text = g_hash_table_lookup(table, raw);

	if (!text) {
		g_autofree char *clean = text_clean(raw, limit);

		text = g_string_chunk_insert_const(storage, clean);
		g_hash_table_insert(table, g_string_chunk_insert_const(storage, raw), text);
	}
	return text;
}

const char *profile_text(struct profile *profile, const char *text)
{
	return intern_text(profile, profile->index->names, text ?: "", TEXT_NAME_MAX);
}

struct profile *profile_new(void)
{
	struct profile *profile = g_new0(struct profile, 1);
	struct profile_index *index = g_new0(struct profile_index, 1);

	index->storage = g_string_chunk_new(64 << 10);
	index->paths = g_hash_table_new(g_str_hash, g_str_equal);
	index->names = g_hash_table_new(g_str_hash, g_str_equal);
	index->functions = g_hash_table_new(function_key_hash, function_key_equal);
	index->places =
		g_hash_table_new_full(function_key_hash, function_key_equal, g_free, g_free);
	index->frames = g_hash_table_new(frame_hash, frame_equal);
	index->stacks = g_hash_table_new(stack_hash, stack_equal);
	index->zones = g_hash_table_new(zone_key_hash, zone_key_equal);
	index->routes = g_hash_table_new(NULL, NULL);
	index->fibers = g_hash_table_new(NULL, NULL);
	index->buckets = g_hash_table_new(labels_hash, labels_equal);
	profile->index = index;

	profile->functions = g_array_new(FALSE, TRUE, sizeof(struct function));
	profile->frames = g_array_new(FALSE, TRUE, sizeof(struct frame));
	profile->stacks = g_array_new(FALSE, TRUE, sizeof(struct stack));
	profile->zones = g_array_new(FALSE, TRUE, sizeof(struct zone));
	profile->buckets = g_array_new(FALSE, TRUE, sizeof(struct bucket));
	profile->ticks = g_array_new(FALSE, FALSE, sizeof(struct tick));
	profile->gauges = g_array_new(FALSE, FALSE, sizeof(struct gauge));
	profile->processes = g_array_new(FALSE, TRUE, sizeof(struct profile_process));
	profile->routes = g_ptr_array_new();
	profile->fibers = g_ptr_array_new();
	profile->facts = json_object();
	profile->event = profile->backend = "";

	g_array_set_size(profile->stacks, 1);
	g_array_append_vals(profile->zones, &(struct zone){ .name = NO_ZONE_NAME }, 1);
	profile_route(profile, "");
	profile_fiber(profile, "");
	return profile;
}

struct profile *profile_new_like(const struct profile *model)
{
	struct profile *to = profile_new();

	to->unit = model->unit;
	to->event = profile_text(to, model->event);
	to->event_period = model->event_period;
	to->backend = profile_text(to, model->backend);
	to->frequency = model->frequency;
	to->period_ns = model->period_ns;
	to->start_ns = model->start_ns;
	to->duration_ms = model->duration_ms;
	to->lost = model->lost;
	to->wall = model->wall;
	to->latency = model->latency;
	return to;
}

void profile_free(struct profile *profile)
{
	if (!profile)
		return;

	struct profile_index *index = profile->index;
	GHashTable *tables[] = { index->paths,	index->names, index->functions, index->frames,
				 index->stacks, index->zones, index->routes,	index->buckets,
				 index->places, index->fibers };
	GArray *arrays[] = { profile->functions, profile->frames,   profile->stacks,
			     profile->zones,	 profile->buckets,  profile->ticks,
			     profile->gauges,	 profile->processes };

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		g_hash_table_unref(tables[i]);
	for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
		g_array_unref(arrays[i]);
	g_ptr_array_unref(profile->routes);
	g_ptr_array_unref(profile->fibers);
	json_decref(profile->facts);
	g_string_chunk_free(index->storage);
	g_free(index);
	g_free(profile);
}

/* The function's text must have been interned. */
static struct function_key key_of(const struct function *function)
{
	return (struct function_key){
		function->file,	       function_name_is_identity(function) ? function->name : NULL,
		function->fingerprint, function->line,
		function->kind,	       function->twin
	};
}

static void add_key(struct profile *profile, const struct function_key *key, uint32_t id)
{
	g_hash_table_insert(
		profile->index->functions,
		g_string_chunk_insert_len(profile->index->storage, (const char *)key, sizeof(*key)),
		GUINT_TO_POINTER(id));
}

void profile_identify(struct profile *profile, uint32_t id, const struct function *read)
{
	struct function *known = profile_function_at(profile, id), identified = *known;
	struct function_key old_key = key_of(known), key;

	identified.fingerprint = read->fingerprint;
	identified.twin = read->twin;
	key = key_of(&identified);
	if (known->fingerprint || g_hash_table_contains(profile->index->functions, &key))
		return;
	g_hash_table_remove(profile->index->functions, &old_key);
	add_key(profile, &key, id);
	*known = identified;
}

/* For a function whose key is new. Returns the id that it shares, or else the next one. */
static uint32_t settle_in_place(struct profile *profile, const struct function *function,
				bool is_unread)
{
	struct function_key key = { function->file, .line = function->line,
				    .kind = function->kind };
	struct place *place = g_hash_table_lookup(profile->index->places, &key);
	uint32_t next = profile->functions->len;

	if (!place) {
		g_hash_table_insert(profile->index->places, g_memdup2(&key, sizeof(key)),
				    g_memdup2(&(struct place){ next, is_unread }, sizeof(*place)));
		return next;
	}
	if (is_unread)
		return place->is_shared ? next : place->first;
	if (place->is_unread) {
		place->is_unread = false;
		profile_identify(profile, place->first, function);
		return place->first;
	}
	place->is_shared = true;
	return next;
}

uint32_t profile_function(struct profile *profile, const struct function *function)
{
	struct function clean = *function, *known;
	uint32_t id = profile->functions->len;
	struct function_key key;
	void *found;

	clean.landmarks = NULL;
	clean.is_unread = false;
	clean.name = profile_text(profile, function->name);
	clean.file =
		intern_text(profile, profile->index->paths, function->file ?: "", PROFILE_PATH_MAX);
	key = key_of(&clean);
	if (g_hash_table_lookup_extended(profile->index->functions, &key, NULL, &found))
		id = GPOINTER_TO_UINT(found);
	else if (function->fingerprint || function->is_unread)
		id = settle_in_place(profile, &clean, function->is_unread);
	if (id == profile->functions->len) {
		add_key(profile, &key, id);
		g_array_append_val(profile->functions, clean);
	}

	known = profile_function_at(profile, id);
	if (clean.name_rank > known->name_rank ||
	    (clean.name_rank == known->name_rank && !*known->name))
		*known = clean;
	return id;
}

uint32_t profile_frame(struct profile *profile, const struct frame *frame)
{
	return intern(profile, profile->index->frames, frame, sizeof(*frame), profile->frames,
		      frame);
}

uint32_t profile_stack(struct profile *profile, uint32_t parent, uint32_t frame)
{
	struct stack stack = { parent, frame };

	return intern(profile, profile->index->stacks, &stack, sizeof(stack), profile->stacks,
		      &stack);
}

uint32_t profile_zone(struct profile *profile, uint32_t parent, const char *name)
{
	GHashTable *zones = profile->index->zones;
	struct zone_key key = { .parent = parent };

	/* Past the limit even the text is not kept, or names made per request would fill memory. */
	if (profile->zones->len > PROFILE_MAX_ZONES) {
		key.name = g_hash_table_lookup(profile->index->names, name);
		if (!g_hash_table_contains(zones, &key))
			key = (struct zone_key){ profile_text(profile, OTHER_ZONE_NAME), 0 };
	} else {
		key.name = profile_text(profile, name);
	}
	return intern(profile, zones, &key, sizeof(key), profile->zones,
		      &(struct zone){ key.name, key.parent });
}

char *zone_path(const GArray *zones, uint32_t zone)
{
	const struct zone *all = (void *)zones->data;
	GString *path = g_string_new(all[zone].name);

	while ((zone = all[zone].parent))
		g_string_prepend(g_string_prepend(path, ZONE_SEPARATOR), all[zone].name);
	return g_string_free(path, FALSE);
}

/* A target's clients may choose paths and the names of fibers, so both have the limit of zones. */
static uint32_t intern_label(struct profile *profile, GHashTable *ids, GPtrArray *texts,
			     const char *raw)
{
	char *text;
	void *id;

	if (texts->len > PROFILE_MAX_ZONES &&
	    !g_hash_table_contains(ids, g_hash_table_lookup(profile->index->names, raw)))
		raw = OTHER_ZONE_NAME;
	text = (char *)profile_text(profile, raw);
	if (g_hash_table_lookup_extended(ids, text, NULL, &id))
		return GPOINTER_TO_UINT(id);
	g_hash_table_insert(ids, text, GUINT_TO_POINTER(texts->len));
	g_ptr_array_add(texts, text);
	return texts->len - 1;
}

uint32_t profile_route(struct profile *profile, const char *route)
{
	return intern_label(profile, profile->index->routes, profile->routes, route);
}

uint32_t profile_fiber(struct profile *profile, const char *name)
{
	return intern_label(profile, profile->index->fibers, profile->fibers, name);
}

uint32_t profile_bucket(struct profile *profile, const struct labels *labels)
{
	return intern(profile, profile->index->buckets, labels, sizeof(*labels), profile->buckets,
		      &(struct bucket){ .labels = *labels });
}

void profile_count(struct profile *profile, uint32_t bucket, uint64_t value, uint64_t objects)
{
	profile_bucket_at(profile, bucket)->value += value;
	profile_bucket_at(profile, bucket)->objects += objects;
}

void profile_tick(struct profile *profile, const struct tick *tick)
{
	profile_count(profile, tick->bucket, tick->value, tick->objects);
	g_array_append_vals(profile->ticks, tick, 1);
}

struct profile_process *profile_find_process(const struct profile *profile, uint32_t pid)
{
	for_each_item(struct profile_process, process, profile->processes)
		if (process->pid == pid)
			return process;
	return NULL;
}

void profile_set_process(struct profile *profile, const struct profile_process *process)
{
	struct profile_process clean = *process;
	struct profile_process *known = profile_find_process(profile, process->pid);

	clean.command = profile_text(profile, process->command);
	clean.runtime = profile_text(profile, process->runtime);
	clean.build = profile_text(profile, process->build);
	clean.container = profile_text(profile, process->container);
	if (known)
		*known = clean;
	else
		g_array_append_val(profile->processes, clean);
}

#define PID_KEY_SIZE sizeof("4294967295")

void profile_set_fact(struct profile *profile, const char *topic, uint32_t pid, json_t *document)
{
	char key[PID_KEY_SIZE];

	if (!json_object_get(profile->facts, topic))
		json_object_set_new(profile->facts, topic, json_object());
	g_snprintf(key, sizeof(key), "%u", pid);
	json_object_set_new(json_object_get(profile->facts, topic), key, document);
}

json_t *profile_fact(const struct profile *profile, const char *topic, uint32_t pid)
{
	char key[PID_KEY_SIZE];

	g_snprintf(key, sizeof(key), "%u", pid);
	return json_object_get(json_object_get(profile->facts, topic), key);
}

void profile_note(struct profile *profile, const char *sentence)
{
	g_autofree char *clean = text_clean(sentence, PROFILE_PATH_MAX);
	json_t *note;
	size_t i;

	if (!profile_fact(profile, "notes", 0))
		profile_set_fact(profile, "notes", 0, json_array());
	json_array_foreach(profile_fact(profile, "notes", 0), i, note)
		if (!g_strcmp0(json_string_value(note), clean))
			return;
	json_array_append_new(profile_fact(profile, "notes", 0), json_string(clean));
}
