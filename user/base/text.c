// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"

#include <glib.h>
#include <stdbool.h>

#define REPLACEMENT_CHARACTER 0xfffd

/* Characters that act on a terminal or reorder their neighbours. Joiners are left: scripts need them. */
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
