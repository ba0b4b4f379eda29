// SPDX-License-Identifier: GPL-2.0-only
/*
 * The format trace: Chrome's trace-event JSON, for Perfetto and speedscope. Each event is printed as
 * it is made.
 *
 * A slice is a "B" and an "E" event, and all its arguments are on the "E". Perfetto merges those of
 * both. speedscope appends those of a "B" to the name, which would split a function into as many as
 * it has slices. It also takes a "B" and an "E" of one time, name and arguments for an empty slice,
 * and would then nest a call inside the one that has just ended (src/import/trace-event.ts).
 */
#include "format/json.h"
#include "profile/order/slices.h"

#include <inttypes.h>
#include <stdlib.h>

/* Lanes are shown as threads, with ids above PID_MAX_LIMIT (linux/threads.h), which no thread has. */
#define LANE_TID_BASE (4 * 1024 * 1024)

struct trace {
	const struct selection *selection;
	FILE *out;
	GHashTable *texts; /* each of the profile's texts, by its address, as JSON */
	char **zones;	   /* by id: its path as JSON, once that has been needed */
	uint32_t pid, tid; /* of the track that is being written */
	bool has_events;
};

static char *quote(const char *text)
{
	json_auto_t *string = json_string(text);

	return json_dumps(string, JSON_ENCODE_ANY);
}

static const char *quoted(struct trace *trace, const char *text)
{
	char *json = g_hash_table_lookup(trace->texts, text);

	if (!json) {
		json = quote(text);
		g_hash_table_insert(trace->texts, (char *)text, json);
	}
	return json;
}

static const char *quoted_zone(struct trace *trace, uint32_t zone)
{
	if (!trace->zones[zone]) {
		g_autofree char *path = zone_path(trace->selection->zones, zone);

		trace->zones[zone] = quote(path);
	}
	return trace->zones[zone];
}

/* Writes what every event has, and leaves its object open. @name is JSON. */
static void open_event(struct trace *trace, char phase, const char *name, uint64_t time_us)
{
	fprintf(trace->out, "%s\n{\"ph\":\"%c\",\"name\":%s,\"pid\":%u,\"tid\":%u,\"ts\":%" PRIu64,
		trace->has_events ? "," : "", phase, name, trace->pid, trace->tid, time_us);
	trace->has_events = true;
}

/* The collector's slices are repeated on a track of their own, as deep stacks would hide them. */
static void write_gc(struct trace *trace, const struct slice *slice)
{
	for (const char *phase = "be"; *phase; phase++) {
		open_event(trace, *phase, "\"GC\"",
			   *phase == 'b' ? slice->start_us : slice->end_us);
		fprintf(trace->out, ",\"cat\":\"vm\",\"id2\":{\"local\":\"%#x\"}}", trace->tid);
	}
}

static void write_states(const struct tally *tally, FILE *out)
{
	const char *before = ",\"states\":{";

	for (unsigned int state = 0; state <= STATE_UNKNOWN; state++) {
		if (tally->states[state]) {
			fprintf(out, "%s\"%s\":%" PRIu64, before, state_key(state),
				tally->states[state]);
			before = ",";
		}
	}
	fputc('}', out);
}

static void write_unless_zero(const char *key, uint64_t number, FILE *out)
{
	if (number)
		fprintf(out, ",\"%s\":%" PRIu64, key, number);
}

static void write_source(struct trace *trace, const struct slice *slice)
{
	struct function function = function_mapped(trace->selection->labels, slice->id);

	if (*function.file)
		fprintf(trace->out, ",\"file\":%s", quoted(trace, function.file));
	write_unless_zero("line", function.line, trace->out);
	write_unless_zero("current_line", slice->line, trace->out);
	write_unless_zero("caller_line", slice->caller_line, trace->out);
}

static void begin_slice(void *data, const struct slice *slice)
{
	struct trace *trace = data;

	open_event(trace, 'B', quoted(trace, slice_name(trace->selection, slice)), slice->start_us);
	fputc('}', trace->out);
}

static void end_slice(void *data, const struct slice *slice)
{
	struct trace *trace = data;
	const struct selection *selection = trace->selection;

	open_event(trace, 'E', quoted(trace, slice_name(selection, slice)), slice->end_us);
	fprintf(trace->out, ",\"args\":{\"samples\":%" PRIu64, slice->tally.value);
	if (selection->profile->latency)
		write_unless_zero("taken", slice->tally.objects, trace->out);
	write_unless_zero("waiting", slice->tally.waiting, trace->out);
	if (selection->has_states)
		write_states(&slice->tally, trace->out);
	if (slice->kind == SLICE_FUNCTION)
		write_source(trace, slice);
	if (slice->zone)
		fprintf(trace->out, ",\"zone\":%s", quoted_zone(trace, slice->zone));
	if (slice->route)
		fprintf(trace->out, ",\"route\":%s",
			quoted(trace, profile_route_at(selection->profile, slice->route)));
	fputs("}}", trace->out);
	if (slice->kind == SLICE_GC)
		write_gc(trace, slice);
}

