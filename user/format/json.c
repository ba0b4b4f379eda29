// SPDX-License-Identifier: GPL-2.0-only
/* The format json: one object with a report's totals, sentences and tables. */
#include "format/json.h"

#include "profile/at_least.h"
#include "profile/events/events.h"
#include "profile/latency/timers.h"
#include "view/tables.h"

#include <math.h>

#define DUMP_FLAGS JSON_REAL_PRECISION(15)

static json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, G_MAXINT64));
}

static void add_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key,
			    json_count(json_integer_value(json_object_get(object, key)) + count));
}

static json_t *json_from_states(const struct tally *tally)
{
	json_t *states = json_object();

	for (int state = 0; state <= STATE_UNKNOWN; state++)
		if (state < VMTOP_STATES || tally->states[state])
			add_count(states, state_key(state), tally->states[state]);
	return states;
}

static json_t *json_from_cell(const struct column *column, const struct row *row, union cell cell)
{
	if (cell_is_blank(column, cell))
		return json_null();
	if (column_is_text(column))
		return json_string(cell.text);
	if (column->kind == COLUMN_FLAG)
		return json_boolean(cell.integer);
	if (column->kind < COLUMN_FLAG)
		return json_count(cell.integer);
	if (column->kind == COLUMN_MIX)
		return json_from_states(&row->tally);
	if (column_is_cost(column))
		return json_real(cell.number);
	return json_real(round(cell.number * 1e6) / 1e6);
}

static json_t *json_from_row(const struct table *table, const struct row *row)
{
	json_t *object = json_object();

	if (table->is_tree)
		add_count(object, "depth", row->depth);
	for (unsigned int i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];

		if (!table_shows(table, i, FOR_PROGRAMS))
			continue;
		json_object_set_new(object, column->key,
				    json_from_cell(column, row, row->cells[i]));
		if (table_divides(table, i) && !cell_is_blank(column, row->cells[i])) {
			g_autofree char *key = g_strconcat(column->key, "_per_op", NULL);

			json_object_set_new(object, key,
					    json_real((double)row->cells[i].integer / table->per));
		}
	}
	return object;
}

json_t *json_from_table(const struct table *table)
{
	json_t *rows = json_array();

	for_each_row(row, table)
		json_array_append_new(rows, json_from_row(table, row));
	return rows;
}

/* The CPU time that the kernel counted in the selection's time and processes, or null. */
static json_t *cpu_seconds(const struct selection *selection)
{
	uint64_t used_ms;

	if (!selection_sum_gauge(selection, GAUGE_CPU_MS, &used_ms))
		return json_null();
	return json_real((double)used_ms / 1000);
}

static void add_event(json_t *object, const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	double seconds = selection_rate_seconds(selection);

	json_object_set_new(object, "event", json_string(profile->event));
	add_count(object, "event_period", profile->event_period);
	add_count(object, "taken", selection_samples(selection));
	json_object_set_new(object, "exact", json_boolean(selection_thinning(selection).is_exact));
	json_object_set_new(object, "rate",
			    seconds > 0 ? json_real((double)selection->total.value / seconds) :
					  json_null());
}

static json_t *json_in_flight(const struct selection *selection, uint64_t value)
{
	double in_flight = selection_in_flight(selection, value);

	return isnan(in_flight) ? json_null() : json_real(in_flight);
}

static void add_latency(json_t *object, const struct selection *selection)
{
	json_object_set_new(object, "event", json_string(profile_counts(selection->profile)));
	add_count(object, "taken", selection_samples(selection));
	json_object_set_new(object, "in_flight", json_in_flight(selection, selection->total.value));
	json_object_set_new(object, "timers_in_flight",
			    json_in_flight(selection, selection_timers(selection)));
}

json_t *json_from_totals(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	json_t *object =
		json_pack("{ss ss sI sf}", "backend", profile->backend, "unit",
			  unit_name(profile->unit), "frequency", (json_int_t)profile->frequency,
			  "duration", (selection->to_ms - selection->from_ms) / 1000.0);
	uint64_t freed;

	add_count(object, "samples", selection->total.value);
	add_count(object, "lost", profile->lost);
	json_object_set_new(object, "cpu_seconds", cpu_seconds(selection));
	add_count(object, "incomplete", selection->incomplete);
	add_count(object, "approximate", selection->approximate);
	add_count(object, "unfiltered", selection->unfiltered);
	add_count(object, "period_ns", profile->period_ns);
	json_object_set_new(object, "wall", json_boolean(profile->wall));
	add_count(object, "waiting", selection->total.waiting);
	add_count(object, "runnable", selection->total.runnable);
	if (profile->unit == UNIT_BYTES)
		add_count(object, "objects", selection->total.objects);
	if (profile->unit == UNIT_CALLS)
		json_object_set_new(object, "at_least", json_boolean(profile_is_at_least(profile)));
	if (profile->unit == UNIT_EVENTS)
		add_event(object, selection);
	if (profile->latency)
		add_latency(object, selection);
	if (selection_freed(selection, &freed))
		add_count(object, "freed", freed);
	return object;
}

