// SPDX-License-Identifier: GPL-2.0-only
/*
 * The view stalls: the longest stretches that a thread spent in the VM without returning to its
 * host, whose event loop can serve nothing else meanwhile.
 *
 * One pass over the ticks keeps an open stretch for each thread. A sample in the VM opens or
 * extends it. A sample in the host closes it, and so does a long gap between the thread's samples.
 */
#include "base/text.h"
#include "view/view.h"

#include <math.h>

/* In Hz: about one sample a millisecond. */
#define STALL_FREQUENCY 997
#define SHOWN_STALLS 10
#define KEPT_STALLS 100
#define SHOWN_CALLERS 3

/*
 * A gap between samples that is longer than this ends a stretch. With --wall a return to the host
 * would have been sampled, so a gap only means that the sampler was held up, and the limit is
 * generous. Without --wall, a gap may be a sleep in the host. At low rates the limit is at least
 * SILENT_PERIODS sampling periods.
 */
#define WALL_SILENCE_MS 250
#define CPU_SILENCE_MS 10
#define SILENT_PERIODS 2.5

enum {
	START,
	LENGTH,
	CPU,
	WAITING,
	PID,
	TID,
	OPEN,
	ZONE,
	PLACE,
	STACK,
	FUNCTION
};

static const struct column columns[] = {
	[START] = { "start", "Start", COLUMN_SECONDS },
	[LENGTH] = { "length_ms", "Length", COLUMN_MS },
	[CPU] = { "cpu_ms", "CPU", COLUMN_MS },
	[WAITING] = { "waiting_ms", "Waiting", COLUMN_MS, IF_WALL },
	[PID] = { "pid", "PID", COLUMN_ID, FOR_PROGRAMS },
	[TID] = { "tid", "Thread", COLUMN_ID },
	[OPEN] = { "unfinished", "Unfinished", COLUMN_FLAG, FOR_PROGRAMS },
	[ZONE] = { "zone", "Zone", COLUMN_TEXT },
	[PLACE] = { "place", "Main stack", COLUMN_NAME, FOR_PEOPLE },
	[STACK] = { "stack", "Stack", COLUMN_TEXT, FOR_PROGRAMS },
	[FUNCTION] = { "label", "Function", COLUMN_TEXT, FOR_PROGRAMS },
	{ "name", "Name", COLUMN_TEXT, FOR_PROGRAMS },
	{ "file", "File", COLUMN_TEXT, FOR_PROGRAMS },
	{ "line", "Line", COLUMN_ID, FOR_PROGRAMS },
	{ "states", "States", COLUMN_MIX, FOR_PROGRAMS },
	{}
};

struct stretch {
	uint32_t pid, tid;
	guint first, last; /* indexes of ticks */
	double start_ms, end_ms;
	bool selected; /* the filter keeps at least one of its samples */
	bool returned; /* a sample in the host or a gap has closed it */
};

struct finder {
	const struct selection *selection;
	double period_ms, silence_ms;
	GHashTable *open; /* a pid and tid to its struct stretch */
	GArray *stretches;
};

static const struct tick *tick_at(const struct finder *finder, guint index)
{
	return &g_array_index(finder->selection->profile->ticks, struct tick, index);
}

static const struct labels *labels_at(const struct finder *finder, guint index)
{
	return &profile_bucket_at(finder->selection->profile, tick_at(finder, index)->bucket)
			->labels;
}

static void close_stretch(void *thread, void *value, void *data)
{
	struct finder *finder = data;
	const struct stretch *stretch = value;

	if (stretch->selected)
		g_array_append_vals(finder->stretches, stretch, 1);
}

