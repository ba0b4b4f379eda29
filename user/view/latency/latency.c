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
/* A route with this share of the requests' time speaks for them all. */
#define SOLE_ROUTE_PERCENT 99
/* At this load, requests that come at random queue for twice as long as they run, or more. */
#define BUSY_PERCENT 80

static bool is_nginx(const struct profile_process *process)
{
	return g_str_equal(process->command, "nginx") || g_str_equal(process->command, "openresty");
}

static bool is_server(const struct profile_process *process)
{
	return is_nginx(process) || g_str_equal(process->command, "tarantool");
}

static bool has_process(const struct selection *selection,
			bool (*is_wanted)(const struct profile_process *))
{
	for_each_process(process, selection->profile)
		if (is_wanted(process) && selection_has_pid(selection, process->pid))
			return true;
	return false;
}

bool selection_has_server(const struct selection *selection)
{
	return has_process(selection, is_server);
}

/* Whether the filter keeps only some of a request's time, as opposed to only some requests. */
static bool cuts_requests(const struct filter *filter)
{
	return filter->states || filter->focus || filter->zones || filter->zone || filter->zone_row;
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
	report_say(report, "Of %s%s time, %s.",
		   cuts_requests(&report->selection->filter) ? "the selected part of " : "", owner,
		   text->str);
}

static void say_in_flight(struct report *report, uint64_t requests, uint64_t timers)
{
	const struct selection *selection = report->selection;
	double in_flight = selection_in_flight(selection, requests);
	g_autofree char *besides = g_strdup_printf(
		", besides %s timers", MEAN_TEXT(selection_in_flight(selection, timers)));

	if (!isnan(in_flight))
		report_say(report, "On average, %s %s are in flight%s%s.", MEAN_TEXT(in_flight),
			   noun_of(selection),
			   cuts_requests(&selection->filter) ? " in the selected part" : "",
			   timers ? besides : "");
}

/*
 * The share of the time in which the thread that serves requests had a CPU or was queued for one.
 * In a profile of latency nginx's own code counts as waiting, so there the process's clock says
 * more than the samples. Tarantool's clock would add its other threads.
 */
static double busy_percent(const struct selection *selection, const struct profile_process *process)
{
	double period_ms = selection_period_ms(selection);
	uint32_t length_ms = selection->to_ms - selection->from_ms;
	double running_ms = 0, queued_ms = 0, clock_ms = 0;

	for_each_bucket(bucket, selection) {
		if (bucket->labels.pid != process->pid)
			continue;
		if (bucket->labels.flags & LABEL_RUNNABLE)
			queued_ms += (double)bucket->value * period_ms;
		else if (!(bucket->labels.flags & LABEL_WAITING))
			running_ms += (double)bucket->value * period_ms;
	}
	for_each_item(const struct gauge, gauge, selection->profile->gauges)
		if (gauge->kind == GAUGE_CPU_MS && gauge->pid == process->pid &&
		    selection_has_gauge(selection, gauge))
			clock_ms += (double)gauge->value;
	if (is_nginx(process))
		running_ms = MAX(running_ms, clock_ms);
	return length_ms ? MIN(100 * (running_ms + queued_ms) / length_ms, 100) : 0;
}

/* A saturated worker has one request in flight, however many wait for it to read them. */
static void say_if_busy(struct report *report)
{
	const struct selection *selection = report->selection;
	const struct profile_process *busiest = NULL;
	double most = 0;

	for_each_process(process, selection->profile) {
		double busy = is_server(process) ? busy_percent(selection, process) : 0;

		if (busy > most) {
			most = busy;
			busiest = process;
		}
	}
	if (most >= BUSY_PERCENT)
		report_say(
			report,
			"Process %u is busy %.0f%% of the time, so more requests may be queued for it, unread and not counted here. A CPU profile shows what keeps it busy.",
			busiest->pid, most);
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
	say_if_busy(report);
	if (!requests)
		return say_where(report, TIMER_WAITS, "the timers'");
	for_each_row(row, routes)
		if (row->subject && percent(row->tally.value, requests) >= SOLE_ROUTE_PERCENT)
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
	if (has_requests && has_process(selection, is_nginx) &&
	    selection->profile->routes->len == 1)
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