static void add_breakdowns(json_t *object, const struct selection *selection)
{
	g_autofree uint64_t *in_zone = g_new0(uint64_t, selection->zones->len);
	uint64_t in_detail[VMTOP_DETAILS] = {}, in_kernel = 0;
	json_t *zones = json_object(), *details = json_object();

	for_each_bucket(bucket, selection) {
		in_zone[bucket->labels.zone] += bucket->value;
		in_detail[bucket->labels.detail] += bucket->value;
		if (bucket->labels.flags & LABEL_KERNEL)
			in_kernel += bucket->value;
	}
	for (guint zone = 0; zone < selection->zones->len; zone++)
		if (in_zone[zone])
			add_count(zones, selection_zone_at(selection, zone)->name, in_zone[zone]);
	for (int detail = VMTOP_NO_DETAIL + 1; detail < VMTOP_DETAILS; detail++)
		add_count(details, detail_key(detail), in_detail[detail]);
	add_count(object, "kernel", in_kernel);
	json_object_set_new(object, "states", json_from_states(&selection->total));
	json_object_set_new(object, "details", details);
	json_object_set_new(object, "zones", zones);
}

/* Writes a row at a time: a large table as one json_t would take many times its own memory. */
static void write_table(const struct table *table, FILE *out)
{
	fprintf(out, ",\n\"%s\": [", table->key);
	for (guint i = 0; i < table->rows->len; i++) {
		json_t *row = json_from_row(table, table_row(table, i));

		fputs(i ? ",\n " : "\n ", out);
		json_dumpf(row, out, DUMP_FLAGS);
		json_decref(row);
	}
	fputc(']', out);
}

static void add_sentences(json_t *object, const struct report *report)
{
	json_t *notes = json_array(), *remarks = json_array();

	for_each_part(part, report)
		if (part->sentence)
			json_array_append_new(remarks, json_string(part->sentence));
	for_each_pointer(const char, note, report->notes)
		json_array_append_new(notes, json_string(note));
	json_object_set_new(object, "remarks", remarks);
	json_object_set_new(object, "notes", notes);
}

/* Adds the key to @written. It is false if the key is NULL or was there already. */
static bool claim_key(json_t *written, const char *key)
{
	return key && !json_object_get(written, key) && !json_object_set(written, key, json_null());
}

/* Writes all but the closing brace, so that the caller can add tables. */
static void write_members(json_t *object, const struct report *report, FILE *out)
{
	add_sentences(object, report);
	json_object_update(object, report->json);
	fputc('{', out);
	json_dumpf(object, out, DUMP_FLAGS | JSON_EMBED);
	for_each_part(part, report)
		if (part->table && claim_key(object, part->table->key))
			write_table(part->table, out);
}

void json_write_report(json_t *object, const struct report *report, FILE *out)
{
	write_members(object, report, out);
	fputs("}\n", out);
	json_decref(object);
}

/* Writes a table that the JSON of every view has, unless the view has written it already. */
static void require_table(json_t *written, const struct report *report, const char *key,
			  struct table *(*make)(const struct selection *), FILE *out)
{
	g_autoptr(table_t) table = NULL;

	if (!claim_key(written, key))
		return;
	table = make(report->selection);
	table->per = report->divisor;
	write_table(table, out);
}

static bool write_json(const struct report *report, FILE *out, GError **error)
{
	const struct selection *selection = report->selection;
	json_t *object = json_pack("{si}", "format", JSON_FORMAT_VERSION);
	uint64_t per = report->options.per;

	json_object_update_new(object, json_from_totals(selection));
	if (per) {
		add_count(object, "per", per);
		json_object_set_new(object, "per_op",
				    json_real((double)selection->total.value / report->divisor));
	}
	add_breakdowns(object, selection);
	write_members(object, report, out);
	require_table(object, report, "processes", processes_table, out);
	require_table(object, report, "functions", functions_table, out);
	fputs("}\n", out);
	json_decref(object);
	return true;
}

static const struct report_format json_format = {
	.name = "json",
	.suffix = ".json",
	.write = write_json,
};
REGISTER(report_formats, json_format);