/* A tick stands for as many periods as its value, ending at its time. */
static void follow_tick(struct finder *finder, guint index)
{
	const struct tick *tick = tick_at(finder, index);
	const struct labels *labels = labels_at(finder, index);
	void *thread = pack_pair(labels->pid, labels->tid);
	struct stretch *stretch = g_hash_table_lookup(finder->open, thread);
	double start_ms = tick->ms - tick->value * finder->period_ms;
	bool in_host = labels->state == VMTOP_HOST;

	/* Nothing shows that this time was in Lua, nor that it was not. */
	if (labels->state == STATE_UNKNOWN)
		return;
	if (stretch && (in_host || start_ms - stretch->end_ms > finder->silence_ms)) {
		stretch->returned = true;
		close_stretch(thread, stretch, finder);
		g_hash_table_remove(finder->open, thread);
		stretch = NULL;
	}
	if (in_host)
		return;
	if (!stretch) {
		stretch = g_new(struct stretch, 1);
		*stretch =
			(struct stretch){ labels->pid, labels->tid, index, .start_ms = start_ms };
		g_hash_table_insert(finder->open, thread, stretch);
	}
	stretch->last = index;
	stretch->end_ms = MAX(stretch->end_ms, tick->ms);
	stretch->selected = stretch->selected || selection_tick_bucket(finder->selection, tick);
}

static int compare_longest_first(const void *left, const void *right)
{
	const struct stretch *a = left, *b = right;

	return COMPARE(b->end_ms - b->start_ms, a->end_ms - a->start_ms) ?:
		       COMPARE(a->first, b->first);
}

/* Follows the ticks that the filter leaves out too, or a filter would split stretches. */
static void find_stretches(struct finder *finder)
{
	const struct selection *selection = finder->selection;

	for (guint i = selection->first_tick; i < selection->profile->ticks->len; i++)
		if (selection_has_time(selection, tick_at(finder, i)->ms))
			follow_tick(finder, i);
	g_hash_table_foreach(finder->open, close_stretch, finder);
	g_array_sort(finder->stretches, compare_longest_first);
}

static uint64_t path_of(const struct profile *profile, uint32_t stack)
{
	uint64_t path = 0;

	for_each_caller(at, profile, stack)
		path = row_id(path, stack_frame(profile, at)->function);
	return path;
}

/* Sums the stretch, and returns a selected bucket of its busiest chain of functions. */
static const struct bucket *sum_stretch(const struct finder *finder, const struct stretch *stretch,
					struct tally *tally)
{
	g_autoptr(GHashTable) values = g_hash_table_new(NULL, NULL);
	const struct bucket *busiest = NULL;
	uint64_t most = 0;

	for (guint i = stretch->first; i <= stretch->last; i++) {
		const struct tick *tick = tick_at(finder, i);
		const struct labels *labels = labels_at(finder, i);
		const struct bucket *bucket;
		uint64_t value;
		void *path;

		if (labels->pid != stretch->pid || labels->tid != stretch->tid)
			continue;
		tally_add(tally, &(struct bucket){ *labels, tick->value });
		bucket = selection_tick_bucket(finder->selection, tick);
		if (!bucket)
			continue;
		path = GSIZE_TO_POINTER(path_of(finder->selection->profile, labels->stack));
		value = GPOINTER_TO_SIZE(g_hash_table_lookup(values, path)) + tick->value;
		g_hash_table_insert(values, path, GSIZE_TO_POINTER(value));
		if (value >= most) {
			most = value;
			busiest = bucket;
		}
	}
	return busiest;
}

static void name_stack(struct table *table, const struct selection *selection, struct row *row,
		       uint32_t stack)
{
	g_autoptr(GPtrArray) labels = g_ptr_array_new();
	g_autoptr(GString) place = g_string_new(row->cells[FUNCTION].text);
	g_autoptr(GString) folded = g_string_new(NULL);

	for_each_caller(at, selection->profile, stack)
		g_ptr_array_add(labels, (char *)function_label(
						selection->labels,
						stack_frame(selection->profile, at)->function));
	for (guint i = 1; i < labels->len && i <= SHOWN_CALLERS; i++)
		g_string_append_printf(place, " < %s", (char *)labels->pdata[i]);
	for (guint i = labels->len; i--;)
		folded_append(folded, labels->pdata[i]);
	row->cells[PLACE].text = table_text(table, "%s%s", place->str,
					    row->cells[OPEN].integer ? " (unfinished)" : "");
	row->cells[STACK].text = table_text(table, "%s", folded->str);
}

