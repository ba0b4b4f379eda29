// SPDX-License-Identifier: GPL-2.0-only
/*
 * The view timeline: state shares and heap size in steps of time. Also the sums over ticks and
 * gauges that the screen shares with it.
 */
#include "view/tables.h"

#include "profile/events/events.h"

#include <math.h>

#define DEFAULT_STEPS 30
/* A step with fewer samples than this would show noise. */
#define MIN_STEP_SAMPLES 10
/*
 * Suspended requests are read in rounds, as few as 25 a second, and all that a round stands for is
 * at its one moment. In a shorter step, one round more or less would show as a swing of the load.
 */
#define MIN_LATENCY_STEP_MS 500
/*
 * Heaps are read every 250 ms (GAUGE_NS in session/), so a process whose heap has not been read for
 * this long is taken to have ended.
 */
#define HEAP_STALE_MS 2000

enum {
	TIME,
	VALUE,
	TALLY,
	SHARES = TALLY + TALLY_CELLS,
	HEAP = SHARES + STATE_UNKNOWN + 1
};

static const struct column columns[] = {
	[TIME] = { "time", "Time", COLUMN_SECONDS },
	[VALUE] = { "value", NULL, COLUMN_VALUE },
	TALLY_COLUMNS,
	[SHARES] = { "N_share", "N", COLUMN_PERCENT, IF_STATES },
	{ "I_share", "I", COLUMN_PERCENT, IF_STATES },
	{ "C_share", "C", COLUMN_PERCENT, IF_STATES },
	{ "G_share", "G", COLUMN_PERCENT, IF_STATES },
	{ "J_share", "J", COLUMN_PERCENT, IF_STATES },
	{ "host_share", "host", COLUMN_PERCENT, IF_STATES },
	{ "unknown_share", "unknown", COLUMN_PERCENT, IF_UNKNOWN },
	[HEAP] = { "heap", "Heap", COLUMN_BYTES },
	{ "states", "States", COLUMN_MIX, IF_STATES | FOR_PROGRAMS },
	{ "bar", "", COLUMN_BAR },
	{},
};

static uint32_t last_ms(const struct selection *selection)
{
	return selection->to_ms > selection->from_ms ? selection->to_ms - 1 : selection->from_ms;
}

uint32_t timeline_step(const struct selection *selection, unsigned int steps)
{
	static const uint32_t round_steps[] = {
		1,	2,	 5,	  10,	   20,	     50,       100,	 200,	 500,
		1000,	2000,	 5000,	  10000,   15000,    30000,    60000,	 120000, 300000,
		600000, 1800000, 3600000, 7200000, 21600000, 43200000, 86400000,
	};
	uint32_t step = 0;

	for (size_t i = 0; step < G_MAXUINT32 / 2; i++) {
		step = i < G_N_ELEMENTS(round_steps) ? round_steps[i] : 2 * step;
		if (last_ms(selection) / step - selection->from_ms / step < steps)
			break;
	}
	return step;
}

/* A sample taken in the profile's last millisecond belongs to the last step. */
static guint step_of(const struct table *table, uint32_t step_ms, uint32_t ms)
{
	uint32_t start = table_row(table, 0)->subject;

	return ms < start ? 0 : MIN((ms - start) / step_ms, table->rows->len - 1);
}

uint64_t untimed_value(const struct profile *profile, uint64_t *all)
{
	uint64_t timed = 0;

	*all = 0;
	for_each_item(const struct bucket, bucket, profile->buckets)
		*all += bucket->value;
	for_each_item(const struct tick, tick, profile->ticks)
		timed += tick->value;
	return *all - timed;
}

guint gauges_before(const struct profile *profile, uint64_t end_ms)
{
	guint low = 0, high = profile->gauges->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (profile_gauge_at(profile, middle)->ms < end_ms)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

uint64_t heap_size_before(const struct selection *selection, uint64_t end_ms)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	uint64_t sum = 0;

	for (guint i = gauges_before(selection->profile, end_ms); i--;) {
		const struct gauge *gauge = profile_gauge_at(selection->profile, i);

		if (end_ms - gauge->ms > HEAP_STALE_MS)
			break;
		if (gauge->kind != GAUGE_HEAP_BYTES || !selection_has_pid(selection, gauge->pid))
			continue;
		if (g_hash_table_add(seen, GUINT_TO_POINTER(gauge->pid)))
			sum += gauge->value;
	}
	return g_hash_table_size(seen) ? sum : NO_CELL;
}

