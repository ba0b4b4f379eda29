// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the module's vmtop:sample events, from a perf.data file (see perf_data.c) or from the text
 * that perf script prints for one. That text has a line for each sample, with a header
 * (perf_sample__fprintf_start(), tools/perf/builtin-script.c) and the event's fields:
 *
 *   luajit 156 [001] 48.471514: vmtop:sample: state=N traceno=1 zone=ai func=a.lua:8 stack=a.lua:8
 *
 * Either way, fields.c interns an event's fields and add_tick() places it in time. A file from vmtop
 * perf record has all that ready, for any event: see report_copy.h.
 */
#include "base/clock.h"
#include "format/format.h"
#include "format/input.h"
#include "format/perf/fields.h"
#include "format/perf/report_copy.h"
#include "profile/threads/names.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define EVENT_NAME "vmtop:sample:"
#define LOST_EVENT "PERF_RECORD_LOST lost "
/* A smaller period is a count of events and not a time: the module's shortest is 100 us. */
#define MIN_PERIOD_NS 1000

#define FIELDS_PATTERN                                                                             \
	"state=(\\w++) traceno=(\\d++) zone=(\\S*+) func=\\S*+ stack=(\\S*+)"                      \
	"(?: name=(\\S*+) names=(\\S*+))?"
/* Command, pid, thread, seconds and period. The kernel cuts a command to 15 bytes. */
#define HEADER_PATTERN                                                                             \
	"^\\s*+(.{0,16}?)\\s++(?:(\\d++)/)?(\\d++)\\s++(?:\\[\\d++\\]\\s++)?(\\d++\\.\\d++):\\s++(?:(\\d++)\\s)?"

struct samples {
	struct profile *profile;
	struct field_reader *fields;
	bool has_stacks; /* some sample does more than ask for vmtop probe */
	bool has_unprobed;
	GHashTable *pids;   /* those that the profile lists */
	double start;	    /* the first tick's time, in seconds */
	uint64_t latest_us; /* since then */
};

static struct samples samples_new(struct profile *profile)
{
	profile->backend = profile_text(profile, "perf");
	return (struct samples){ profile, field_reader_new(profile),
				 .pids = g_hash_table_new(NULL, NULL) };
}

static void samples_clear(struct samples *samples)
{
	field_reader_free(samples->fields);
	g_hash_table_unref(samples->pids);
}

typedef struct samples samples_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(samples_t, samples_clear)

static struct labels labels_of(struct samples *samples, const struct perf_lua_fields *fields)
{
	if (fields_ask_for_probe(fields))
		samples->has_unprobed = true;
	else
		samples->has_stacks = true;
	return field_reader_labels(samples->fields, fields);
}

/* The tick's value is @period_ns, or 0 if that is unknown, until finish() makes it a count. */
static void add_tick(struct samples *samples, const struct labels *labels, const char *command,
		     double seconds, uint32_t period_ns)
{
	struct profile *profile = samples->profile;
	struct tick tick = { .bucket = profile_bucket(profile, labels), .value = period_ns };
	double us;

	if (g_hash_table_add(samples->pids, GUINT_TO_POINTER(labels->pid)))
		profile_set_process(profile, &(struct profile_process){ labels->pid, command,
									"luajit", .vms = 1 });
	profile_name_thread(profile, labels->pid, labels->tid, command);
	if (!profile->ticks->len)
		samples->start = seconds;
	us = round((seconds - samples->start) * 1e6);
	/* perf script prints a late event out of order. It gets the latest time so far. */
	if (us > (double)samples->latest_us && us < G_MAXUINT32 * 1000.0)
		samples->latest_us = (uint64_t)us;
	tick.ms = profile->duration_ms = samples->latest_us / 1000;
	tick.us = samples->latest_us % 1000;
	g_array_append_val(profile->ticks, tick);
}

/*
 * Counts the ticks. The shortest period in the file is taken as the timer's. A sample that also
 * stands for skipped ticks has a multiple of that period, and counts that many times.
 */
static void count_time(struct profile *profile)
{
	uint32_t period = 0;

	for_each_item(const struct tick, tick, profile->ticks)
		if (tick->value >= MIN_PERIOD_NS)
			period = MIN(period ?: G_MAXUINT32, tick->value);
	for_each_item(struct tick, tick, profile->ticks) {
		tick->value = period ? MAX(((uint64_t)tick->value + period / 2) / period, 1) : 1;
		profile_count(profile, tick->bucket, tick->value, 0);
	}
	profile->period_ns = period;
	profile->frequency = period ? (NSEC_PER_SEC + period / 2) / period : 0;
}

