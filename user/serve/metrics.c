// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running totals, written in Prometheus's text exposition format (version 0.0.4). Series are
 * labelled by command name and never by pid, so that they outlive a server's workers.
 */
#include "serve/serve.h"

#include "base/clock.h"
#include "profile/label.h"

#include <string.h>

enum family {
	INFO,
	CPU,
	ZONE_CPU,
	ROUTE_CPU,
	WAITING,
	ALLOCATED,
	CALLS,
	EVENTS,
	ZONE_EVENTS,
	ROUTE_EVENTS,
	TAKEN_EVENTS,
	INCOMPLETE_EVENTS,
	LOST_EVENTS,
	SAMPLES,
	INCOMPLETE,
	APPROXIMATE,
	LOST,
	PROCESSES,
	HEAP,
	TRACES,
	FAMILIES
};

static const struct {
	const char *name, *help;
} families[FAMILIES] = {
	[INFO] = { "vmtop_info", "The version of vmtop and the back end in use." },
	[CPU] = { "vmtop_cpu_seconds_total", "CPU time by VM state." },
	[ZONE_CPU] = { "vmtop_zone_cpu_seconds_total",
		       "CPU time by innermost zone, or group, and VM state." },
	[ROUTE_CPU] = { "vmtop_route_cpu_seconds_total", "CPU time by request path." },
	[WAITING] = { "vmtop_waiting_seconds_total", "Time that threads spent off the CPU." },
	[ALLOCATED] = { "vmtop_allocated_bytes_total", "Bytes allocated." },
	[CALLS] = { "vmtop_calls_total", "Function calls." },
	[EVENTS] = { "vmtop_events_total", "Events of perf's, by VM state." },
	[ZONE_EVENTS] = { "vmtop_zone_events_total",
			  "Events by innermost zone, or group, and VM state." },
	[ROUTE_EVENTS] = { "vmtop_route_events_total", "Events by request path." },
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
};

/* CPU time and events are divided in the same ways, each under names of its own. */
struct division {
	enum family by_state, by_zone, by_route;
};

static const struct division *division_of(const struct profile *profile)
{
	static const struct division cpu = { CPU, ZONE_CPU, ROUTE_CPU };
	static const struct division events = { EVENTS, ZONE_EVENTS, ROUTE_EVENTS };

	return profile->unit == UNIT_EVENTS ? &events : &cpu;
}

struct readings {
	uint64_t values[GAUGE_KINDS];
	bool known[GAUGE_KINDS];
};

struct metrics {
	GMutex lock;
	GTree *series[FAMILIES];	       /* from the text between the braces to a double */
	GHashTable *commands, *zones, *routes; /* the label text admitted so far */
	GHashTable *readings;		       /* the latest of each living pid */
};

