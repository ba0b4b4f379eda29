// SPDX-License-Identifier: GPL-2.0-only
/* The view latency, and the same in the summary: how many requests are in flight, and where. */
#include "view/latency/latency.h"

#include "profile/latency/timers.h"
#include "view/tables.h"

#include <math.h>

#define SUMMARY_ROUTES 3
#define SUMMARY_WAITS 8
#define VIEW_ROUTES 10
#define VIEW_WAITS 30

/* A sentence names this many waits. Those after the first need this share of the time. */
#define WAITS_NAMED 3
#define NAMED_PERCENT 10
/* A share of fewer stacks than this is mostly chance, so their route gets no sentence. */
#define ROUTE_STACKS_MIN 20

static bool has_command(const struct selection *selection, const char *command)
{
	for_each_process(process, selection->profile)
		if (g_str_equal(process->command, command) &&
		    selection_has_pid(selection, process->pid))
			return true;
	return false;
}

static bool has_nginx(const struct selection *selection)
{
	return has_command(selection, "nginx") || has_command(selection, "openresty");
}

bool selection_has_server(const struct selection *selection)
{
	return has_nginx(selection) || has_command(selection, "tarantool");
}

/* What it is that is in flight. A file from another tool names no processes. */
static const char *noun_of(const struct selection *selection)
{
	const struct profile *profile = selection->profile;

	if (profile->fibers->len > 1)
		return "fibers";
	if (profile->routes->len > 1 || !profile->processes->len || selection_has_server(selection))
		return "requests";
	return "coroutines";
}

static const char *cell_text(const struct table *table, const struct row *row, const char *key)
{
	return row->cells[table_column(table, key)].text ?: "";
}

/* Such as "71% is waiting in receive, called from cart.lua:88". The caller frees it. */
static char *wait_clause(const struct table *waits, const struct row *row)
{
	const char *caller = cell_text(waits, row, "label");
	const char *through = cell_text(waits, row, "through");

	return g_strdup_printf("%.0f%% is waiting in %s%s%s%s%s",
			       percent(row->tally.value, waits->whole),
			       cell_text(waits, row, "call"), *caller ? ", called from " : "",
			       caller, *through ? " through " : "", through);
}

/* The shares in the sentence add up to all of the time. */
static void say_where(struct report *report, uint32_t whose, const char *owner)
{
	g_autoptr(table_t) waits = waits_table(report->selection, whose);
	g_autoptr(GPtrArray) clauses = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GString) text = g_string_new(NULL);
	uint64_t running = waits->whole, elsewhere = 0;

	for_each_row(row, waits) {
		bool is_large = percent(row->tally.value, waits->whole) >= NAMED_PERCENT;

		running -= row->tally.value;
		if (!clauses->len || (is_large && clauses->len < WAITS_NAMED))
			g_ptr_array_add(clauses, wait_clause(waits, row));
		else
			elsewhere += row->tally.value;
	}
	if (percent(elsewhere, waits->whole) >= 1)
		g_ptr_array_add(clauses, g_strdup_printf("%.0f%% is waiting elsewhere",
							 percent(elsewhere, waits->whole)));
	if (percent(running, waits->whole) >= 1)
		g_ptr_array_add(clauses, g_strdup_printf("%.0f%% is running",
							 percent(running, waits->whole)));
	for (guint i = 0; i < clauses->len; i++) {
		if (i)
			g_string_append(text, i + 1 < clauses->len ? "; " : "; and ");
		g_string_append(text, clauses->pdata[i]);
	}
	report_say(report, "Of %s time, %s.", owner, text->str);
}

static void say_in_flight(struct report *report, uint64_t requests, uint64_t timers)
{
	const struct selection *selection = report->selection;
	double in_flight = selection_in_flight(selection, requests);
	g_autofree char *besides = g_strdup_printf(
		", besides %s timers", MEAN_TEXT(selection_in_flight(selection, timers)));

	if (!isnan(in_flight))
		report_say(report, "On average, %s %s are in flight%s.", MEAN_TEXT(in_flight),
			   noun_of(selection), timers ? besides : "");
}

static void say_route(struct report *report, uint32_t route)
{
	g_autofree char *owner =
		g_strconcat(profile_route_at(report->selection->profile, route), "'s", NULL);

	say_where(report, route, owner);
}

void latency_say(struct report *report, unsigned int most_routes)
{
	const struct selection *selection = report->selection;
	g_autoptr(table_t) routes = routes_table(selection);
	g_autofree char *all = g_strdup_printf("the %s'", noun_of(selection));
	uint64_t timers = selection_timers(selection), requests = selection->total.value - timers;

	if (!selection->total.value)
		return;
	say_in_flight(report, requests, timers);
	if (!requests)
		return say_where(report, TIMER_WAITS, "the timers'");
	/* A route that has all of the requests' time speaks for them. */
	for_each_row(row, routes)
		if (row->subject && row->tally.value == requests)
			return say_route(report, row->subject);
	say_where(report, REQUEST_WAITS, all);
	for_each_row(row, routes) {
		if (most_routes && row->subject && row->tally.objects >= ROUTE_STACKS_MIN) {
			say_route(report, row->subject);
			most_routes--;
		}
	}
}

static void say_all(struct report *report, unsigned int most_routes)
{
	const struct selection *selection = report->selection;
	bool has_requests = selection->total.value > selection_timers(selection);

	latency_say(report, most_routes);
	if (has_requests && has_nginx(selection) && selection->profile->routes->len == 1)
		report_say(report, "Sampling with --uri shows this for each route.");
}

static bool build_latency(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;

	if (!selection->profile->latency)
		return fail(
			error,
			"--view latency needs the lives of requests, which this profile lacks: record with vmtop record -e latency");
	say_all(report, VIEW_ROUTES);
	report_add(report, waits_table(selection, ALL_WAITS), VIEW_WAITS);
	if (selection->profile->routes->len > 1)
		report_add(report, routes_table(selection), VIEW_ROUTES);
	return true;
}

static const struct view latency_view = {
	.name = "latency",
	.summary = "requests in flight, and where they wait; implies -e latency",
	.needs_latency = true,
	.build = build_latency,
};
REGISTER(views, latency_view);

static void summarise_latency(struct report *report)
{
	if (report->selection->profile->latency)
		say_all(report, SUMMARY_ROUTES);
}

static const struct summary_section latency_section = { 5, summarise_latency };
REGISTER(summary_sections, latency_section);

static void summarise_waits(struct report *report)
{
	if (report->selection->profile->latency)
		report_add(report, waits_table(report->selection, ALL_WAITS), SUMMARY_WAITS);
}

static const struct summary_section waits_section = { 6, summarise_waits };
REGISTER(summary_sections, waits_section);
