// SPDX-License-Identifier: GPL-2.0-only
/* Turns the names of frames in other tools' files into functions, frames and stacks. */
#include "format/frame_text.h"

#include <string.h>

/* How many frames at the root of an overlong stack stay, ahead of the "...". */
#define OUTERMOST_KEPT 8

/*
 * Finds the colon in "file.lua:name". The first colon counts only if it follows a lower-case
 * extension, which leaves "std::sort" and "Class:method" whole.
 */
static const char *end_of_file_name(const char *text)
{
	const char *colon = strchr(text, ':'), *extension = colon;

	if (!colon || !colon[1] || colon[1] == ':')
		return NULL;
	while (extension > text && g_ascii_islower(extension[-1]))
		extension--;
	if (extension == colon || extension <= text + 1)
		return NULL;
	return extension[-1] == '.' ? colon : NULL;
}

static bool is_marker(const char *text)
{
	if (!strcmp(text, ELISION_NAME) || g_str_has_prefix(text, INCOMPLETE_PREFIX))
		return true;
	return text[0] == '[' && g_str_has_suffix(text, WHOLE_TRACE_SUFFIX);
}

uint32_t function_from_text(struct profile *profile, const char *text)
{
	struct function function = { .name = text, .kind = FUNCTION_BUILTIN };
	const char *colon = end_of_file_name(text);
	g_autofree char *file = NULL;
	guint64 line;

	if (is_marker(text)) {
		function.kind = FUNCTION_MARKER;
	} else if (colon) {
		file = g_strndup(text, colon - text);
		function = (struct function){ colon + 1, file, .kind = FUNCTION_SOURCE };
		if (g_ascii_string_to_unsigned(colon + 1, 10, 1, G_MAXUINT32, &line, NULL)) {
			function.name = "";
			function.line = line;
		}
	}
	return profile_function(profile, &function);
}

static uint32_t elision_frame(struct profile *profile)
{
	struct frame frame = { function_from_text(profile, ELISION_NAME) };

	return profile_frame(profile, &frame);
}

void labels_set_stack(struct profile *profile, struct labels *labels, const uint32_t *frames,
		      size_t count)
{
	labels->stack = 0;
	for (size_t i = 0; i < count; i++) {
		uint32_t frame = frames[i];
		const struct function *function;

		if (i == OUTERMOST_KEPT && count > PROFILE_MAX_FRAMES) {
			frame = elision_frame(profile);
			i += count - PROFILE_MAX_FRAMES;
		}
		labels->stack = profile_stack(profile, labels->stack, frame);
		function = profile_function_at(profile, profile_frame_at(profile, frame)->function);
		if (function->kind == FUNCTION_KERNEL)
			labels->flags |= LABEL_KERNEL;
		if (function->kind == FUNCTION_MARKER &&
		    g_str_has_prefix(function->name, INCOMPLETE_PREFIX))
			labels->flags |= LABEL_INCOMPLETE;
	}
}

GHashTable *frame_cache_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static bool cut_suffix(char *text, const char *suffix)
{
	if (!g_str_has_suffix(text, suffix) || !strcmp(text, suffix))
		return false;
	text[strlen(text) - strlen(suffix)] = '\0';
	return true;
}

/* The suffixes are flamegraph.pl's, for kernel, inlined and compiled frames. */
static uint32_t parse_frame(struct profile *profile, char *text)
{
	struct frame frame = { .inlined = cut_suffix(text, "_[i]") };

	cut_suffix(text, "_[j]");
	if (cut_suffix(text, "_[k]"))
		frame.function = profile_function(
			profile, &(struct function){ .name = text, .kind = FUNCTION_KERNEL });
	else
		frame.function = function_from_text(profile, text);
	return profile_frame(profile, &frame);
}

void labels_parse_stack(struct profile *profile, struct labels *labels, char *text,
			GHashTable *cache)
{
	g_autoptr(GArray) frames =
		g_array_sized_new(FALSE, FALSE, sizeof(uint32_t), PROFILE_MAX_FRAMES);

	for (char *name; (name = strsep(&text, ";"));) {
		uint32_t frame;
		void *id;

		if (!*g_strstrip(name))
			continue;
		if (!g_hash_table_lookup_extended(cache, name, NULL, &id)) {
			char *key = g_strdup(name);

			id = GUINT_TO_POINTER(parse_frame(profile, name));
			g_hash_table_insert(cache, key, id);
		}
		frame = GPOINTER_TO_UINT(id);
		g_array_append_val(frames, frame);
	}
	labels_set_stack(profile, labels, (uint32_t *)frames->data, frames->len);
}

uint8_t state_from_key(const char *text)
{
	for (enum vmtop_state state = 0; state < VMTOP_STATES; state++)
		if (!g_strcmp0(text, vmtop_state_key(state)))
			return state;
	return STATE_UNKNOWN;
}