/* perf says only how many samples it lost. Each is taken for as many events as the others' mean. */
static void count_events(struct profile *profile)
{
	double events = 0;

	for_each_item(const struct tick, tick, profile->ticks) {
		profile_count(profile, tick->bucket, tick->value, tick->objects);
		events += tick->value;
	}
	events = events / MAX(profile->ticks->len, 1) * (double)profile->lost;
	profile->lost = (uint64_t)MIN(events, (double)PROFILE_MAX_TOTAL);
}

static bool finish(const struct samples *samples, const char *name, GError **error)
{
	struct profile *profile = samples->profile;

	if (!samples->has_stacks)
		return fail(
			error,
			"%s has no vmtop:sample events%s: record with vmtop perf record, or run vmtop probe on the target and then perf record -e vmtop:sample",
			name, samples->has_unprobed ? " with a stack" : "");
	if (samples->has_unprobed)
		profile_note(
			profile,
			"The module knew no VM for some samples. If their process runs LuaJIT, run vmtop probe on it first.");
	if (profile->unit == UNIT_EVENTS)
		count_events(profile);
	else
		count_time(profile);
	/* The last sample must lie inside the profile's time, which excludes its end. */
	if (profile->ticks->len)
		profile->duration_ms++;
	return true;
}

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

static void add_line(struct samples *samples, const GMatchInfo *fields, const GMatchInfo *header)
{
	g_auto(GStrv) values = g_match_info_fetch_all(fields);
	struct perf_lua_fields texts = { values[1], values[3], values[4], id_at(fields, 2) };
	g_autofree char *command = NULL;
	struct labels labels;

	/* The list ends at the last group that matched. */
	if (values[5]) {
		texts.name = values[5];
		texts.names = values[6];
	}
	labels = labels_of(samples, &texts);
	if (!g_match_info_matches(header)) {
		profile_count(samples->profile, profile_bucket(samples->profile, &labels), 1, 0);
		return;
	}
	command = g_match_info_fetch(header, 1);
	/* Without -F +pid, perf script prints only the thread's id. */
	labels.tid = id_at(header, 3);
	labels.pid = id_at(header, 2) ?: labels.tid;
	add_tick(samples, &labels, command, number_at(header, 4), id_at(header, 5));
}

static bool read_script(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(GRegex) fields_regex = compile(FIELDS_PATTERN);
	g_autoptr(GRegex) header_regex = compile(HEADER_PATTERN);
	g_auto(samples_t) samples = samples_new(profile);

	for (char *line; (line = input_line(input));) {
		g_autoptr(GMatchInfo) fields = NULL, header = NULL;
		const char *lost = strstr(line, LOST_EVENT);

		if (g_regex_match(fields_regex, line, 0, &fields)) {
			g_regex_match(header_regex, line, 0, &header);
			add_line(&samples, fields, header);
		} else if (*line != '#' && strstr(line, EVENT_NAME)) {
			return fail(
				error,
				"%s, line %" G_GUINT64_FORMAT
				": this sample lacks its fields; save the whole output of perf script, with no -F",
				input->name, input->line_number);
		} else if (lost) {
			profile->lost +=
				(uint32_t)g_ascii_strtoull(lost + strlen(LOST_EVENT), NULL, 10);
		}
	}
	return finish(&samples, input->name, error);
}

/* The text of any other event is accepted too, so that the error can name the missing event. */
static bool recognise_script(const char *head, size_t size)
{
	g_auto(GStrv) lines = input_head_lines(head, size);
	g_autoptr(GRegex) either = compile(FIELDS_PATTERN "|" HEADER_PATTERN "\\s*+\\S+:");

	for (char **line = lines; *line; line++)
		if (g_regex_match(either, *line, 0, NULL))
			return true;
	return false;
}

/*
 * The event's format is at the end of the file, so a pipe or gzip stream is first copied to memory.
 */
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

/* A sample, or a record that names a thread. These are sorted by time before they are applied. */
struct event {
	uint64_t time;
	uint32_t type;	      /* PERF_RECORD_SAMPLE, PERF_RECORD_COMM or PERF_RECORD_FORK */
	uint32_t period_ns;   /* of a sample */
	uint32_t parent_tid;  /* of a fork */
	struct labels labels; /* only the tid, unless this is a sample */
	const char *command;  /* of a PERF_RECORD_COMM */
};

struct event_list {
	struct samples *samples;
	const struct perf_data *data;
	GArray *events;
};

