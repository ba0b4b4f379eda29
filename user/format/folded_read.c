// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads folded stacks, which luajit -jp=G (jit/p.lua) and FlameGraph's stackcollapse scripts write.
 * Each line is one stack, "root;...;leaf COUNT". The format has no header and no escapes, and a
 * name may hold spaces, so the count is whatever follows the last space.
 */
#include "format/format.h"
#include "format/frame_text.h"
#include "format/input.h"
#include "profile/label.h"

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

/* Given a mode such as "Gfv", luajit -jp also prints each VM state as if it were a stack. */
static bool is_state_name(const char *stack)
{
	for (int state = 0; state < VMTOP_HOST; state++)
		if (!strcmp(stack, state_name(state)))
			return true;
	return false;
}

static bool read_folded(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(GHashTable) frames = frame_cache_new();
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
		if (is_state_name(line))
			return fail(
				error,
				"%s, line %" G_GUINT64_FORMAT
				": '%s' is a VM state among the stacks, so samples would count twice; run luajit -jp=G without v",
				input->name, input->line_number, line);
		if (count > PROFILE_MAX_TOTAL - total)
			return fail(error, "%s, line %" G_GUINT64_FORMAT ": " TOTAL_TOO_LARGE,
				    input->name, input->line_number);
		total += count;
		if (!count)
			continue;
		labels_parse_stack(profile, &labels, g_strchug(line), frames);
		profile_count(profile, profile_bucket(profile, &labels), count, 0);
	}
	return true;
}

static const struct reader folded_reader = { "folded", READER_BY_SHAPE, recognise_folded,
					     read_folded };
REGISTER(readers, folded_reader);
