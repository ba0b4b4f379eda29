// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds a loaded function in an outline. This is also the check that the source is still the one
 * that was loaded, made for each function by itself.
 *
 * A definition fits if it has the code's first and last lines, parameters and counts of constructs,
 * if its text has each of the code's names and strings, and if the code has each field that the
 * text names. Stripped code has no lines and no variables' names, so it needs a string at least.
 * The compiler folds numbers, so they only decide between definitions that all fit.
 */
#include "profile/source/outline.h"

#include "base/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* FNV-1a. */
uint32_t outline_hash(const char *word, size_t length)
{
	uint32_t hash = 2166136261;

	for (size_t i = 0; i < length; i++)
		hash = (hash ^ (uint8_t)word[i]) * 16777619;
	return hash;
}

/* A minus sign is a token of its own in the source, and part of the constant in the code. */
uint32_t outline_hash_number(double number)
{
	double size = fabs(number);

	return outline_hash((const char *)&size, sizeof(size));
}

static int compare_hashes(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

void outline_make_set(GArray *hashes)
{
	guint kept = 0;

	g_array_sort(hashes, compare_hashes);
	for_each_item(const uint32_t, hash, hashes)
		if (!kept || *hash != g_array_index(hashes, uint32_t, kept - 1))
			g_array_index(hashes, uint32_t, kept++) = *hash;
	g_array_set_size(hashes, kept);
}

static bool has(const GArray *set, const uint32_t *hash)
{
	return set->len && bsearch(hash, set->data, set->len, sizeof(*hash), compare_hashes);
}

static bool has_all(const GArray *set, const GArray *hashes)
{
	for_each_item(const uint32_t, hash, hashes)
		if (!has(set, hash))
			return false;
	return true;
}

static bool has_lines(const struct definition *definition, const struct code_evidence *code)
{
	return definition->last_line == code->last_line &&
	       (definition->keyword_line == code->first_line ||
		definition->bracket_line == code->first_line);
}

static bool fits(const struct definition *definition, const struct code_evidence *code)
{
	if (code->first_line && !has_lines(definition, code))
		return false;
	if (definition->parameters != code->parameters || definition->is_vararg != code->is_vararg)
		return false;
	if (!has_all(definition->words, code->words))
		return false;
	if (!code->is_whole)
		return true;
	return !memcmp(&definition->counts, &code->counts, sizeof(code->counts)) &&
	       has_all(code->words, definition->fields);
}

const struct definition *outline_find(const struct outline *outline, struct code_evidence *code)
{
	const struct definition *best = NULL;
	bool is_ambiguous = false;
	guint most = 0;

	if (!code->first_line && (!code->is_whole || !code->words->len))
		return NULL;
	outline_make_set(code->words);
	outline_make_set(code->numbers);
	for_each_item(const struct definition, definition, outline->definitions) {
		guint numbers = 0;

		if (!fits(definition, code))
			continue;
		for_each_item(const uint32_t, hash, code->numbers)
			numbers += has(definition->words, hash);
		if (!best || numbers > most) {
			best = definition;
			most = numbers;
			is_ambiguous = false;
		} else if (numbers == most && g_strcmp0(definition->name, best->name) != 0) {
			is_ambiguous = true;
		}
	}
	/* A main chunk, which has no keyword, is there only so that it is not taken for another. */
	return best && best->keyword_line && !is_ambiguous ? best : NULL;
}
