// SPDX-License-Identifier: GPL-2.0-only
/*
 * Running totals for Prometheus. Series are labelled by command name and never by pid, so that they
 * outlive a server's workers.
 *
 * Besides the totals of all processes, there are separate ones for each audience, with their own
 * limits on names. An ordinary user is sent the sum of those whose audience that user is in.
 */
#include "serve/serve.h"

#include "base/clock.h"
#include "profile/aborts/aborts.h"
#include "profile/label.h"
#include "serve/totals.h"

#include <string.h>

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

static const struct {
	enum gauge_kind kind;
	enum family family;
} gauges[] = {
	{ GAUGE_HEAP_BYTES, HEAP },
	{ GAUGE_TRACES, TRACES },
	{ GAUGE_IN_FLIGHT, IN_FLIGHT },
};

/* A stall is reported a moment after its end, when its process may be in no profile any more. */
#define UPDATES_AFTER_END 3

/* What is kept of a process from one update to the next. */
struct readings {
	struct profile_process process; /* only its command and audience */
	char *command;
	unsigned int updates_since_end;
	uint64_t values[GAUGE_KINDS];
	bool known[GAUGE_KINDS];

	json_t *jit_facts;
	uint64_t flushes; /* of this update */
	/* Flushes that a watchpoint has counted, and that the next inspection may find again. */
	uint64_t flushes_seen;
};

struct metrics {
	GMutex lock;
	struct totals *all;
	struct totals *shared; /* what is about no process, and so is sent to every user */
	GPtrArray *by_audience;
	GHashTable *readings; /* by pid */
};

static void readings_free(void *data)
{
	struct readings *readings = data;

	json_decref(readings->jit_facts);
	g_free(readings->command);
	g_free(readings);
}

struct metrics *metrics_new(void)
{
	struct metrics *metrics = g_new0(struct metrics, 1);

	g_mutex_init(&metrics->lock);
	metrics->all = totals_new();
	metrics->shared = totals_new();
	metrics->by_audience = g_ptr_array_new_with_free_func(totals_free);
	metrics->readings = g_hash_table_new_full(NULL, NULL, NULL, readings_free);
	return metrics;
}

void metrics_free(struct metrics *metrics)
{
	totals_free(metrics->all);
	totals_free(metrics->shared);
	g_ptr_array_unref(metrics->by_audience);
	g_hash_table_unref(metrics->readings);
	g_mutex_clear(&metrics->lock);
	g_free(metrics);
}

/*
 * Returns @value or OTHER_ZONE_NAME: only the first @limit pairs of @labels and a value get a series
 * of their own. No series is ever evicted, or its counter would seem to reset.
 */
static const char *admit(GHashTable *admitted, guint limit, const char *labels, const char *value)
{
	g_autofree char *text = with_label(labels, "", value);

	if (g_hash_table_size(admitted) < limit)
		g_hash_table_add(admitted, g_strdup(text));
	if (g_hash_table_contains(admitted, text) || !strcmp(value, NO_ZONE_NAME))
		return value;
	return OTHER_ZONE_NAME;
}

static char *command_labels(struct totals *totals, const struct profile_process *process)
{
	if (!process)
		return with_label("", "command", OTHER_ZONE_NAME);
	return with_label("", "command",
			  admit(totals->commands, METRICS_MAX_COMMANDS, "", process->command));
}

/* Prometheus renames "zone" if the target has such a label too, so there is a second name for it. */
static char *with_zone(struct totals *totals, const char *labels, const char *zone)
{
	const char *name = admit(totals->zones, METRICS_MAX_NAMES, labels, zone);
	g_autofree char *first = with_label(labels, "zone", name);

	return with_label(first, "vmtop_zone", name);
}

/* Returns @labels with the event added, if the profile counts one. */
static char *with_event(const char *labels, const struct profile *profile)
{
	return *profile->event ? with_label(labels, "event", profile->event) : g_strdup(labels);
}

static void add_by_state(struct totals *totals, enum family family, const char *labels,
			 unsigned int state, double amount)
{
	g_autofree char *all = with_label(labels, "state", state_key(state));

	totals_add(totals, family, all, amount);
}

