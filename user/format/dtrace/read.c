// SPDX-License-Identifier: GPL-2.0-only
/* Reads a DTrace function trace: flow lines, then tables of counts and times, either optional. */
#include "format/dtrace/dtrace.h"
#include "format/input.h"

#include <string.h>

#define ARROW_SIZE 3
/* Far more than any trace holds, and little enough that sums cannot overflow. */
#define MAX_TABLE_VALUE (UINT64_C(1) << 42)
#define MAX_TABLE_ROWS (1 << 20)

/*
 * A table's row: file, type, name and value. Files and names may contain blanks, so the first
 * alternative looks for "func" with the exact padding of its column.
 */
#define ROW_PATTERN                                                                                \
	"^(?|(.*?\\S) ++(func) {7}(.*?\\S)|(.*?\\S)\\s++(func|total)\\s++(.*?\\S))\\s++(\\d++)$"
#define HEADER_PATTERN "^FILE\\s++TYPE\\s++NAME\\s++(?:COUNT|TOTAL)$"

struct trace {
	struct profile *profile;
	struct flow *flow;
	GRegex *row, *header;
	const char *column; /* the key that the table being read fills */
	json_t *rows;	    /* by "file\nname" */
	uint64_t skipped, first_skipped;
};

struct flow_line {
	char *name, *file;
	guint64 line;
};

/* Finds the " (" before the path in "name (path:line". Name and path may contain brackets. */
static char *find_place(char *text)
{
	char *absolute = strstr(text, " (/");
	int depth = 1;

	if (absolute)
		return absolute;
	for (char *at = text + strlen(text) - 1; at > text; at--) {
		depth += (*at == ')') - (*at == '(');
		if (!depth && at[-1] == ' ')
			return at - 1;
	}
	return g_strrstr(text, " (");
}

static bool is_flow_line(const char *line)
{
	return g_str_has_prefix(line, "-> ") || g_str_has_prefix(line, "<- ");
}

/* Cuts "-> name (path:line)" into its parts. */
static bool parse_flow_line(char *line, struct flow_line *parts)
{
	char *colon = strrchr(line, ':'), *place;

	if (!is_flow_line(line) || !colon || !g_str_has_suffix(line, ")"))
		return false;
	line[strlen(line) - 1] = '\0';
	*colon = '\0';
	place = find_place(line);
	if (!place || place < line + ARROW_SIZE)
		return false;
	*place = '\0';
	parts->name = g_strstrip(line + ARROW_SIZE);
	parts->file = place + strlen(" (");
	parts->line = 0;
	/* Python gives -1 where it has no line. */
	return !strcmp(colon + 1, "-1") ||
	       g_ascii_string_to_unsigned(colon + 1, 10, 0, G_MAXUINT32, &parts->line, NULL);
}

static const char *column_of_title(const char *line)
{
	if (!strcmp(line, "Count,"))
		return "count";
	if (g_str_has_prefix(line, "Exclusive function ") && g_str_has_suffix(line, "(us),"))
		return "exclusive";
	if (g_str_has_prefix(line, "Inclusive function ") && g_str_has_suffix(line, "(us),"))
		return "inclusive";
	return NULL;
}

static bool read_row(struct trace *trace, const char *line)
{
	g_autoptr(GMatchInfo) match = NULL;
	g_auto(GStrv) fields = NULL;
	g_autofree char *key = NULL;
	const char *file, *name;
	guint64 value;
	json_t *row;

	if (strlen(line) > PROFILE_PATH_MAX || !g_regex_match(trace->row, line, 0, &match))
		return g_regex_match(trace->header, line, 0, NULL);
	fields = g_match_info_fetch_all(match);
	if (!strcmp(fields[2], "total"))
		return true;
	file = profile_text(trace->profile, fields[1]);
	name = profile_text(trace->profile, fields[3]);
	key = g_strjoin("\n", file, name, NULL);
	row = json_object_get(trace->rows, key);
	if (!g_ascii_string_to_unsigned(fields[4], 10, 0, MAX_TABLE_VALUE, &value, NULL) ||
	    (!row && json_object_size(trace->rows) == MAX_TABLE_ROWS))
		return false;
	if (!row) {
		row = json_pack("{ss ss}", "file", file, "name", name);
		json_object_set_new(trace->rows, key, row);
	}
	value += json_integer_value(json_object_get(row, trace->column));
	return value <= MAX_TABLE_VALUE &&
	       !json_object_set_new(row, trace->column, json_integer((json_int_t)value));
}

