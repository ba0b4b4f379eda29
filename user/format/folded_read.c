// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads folded stacks, which luajit -jp=G (jit/p.lua) and FlameGraph's stackcollapse scripts write.
 * Each line is one stack, "root;...;leaf COUNT". The format has no header and no escapes, and a
 * name may hold spaces, so the count is whatever follows the last space. Almost any line that ends
 * in a number thus reads as a stack, and folded_check.c looks out for those that are not.
 */
#include "format/folded_check.h"
#include "format/format.h"
#include "format/frame_text.h"
#include "format/input.h"

#include <string.h>

/* Cuts the count off the end of @line. */
static bool take_count(char *line, guint64 *count)
{
	char *digits = line + strlen(line);

	while (digits > line && !g_ascii_isspace(digits[-1]))
		digits--;
	if (digits == line || !g_ascii_string_to_unsigned(digits, 10, 0, G_MAXUINT64, count, NULL))
		return false;
	*digits = '\0';
	g_strchomp(line);
	return true;
}

static bool is_comment(const char *line)
{
	return !*line || (line[0] == '#' && (!line[1] || line[1] == ' ' || line[1] == '#'));
}

/*
 * Weighs the lines that end in a number against those that do not. A line of prose ends in a number
 * now and then, so a line that also has a semicolon weighs much more.
 */
static bool recognise_folded(const char *head, size_t size)
{
	g_auto(GStrv) lines = input_head_lines(head, size);
	int balance = 0;
	guint64 count;

	for (char **line = lines; *line; line++) {
		if (is_comment(*line))
			continue;
		if (!take_count(*line, &count))
			balance--;
		else
			balance += strchr(*line, ';') ? 16 : 2;
	}
	return balance > 0;
}

static bool read_folded(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(GHashTable) frames = frame_cache_new();
	g_autoptr(folded_check_t) check = folded_check_new();
	uint64_t total = 0;

	for (char *line; (line = input_line(input));) {
		struct labels labels = { .state = STATE_UNKNOWN };
		guint64 count;

		if (is_comment(line))
			continue;
		if (!take_count(line, &count)) {
			/* Text before the first stack is a banner, unless it has a semicolon. */
			if (!total && !strchr(line, ';'))
				continue;
			return fail(
				error,
				"%s, line %" G_GUINT64_FORMAT
				": a folded stack ends in a space and a whole number, but this is '%.80s'; mend or remove the line",
				input->name, input->line_number, line);
		}
		if (count > PROFILE_MAX_TOTAL - total)
			return fail(error, "%s, line %" G_GUINT64_FORMAT ": " TOTAL_TOO_LARGE,
				    input->name, input->line_number);
		total += count;
		folded_check_line(check, g_strchug(line), count, input->line_number);
		if (!count)
			continue;
		labels_parse_stack(profile, &labels, line, frames);
		profile_count(profile, profile_bucket(profile, &labels), count, 0);
	}
	return folded_check_end(check, profile, input->name, error);
}

static const struct reader folded_reader = { "folded", READER_BY_SHAPE, recognise_folded,
					     read_folded };
REGISTER(readers, folded_reader);
