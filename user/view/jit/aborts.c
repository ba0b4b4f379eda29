// SPDX-License-Identifier: GPL-2.0-only
/* The aborts that were seen, by place and reason, and how far the counts can be trusted. */
#include "view/jit/jit.h"

#include "profile/aborts/aborts.h"

#include <string.h>

#define ABORT_ROWS 10

enum {
	TIMES,
	PLACE,
	REASON,
	START,
	COUNT,
	AT_LEAST,
	PATH,
	LINE,
	NAME
};

static const struct column columns[] = { [TIMES] = { "times", "Count", COLUMN_TEXT, FOR_PEOPLE },
					 [PLACE] = { "label", "Place", COLUMN_NAME },
					 [REASON] = { "reason", "Reason", COLUMN_TEXT },
					 [START] = { "start", "Mostly started at", COLUMN_TEXT },
					 [COUNT] = { "count", "Count", COLUMN_COUNT, FOR_PROGRAMS },
					 [AT_LEAST] = { "at_least", "At least", COLUMN_FLAG,
							FOR_PROGRAMS },
					 [PATH] = { "file", "File", COLUMN_TEXT, FOR_PROGRAMS },
					 [LINE] = { "line", "Line", COLUMN_ID, FOR_PROGRAMS },
					 [NAME] = { "name", "Name", COLUMN_TEXT, FOR_PROGRAMS },
					 {} };

/* What the watchpoints covered, in all the chosen processes. */
struct coverage {
	bool is_watched;
	bool is_late;	 /* some VM had been compiling before */
	const char *gap; /* a JIT_GAP_*, or NULL */
	uint64_t flushes;
};

static const char *gap_text(const char *gap)
{
	static const char *const texts[][2] = {
		{ JIT_GAP_POLL, "the poll back end can set no watchpoint" },
		{ JIT_GAP_UNAVAILABLE, "that takes BPF and a hardware watchpoint" },
		{ JIT_GAP_LAYOUT, "the compiler of this build has an unknown layout" },
		{ JIT_GAP_RATE,
		  "they came too fast to watch them all without slowing the program" },
		{ JIT_GAP_SWITCHES, "a thread switched too often to keep a watchpoint cheaply" },
		{ JIT_GAP_REGISTERS, "there were too few debug registers or file descriptors" },
		{ JIT_GAP_LATE, "a VM was compiling before vmtop found it" },
		{ JIT_GAP_ROOM, "vmtop had no room for them all" },
		{ JIT_GAP_MERGED, "a part of this merged profile was not watched" },
	};

	for (size_t i = 0; gap && i < G_N_ELEMENTS(texts); i++)
		if (!strcmp(texts[i][0], gap))
			return texts[i][1];
	return "the profile does not say why";
}

static struct coverage find_coverage(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct coverage coverage = {};

	for_each_process(process, profile) {
		const json_t *watch = profile_fact(profile, ABORTS_TOPIC, process->pid);

		if (!selection_has_pid(selection, process->pid))
			continue;
		if (fact_holds(watch, "watched")) {
			coverage.is_watched = true;
			coverage.is_late |= !fact_holds(watch, "from_start");
			coverage.flushes += aborts_flushes(watch);
			if (*fact_text(watch, "at_least"))
				coverage.gap = fact_text(watch, "at_least");
		} else if (watch) {
			coverage.gap = fact_text(watch, "why_not");
		} else if (profile_fact(profile, JIT_TOPIC, process->pid) &&
			   json_object_get(profile->facts, ABORTS_TOPIC)) {
			coverage.gap = JIT_GAP_MERGED;
		}
	}
	return coverage;
}

static const char *clean_and_free(struct table *table, char *text)
{
	const char *clean = table_clean_text(table, text, PROFILE_PATH_MAX);

	g_free(text);
	return clean;
}

