// SPDX-License-Identifier: GPL-2.0-only
/* Reads the module's vmtop:sample events from what perf script prints, or has perf print them. */
#include "format/frame_text.h"
#include "format/input.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define EVENT_NAME "vmtop:sample:"
#define PERF_MAGIC "PERFILE2"
#define LOST_EVENT "PERF_RECORD_LOST lost "
#define MODULE_INCOMPLETE "[incomplete:"
#define MODULE_HOST "[host]"
#define NS_PER_SECOND 1000000000
#define MIN_PERIOD_NS 1000

#define FIELDS_PATTERN "state=(\\w++) traceno=(\\d++) zone=(\\S*+) func=\\S*+ stack=(\\S*+)"
/* Command, pid, thread, seconds and period. The kernel cuts a command to 15 bytes. */
#define HEADER_PATTERN                                                                             \
	"^\\s*+(.{0,16}?)\\s++(?:(\\d++)/)?(\\d++)\\s++(?:\\[\\d++\\]\\s++)?(\\d++\\.\\d++):\\s++(?:(\\d++)\\s)?"

struct script {
	struct profile *profile;
	struct stack_parser *parser;
	GRegex *fields, *header;
	GHashTable *pids;
	double start;
	uint64_t samples;
};

static GRegex *compile(const char *pattern)
{
	return g_regex_new(pattern, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
}

static double number_at(const GMatchInfo *match, int group)
{
	g_autofree char *text = g_match_info_fetch(match, group);

	return text ? g_ascii_strtod(text, NULL) : 0;
}

static uint32_t id_at(const GMatchInfo *match, int group)
{
	double number = number_at(match, group);

	return number <= G_MAXINT32 ? (uint32_t)number : 0;
}

/* The event's values have no blanks, so its marker is spelt differently from ours. */
static char *stack_text(const GMatchInfo *fields)
{
	g_autofree char *stack = g_match_info_fetch(fields, 4);
	char *rest = stack + strlen(MODULE_INCOMPLETE);

	if (!strcmp(stack, MODULE_HOST))
		return g_strdup("");
	if (!g_str_has_prefix(stack, MODULE_INCOMPLETE))
		return g_steal_pointer(&stack);
	for (char *at = rest; *at && *at != ';'; at++)
		if (*at == '_')
			*at = ' ';
	return g_strconcat(INCOMPLETE_PREFIX, rest, NULL);
}

static struct labels labels_of(struct script *script, const GMatchInfo *fields)
{
	g_autofree char *state = g_match_info_fetch(fields, 1);
	g_autofree char *zone = g_match_info_fetch(fields, 3);
	g_autofree char *stack = stack_text(fields);
	struct labels labels = { .state = state_from_key(state), .trace = id_at(fields, 2) };

	if (*zone && strcmp(zone, NO_ZONE_NAME) != 0)
		labels.zone = profile_zone(script->profile, 0, zone);
	stack_parser_parse(script->parser, stack, &labels);
	return labels;
}

static void add_timed(struct script *script, struct labels *labels, const GMatchInfo *header)
{
	struct profile *profile = script->profile;
	double seconds = number_at(header, 4), ms;
	struct tick tick = { .value = id_at(header, 5) };

	/* Unless told otherwise, perf prints only the thread. */
	labels->tid = id_at(header, 3);
	labels->pid = id_at(header, 2) ?: labels->tid;
	if (g_hash_table_add(script->pids, GUINT_TO_POINTER(labels->pid))) {
		g_autofree char *command = g_match_info_fetch(header, 1);

		profile_set_process(profile, &(struct profile_process){ labels->pid, command,
									"luajit", .vms = 1 });
	}
	if (!profile->ticks->len)
		script->start = seconds;
	/* perf sorts by time, bar the odd event that reaches it late. */
	ms = (seconds - script->start) * 1000 + 1e-6;
	if (ms > profile->duration_ms && ms < G_MAXUINT32)
		profile->duration_ms = (uint32_t)ms;
	tick.ms = profile->duration_ms;
	tick.bucket = profile_bucket(profile, labels);
	g_array_append_val(profile->ticks, tick);
}

/*
 * Each tick holds its period, or 0 if perf did not print one. A late timer's sample has a multiple
 * of the shortest period, and counts that many times.
 */
static void count_periods(struct profile *profile)
{
	struct tick *ticks = (void *)profile->ticks->data;
	uint32_t period = 0;

	for (guint i = 0; i < profile->ticks->len; i++)
		if (ticks[i].value >= MIN_PERIOD_NS)
			period = MIN(period ?: G_MAXUINT32, ticks[i].value);
	for (guint i = 0; i < profile->ticks->len; i++) {
		ticks[i].value = period ? MAX((ticks[i].value + period / 2) / period, 1) : 1;
		profile_count(profile, ticks[i].bucket, ticks[i].value, 0);
	}
	profile->period_ns = period;
	profile->frequency = period ? (NS_PER_SECOND + period / 2) / period : 0;
}

/* False if the line claims to be a sample and is not one. */
static bool read_line(struct script *script, const char *line)
{
	g_autoptr(GMatchInfo) fields = NULL, header = NULL;
	const char *lost = strstr(line, LOST_EVENT);
	struct labels labels;

	if (!g_regex_match(script->fields, line, 0, &fields)) {
		if (lost)
			script->profile->lost +=
				(uint32_t)g_ascii_strtoull(lost + strlen(LOST_EVENT), NULL, 10);
		return *line == '#' || !strstr(line, EVENT_NAME);
	}
	labels = labels_of(script, fields);
	if (g_regex_match(script->header, line, 0, &header))
		add_timed(script, &labels, header);
	else
		profile_count(script->profile, profile_bucket(script->profile, &labels), 1, 0);
	script->samples++;
	return true;
}

static bool read_script(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(stack_parser_t) parser = stack_parser_new(profile);
	g_autoptr(GRegex) fields = compile(FIELDS_PATTERN), header = compile(HEADER_PATTERN);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	struct script script = { profile, parser, fields, header, pids };

	profile->backend = profile_text(profile, "perf");
	for (char *line; (line = input_line(input));)
		if (!read_line(&script, line))
			return fail(
				error,
				"%s, line %" G_GUINT64_FORMAT
				": this sample lacks its fields; save the whole output of perf script, with no -F",
				input->name, input->line_number);
	if (!script.samples)
		return fail(
			error,
			"%s has no vmtop:sample events: run vmtop probe on the target, then perf record -e vmtop:sample",
			input->name);
	count_periods(profile);
	/* So that the last sample lies inside the profile's time. */
	if (profile->ticks->len)
		profile->duration_ms++;
	return true;
}

/* Other events count too, so that the error can say what is missing. */
static bool recognise_script(const char *head, size_t size)
{
	g_auto(GStrv) lines = input_head_lines(head, size);
	g_autoptr(GRegex) either = compile(FIELDS_PATTERN "|" HEADER_PATTERN "\\s*+\\S+:");

	for (char **line = lines; *line; line++)
		if (g_regex_match(either, *line, 0, NULL))
			return true;
	return false;
}

/* perf has to seek, so what comes from a pipe or from gzip is set down in memory first. */
static int open_seekable(struct input *input)
{
	int fd;

	if (input->path && !input->packed)
		return open(input->path, O_RDONLY | O_CLOEXEC);
	fd = memfd_create("perf.data", MFD_CLOEXEC);
	while (fd >= 0) {
		size_t size = INPUT_HEAD_SIZE;
		const uint8_t *bytes = input_peek(input, &size);

		if (!size)
			break;
		if (write(fd, bytes, size) != (ssize_t)size) {
			close(fd);
			return -1;
		}
		input_skip(input, size);
	}
	return fd;
}

static bool read_from_perf(int fd, const char *name, struct profile *profile, GError **error)
{
	g_autoptr(input_t) text = input_new(fd, name);

	if (read_script(text, profile, error) && !text->error)
		return true;
	if (text->error) {
		g_clear_error(error);
		g_propagate_error(error, g_steal_pointer(&text->error));
	}
	return false;
}

static bool read_data(struct input *input, struct profile *profile, GError **error)
{
	static const char *const argv[] = { "perf",
					    "script",
					    "--input=/dev/stdin",
					    "--hide-call-graph",
					    "--show-lost-events",
					    "--fields=trace:comm,pid,tid,time,period,event,trace",
					    NULL };
	int data = open_seekable(input), text, status = 0;
	bool started, was_read;
	GPid perf;

	if (data < 0)
		return fail(error, "cannot hand %s to perf: %s", input->name, g_strerror(errno));
	started = !input->error &&
		  g_spawn_async_with_pipes_and_fds(
			  NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL,
			  NULL, data, -1, -1, NULL, NULL, 0, &perf, NULL, &text, NULL, NULL);
	close(data);
	if (!started)
		return fail(
			error,
			"%s is a perf.data file, which takes perf to read: install it (linux-perf on Debian), or give vmtop the output of perf script",
			input->name);
	was_read = read_from_perf(text, input->name, profile, error);
	waitpid(perf, &status, 0);
	if (!status || (!was_read && WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE))
		return was_read;
	g_clear_error(error);
	return fail(error, "perf script could not read %s: see its message above", input->name);
}

static bool recognise_data(const char *head, size_t size)
{
	return g_str_has_prefix(head, PERF_MAGIC);
}

static const struct reader script_reader = { "perf script", READER_BY_KEYWORD, recognise_script,
					     read_script };
REGISTER(readers, script_reader);

static const struct reader data_reader = { "perf.data", READER_BY_MAGIC, recognise_data,
					   read_data };
REGISTER(readers, data_reader);
