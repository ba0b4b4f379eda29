// SPDX-License-Identifier: GPL-2.0-only
#include "serve/totals.h"

#include "serve/serve.h"

#include <math.h>
#include <string.h>

static const struct {
	const char *name, *help;
} families[FAMILIES] = {
	[INFO] = { "vmtop_info", "The version of vmtop and the back end in use." },
	[RESTRICTED] = { "vmtop_restricted", RESTRICTED_NOTE },
	[CPU] = { "vmtop_cpu_seconds_total", "CPU time by VM state." },
	[ZONE_CPU] = { "vmtop_zone_cpu_seconds_total",
		       "CPU time by innermost zone, or group, and VM state." },
	[ROUTE_CPU] = { "vmtop_route_cpu_seconds_total", "CPU time by route." },
	[WAITING] = { "vmtop_waiting_seconds_total", "Time that threads spent off the CPU." },
	[REQUEST_TIME] = { "vmtop_request_seconds_total",
			   "Time that requests were in flight, by innermost zone, or group." },
	[ROUTE_REQUEST_TIME] = { "vmtop_route_request_seconds_total",
				 "Time that requests were in flight, by route." },
	[ALLOCATED] = { "vmtop_allocated_bytes_total", "Bytes allocated." },
	[CALLS] = { "vmtop_calls_total", "Function calls." },
	[EVENTS] = { "vmtop_events_total", "Events of perf's, by VM state." },
	[ZONE_EVENTS] = { "vmtop_zone_events_total",
			  "Events by innermost zone, or group, and VM state." },
	[ROUTE_EVENTS] = { "vmtop_route_events_total", "Events by route." },
	[TAKEN_EVENTS] = { "vmtop_taken_events_total", "Events at which a stack was taken." },
	[INCOMPLETE_EVENTS] = { "vmtop_incomplete_events_total",
				"Events whose stack could not be read whole." },
	[LOST_EVENTS] = { "vmtop_lost_events_total", "Events that no stack stands for." },
	[SAMPLES] = { "vmtop_samples_total", "Samples taken." },
	[INCOMPLETE] = { "vmtop_incomplete_samples_total",
			 "Samples whose stack could not be read whole." },
	[APPROXIMATE] = { "vmtop_approximate_samples_total",
			  "Samples in compiled code that could not be mapped to its line." },
	[LOST] = { "vmtop_lost_samples_total", "Samples dropped before vmtop could read them." },
	[PROCESSES] = { "vmtop_processes", "Living processes that have a VM." },
	[HEAP] = { "vmtop_heap_bytes", "The size of the VM heaps." },
	[TRACES] = { "vmtop_traces", "Compiled traces." },
	[FLUSHES] = { "vmtop_trace_flushes_total", "Times that a VM threw away all its traces." },
	[ABORTS] = { "vmtop_trace_aborts_total", "Attempts at a trace that the compiler gave up." },
	[UNWATCHED] = { "vmtop_trace_unwatched_processes",
			"Living processes whose latest aborts and flushes may not all be counted." },
	[IN_FLIGHT] = { "vmtop_requests_in_flight", "Requests or fibers, running or suspended." },
	[STALLS] = { "vmtop_stall_seconds",
		     "Stretches in which a thread ran or blocked in the VM, and served nothing else." },
	[STALL_RESOLUTION] = { "vmtop_stall_resolution_seconds",
			       "How far out either end of a stall may be." },
	[STUCK] = { "vmtop_stuck_workers",
		    "Threads that have kept their event loop waiting for a second, and still do." },
	[STUCK_TIME] = { "vmtop_stuck_seconds", "For how long the worst of those has been stuck." },
};

/* The first that the rate can tell is the shortest stall that counts, and the rest are buckets. */
static const double stall_bounds[] = { 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
				       0.5,   1,    2.5,   5,	 10,  INFINITY };

/* A series of STALLS has the count up to each bound, and then the sum. Any other has one value. */
#define STALL_SUM G_N_ELEMENTS(stall_bounds)

static int compare_text(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

struct totals *totals_new(void)
{
	struct totals *totals = g_new0(struct totals, 1);

	for (enum family family = 0; family < FAMILIES; family++)
		totals->series[family] = g_tree_new_full(compare_text, NULL, g_free, g_free);
	totals->commands = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	totals->zones = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	totals->routes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return totals;
}

void totals_free(void *data)
{
	struct totals *totals = data;

	for (enum family family = 0; family < FAMILIES; family++)
		g_tree_unref(totals->series[family]);
	g_hash_table_unref(totals->commands);
	g_hash_table_unref(totals->zones);
	g_hash_table_unref(totals->routes);
	g_free(totals);
}

/* A profile's text has no newline that needs escaping. */
char *with_label(const char *labels, const char *key, const char *value)
{
	GString *text = g_string_new(labels);

	g_string_append_printf(text, "%s%s=\"", *labels ? "," : "", key);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			g_string_append_c(text, '\\');
		g_string_append_c(text, *value);
	}
	return g_string_free(g_string_append_c(text, '"'), FALSE);
}

