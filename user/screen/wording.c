// SPDX-License-Identifier: GPL-2.0-only
/*
 * Errors and notes are written for the command line, and a recording brings those of the run that
 * made it, so they are reworded as they are shown. Where a key does what a flag does, the table
 * below names it. Any other flag is in a remedy that cannot be followed here, and its clause goes.
 */
#include "screen/wording.h"

#include <glib.h>
#include <stdbool.h>

static const struct {
	const char *pattern, *replacement;
} rewordings[] = {
	{ "give --source-dir with", "press d to name a folder with" },
	{ "cannot open --source-dir (.*)", "cannot open the folder \\1; press d to name another" },
	{ "choose another place with -o", "press W to name another folder" },
	{ "--wall counts waiting too", "key 8 shows a VM that is blocked" },
	{ "-e latency shows", "key l shows" },
	{ "--min 0 shows them", "key 2 shows smaller ones" },
	{ "--view (\\w+) needs", "The view \\1 needs" },
	{ "use --view (\\w+)", "press 9 and open \\1" },
	{ "matches --group", "matches the groups' pattern" },
	{ ", or each that --focus names,", "" },
	{ "--within REGEX lists", "key c lists" },
	{ "--uri found no requests", "No requests were found" },
};

/*
 * Other programs' options are still good advice: luajit's -jv, Nim's --stackTrace:on and -d:strip,
 * Docker's --cap-add, and those of whole commands, which can be run in another terminal.
 */
#define FLAG "(?<![^ (])(?<!ulimit |doctor )(?!--cap-add)(--[a-z][a-z-]*|-[a-zA-Z])(?![\\w-]|:\\w)"
#define CLAUSE_BREAK "([.;:] |, or |, and |\\.$)"

/* Messages are worded at each drawing, so each pattern is compiled only once. */
static const GRegex *compiled(const char *pattern)
{
	static GHashTable *known;

	if (!known)
		known = g_hash_table_new(NULL, NULL);
	if (!g_hash_table_contains(known, pattern))
		g_hash_table_insert(known, (char *)pattern, g_regex_new(pattern, 0, 0, NULL));
	return g_hash_table_lookup(known, pattern);
}

static bool names_flag(const char *text)
{
	return g_regex_match(compiled(FLAG), text, 0, NULL);
}

static char *without_flags(const char *message)
{
	/* Clauses are at the even places, and the breaks between them at the odd ones. */
	g_auto(GStrv) parts = g_regex_split(compiled(CLAUSE_BREAK), message, 0);
	GString *kept = g_string_new(NULL);
	const char *pending = "";
	bool has_dropped = false;

	for (int i = 0; parts[i]; i++) {
		const char *part = parts[i];

		if (i % 2) {
			/* Of the breaks around a dropped clause, a full stop or the first stays. */
			if (kept->len && (!*pending || *part == '.'))
				pending = part;
		} else if (names_flag(part)) {
			has_dropped = true;
		} else {
			bool starts_sentence = has_dropped && (!kept->len || *pending == '.');
			size_t start = g_string_append(kept, pending)->len;

			g_string_append(kept, part);
			if (starts_sentence)
				kept->str[start] = g_ascii_toupper(kept->str[start]);
			pending = "";
			has_dropped = false;
		}
	}
	if (*pending == '.')
		g_string_append_c(kept, '.');
	return g_string_free(kept, FALSE);
}

char *screen_wording(const char *message)
{
	g_autofree char *text = g_utf8_make_valid(message, -1);

	if (!names_flag(text))
		return g_steal_pointer(&text);
	for (size_t i = 0; i < G_N_ELEMENTS(rewordings); i++) {
		g_autofree char *before = text;

		text = g_regex_replace(compiled(rewordings[i].pattern), before, -1, 0,
				       rewordings[i].replacement, 0, NULL);
	}
	return without_flags(text);
}