/* The figures that say how far to trust the rest, but for the lost samples. */
static void add_samples(struct totals *totals, const struct profile *profile,
			const struct bucket *bucket)
{
	g_autofree char *event = with_event("", profile);
	double value = (double)bucket->value;
	double incomplete = bucket->labels.flags & LABEL_INCOMPLETE ? value : 0;

	if (profile->unit == UNIT_EVENTS) {
		totals_add(totals, TAKEN_EVENTS, event, (double)bucket->objects);
		totals_add(totals, INCOMPLETE_EVENTS, event, incomplete);
	} else if (profile->unit == UNIT_SAMPLES) {
		totals_add(totals, SAMPLES, "", value);
		totals_add(totals, INCOMPLETE, "", incomplete);
		totals_add(totals, APPROXIMATE, "",
			   bucket->labels.flags & LABEL_APPROXIMATE ? value : 0);
	}
}

/* The rate of these is the mean number of requests in flight. */
static void add_request_time(struct totals *totals, enum family family, const char *labels,
			     uint16_t flags, double seconds)
{
	g_autofree char *all =
		with_label(labels, "activity", flags & LABEL_WAITING ? "waiting" : "running");

	totals_add(totals, family, all, seconds);
}

static char *with_route(struct totals *totals, const char *labels, const char *route)
{
	return with_label(labels, "route", admit(totals->routes, METRICS_MAX_NAMES, labels, route));
}

static void add_bucket(struct totals *totals, const struct selection *selection,
		       const struct profile_process *process, const struct bucket *bucket)
{
	const struct profile *profile = selection->profile;
	const struct labels *labels = &bucket->labels;
	const struct division *division = division_of(profile);
	double value = (double)bucket->value;
	g_autofree char *name = command_labels(totals, process);
	g_autofree char *command = with_event(name, profile);
	g_autofree char *zone =
		with_zone(totals, command, selection_zone_at(selection, labels->zone)->name);
	g_autofree char *route = NULL;

	add_samples(totals, profile, bucket);
	if (unit_is_probed(profile->unit)) {
		totals_add(totals, profile->unit == UNIT_BYTES ? ALLOCATED : CALLS, zone, value);
		return;
	}
	if (profile->unit == UNIT_SAMPLES)
		value = value * (double)profile->period_ns / NSEC_PER_SEC;
	if (profile->latency) {
		add_request_time(totals, REQUEST_TIME, zone, labels->flags, value);
		if (labels->route) {
			route = with_route(totals, command,
					   profile_route_at(profile, labels->route));
			add_request_time(totals, ROUTE_REQUEST_TIME, route, labels->flags, value);
		}
		return;
	}
	if (profile->unit == UNIT_SAMPLES && labels->flags & LABEL_WAITING) {
		totals_add(totals, WAITING, zone, value);
		return;
	}
	add_by_state(totals, division->by_state, command, labels->state, value);
	add_by_state(totals, division->by_zone, zone, labels->state, value);
	if (labels->route) {
		route = with_route(totals, command, profile_route_at(profile, labels->route));
		totals_add(totals, division->by_route, route, value);
	}
}

static struct readings *readings_of(const struct metrics *metrics, uint32_t pid)
{
	return g_hash_table_lookup(metrics->readings, GUINT_TO_POINTER(pid));
}

static gboolean age_readings(void *pid, void *data, void *unused)
{
	struct readings *readings = data;

	return ++readings->updates_since_end > UPDATES_AFTER_END;
}

/* Keeps each process's latest gauges. A short profile may have no new reading of one. */
static void update_readings(struct metrics *metrics, const struct profile *profile)
{
	g_hash_table_foreach_remove(metrics->readings, age_readings, NULL);
	for_each_process(process, profile) {
		struct readings *readings = readings_of(metrics, process->pid);

		/* If it was not in the last profile, its pid is now another's. */
		if (!readings || readings->updates_since_end > 1) {
			readings = g_new0(struct readings, 1);
			g_hash_table_insert(metrics->readings, GUINT_TO_POINTER(process->pid),
					    readings);
		}
		g_free(readings->command);
		readings->process.command = readings->command = g_strdup(process->command);
		readings->process.audience = process->audience;
		readings->updates_since_end = process->ended;
	}
	for_each_item(const struct gauge, gauge, profile->gauges) {
		struct readings *readings = readings_of(metrics, gauge->pid);

		if (!readings)
			continue;
		readings->values[gauge->kind] = gauge->value;
		readings->known[gauge->kind] = true;
	}
}