/* The first and the last step may lie partly outside the selection, and a rate must allow for it. */
static double seconds_of_step(const struct selection *selection, uint64_t start_ms,
			      uint32_t step_ms)
{
	uint64_t end_ms = MIN(start_ms + step_ms, selection->to_ms);

	return (double)(end_ms - MAX(start_ms, selection->from_ms)) / 1000;
}

/* The shares in a row are of that step alone, so this changes table->whole. */
static void fill_step(struct table *table, struct row *row)
{
	const struct tally *tally = &row->tally;

	table->whole = tally->value;
	fill_tally_cells(table, row, TALLY);
	row->cells[TIME].number = row->subject / 1000.0;
	row->cells[VALUE].integer = tally->value;
	for (int state = 0; state <= STATE_UNKNOWN; state++)
		row->cells[SHARES + state].number =
			tally->value ? percent(tally->states[state], tally->value) : NAN;
}

struct table *timeline_table(const struct selection *selection, uint32_t step_ms)
{
	const GArray *ticks = selection->profile->ticks;
	struct table *table = view_table(selection, "timeline", "Timeline", columns);
	double seconds = (selection->to_ms - selection->from_ms) / 1000.0;
	double in_flight = table->in_flight;
	bool has_rates = table->seconds > 0;
	uint64_t busiest = 0;

	table->empty = "This profile does not say when its samples were taken.";
	if (!ticks->len && selection->total.value)
		return table;
	for (uint64_t ms = selection->from_ms - selection->from_ms % step_ms;
	     ms <= last_ms(selection); ms += step_ms)
		table_add(table, row_id(0, ms), NULL)->subject = ms;
	for (guint i = selection->first_tick; i < ticks->len; i++) {
		const struct tick *tick = &g_array_index(ticks, struct tick, i);
		const struct bucket *bucket = selection_tick_bucket(selection, tick);

		if (bucket)
			tally_add(&table_row(table, step_of(table, step_ms, tick->ms))->tally,
				  &(struct bucket){ bucket->labels, tick->value, tick->objects });
	}
	for (guint i = 0; i < table->rows->len; i++) {
		struct row *row = table_row(table, i);
		uint64_t end_ms = i + 1 < table->rows->len ? row->subject + step_ms :
							     selection->to_ms + UINT64_C(1);
		double own_seconds = seconds_of_step(selection, row->subject, step_ms);

		table->seconds = has_rates ? own_seconds : 0;
		table->in_flight = own_seconds > 0 ? in_flight * seconds / own_seconds : NAN;
		fill_step(table, row);
		row->cells[HEAP].integer = heap_size_before(selection, end_ms);
		busiest = MAX(busiest, row->tally.value);
	}
	table->whole = busiest;
	return table;
}

uint32_t timeline_steady_step(const struct selection *selection, unsigned int steps)
{
	uint32_t frequency = selection->profile->frequency;
	uint64_t span = selection->to_ms - selection->from_ms;

	if (frequency && selection->profile->unit == UNIT_SAMPLES)
		steps = CLAMP(span * frequency / 1000 / MIN_STEP_SAMPLES, 1, steps);
	if (selection->profile->latency)
		steps = CLAMP(span / MIN_LATENCY_STEP_MS, 1, steps);
	if (selection->profile->unit == UNIT_EVENTS) {
		struct event_thinning thinning = selection_thinning(selection);

		if (thinning.weight > 1)
			steps = CLAMP(thinning.stacks / MIN_STEP_SAMPLES, 1, steps);
	}
	return timeline_step(selection, steps);
}

static bool build_timeline(struct report *report, GError **error)
{
	uint32_t step_ms = timeline_steady_step(report->selection, DEFAULT_STEPS);
	struct table *table = timeline_table(report->selection, step_ms);

	if (table->rows->len)
		table->title = table_text(table, "Timeline, in steps of %g s", step_ms / 1000.0);
	json_object_set_new(report->json, "step", json_real(step_ms / 1000.0));
	report_add(report, table, 0);
	return true;
}

static const struct view timeline_view = {
	.name = "timeline",
	.summary = "state shares and heap size over time",
	.reads_ticks = true,
	.build = build_timeline,
};
REGISTER(views, timeline_view);
