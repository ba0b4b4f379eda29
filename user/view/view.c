// SPDX-License-Identifier: GPL-2.0-only
/* Builds a report: runs its view, sorts its tables, and notes what makes its figures doubtful. */
#include "view/tables.h"

#include "base/text.h"
#include "profile/events/events.h"
#include "profile/latency/looks.h"
#include "profile/lost.h"

#include <math.h>
#include <string.h>

/* Up to this percentage, approximate samples are counted in the heading but earn no note. */
#define FEW_APPROXIMATE 5

const struct view *view_find(const char *name)
{
	for_each_registered(view, views)
		if (!strcmp(view->name, name))
			return view;
	return NULL;
}

const struct report_format *report_format_find(const char *name)
{
	for_each_registered(format, report_formats)
		if (!strcmp(format->name, name))
			return format;
	return NULL;
}

const struct report_format *report_format_of_path(const char *path)
{
	g_autofree char *lower = g_ascii_strdown(path, -1);

	for_each_registered(format, report_formats)
		if (format->suffix && g_str_has_suffix(lower, format->suffix))
			return format;
	return NULL;
}

static void clear_part(void *data)
{
	struct report_part *part = data;

	table_free(part->table);
	g_free(part->sentence);
}

void report_add_sentence(struct report *report, char *sentence)
{
	struct report_part part = { .sentence = text_clean_take(sentence) };

	g_array_append_val(report->parts, part);
}

void report_add_note(struct report *report, char *note)
{
	g_ptr_array_add(report->notes, text_clean_take(note));
}

void report_add(struct report *report, struct table *table, unsigned int limit)
{
	table->limit = report->options.limit < 0 ? limit : (unsigned int)report->options.limit;
	table->per = report->divisor;
	g_array_append_vals(report->parts, &(struct report_part){ .table = table }, 1);
}

char *selection_why_empty(const struct selection *selection, const char *filter)
{
	const struct profile *profile = selection->profile;

	if (*filter && profile->buckets->len)
		return g_strdup_printf("No %s match the filter (%s).", profile_items(profile),
				       filter);
	if (profile->unit == UNIT_EVENTS && selection_thinning(selection).is_exact)
		return g_strdup_printf("No %s events happened.", profile->event);
	if (profile->unit == UNIT_EVENTS)
		return g_strdup_printf("No %s events were sampled.", profile->event);
	if (profile->unit != UNIT_SAMPLES || profile->wall || !profile->frequency)
		return g_strdup("No samples were collected.");
	return g_strdup(
		"No samples: the target was idle, or ended too soon. --wall counts waiting time too.");
}

/* A long run on the screen keeps its totals, but not the times of its oldest samples. */
static void note_untimed(struct report *report)
{
	const struct profile *profile = report->selection->profile;
	uint64_t all, untimed = untimed_value(profile, &all);

	if (untimed && untimed < all)
		report_note(
			report,
			"%.3g%% of the %s have no time, and are left out: times start at %.1f s.",
			percent(untimed, all), profile_items(profile),
			g_array_index(profile->ticks, struct tick, 0).ms / 1000.0);
}

static void note_approximate(struct report *report)
{
	const struct selection *selection = report->selection;
	double share = percent(selection->approximate, selection->total.value);

	if (share > FEW_APPROXIMATE)
		report_note(
			report,
			"%.0f%% of the %s are in compiled code that could not be mapped, so they may belong to another line or to an inlined function.",
			share, unit_name(selection->profile->unit));
}

double selection_draws(const struct selection *selection)
{
	if (selection->profile->unit == UNIT_EVENTS)
		return selection_event_draws(selection);
	if (selection->profile->latency)
		return selection_latency_draws(selection);
	return selection->profile->unit == UNIT_SAMPLES ? (double)selection->total.value : INFINITY;
}

uint64_t selection_samples(const struct selection *selection)
{
	const struct tally *total = &selection->total;

	/* Merging thins the values of a file that was sampled faster, and not its stacks. */
	if (selection->profile->latency)
		return MIN(total->objects, total->value);
	return selection->profile->unit == UNIT_EVENTS ? total->objects : total->value;
}

const char *more_draws_remedy(const struct profile *profile)
{
	return profile->event_period > 1 ? "sample for longer, or lower -c" :
					   "sample for longer, or raise -F";
}