static void add_stall(struct table *table, const struct finder *finder,
		      const struct stretch *stretch)
{
	const struct selection *selection = finder->selection;
	struct row *row =
		table_add(table, row_id(stretch->tid, tick_at(finder, stretch->first)->ms), NULL);
	const struct bucket *busiest = sum_stretch(finder, stretch, &row->tally);
	const struct tally *tally = &row->tally;
	double length_ms = stretch->end_ms - stretch->start_ms;
	/* Sample counts only estimate time, so scale them down if they exceed the length. */
	double sample_ms = fmin(finder->period_ms, length_ms / (double)MAX(tally->value, 1));

	row->cells[START].number = fmax(stretch->start_ms, 0) / 1000;
	row->cells[LENGTH].number = length_ms;
	row->cells[CPU].number = (double)(tally->value - tally->waiting) * sample_ms;
	row->cells[WAITING].number = (double)tally->waiting * sample_ms;
	row->cells[PID].integer = stretch->pid;
	row->cells[TID].integer = stretch->tid;
	row->cells[OPEN].integer =
		!stretch->returned && selection->to_ms - stretch->end_ms <= finder->silence_ms;
	if (busiest->labels.zone)
		row->cells[ZONE].text = selection_zone_at(selection, busiest->labels.zone)->name;
	fill_function_cells(selection->labels, row, FUNCTION,
			    bucket_function(selection->profile, busiest));
	name_stack(table, selection, row, busiest->labels.stack);
}

static struct table *stalls_table(const struct selection *selection, guint kept)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "stalls", "Stalls", columns);
	g_autoptr(GHashTable) open = g_hash_table_new_full(hash_packed_pair, NULL, NULL, g_free);
	g_autoptr(GArray) stretches = g_array_new(FALSE, FALSE, sizeof(struct stretch));
	struct finder finder = {
		.selection = selection,
		.period_ms = selection_period_ms(selection),
		.silence_ms = fmax(profile->wall ? WALL_SILENCE_MS : CPU_SILENCE_MS,
				   SILENT_PERIODS * selection_period_ms(selection)),
		.open = open,
		.stretches = stretches,
	};

	table->empty = "No thread was seen inside the VM.";
	find_stretches(&finder);
	for (guint i = 0; i < MIN(stretches->len, kept); i++)
		add_stall(table, &finder, &g_array_index(stretches, struct stretch, i));
	return table;
}

static bool build_stalls(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	const struct profile *profile = selection->profile;
	bool has_times = profile->ticks->len && selection_period_ms(selection);
	bool has_cpu_states = profile->unit == UNIT_SAMPLES && selection->has_states;

	if (profile->unit == UNIT_EVENTS)
		return misuse(
			error,
			"--view stalls needs samples of time, and events say nothing of the time between them: use --view timeline, or leave out --event");
	if (!has_cpu_states || (profile->buckets->len && !has_times))
		return fail(
			error,
			"--view stalls needs the times and states of CPU samples, which this profile lacks: record with vmtop record --wall -F %d",
			STALL_FREQUENCY);
	report_add(report, stalls_table(selection, MAX(report->options.limit, KEPT_STALLS)),
		   SHOWN_STALLS);
	if (selection->total.value)
		report_say(
			report,
			"Samples are %.3g ms apart, so a shorter return to the host can go unseen.",
			selection_period_ms(selection));
	if (!profile->wall)
		report_note(
			report,
			"This profile has no waiting time, so a blocking call ends a stretch instead of lengthening it. Record with --wall.");
	return true;
}

static const struct view stalls_view = {
	.name = "stalls",
	.summary = "the longest stretches in the VM; implies --wall -F 997",
	.needs_wall = true,
	.frequency = STALL_FREQUENCY,
	.reads_ticks = true,
	.build = build_stalls,
};
REGISTER(views, stalls_view);