/* It is false if the line is not part of a trace. */
static bool read_line(struct trace *trace, char *line)
{
	struct flow_line parts;

	if (is_flow_line(line)) {
		if (!parse_flow_line(line, &parts))
			return false;
		if (*line == '-')
			flow_enter(trace->flow, parts.name, parts.file, parts.line);
		else
			flow_return(trace->flow, parts.name, parts.file, parts.line);
	} else if (column_of_title(line)) {
		trace->column = column_of_title(line);
	} else if (g_str_has_prefix(line, "dtrace: ") && strstr(line, " drop")) {
		profile_note(
			trace->profile,
			"DTrace dropped some of its output, so counts are too low: raise its bufsize.");
	} else if (*line && !g_str_has_prefix(line, "Tracing...") && strcmp(line, "^C") != 0) {
		return trace->column && read_row(trace, line);
	}
	return true;
}

/* With no flow lines, the Count table is all that is known of the calls. */
static void count_row(struct profile *profile, const json_t *row)
{
	struct function function = { json_string_value(json_object_get(row, "name")),
				     json_string_value(json_object_get(row, "file")) };
	struct frame frame = { profile_function(profile, &function) };
	struct labels labels = { profile_stack(profile, 0, profile_frame(profile, &frame)),
				 .state = STATE_UNKNOWN };

	profile_count(profile, profile_bucket(profile, &labels),
		      json_integer_value(json_object_get(row, "count")), 0);
}

static void store_rows(struct trace *trace)
{
	bool has_flow = trace->profile->buckets->len;
	json_auto_t *rows = json_array();
	const char *key;
	json_t *row;

	json_object_foreach(trace->rows, key, row) {
		json_array_append(rows, row);
		if (!has_flow)
			count_row(trace->profile, row);
	}
	if (json_array_size(rows))
		profile_set_fact(trace->profile, TIMES_TOPIC, 0, json_incref(rows));
}

static bool read_trace(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(GRegex) row = g_regex_new(ROW_PATTERN, G_REGEX_RAW, 0, NULL);
	g_autoptr(GRegex) header = g_regex_new(HEADER_PATTERN, G_REGEX_RAW, 0, NULL);
	json_auto_t *rows = json_object();
	struct trace trace = { profile, flow_new(profile), row, header, .rows = rows };

	profile->unit = UNIT_CALLS;
	for (char *line; (line = input_line(input));) {
		bool begun = trace.column || profile->buckets->len || is_flow_line(g_strchug(line));

		/* The traced program may have printed between the trace's lines. */
		if (!read_line(&trace, g_strchug(line)) && begun && !trace.skipped++)
			trace.first_skipped = input->line_number;
	}
	flow_finish(trace.flow);
	store_rows(&trace);
	if (!profile->buckets->len)
		return fail(error, "%s is a DTrace trace with no calls: check that the probes fire",
			    input->name);
	if (trace.skipped) {
		g_autofree char *note = g_strdup_printf(
			"Lines that are not part of a trace, left out: %" G_GUINT64_FORMAT
			", from line %" G_GUINT64_FORMAT ".",
			trace.skipped, trace.first_skipped);

		profile_note(profile, note);
	}
	return true;
}

static bool recognise_trace(const char *head, size_t size)
{
	g_auto(GStrv) lines = input_head_lines(head, size);
	struct flow_line parts;

	for (char **line = lines; *line; line++)
		if (g_str_has_prefix(*line, "Tracing... Hit Ctrl-C") || column_of_title(*line) ||
		    parse_flow_line(*line, &parts))
			return true;
	return false;
}

static const struct reader trace_reader = { "dtrace", READER_BY_KEYWORD, recognise_trace,
					    read_trace };
REGISTER(readers, trace_reader);