static int compare_text(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

struct metrics *metrics_new(void)
{
	struct metrics *metrics = g_new0(struct metrics, 1);

	g_mutex_init(&metrics->lock);
	for (enum family family = 0; family < FAMILIES; family++)
		metrics->series[family] = g_tree_new_full(compare_text, NULL, g_free, g_free);
	metrics->commands = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	metrics->zones = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	metrics->routes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	metrics->readings = g_hash_table_new(NULL, NULL);
	return metrics;
}

void metrics_free(struct metrics *metrics)
{
	for (enum family family = 0; family < FAMILIES; family++)
		g_tree_unref(metrics->series[family]);
	g_hash_table_unref(metrics->commands);
	g_hash_table_unref(metrics->zones);
	g_hash_table_unref(metrics->routes);
	g_hash_table_unref(metrics->readings);
	g_mutex_clear(&metrics->lock);
	g_free(metrics);
}

static void add(struct metrics *metrics, enum family family, const char *labels, double amount)
{
	double *value = g_tree_lookup(metrics->series[family], labels);

	if (!value) {
		value = g_new0(double, 1);
		g_tree_insert(metrics->series[family], g_strdup(labels), value);
	}
	*value += amount;
}

/* Returns @labels with key="value" added. A profile's text has no newline that needs escaping. */
static char *with_label(const char *labels, const char *key, const char *value)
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

/*
 * As with_label(), but only the first @limit values get a series of their own, and later ones
 * become OTHER_ZONE_NAME. No series is ever evicted, or its counter would seem to reset.
 */
static char *with_bounded_label(GHashTable *admitted, guint limit, const char *labels,
				const char *key, const char *value)
{
	g_autofree char *text = with_label(labels, key, value);

	if (g_hash_table_size(admitted) < limit)
		g_hash_table_add(admitted, g_strdup(text));
	if (g_hash_table_contains(admitted, text) || !strcmp(value, NO_ZONE_NAME))
		return g_steal_pointer(&text);
	return with_label(labels, key, OTHER_ZONE_NAME);
}

static char *command_labels(struct metrics *metrics, const struct profile_process *process)
{
	if (!process)
		return with_label("", "command", OTHER_ZONE_NAME);
	return with_bounded_label(metrics->commands, METRICS_MAX_COMMANDS, "", "command",
				  process->command);
}

/* Returns @labels with the event added, if the profile counts one. */
static char *with_event(const char *labels, const struct profile *profile)
{
	return *profile->event ? with_label(labels, "event", profile->event) : g_strdup(labels);
}

static void add_by_state(struct metrics *metrics, enum family family, const char *labels,
			 unsigned int state, double amount)
{
	g_autofree char *all = with_label(labels, "state", state_key(state));

	add(metrics, family, all, amount);
}

static void add_bucket(struct metrics *metrics, const struct selection *selection,
		       const struct bucket *bucket)
{
	const struct profile *profile = selection->profile;
	const struct labels *labels = &bucket->labels;
	const struct division *division = division_of(profile);
	double value = (double)bucket->value;
	g_autofree char *process =
		command_labels(metrics, profile_find_process(profile, labels->pid));
	g_autofree char *command = with_event(process, profile);
	g_autofree char *zone =
		with_bounded_label(metrics->zones, METRICS_MAX_NAMES, command, "zone",
				   selection_zone_at(selection, labels->zone)->name);
	g_autofree char *route = NULL;

	if (unit_is_probed(profile->unit)) {
		add(metrics, profile->unit == UNIT_BYTES ? ALLOCATED : CALLS, zone, value);
		return;
	}
	if (profile->unit == UNIT_SAMPLES)
		value = value * (double)profile->period_ns / NSEC_PER_SEC;
	if (profile->unit == UNIT_SAMPLES && labels->flags & LABEL_WAITING) {
		add(metrics, WAITING, zone, value);
		return;
	}
	add_by_state(metrics, division->by_state, command, labels->state, value);
	add_by_state(metrics, division->by_zone, zone, labels->state, value);
	if (labels->route) {
		route = with_bounded_label(metrics->routes, METRICS_MAX_NAMES, command, "route",
					   profile_route_at(profile, labels->route));
		add(metrics, division->by_route, route, value);
	}
}

/* Keeps each living process's latest gauges. A short profile may have no new reading of one. */
static void update_readings(struct metrics *metrics, const struct profile *profile)
{
	g_autoptr(GHashTable) previous = metrics->readings;

	metrics->readings = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	for_each_process(process, profile) {
		void *pid = GUINT_TO_POINTER(process->pid), *readings;

		if (process->ended)
			continue;
		if (!g_hash_table_steal_extended(previous, pid, NULL, &readings))
			readings = g_new0(struct readings, 1);
		g_hash_table_insert(metrics->readings, pid, readings);
	}
	for_each_item(const struct gauge, gauge, profile->gauges) {
		struct readings *readings =
			g_hash_table_lookup(metrics->readings, GUINT_TO_POINTER(gauge->pid));

		if (readings) {
			readings->values[gauge->kind] = gauge->value;
			readings->known[gauge->kind] = true;
		}
	}
}

static gboolean set_to_zero(void *labels, void *value, void *unused)
{
	*(double *)value = 0;
	return FALSE;
}

static void set_gauges(struct metrics *metrics, const struct profile *profile)
{
	g_tree_foreach(metrics->series[PROCESSES], set_to_zero, NULL);
	g_tree_remove_all(metrics->series[HEAP]);
	g_tree_remove_all(metrics->series[TRACES]);
	for_each_process(process, profile) {
		const struct readings *readings =
			g_hash_table_lookup(metrics->readings, GUINT_TO_POINTER(process->pid));
		g_autofree char *command = command_labels(metrics, process);
		g_autofree char *counted = with_event(command, profile);

		/* A state that never occurs has a share of 0, not a missing one. */
		for (int state = 0; !unit_is_probed(profile->unit) && state < VMTOP_STATES; state++)
			add_by_state(metrics, division_of(profile)->by_state, counted, state, 0);
		add(metrics, PROCESSES, command, !!readings);
		if (readings && readings->known[GAUGE_HEAP_BYTES])
			add(metrics, HEAP, command, (double)readings->values[GAUGE_HEAP_BYTES]);
		if (readings && readings->known[GAUGE_TRACES])
			add(metrics, TRACES, command, (double)readings->values[GAUGE_TRACES]);
	}
}

static void add_totals(struct metrics *metrics, const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	g_autofree char *event = with_event("", profile);

	if (profile->unit == UNIT_EVENTS) {
		add(metrics, TAKEN_EVENTS, event, (double)selection->total.objects);
		add(metrics, INCOMPLETE_EVENTS, event, (double)selection->incomplete);
		add(metrics, LOST_EVENTS, event, (double)profile->lost);
		return;
	}
	add(metrics, LOST, "", (double)profile->lost);
	if (profile->unit == UNIT_SAMPLES) {
		add(metrics, SAMPLES, "", (double)selection->total.value);
		add(metrics, INCOMPLETE, "", (double)selection->incomplete);
		add(metrics, APPROXIMATE, "", (double)selection->approximate);
	}
}

void metrics_add(struct metrics *metrics, const struct selection *selection)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
	const struct profile *profile = selection->profile;
	g_autofree char *info =
		with_label("version=\"" VMTOP_VERSION "\"", "backend", profile->backend);

	g_tree_remove_all(metrics->series[INFO]);
	add(metrics, INFO, info, 1);
	update_readings(metrics, profile);
	set_gauges(metrics, profile);
	for_each_bucket(bucket, selection)
		add_bucket(metrics, selection, bucket);
	add_totals(metrics, selection);
}

char *metrics_text(struct metrics *metrics)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
	GString *text = g_string_new(NULL);

	for (enum family family = 0; family < FAMILIES; family++) {
		GTreeNode *node = g_tree_node_first(metrics->series[family]);
		const char *name = families[family].name;

		if (node)
			g_string_append_printf(
				text, "# HELP %s %s\n# TYPE %s %s\n", name, families[family].help,
				name, g_str_has_suffix(name, "_total") ? "counter" : "gauge");
		for (; node; node = g_tree_node_next(node)) {
			const char *labels = g_tree_node_key(node);
			double value = *(double *)g_tree_node_value(node);

			g_string_append_printf(text, "%s%s%s%s ", name, *labels ? "{" : "", labels,
					       *labels ? "}" : "");
			/* A count of cycles has more than 12 digits within minutes. */
			g_string_append_printf(text, value < 1e12 ? "%.12g\n" : "%.0f\n", value);
		}
	}
	return g_string_free(text, FALSE);
}