static bool gather_event(void *context, const struct perf_record *record,
			 const struct perf_sample *sample, GError **error)
{
	struct event_list *list = context;
	struct profile *profile = list->samples->profile;
	struct event event = { .type = record->header.type };
	struct perf_fork fork;

	if (sample && sample->fields.stack && !list->data->recording.size) {
		event.time = sample->time;
		event.period_ns = sample->period <= G_MAXINT32 ? sample->period : 0;
		event.labels = labels_of(list->samples, &sample->fields);
		event.labels.pid = sample->pid;
		event.labels.tid = sample->tid;
	} else if (event.type == PERF_RECORD_COMM) {
		event.command =
			profile_text(profile, perf_data_comm(list->data, record, &event.labels.tid,
							     &event.time));
	} else if (perf_record_fork(record, &fork)) {
		event.time = fork.time;
		event.parent_tid = fork.ptid;
		event.labels.tid = fork.tid;
	} else {
		profile->lost += perf_record_lost(record);
		return true;
	}
	g_array_append_val(list->events, event);
	return true;
}

static int earliest_first(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return COMPARE(a->time, b->time);
}

/* perf writes out one CPU's buffer after another, so the file is not in the order of time. */
static void apply_events(struct samples *samples, GArray *events, GHashTable *commands)
{
	g_array_sort(events, earliest_first);
	for_each_item(const struct event, event, events) {
		void *tid = GUINT_TO_POINTER(event->labels.tid);
		/* perf script prints microseconds, and its text must give the same profile. */
		uint64_t microseconds = event->time / 1000;
		char unnamed[sizeof(":4294967295")];

		if (event->type == PERF_RECORD_COMM) {
			g_hash_table_insert(commands, tid, (char *)event->command);
		} else if (event->type == PERF_RECORD_FORK) {
			g_hash_table_insert(
				commands, tid,
				g_hash_table_lookup(commands, GUINT_TO_POINTER(event->parent_tid)));
		} else {
			/* This is how perf shows a thread whose name it never saw. */
			g_snprintf(unnamed, sizeof(unnamed), ":%u", event->labels.tid);
			add_tick(samples, &event->labels,
				 g_hash_table_lookup(commands, tid) ?: unnamed,
				 (double)microseconds / 1e6, event->period_ns);
		}
	}
}

/*
 * Only a process or thread that the session never knew lacks a name, as when the module alone saw
 * its VM.
 */
static void add_missing_names(struct profile *profile, GHashTable *commands)
{
	for_each_item(const struct bucket, bucket, profile->buckets) {
		uint32_t pid = bucket->labels.pid, tid = bucket->labels.tid;
		const char *command = g_hash_table_lookup(commands, GUINT_TO_POINTER(pid));
		const char *name = g_hash_table_lookup(commands, GUINT_TO_POINTER(tid));

		if (pid && bucket->value && !profile_find_process(profile, pid))
			profile_set_process(profile, &(struct profile_process){
							     pid, command, "luajit", .vms = 1 });
		if (name && !*profile_thread_name(profile, pid, tid))
			profile_name_thread(profile, pid, tid, name);
	}
}

static bool read_data(struct input *input, struct profile *profile, GError **error)
{
	g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct event));
	g_auto(samples_t) samples = samples_new(profile);
	g_autoptr(GHashTable) commands = g_hash_table_new(NULL, NULL);
	g_autoptr(GMappedFile) file = NULL;
	g_auto(perf_data_t) data = {};
	struct event_list list = { &samples, &data, events };
	int fd = open_seekable(input);

	if (fd < 0)
		return fail(error, "cannot read %s: %s", input->name, g_strerror(errno));
	file = g_mapped_file_new_from_fd(fd, FALSE, error);
	close(fd);
	if (!file ||
	    !perf_data_parse(&data, g_mapped_file_get_contents(file),
			     g_mapped_file_get_length(file), error) ||
	    !perf_data_walk(&data, gather_event, &list, error)) {
		g_prefix_error(error, "%s: ", input->name);
		return false;
	}
	input->cut_off |= data.cut_off;
	apply_events(&samples, events, commands);
	if (data.recording.size) {
		uint64_t lost = profile->lost;

		if (!report_copy_read(&data, input->name, profile, error))
			return false;
		profile->lost = lost;
		samples.has_stacks = true;
	}
	if (!finish(&samples, input->name, error))
		return false;
	if (data.recording.size)
		add_missing_names(profile, commands);
	return true;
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