/*
 * A watchpoint counts flushes exactly. Where it may have missed some, the inspections make up for
 * that, with those that they have found beyond the watchpoint's.
 */
static void count_flushes(struct readings *readings, const struct profile *profile, uint32_t pid)
{
	const json_t *watch = profile_fact(profile, ABORTS_TOPIC, pid);
	json_t *facts = profile_fact(profile, JIT_TOPIC, pid);
	uint64_t found = flushes_found_since(readings->jit_facts, facts);

	if (facts) {
		json_decref(readings->jit_facts);
		readings->jit_facts = json_incref(facts);
	}
	readings->flushes = aborts_flushes(watch);
	readings->flushes_seen += readings->flushes;
	if (!found)
		return;
	if (!aborts_are_exact(watch) && found > readings->flushes_seen)
		readings->flushes += found - readings->flushes_seen;
	readings->flushes_seen = 0;
}

/* Only a watchpoint can count aborts, so without one their series is absent. */
static void add_compiler(struct totals *totals, const char *command, const json_t *watch,
			 const struct readings *readings)
{
	totals_add(totals, FLUSHES, command, (double)readings->flushes);
	if (aborts_are_watched(watch))
		totals_add(totals, ABORTS, command, (double)aborts_total(watch));
	totals_add(totals, UNWATCHED, command,
		   !readings->updates_since_end && !aborts_are_exact(watch));
}

/* A gauge that may be unknown is absent until a process has it. */
static void reset_gauges(struct totals *totals)
{
	totals_zero(totals, PROCESSES);
	totals_zero(totals, UNWATCHED);
	for (size_t i = 0; i < G_N_ELEMENTS(gauges); i++)
		totals_remove(totals, gauges[i].family);
}

static void add_gauges(struct totals *totals, const char *command, const struct readings *readings)
{
	for (size_t i = 0; i < G_N_ELEMENTS(gauges); i++)
		if (readings->known[gauges[i].kind])
			totals_add(totals, gauges[i].family, command,
				   (double)readings->values[gauges[i].kind]);
}

static void add_process(struct totals *totals, const struct profile *profile,
			const struct profile_process *process, const struct readings *readings)
{
	const json_t *watch = profile_fact(profile, ABORTS_TOPIC, process->pid);
	bool has_states = !unit_is_probed(profile->unit) && !profile->latency;
	g_autofree char *command = command_labels(totals, process);
	g_autofree char *counted = with_event(command, profile);

	totals->idle_updates = 0;
	/* A state that never occurs has a share of 0, not a missing one. */
	for (int state = 0; has_states && state < VMTOP_STATES; state++)
		add_by_state(totals, division_of(profile)->by_state, counted, state, 0);
	totals_add(totals, PROCESSES, command, !process->ended);
	if (!process->ended)
		add_gauges(totals, command, readings);
	if (watch)
		add_compiler(totals, command, watch, readings);
}

/* Lost samples belong to no process. The counters of samples exist before there is any. */
static void add_shared(struct totals *shared, const struct profile *profile)
{
	g_autofree char *event = with_event("", profile);
	g_autofree char *info =
		with_label("version=\"" VMTOP_VERSION "\"", "backend", profile->backend);

	totals_remove(shared, INFO);
	totals_add(shared, INFO, info, 1);
	totals_add(shared, profile->unit == UNIT_EVENTS ? LOST_EVENTS : LOST, event,
		   (double)profile->lost);
	add_samples(shared, profile, &(struct bucket){});
}

/* The totals of the process's audience, or NULL if no ordinary user is in that. */
static struct totals *own_totals(struct metrics *metrics, const struct profile_process *process)
{
	struct totals *added;

