// SPDX-License-Identifier: GPL-2.0-only
/*
 * The view stalls: the longest stretches in which a thread was in the VM and could serve nothing
 * else, or with --within the longest single calls. profile/stalls/ finds both.
 */
#include "base/text.h"
#include "profile/route/unread.h"
#include "view/stalls/stalls.h"

#include <math.h>
#include <string.h>

/* In Hz: about one sample a millisecond. */
#define STALL_FREQUENCY 997
#define SHOWN_STALLS 10
#define KEPT_STALLS 100
#define SHOWN_CALLERS 3
#define SHOWN_WAITS 3
#define ENDLESS_SHARE 0.9

enum {
	START,
	LENGTH,
	CPU,
	WAITING,
	PID,
	TID,
	OPEN,
	ZONE,
	STACK,
	FUNCTION,
	STATES = FUNCTION + FUNCTION_CELLS,
	ROUTE,
	FIBER,
	CALLED,
	DOUBTFUL,
	TIME_IN,
	DIFFERENCE,
	EXCESS,
	EXCESS_IN,
	EXCESS_AT,
	PLACE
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
	[STACK] = { "stack", "Stack", COLUMN_TEXT, FOR_PROGRAMS },
	[FUNCTION] = { "label", "Function", COLUMN_TEXT, FOR_PROGRAMS },
	{ "name", "Name", COLUMN_TEXT, FOR_PROGRAMS },
	{ "file", "File", COLUMN_TEXT, FOR_PROGRAMS },
	{ "line", "Line", COLUMN_ID, FOR_PROGRAMS },
	[STATES] = { "states", "States", COLUMN_MIX, FOR_PROGRAMS },
	[ROUTE] = { "route", "Route", COLUMN_TEXT },
	[FIBER] = { "fiber", "Fiber", COLUMN_TEXT },
	[CALLED] = { "called", "Call of", COLUMN_TEXT, FOR_PROGRAMS },
	[DOUBTFUL] = { "maybe_several", "Maybe several", COLUMN_FLAG, FOR_PROGRAMS },
	[TIME_IN] = { "time_in", "Time in", COLUMN_TEXT, FOR_PROGRAMS },
	[DIFFERENCE] = { "difference", "Difference", COLUMN_TEXT, FOR_PROGRAMS },
	[EXCESS] = { "excess_ms", "Excess", COLUMN_MS, FOR_PROGRAMS },
	[EXCESS_IN] = { "excess_in", "Excess in", COLUMN_TEXT, FOR_PROGRAMS },
	[EXCESS_AT] = { "excess_at", "Excess at", COLUMN_TEXT, FOR_PROGRAMS },
	[PLACE] = { "place", "Where the time went", COLUMN_NAME, FOR_PEOPLE },
	{}
};

static uint64_t path_of(const struct profile *profile, uint32_t stack)
{
	uint64_t path = 0;

	for_each_caller(at, profile, stack)
		path = row_id(path, stack_frame(profile, at)->function);
	return path;
}

/* A selected bucket of the span's busiest chain of functions. */
static const struct bucket *busiest_bucket(const struct spans *spans, const struct span *span,
					   const struct span_weight *weight)
{
	g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	const struct bucket *busiest = NULL;
	double most = 0;

	for_each_moment(moment, spans, span) {
		const struct bucket *bucket = selection_tick_bucket(spans->selection, moment->tick);
		double *sum;
		void *path;

		if (!bucket)
			continue;
		path = GSIZE_TO_POINTER(path_of(spans->selection->profile, bucket->labels.stack));
		sum = g_hash_table_lookup(sums, path);
		if (!sum) {
			sum = g_new0(double, 1);
			g_hash_table_insert(sums, path, sum);
		}
		*sum += moment_ms(weight, moment);
		if (*sum >= most) {
			most = *sum;
			busiest = bucket;
		}
	}
	return busiest;
}

/* The labels of a stack's functions, innermost first. */
static GPtrArray *stack_labels(const struct selection *selection, uint32_t stack)
{
	GPtrArray *labels = g_ptr_array_new();

	for_each_caller(at, selection->profile, stack)
		g_ptr_array_add(labels, (char *)function_label(
						selection->labels,
						stack_frame(selection->profile, at)->function));
	return labels;
}

static const char *folded_text(struct table *table, const GPtrArray *labels)
{
	g_autoptr(GString) folded = g_string_new(NULL);

	for (guint i = labels->len; i--;)
		folded_append(folded, labels->pdata[i]);
	return table_text(table, "%s", folded->str);
}

/* People read all the words in one column, since a narrow screen would drop any other. */
static const char *place_text(struct table *table, const struct row *row, const GPtrArray *labels,
			      bool names_called, const char *remark)
{
	const char *difference = row->cells[DIFFERENCE].text, *time_in = row->cells[TIME_IN].text;
	guint callers = difference ? 1 : SHOWN_CALLERS;
	g_autoptr(GString) text = g_string_new(NULL);

	if (names_called)
		g_string_append_printf(text, "%s: ", row->cells[CALLED].text);
	if (difference)
		g_string_append_printf(text, "%s; ", difference);
	g_string_append(text, time_in ?: row->cells[FUNCTION].text);
	for (guint i = 1; !time_in && i < labels->len && i <= callers; i++)
		g_string_append_printf(text, " < %s", (char *)labels->pdata[i]);
	if (remark)
		g_string_append_printf(text, " (%s)", remark);
	return table_text(table, "%s", text->str);
}

