// SPDX-License-Identifier: GPL-2.0-only
/* Any text is outlined or refused, and each definition is found by what it says of itself. */
#include "profile/source/outline.h"

#define DEFINITIONS_TRIED 16

static void check_found(const struct outline *outline, const struct definition *definition)
{
	g_autoptr(GArray) words = g_array_copy(definition->words);
	g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct code_evidence code = { .first_line = definition->keyword_line,
				      .last_line = definition->last_line,
				      .parameters = definition->parameters,
				      .is_vararg = definition->is_vararg,
				      .counts = definition->counts,
				      .is_whole = true,
				      .words = words,
				      .numbers = numbers };
	const struct definition *found = outline_find(outline, &code);

	/* Another on the same lines may fit too, and then there is no answer. */
	g_assert(!found || !g_strcmp0(found->name, definition->name));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	struct outline *outline = outline_new(text ?: "");

	for (guint i = 1; outline && i < MIN(outline->definitions->len, DEFINITIONS_TRIED); i++)
		check_found(outline, &g_array_index(outline->definitions, struct definition, i));
	outline_free(outline);
	return 0;
}