static void write_name(struct trace *trace, const char *kind, const char *name)
{
	g_autofree char *json = quote(name);

	open_event(trace, 'M', kind, 0);
	fprintf(trace->out, ",\"args\":{\"name\":%s}}", json);
}

static void write_tracks(struct trace *trace)
{
	const struct profile *profile = trace->selection->profile;
	const struct slice_reader reader = { begin_slice, end_slice, trace };
	g_autoptr(tracks_t) tracks = tracks_new(trace->selection);
	uint32_t lanes = 0;

	for_each_item(const struct track, track, tracks->list) {
		g_autofree char *name = track_name(profile, track);

		trace->pid = track->pid;
		trace->tid = track->lane ? LANE_TID_BASE + ++lanes : track->tid;
		write_name(trace, "\"thread_name\"", name);
		track_slice(tracks, track, &reader);
	}
}

static void write_processes(struct trace *trace)
{
	for_each_process(process, trace->selection->profile) {
		trace->pid = trace->tid = process->pid;
		if (selection_has_pid(trace->selection, process->pid))
			write_name(trace, "\"process_name\"", process->command);
	}
}

static void write_reading(struct trace *trace, const struct gauge *gauge, const char *name,
			  const char *key)
{
	trace->pid = trace->tid = gauge->pid;
	open_event(trace, 'C', name, gauge->ms * UINT64_C(1000));
	fprintf(trace->out, ",\"args\":{\"%s\":%" PRIu64 "}}", key, gauge->value);
}

static void write_flushes(struct trace *trace, const struct gauge *gauge, const char *name,
			  uint64_t count)
{
	trace->pid = trace->tid = gauge->pid;
	open_event(trace, 'i', name, gauge->ms * UINT64_C(1000));
	fprintf(trace->out, ",\"s\":\"p\",\"args\":{\"flushes\":%" PRIu64 "}}", count);
}

/*
 * Inspections find flushes late, and also those that a watchpoint has seen. @seen counts, by pid,
 * those that have been seen and not yet found. Returns how many of a gauge's flushes are news.
 */
static uint64_t new_flushes(GHashTable *seen, const struct gauge *gauge)
{
	void *pid = GUINT_TO_POINTER(gauge->pid);
	uint64_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(seen, pid));
	uint64_t known = MIN(count, gauge->value);

	if (gauge->kind == GAUGE_FLUSHES_SEEN) {
		g_hash_table_insert(seen, pid, GSIZE_TO_POINTER(count + gauge->value));
		return gauge->value;
	}
	if (gauge->kind != GAUGE_FLUSHES_FOUND)
		return 0;
	g_hash_table_insert(seen, pid, GSIZE_TO_POINTER(count - known));
	return gauge->value - known;
}

static void write_gauges(struct trace *trace)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for_each_item(const struct gauge, gauge, trace->selection->profile->gauges) {
		uint64_t flushes = new_flushes(seen, gauge);

		if (!selection_has_gauge(trace->selection, gauge))
			continue;
		if (gauge->kind == GAUGE_HEAP_BYTES)
			write_reading(trace, gauge, "\"Heap\"", "bytes");
		else if (gauge->kind == GAUGE_TRACES)
			write_reading(trace, gauge, "\"Traces\"", "count");
		else if (gauge->kind == GAUGE_FLUSHES_SEEN)
			write_flushes(trace, gauge, "\"Trace flush\"", flushes);
		else if (flushes)
			write_flushes(trace, gauge, "\"Trace flush, some time before\"", flushes);
	}
}

static bool check_trace(const struct profile *profile, GError **error)
{
	if (profile->unit != UNIT_SAMPLES)
		return misuse(
			error,
			"--format trace needs samples of time, and %s say nothing of the time between them: use --view timeline or --format html, or sample without --event",
			unit_name(profile->unit));
	if (profile->buckets->len && !profile_has_tracks(profile))
		return fail(
			error,
			"--format trace needs the time and period of each sample, which this profile lacks: use --format folded or svg, or record with vmtop record");
	return true;
}

static bool write_trace(const struct report *report, FILE *out, GError **error)
{
	const struct selection *selection = report->selection;
	g_autoptr(GHashTable) texts = g_hash_table_new_full(NULL, NULL, NULL, free);
	g_autoptr(GPtrArray) zones = g_ptr_array_new_with_free_func(free);
	json_auto_t *totals = json_from_totals(selection);
	struct trace trace = { selection, out, texts };

	if (selection->profile->start_ns)
		json_object_set_new(totals, "start_us",
				    json_integer(selection->profile->start_ns / 1000));
	g_ptr_array_set_size(zones, (int)selection->zones->len);
	trace.zones = (char **)zones->pdata;
	fputs("{\"traceEvents\":[", out);
	write_processes(&trace);
	write_tracks(&trace);
	write_gauges(&trace);
	fputs("\n],\"otherData\":", out);
	json_dumpf(totals, out, JSON_COMPACT | JSON_REAL_PRECISION(10));
	fputs("}\n", out);
	return true;
}

static const struct report_format trace_format = {
	.name = "trace",
	.stacks_only = true,
	.reads_ticks = true,
	.check = check_trace,
	.write = write_trace,
};
REGISTER(report_formats, trace_format);