static const char *route_of(const struct spans *spans, const struct span *span)
{
	const struct profile *profile = spans->selection->profile;

	for_each_moment(moment, spans, span) {
		uint32_t route = moment->labels->route;

		if (route && !route_is_unread(profile, route))
			return profile_route_at(profile, route);
	}
	return NULL;
}

static const char *remark_on(const struct span *span, bool is_doubtful)
{
	if (span->is_unfinished)
		return "unfinished";
	if (span->began_earlier)
		return "began earlier";
	return is_doubtful ? "maybe several" : NULL;
}

static void fill_blame(struct row *row, const struct blame *blame)
{
	row->cells[TIME_IN].text = blame->time_in;
	row->cells[EXCESS].number = blame->excess_ms;
	row->cells[EXCESS_IN].text = blame->excess_in;
	row->cells[EXCESS_AT].text = blame->excess_at;
	row->cells[DIFFERENCE].text = blame->difference;
}

static struct span_group *group_of(GPtrArray *groups, const struct span *span)
{
	guint index = 0;

	while (((struct span_group *)groups->pdata[index])->function != span->function)
		index++;
	return groups->pdata[index];
}

static void add_stall(struct table *table, const struct spans *spans, GPtrArray *groups,
		      const struct span *span)
{
	const struct selection *selection = spans->selection;
	const struct moment *first = moment_at(spans, span->first);
	struct span_group *group = group_of(groups, span);
	struct span_weight weight = span_weigh(spans, span);
	struct blame blame = span_blame(table, spans, group, span);
	const struct bucket *busiest = busiest_bucket(spans, span, &weight);
	g_autoptr(GPtrArray) labels = stack_labels(selection, busiest->labels.stack);
	const struct tally *tally = &weight.tally;
	struct row *row = table_add(
		table, row_id(row_id(first->track, first->end_us), span->function), tally);

	row->cells[START].number = (double)MAX(span->start_us, 0) / 1e6;
	row->cells[LENGTH].number = span_ms(span);
	row->cells[CPU].number = (double)(tally->value - tally->waiting) * weight.cpu_ms;
	row->cells[WAITING].number = (double)tally->waiting * weight.waiting_ms;
	row->cells[PID].integer = first->labels->pid;
	row->cells[TID].integer = first->labels->tid;
	row->cells[OPEN].integer = span->is_unfinished;
	row->cells[DOUBTFUL].integer = span_is_doubtful(group, span) && !spans->is_thinned;
	row->cells[ROUTE].text = route_of(spans, span);
	if (busiest->labels.fiber)
		row->cells[FIBER].text =
			profile_fiber_at(selection->profile, busiest->labels.fiber);
	if (busiest->labels.zone)
		row->cells[ZONE].text = selection_zone_at(selection, busiest->labels.zone)->name;
	if (span->function != NO_FUNCTION)
		row->cells[CALLED].text = function_label(selection->labels, span->function);
	fill_blame(row, &blame);
	fill_function_cells(selection->labels, row, FUNCTION,
			    bucket_function(selection->profile, busiest));
	row->cells[STACK].text = folded_text(table, labels);
	row->cells[PLACE].text = place_text(table, row, labels, groups->len > 1,
					    remark_on(span, row->cells[DOUBTFUL].integer));
}

static int compare_longest_first(const void *left, const void *right)
{
	const struct span *a = *(struct span *const *)left, *b = *(struct span *const *)right;

	return COMPARE(span_ms(b), span_ms(a)) ?: COMPARE(a->start_us, b->start_us);
}

static void add_longest(struct report *report, struct table *table, const struct spans *spans)
{
	g_autoptr(GPtrArray) groups = span_groups_new(spans);
	g_autoptr(GPtrArray) longest = g_ptr_array_new();
	guint kept = MAX(report->options.limit, KEPT_STALLS);

	for_each_item(struct span, span, spans->items)
		g_ptr_array_add(longest, span);
	g_ptr_array_sort(longest, compare_longest_first);
	for (guint i = 0; i < MIN(longest->len, kept); i++)
		add_stall(table, spans, groups, longest->pdata[i]);
	report_lengths(report, spans, groups);
	report_add(report, table, SHOWN_STALLS);
	if (!isnan(table_row(table, 0)->cells[EXCESS].number))
		report_say(report, "A time with + is how much more it was than in a usual one.");
}