	if (!process || audiences_are_equal(process->audience, ROOT_ALONE))
		return NULL;
	for_each_pointer(struct totals, totals, metrics->by_audience)
		if (audiences_are_equal(totals->audience, process->audience))
			return totals;
	added = totals_new();
	added->audience = process->audience;
	g_ptr_array_add(metrics->by_audience, added);
	return added;
}

/* Users come and go without end where each container or service is given a new one. */
static void age_audiences(GPtrArray *by_audience)
{
	for (guint i = by_audience->len; i--;) {
		struct totals *totals = by_audience->pdata[i];

		reset_gauges(totals);
		if (++totals->idle_updates > METRICS_IDLE_UPDATES)
			g_ptr_array_remove_index_fast(by_audience, i);
	}
}

void metrics_add(struct metrics *metrics, const struct selection *selection)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
	const struct profile *profile = selection->profile;

	add_shared(metrics->shared, profile);
	update_readings(metrics, profile);
	reset_gauges(metrics->all);
	age_audiences(metrics->by_audience);
	for_each_process(process, profile) {
		struct readings *readings = readings_of(metrics, process->pid);
		struct totals *own = own_totals(metrics, process);

		count_flushes(readings, profile, process->pid);
		add_process(metrics->all, profile, process, readings);
		if (own)
			add_process(own, profile, process, readings);
	}
	for_each_bucket(bucket, selection) {
		const struct profile_process *process =
			profile_find_process(profile, bucket->labels.pid);
		struct totals *own = own_totals(metrics, process);

		add_bucket(metrics->all, selection, process, bucket);
		if (own)
			add_bucket(own, selection, process, bucket);
	}
}

/* Either length may be 0, which only makes the series. */
static void add_stall(struct metrics *metrics, uint32_t pid, const struct stall_news *news,
		      double ended_seconds, double stuck_seconds)
{
	const struct readings *readings = readings_of(metrics, pid);
	const struct profile_process *process = readings ? &readings->process : NULL;
	struct totals *both[] = { metrics->all, own_totals(metrics, process) };

	for (size_t i = 0; i < G_N_ELEMENTS(both) && both[i]; i++) {
		g_autofree char *command = command_labels(both[i], process);

		totals_add_stall(both[i], command, ended_seconds, news->shortest);
		totals_add(both[i], STUCK, command, stuck_seconds > 0);
		totals_add(both[i], STUCK_TIME, command, stuck_seconds);
	}
}

static void reset_stuck(struct totals *totals)
{
	totals_zero(totals, STUCK);
	totals_zero(totals, STUCK_TIME);
}

void metrics_add_stalls(struct metrics *metrics, const struct profile *profile,
			const struct stall_news *news)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);

	reset_stuck(metrics->all);
	for_each_pointer(struct totals, own, metrics->by_audience)
		reset_stuck(own);
	totals_remove(metrics->shared, STALL_RESOLUTION);
	totals_add(metrics->shared, STALL_RESOLUTION, "", news->resolution);
	for_each_process(process, profile)
		add_stall(metrics, process->pid, news, 0, 0);
	for_each_item(const struct stall_length, stall, news->ended)
		add_stall(metrics, stall->pid, news, stall->seconds, 0);
	for_each_item(const struct stall_length, stall, news->stuck)
		add_stall(metrics, stall->pid, news, 0, stall->seconds);
}

static struct totals *sum_for(struct metrics *metrics, const struct viewer *viewer)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&metrics->lock);
	struct totals *sum = totals_new();

	totals_add_all(sum, metrics->shared);
	if (viewer->sees_all) {
		totals_add_all(sum, metrics->all);
		return sum;
	}
	totals_add(sum, RESTRICTED, "", 1);
	for_each_pointer(const struct totals, own, metrics->by_audience)
		if (viewer_is_in(viewer, own->audience))
			totals_add_all(sum, own);
	return sum;
}

char *metrics_text(struct metrics *metrics, const struct viewer *viewer)
{
	struct totals *sum = sum_for(metrics, viewer);
	char *text = totals_text(sum);

	totals_free(sum);
	return text;
}
