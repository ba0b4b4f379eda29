// SPDX-License-Identifier: GPL-2.0-only
#include "profile/aborts/aborts.h"

#include "profile/identity.h"

#include <glib.h>
#include <string.h>

static const char *const flush_causes[] = { "call", "traces", "code" };

json_t *aborts_new(void)
{
	return json_pack("{sb s{si si si} s[]}", "watched", true, "flushes", "call", 0, "traces", 0,
			 "code", 0, "aborts");
}

static json_int_t number_in(const json_t *object, const char *key)
{
	return MAX(json_integer_value(json_object_get(object, key)), 0);
}

static void add_number(json_t *object, const char *key, json_int_t more)
{
	json_int_t number = number_in(object, key);

	json_object_set_new(object, key, json_integer(number + MIN(more, INT64_MAX - number)));
}

void aborts_count(json_t *document, json_t *abort)
{
	add_number(abort, "count", 1);
	json_array_append_new(json_object_get(document, "aborts"), abort);
}

void aborts_count_flush(json_t *document, const char *cause)
{
	add_number(json_object_get(document, "flushes"), cause, 1);
}

void aborts_note_gap(json_t *document, const char *gap)
{
	if (gap && !json_object_get(document, "at_least"))
		json_object_set_new(document, "at_least", json_string(gap));
}

bool aborts_are_watched(const json_t *document)
{
	return json_is_true(json_object_get(document, "watched"));
}

bool aborts_are_exact(const json_t *document)
{
	return aborts_are_watched(document) && !json_object_get(document, "at_least");
}

uint64_t aborts_total(const json_t *document)
{
	uint64_t sum = 0;
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(document, "aborts"), i, entry)
		sum += number_in(entry, "count");
	return sum;
}

uint64_t aborts_flushes(const json_t *document)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(flush_causes); i++)
		sum += number_in(json_object_get(document, "flushes"), flush_causes[i]);
	return sum;
}

uint64_t flushes_found_since(const json_t *before, json_t *now)
{
	uint64_t sum = 0;
	const char *vm;
	json_t *compiler;

	json_object_foreach(json_object_get(now, "compilers"), vm, compiler) {
		json_t *known = json_object_get(json_object_get(before, "compilers"), vm);
		json_int_t more = json_integer_value(json_object_get(compiler, "flushes")) -
				  json_integer_value(json_object_get(known, "flushes"));

		if (known && more > 0)
			sum += more;
	}
	return sum;
}

static guint hash_entry(const void *entry)
{
	uint64_t hash = g_str_hash(json_string_value(json_object_get(entry, "file")) ?: "");

	hash = row_id(row_id(hash, number_in(entry, "at")), number_in(entry, "reason"));
	return row_id(hash, number_in(json_object_get(entry, "start"), "at"));
}

/* Whether two entries differ at most in their counts. */
static gboolean are_alike(const void *one, const void *other)
{
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)one, key, value)
		if (strcmp(key, "count") != 0 && !json_equal(value, json_object_get(other, key)))
			return FALSE;
	return json_object_size(one) == json_object_size(other);
}

static void add_entries(json_t *document, const json_t *later)
{
	g_autoptr(GHashTable) known = g_hash_table_new(hash_entry, are_alike);
	json_t *entries = json_object_get(document, "aborts"), *entry;
	size_t i;

	if (!json_is_array(entries) || !json_array_size(later))
		return;
	json_array_foreach(entries, i, entry)
		g_hash_table_add(known, entry);
	json_array_foreach(later, i, entry) {
		json_t *alike = g_hash_table_lookup(known, entry);

		if (alike) {
			add_number(alike, "count", number_in(entry, "count"));
		} else if (json_array_size(entries) < ABORTS_MAX) {
			alike = json_deep_copy(entry);
			json_array_append_new(entries, alike);
			g_hash_table_add(known, alike);
		} else {
			aborts_note_gap(document, JIT_GAP_ROOM);
		}
	}
}

void aborts_add(json_t *document, const json_t *later)
{
	if (!aborts_are_watched(later)) {
		if (!aborts_are_watched(document))
			json_object_update_missing(document, (json_t *)later);
		return;
	}
	if (!aborts_are_watched(document)) {
		json_object_clear(document);
		json_object_update_new(document, aborts_new());
		json_object_set(document, "since_ms", json_object_get(later, "since_ms"));
		json_object_set(document, "from_start", json_object_get(later, "from_start"));
	}
	aborts_note_gap(document, json_string_value(json_object_get(later, "at_least")));
	for (size_t i = 0; i < G_N_ELEMENTS(flush_causes); i++)
		add_number(json_object_get(document, "flushes"), flush_causes[i],
			   number_in(json_object_get(later, "flushes"), flush_causes[i]));
	add_entries(document, json_object_get(later, "aborts"));
}