/* "in usleep, at game.lua:17", or as much of that as the stack has. */
static char *wait_text(const struct selection *selection, uint32_t stack)
{
	const struct profile *profile = selection->profile;
	uint32_t source = source_stack(profile, stack);
	const struct frame *caller = source ? stack_frame(profile, source) : NULL;
	GString *text = g_string_new(NULL);

	if (source != stack)
		g_string_printf(
			text, "in %s%s",
			function_label(selection->labels, stack_frame(profile, stack)->function),
			caller ? ", " : "");
	if (caller)
		g_string_append_printf(text, "at %s:%u",
				       function_short_file(selection->labels, caller->function),
				       caller->line);
	return g_string_free(text, FALSE);
}

static void say_where_cut(struct report *report, const struct spans *spans)
{
	g_autoptr(GHashTable) said = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for_each_item(const uint32_t, stack, spans->idle_stacks) {
		char *wait = wait_text(spans->selection, *stack);

		if (g_hash_table_add(said, wait) && g_hash_table_size(said) <= SHOWN_WAITS)
			report_say(
				report,
				"A loop that never returns to its host is cut where it waits %s.",
				wait);
	}
}

/* Whether some thread was in the VM for all the time that it was sampled, or nearly. */
static bool has_endless_stall(const struct spans *spans)
{
	const struct selection *selection = spans->selection;

	for_each_item(const struct span, span, spans->items)
		if (span_ms(span) > ENDLESS_SHARE * (selection->to_ms - selection->from_ms))
			return true;
	return false;
}

static void say_how_measured(struct report *report, const struct spans *spans)
{
	const struct profile *profile = spans->selection->profile;
	double step_ms = (double)spans->step_us / 1000;

	if (spans->is_thinned)
		report_say(
			report,
			"So many requests were in flight that each was read only now and then. Lengths are therefore lower bounds, and have no median.");
	else if (profile->latency)
		report_say(report,
			   "A request was read every %.3g ms, and its length includes its waits.",
			   step_ms);
	else if (report->options.within)
		report_say(
			report,
			"Samples are %.3g ms apart. A call ends where it yields, and includes its recursive calls.",
			step_ms);
	else
		report_say(
			report,
			"Samples are %.3g ms apart, so a shorter return to the host can go unseen.",
			step_ms);
	say_where_cut(report, spans);
	if (!report->options.within && !profile->latency && has_endless_stall(spans))
		report_say(
			report,
			"One stall takes most of the time. If it is a loop, --within REGEX lists the longest calls of a function in it.");
	if (spans->lacks_loops)
		report_say(
			report,
			"This profile does not say where functions have loops, so calls that follow each other from one line may read as one.");
}

static bool has_requests(const struct profile *profile)
{
	for_each_item(const struct tick, tick, profile->ticks)
		if (tick->request)
			return true;
	return !profile->ticks->len;
}

static bool check_profile(const struct selection *selection, GError **error)
{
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
	if (profile->latency && !has_requests(profile))
		return fail(
			error,
			"--view stalls needs to tell one request from another, and this profile of latency does not: for the stalls of threads, record with vmtop record --wall -F %d",
			STALL_FREQUENCY);
	return true;
}

static const char *title_of(const struct report *report, struct table *table)
{
	const GRegex *within = report->options.within;

	if (within)
		return table_keep(table,
				  text_clean_take(g_strconcat("Longest calls of ",
							      g_regex_get_pattern(within), NULL)));
	return report->selection->profile->latency ? "Longest requests" : "Stalls";
}

static bool build_stalls(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	const GRegex *within = report->options.within;
	g_autofree bool *called = within ? functions_within(selection, within) : NULL;
	g_autoptr(spans_t) spans = NULL;
	struct table *table;

	if (!check_profile(selection, error))
		return false;
	table = view_table(selection, "stalls", NULL, columns);
	table->title = title_of(report, table);
	table->empty = within ? "No such call was seen." : "No thread was seen inside the VM.";
	if (within && !called)
		report_add_note(report, why_none_within(selection, within));
	else
		spans = spans_find(selection, called);
	if (spans && spans->items->len) {
		add_longest(report, table, spans);
		say_how_measured(report, spans);
	} else {
		report_add(report, table, SHOWN_STALLS);
		json_object_set_new(report->json, "lengths", json_array());
	}
	if (!selection->profile->wall)
		report_note(
			report,
			"This profile has no waiting time, so a blocking call ends a stretch instead of lengthening it. Record with --wall.");
	return true;
}

/* People read the lengths first, but CSV holds the stalls. The copy borrows their text. */
static struct table *flatten_stalls(const struct report *report)
{
	struct table *copy = view_table(report->selection, "stalls", NULL, columns);

	for_each_part(part, report) {
		if (!part->table || part->table->columns != columns)
			continue;
		for_each_row(row, part->table)
			memcpy(table_add(copy, row->id, &row->tally)->cells, row->cells,
			       copy->column_count * sizeof(*row->cells));
	}
	return copy;
}

static const struct view stalls_view = {
	.name = "stalls",
	.summary = "the longest stretches in the VM; implies --wall -F 997",
	.needs_wall = true,
	.frequency = STALL_FREQUENCY,
	.reads_ticks = true,
	.build = build_stalls,
	.flatten = flatten_stalls,
};
REGISTER(views, stalls_view);