static void note_few_draws(struct report *report)
{
	const struct selection *selection = report->selection;
	const struct profile *profile = selection->profile;
	const char *remedy = more_draws_remedy(profile);
	double draws = selection_draws(selection);

	if (draws < FEW_SAMPLES)
		report_note(
			report,
			"Too few samples to trust: with only %s, a share may be out by %.0f points. %c%s.",
			AMOUNT_TEXT(UNIT_SAMPLES, selection_samples(selection)),
			fmin(SHARE_MARGIN(draws), 100), g_ascii_toupper(*remedy), remedy + 1);
}

static void note_doubts(struct report *report)
{
	const struct selection *selection = report->selection;
	const struct profile *profile = selection->profile;
	g_autofree char *filter = filter_describe(&selection->filter);
	uint64_t total = selection->total.value;
	json_t *note;
	size_t i;

	json_array_foreach(profile_fact(profile, "notes", 0), i, note)
		if (json_is_string(note))
			report_note(report, "%s", json_string_value(note));
	if (!total)
		report_add_note(report, selection_why_empty(selection, filter));
	else
		note_few_draws(report);
	if (selection->filter.from_ms || selection->filter.to_ms || report->options.reads_ticks ||
	    (report->view && report->view->reads_ticks))
		note_untimed(report);
	note_approximate(report);
	if (profile_lost_too_much(profile))
		report_note(report, "The sampler lost %s, which no figure here includes.",
			    LOST_TEXT(profile));
	else if (profile->lost && report->options.per)
		report_note(report, "Figures per operation include their share of %s that %s lost.",
			    LOST_TEXT(profile), profile->lost == 1 ? "was" : "were");
}

/* Lost time was spent on the operations too, so dividing by all of them would read low. */
static double operations_covered(const struct profile *profile, uint64_t operations)
{
	return (double)operations * (1 - profile_lost_percent(profile) / 100);
}

/* For --sort, "name" also means the label, and "count" or the unit's name means the value. */
static int sort_column(const struct table *table, const char *key)
{
	int column = table_column(table, key);

	if (!strcmp(key, "name") && table_column(table, "label") >= 0)
		return table_column(table, "label");
	if (column < 0 && (!strcmp(key, unit_name(table->unit)) || !strcmp(key, "count")))
		return MAX(table_column(table, "value"), table_column(table, "self"));
	return column;
}

static bool sort_tables(struct report *report, GError **error)
{
	g_autoptr(GString) keys = g_string_new(NULL);
	unsigned int most_columns = 0;
	bool sorted = false;

	for_each_part(part, report) {
		struct table *table = part->table;
		int column = table ? sort_column(table, report->options.sort) : -1;

		if (column >= 0) {
			table_sort(table, column, false);
			sorted = true;
		} else if (table && table->column_count >= most_columns) {
			most_columns = table->column_count;
			g_string_truncate(keys, 0);
			for (unsigned int i = 0; i < table->column_count; i++)
				if (table_shows(table, i, FOR_PROGRAMS))
					g_string_append_printf(keys, "%s%s", keys->len ? ", " : "",
							       table->columns[i].key);
		}
	}
	return sorted || !keys->len ||
	       misuse(error, "--view %s cannot be sorted by '%s': --sort takes one of %s",
		      report->view->name, report->options.sort, keys->str);
}

struct report *report_new(const struct selection *selection, const struct view *view,
			  const struct view_options *options, GError **error)
{
	g_autoptr(report_t) report = g_new0(struct report, 1);

	report->selection = selection;
	report->view = view;
	report->options = *options;
	report->parts = g_array_new(FALSE, FALSE, sizeof(struct report_part));
	g_array_set_clear_func(report->parts, clear_part);
	report->notes = g_ptr_array_new_with_free_func(g_free);
	report->json = json_object();
	if (selection && options->per)
		report->divisor = operations_covered(selection->profile, options->per);
	if (selection)
		note_doubts(report);
	if (!view)
		return g_steal_pointer(&report);
	if (view->table)
		report_add(report, view->table(selection), 0);
	else if (!view->build(report, error))
		return NULL;
	if (options->sort && !sort_tables(report, error))
		return NULL;
	return g_steal_pointer(&report);
}

void report_free(struct report *report)
{
	if (!report)
		return;
	g_array_unref(report->parts);
	g_ptr_array_unref(report->notes);
	json_decref(report->json);
	g_free(report);
}
