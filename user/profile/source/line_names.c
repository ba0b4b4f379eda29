// SPDX-License-Identifier: GPL-2.0-only
/*
 * With no code to hold a source against, the lines themselves are the check: a file is believed only
 * if a function begins on every line where the profile has one.
 */
#include "profile/source/line_names.h"

#include "profile/source/outline.h"
#include "profile/source/source.h"

/* Line 0 is a main chunk, and line 1 may be a host's wrapper around the file, as nginx makes. */
static bool is_candidate(const struct function *function)
{
	return function->kind == FUNCTION_SOURCE && function->line > 1 && !function->fingerprint &&
	       g_str_has_suffix(function->file, ".lua");
}

/* Maps each line on which functions begin to their name, which is NULL unless they share one. */
static GHashTable *names_by_line(const struct outline *outline)
{
	GHashTable *names = g_hash_table_new(NULL, NULL);

	for_each_item(const struct definition, definition, outline->definitions) {
		const uint32_t lines[] = { definition->keyword_line, definition->bracket_line };

		for (size_t i = 0; i < G_N_ELEMENTS(lines); i++) {
			void *line = GUINT_TO_POINTER(lines[i]), *other;
			bool differs = g_hash_table_lookup_extended(names, line, NULL, &other) &&
				       g_strcmp0(other, definition->name) != 0;

			g_hash_table_insert(names, line, differs ? NULL : definition->name);
		}
	}
	return names;
}

static void name_functions(struct profile *profile, const GArray *ids,
			   const struct outline *outline)
{
	g_autoptr(GHashTable) names = names_by_line(outline);

	for_each_item(const uint32_t, id, ids)
		if (!g_hash_table_contains(
			    names, GUINT_TO_POINTER(profile_function_at(profile, *id)->line)))
			return;
	for_each_item(const uint32_t, id, ids) {
		struct function function = *profile_function_at(profile, *id);

		if (*function.name || function.name_rank)
			continue;
		function.name = g_hash_table_lookup(names, GUINT_TO_POINTER(function.line));
		profile_function(profile, &function);
	}
}

void source_name_lines(struct profile *profile, const char *source_dir)
{
	g_autoptr(GHashTable) by_file =
		g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
	GHashTableIter each;
	void *file, *ids;

	for (uint32_t id = 0; source_dir && id < profile->functions->len; id++) {
		const struct function *function = profile_function_at(profile, id);

		if (!is_candidate(function))
			continue;
		ids = g_hash_table_lookup(by_file, function->file);
		if (!ids) {
			ids = g_array_new(FALSE, FALSE, sizeof(id));
			g_hash_table_insert(by_file, (void *)function->file, ids);
		}
		g_array_append_val((GArray *)ids, id);
	}
	for (g_hash_table_iter_init(&each, by_file); g_hash_table_iter_next(&each, &file, &ids);) {
		g_autofree char *text = source_read(profile, file, source_dir, NULL);
		struct outline *outline = text ? outline_new(text) : NULL;

		if (outline)
			name_functions(profile, ids, outline);
		outline_free(outline);
	}
}
