// SPDX-License-Identifier: GPL-2.0-only
/* Cleaning, measuring and wrapping of text. */
#include "base/text.h"

#include <string.h>
#include <wchar.h>

#define REPLACEMENT_CHARACTER 0xfffd

/*
 * Whether a character acts on a terminal or reorders its neighbours: controls, the line and
 * paragraph separators (U+2028, U+2029), and the bidirectional embeddings, overrides and isolates.
 * Zero-width joiners are allowed, because some scripts need them.
 */
static bool is_active(gunichar c)
{
	return g_unichar_iscntrl(c) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *text_clean(const char *text, size_t limit)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);
	GString *clean = g_string_new(NULL);

	for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
		gunichar c = g_utf8_get_char(at);

		if (is_active(c))
			c = g_unichar_isspace(c) ? ' ' : REPLACEMENT_CHARACTER;
		if (clean->len + g_unichar_to_utf8(c, NULL) > limit)
			break;
		g_string_append_unichar(clean, c);
	}
	return g_string_free(clean, FALSE);
}

char *text_clean_take(char *text)
{
	g_autofree char *raw = text;

	return text_clean(raw, G_MAXSIZE);
}

/* Curses goes by wcwidth(), which knows only the locale's characters. GLib supplies the others. */
int text_char_width(gunichar c)
{
	int width = c < 0x80 ? 1 : wcwidth(c);

	if (width >= 0)
		return width;
	return g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
}

int text_width(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text))
		width += text_char_width(g_utf8_get_char(text));
	return width;
}

char **text_wrap(const char *text, int width, bool split_words)
{
	g_autoptr(GStrvBuilder) lines = g_strv_builder_new();

	while (*text) {
		const char *at = text, *space = NULL;
		g_autofree char *line = NULL;

		for (int used = 0; *at && *at != '\n'; at = g_utf8_next_char(at)) {
			if (*at == ' ')
				space = at;
			used += text_char_width(g_utf8_get_char(at));
			if (used <= width || at == text)
				continue;
			if (space || split_words) {
				at = space ?: at;
				break;
			}
		}
		line = g_strndup(text, at - text);
		g_strv_builder_add(lines, line);
		text = at + (*at == ' ' || *at == '\n');
	}
	return g_strv_builder_end(lines);
}

void folded_append(GString *stack, const char *frame)
{
	size_t start;
	char *space;

	if (stack->len)
		g_string_append_c(stack, ';');
	start = stack->len;
	g_string_append(stack, frame);
	g_strdelimit(stack->str + start, ";", ':');
	/* Readers would take a last word of digits for a count. */
	space = strrchr(stack->str + start, ' ');
	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
}
