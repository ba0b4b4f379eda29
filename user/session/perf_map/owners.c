// SPDX-License-Identifier: GPL-2.0-only
/*
 * A function's label grows when a later function would have the same, and its name may be found
 * late. So owners are told apart as a profile tells functions apart, and not by their names. Only
 * of an earlier map's owners is nothing but the name known.
 */
#include "session/perf_map/owners.h"

#include "base/text.h"
#include "profile/label.h"

#include <string.h>

/* An owner's number is an index times KINDS, plus an enum code_fit or NAME_ONLY, plus FIRST. */
#define NAME_ONLY (CODE_WHOLE + 1)
#define KINDS (NAME_ONLY + 1)
#define FIRST (FORGOTTEN_OWNERS + 1)

static const char *const fixed_names[FIRST] = {
	[SEVERAL_OWNERS] = INCOMPLETE_PREFIX "address reused]",
	[FORGOTTEN_OWNERS] = INCOMPLETE_PREFIX "flushed long ago]",
};

/* What goes around a function's label. */
static const struct wrapping {
	const char *before, *after;
} wrappings[] = {
	[CODE_EXACT] = { "", "" },
	[CODE_APPROXIMATE] = { "", " [approximate]" },
	[CODE_WHOLE] = { "[", WHOLE_TRACE_SUFFIX },
};

struct owners {
	struct profile *profile; /* holds nothing but functions */
	struct function_labels *labels;
	GPtrArray *names;
	GHashTable *by_name; /* to an owner's number */
};

static uint32_t number_of(uint32_t index, unsigned int kind)
{
	return index * KINDS + kind + FIRST;
}

static uint32_t index_of(uint32_t owner)
{
	return (owner - FIRST) / KINDS;
}

static unsigned int kind_of(uint32_t owner)
{
	return (owner - FIRST) % KINDS;
}

struct owners *owners_new(void)
{
	struct owners *owners = g_new0(struct owners, 1);

	owners->profile = profile_new();
	owners->names = g_ptr_array_new_with_free_func(g_free);
	owners->by_name = g_hash_table_new(g_str_hash, g_str_equal);
	for (uint32_t owner = SEVERAL_OWNERS; owner < FIRST; owner++)
		g_hash_table_insert(owners->by_name, (char *)fixed_names[owner],
				    GUINT_TO_POINTER(owner));
	return owners;
}

void owners_free(struct owners *owners)
{
	g_clear_pointer(&owners->labels, function_labels_free);
	profile_free(owners->profile);
	g_hash_table_unref(owners->by_name);
	g_ptr_array_unref(owners->names);
	g_free(owners);
}

unsigned int owners_count(const struct owners *owners)
{
	return owners->profile->functions->len;
}

uint32_t owner_of_piece(struct owners *owners, const struct code_piece *piece)
{
	return number_of(profile_function(owners->profile, piece->function), piece->fit);
}

uint32_t owner_of_name(struct owners *owners, const char *name)
{
	g_autofree char *clean = text_clean(name, G_MAXSIZE);
	uint32_t owner = GPOINTER_TO_UINT(g_hash_table_lookup(owners->by_name, clean));

	if (owner)
		return owner;
	owner = number_of(owners->names->len, NAME_ONLY);
	g_hash_table_insert(owners->by_name, clean, GUINT_TO_POINTER(owner));
	g_ptr_array_add(owners->names, g_steal_pointer(&clean));
	return owner;
}

/* What follows @start in @text, or NULL if it does not begin so. @text may be NULL too. */
static const char *after(const char *text, const char *start)
{
	return text && g_str_has_prefix(text, start) ? text + strlen(start) : NULL;
}

/* Whether nothing is left of a label, but perhaps a variant. */
static bool is_end(const char *rest)
{
	return rest && (!*rest || *rest == '#');
}

/* Whether profile/label.c gives the function this label, among some set of other functions. */
static bool may_be_label(const char *label, const struct function *function)
{
	g_autofree char *line = g_strdup_printf(":%u", function->line);

	if (function->kind != FUNCTION_SOURCE)
		return is_end(after(label, function->name));
	for (const char *file = function->file; file; file = after(strchr(file, '/'), "/")) {
		const char *rest = after(label, file);
		const char *past_name = after(after(rest, ":"), function->name);

		if (is_end(after(rest, line)) || is_end(past_name) ||
		    is_end(after(past_name, line)))
			return true;
	}
	return false;
}

static bool may_be_name(const struct owners *owners, const char *name, uint32_t owner)
{
	const struct wrapping *wrapping = &wrappings[kind_of(owner)];
	const char *rest = after(name, wrapping->before);
	g_autofree char *label = NULL;

	if (!rest || !g_str_has_suffix(rest, wrapping->after))
		return false;
	label = g_strndup(rest, strlen(rest) - strlen(wrapping->after));
	return may_be_label(label, profile_function_at(owners->profile, index_of(owner)));
}

uint32_t owners_unite(const struct owners *owners, uint32_t a, uint32_t b)
{
	uint32_t named = kind_of(a) == NAME_ONLY ? a : b, known = named == a ? b : a;

	if (a == b)
		return a;
	if (a < FIRST || b < FIRST || kind_of(named) != NAME_ONLY || kind_of(known) == NAME_ONLY)
		return NO_OWNER;
	return may_be_name(owners, owners->names->pdata[index_of(named)], known) ? known : NO_OWNER;
}

void owners_relabel(struct owners *owners)
{
	g_clear_pointer(&owners->labels, function_labels_free);
	owners->labels = function_labels_new(owners->profile, NULL);
}

void owner_append_name(const struct owners *owners, uint32_t owner, GString *text)
{
	if (owner < FIRST) {
		g_string_append(text, fixed_names[owner]);
	} else if (kind_of(owner) == NAME_ONLY) {
		g_string_append(text, owners->names->pdata[index_of(owner)]);
	} else {
		g_string_append(text, wrappings[kind_of(owner)].before);
		g_string_append(text, function_label(owners->labels, index_of(owner)));
		g_string_append(text, wrappings[kind_of(owner)].after);
	}
}