static void describe(struct table *table, struct row *row, const struct jit_seen *seen,
		     const struct jit_abort_seen *abort)
{
	const struct selection *selection = seen->selection;
	const struct jit_place *stop = &abort->stop;
	const char *path = function_labels_map_path(selection->labels, stop->file);
	const char *name = function_of(selection->profile, stop->function)->name;
	union cell *cells = row->cells;

	cells[PLACE].text = clean_and_free(table, jit_place_text(seen, stop));
	cells[REASON].text = clean_and_free(table, jit_abort_message(abort->reason, abort->detail));
	cells[PATH].text = *path ? table_clean_text(table, path, PROFILE_PATH_MAX) : NULL;
	cells[LINE].integer = (uint64_t)stop->line ?: NO_CELL;
	cells[NAME].text = stop->function != NO_FUNCTION && *name ? name : NULL;
}

/* Adds to a sum that is kept under @key, and returns it. */
static uint64_t add_to(GHashTable *sums, uint64_t key, uint64_t more)
{
	uint64_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(sums, GSIZE_TO_POINTER(key))) + more;

	g_hash_table_insert(sums, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(sum));
	return sum;
}

/* Without lines, only its function tells one place from another. */
static uint64_t place_id(const struct jit_place *place)
{
	return place->line ? row_id_of_text(place->line, place->file) : place->key;
}

static void add_rows(struct table *table, const struct jit_seen *seen)
{
	g_autoptr(GHashTable) by_start = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) most = g_hash_table_new(NULL, NULL);

	for_each_pointer(const struct jit_abort_seen, abort, seen->aborts) {
		uint64_t id = row_id_of_text(row_id(place_id(&abort->stop), abort->reason),
					     abort->detail);
		struct row *row = table_row_for(table, NULL, id);
		uint64_t from_start =
			add_to(by_start, row_id(id, place_id(&abort->start)), abort->count);

		if (!row->cells[COUNT].integer)
			describe(table, row, seen, abort);
		row->cells[COUNT].integer += abort->count;
		if (from_start > GPOINTER_TO_SIZE(g_hash_table_lookup(most, row))) {
			g_hash_table_insert(most, row, GSIZE_TO_POINTER(from_start));
			row->cells[START].text =
				clean_and_free(table, jit_place_text(seen, &abort->start));
		}
	}
}

static struct table *aborts_table(const struct jit_seen *seen, const struct coverage *coverage)
{
	const char *title = coverage->is_late ? "Aborts since vmtop attached" : "Aborts";
	struct table *table = view_table(seen->selection, "aborts", title, columns);

	if (coverage->is_watched)
		table->empty = coverage->gap ? "No abort was seen." : "No trace aborted.";
	else if (coverage->gap)
		table->empty = table_text(table, "Not watched: %s.", gap_text(coverage->gap));
	else
		table->empty = "Not watched: this profile has no record of them.";
	add_rows(table, seen);
	table_sort(table, REASON, false);
	table_sort(table, LINE, false);
	table_sort(table, PATH, false);
	table_sort(table, COUNT, false);
	for_each_row(row, table) {
		int width = (int)strlen(COUNT_TEXT(table_row(table, 0)->cells[COUNT].integer));

		row->cells[AT_LEAST].integer = !!coverage->gap;
		row->cells[TIMES].text =
			table_text(table, "%s%*s", coverage->gap ? "at least " : "", width,
				   COUNT_TEXT(row->cells[COUNT].integer));
	}
	return table;
}

void report_aborts(struct report *report, const struct jit_seen *seen)
{
	const struct selection *selection = report->selection;
	struct coverage coverage = find_coverage(selection);

	report_add(report, aborts_table(seen, &coverage), ABORT_ROWS);
	json_object_set_new(
		report->json, "watch",
		json_pack("{sb sb ss? so?}", "watched", coverage.is_watched, "from_start",
			  coverage.is_watched && !coverage.is_late, "gap", coverage.gap, "flushes",
			  coverage.is_watched ? json_integer((json_int_t)coverage.flushes) : NULL));
	if (!coverage.is_watched)
		return;
	if (coverage.flushes)
		report_say(report, "Flushes of all traces: %s%s.", coverage.gap ? "at least " : "",
			   COUNT_TEXT(coverage.flushes));
	if (coverage.gap)
		report_note(report, "Some aborts and flushes may be missing: %s.",
			    gap_text(coverage.gap));
	if (selection->from_ms || selection->filter.to_ms || !selection_is_whole(selection))
		report_note(report, "Aborts and flushes are counted over the whole profile.");
}