static size_t value_count(enum family family)
{
	return family == STALLS ? STALL_SUM + 1 : 1;
}

static double *values_of(struct totals *totals, enum family family, const char *labels)
{
	double *values = g_tree_lookup(totals->series[family], labels);

	if (!values) {
		values = g_new0(double, value_count(family));
		g_tree_insert(totals->series[family], g_strdup(labels), values);
	}
	return values;
}

static double combined(enum family family, double value, double amount)
{
	return family == STUCK_TIME ? MAX(value, amount) : value + amount;
}

void totals_add(struct totals *totals, enum family family, const char *labels, double amount)
{
	double *value = values_of(totals, family, labels);

	*value = combined(family, *value, amount);
}

static size_t first_stall_bound(double shortest)
{
	size_t first = 0;

	while (stall_bounds[first] < shortest)
		first++;
	return first;
}

void totals_add_stall(struct totals *totals, const char *labels, double seconds, double shortest)
{
	double *values = values_of(totals, STALLS, labels);

	totals->shortest_stall = shortest;
	if (seconds < stall_bounds[first_stall_bound(shortest)])
		return;
	for (size_t i = 0; i < G_N_ELEMENTS(stall_bounds); i++)
		values[i] += seconds <= stall_bounds[i];
	values[STALL_SUM] += seconds;
}

static gboolean set_to_zero(void *labels, void *value, void *unused)
{
	*(double *)value = 0;
	return FALSE;
}

void totals_zero(struct totals *totals, enum family family)
{
	g_tree_foreach(totals->series[family], set_to_zero, NULL);
}

/* g_tree_destroy() empties a tree and drops one reference. GLib 2.68 has no other way. */
void totals_remove(struct totals *totals, enum family family)
{
	g_tree_destroy(g_tree_ref(totals->series[family]));
}

void totals_add_all(struct totals *sum, const struct totals *part)
{
	sum->shortest_stall = MAX(sum->shortest_stall, part->shortest_stall);
	for (enum family family = 0; family < FAMILIES; family++) {
		for (GTreeNode *node = g_tree_node_first(part->series[family]); node;
		     node = g_tree_node_next(node)) {
			double *values = values_of(sum, family, g_tree_node_key(node));
			const double *amounts = g_tree_node_value(node);

			for (size_t i = 0; i < value_count(family); i++)
				values[i] = combined(family, values[i], amounts[i]);
		}
	}
}

static void append_line(GString *text, enum family family, const char *suffix, const char *labels,
			double value)
{
	g_string_append_printf(text, "%s%s%s%s%s ", families[family].name, suffix,
			       *labels ? "{" : "", labels, *labels ? "}" : "");
	/* A count of cycles has more than 12 digits within minutes. */
	g_string_append_printf(text, value < 1e12 ? "%.12g\n" : "%.0f\n", value);
}

static void append_stalls(GString *text, const char *labels, const double *values, double shortest)
{
	for (size_t i = first_stall_bound(shortest) + 1; i < G_N_ELEMENTS(stall_bounds); i++) {
		g_autofree char *bound = g_strdup_printf("%g", stall_bounds[i]);
		g_autofree char *bucket =
			with_label(labels, "le", isinf(stall_bounds[i]) ? "+Inf" : bound);

		append_line(text, STALLS, "_bucket", bucket, values[i]);
	}
	append_line(text, STALLS, "_sum", labels, values[STALL_SUM]);
	append_line(text, STALLS, "_count", labels, values[STALL_SUM - 1]);
}

static const char *type_of(enum family family)
{
	if (family == STALLS)
		return "histogram";
	return g_str_has_suffix(families[family].name, "_total") ? "counter" : "gauge";
}

char *totals_text(const struct totals *totals)
{
	GString *text = g_string_new(NULL);

	for (enum family family = 0; family < FAMILIES; family++) {
		const char *name = families[family].name;

		if (g_tree_nnodes(totals->series[family]))
			g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name,
					       families[family].help, name, type_of(family));
		for (GTreeNode *node = g_tree_node_first(totals->series[family]); node;
		     node = g_tree_node_next(node)) {
			const double *values = g_tree_node_value(node);

			if (family == STALLS)
				append_stalls(text, g_tree_node_key(node), values,
					      totals->shortest_stall);
			else
				append_line(text, family, "", g_tree_node_key(node), *values);
		}
	}
	return g_string_free(text, FALSE);
}
