// SPDX-License-Identifier: GPL-2.0-only
#include "profile/threads/families.h"

#include "profile/route/ids.h"

#include <stdbool.h>
#include <string.h>

#define HEX_DIGITS G_CSET_DIGITS "abcdefABCDEF"

/* The length of the number at @at, or 0. A whole word with a digit may be one in hexadecimal. */
static size_t number_length(const char *at, bool starts_word)
{
	size_t length = strspn(at, HEX_DIGITS);

	if (starts_word && !g_ascii_isalnum(at[length]) && strcspn(at, G_CSET_DIGITS) < length)
		return length;
	return strspn(at, G_CSET_DIGITS);
}

char *fiber_family(const char *name)
{
	GString *family = g_string_new(NULL);

	for (const char *at = name; *at;) {
		size_t length = number_length(at, at == name || !g_ascii_isalnum(at[-1]));

		if (length)
			g_string_append(family, ROUTE_ID);
		else
			g_string_append_c(family, *at);
		at += length ?: 1;
	}
	return g_string_free(family, FALSE);
}
