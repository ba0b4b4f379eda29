// SPDX-License-Identifier: GPL-2.0-only
/*
 * Measures one side of a diff: the amount of each part, and how far chance may have moved the
 * whole.
 *
 * A clock that ticks steadily does not count as a Geiger counter does. While a thread stays busy,
 * its number of samples is its time, to within one sample. Chance comes in only where a burst of
 * work may or may not meet a tick, so each burst adds about 1 to the variance of the total. For a
 * server that sleeps between ticks, every sample is a burst, and that is Poisson's law again.
 */
#include "view/diff/diff.h"

#include "profile/events/events.h"
#include "profile/latency/looks.h"
#include "profile/lost.h"

#include <math.h>
#include <stdlib.h>

/* A thread's samples that are more than this many periods apart are of different bursts. */
#define BURST_GAP 1.5

/* The load on a server is compared between this many parts of the time. */
#define LOAD_SLICES 32
/* The median size of the difference of two normal variables, in their standard deviations. */
#define MEDIAN_DIFFERENCE 0.954

/* As in sampler/bpf/count.bpf.h: the hits that all get a stack, and one in how many later ones. */
#define HITS_SAMPLED 2048
#define HITS_PER_SAMPLE 256
/* Calls are counted exactly by function, caller and caller's caller. */
#define EXACT_CALL_FRAMES 3

struct thread {
	const struct bucket *bucket;
	uint32_t ms;
};

/* Fills in the steps and the weight, and returns the variance that the bursts give the total. */
static double follow_threads(struct sampling *sampling, const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	g_autoptr(GHashTable) threads = g_hash_table_new_full(hash_packed_pair, NULL, NULL, g_free);
	double period_ms = selection_period_ms(selection);
	double sum = 0, squares = 0, bursts = 0;

	sampling->steps = g_array_new(FALSE, FALSE, sizeof(struct step));
	for_each_item(const struct tick, tick, profile->ticks) {
		const struct labels *labels = &profile_bucket_at(profile, tick->bucket)->labels;
		void *key = pack_pair(labels->pid, labels->tid);
		struct thread *thread = g_hash_table_lookup(threads, key);
		struct thread now = { selection_tick_bucket(selection, tick), tick->ms };

		if (!tick->value || !selection_has_time(selection, tick->ms))
			continue;
		sum += tick->value;
		squares += (double)tick->value * tick->value;
		if (!thread) {
			g_hash_table_insert(threads, key, g_memdup2(&now, sizeof(now)));
			bursts++;
			continue;
		}
		/* Times are rounded to a millisecond. */
		if (period_ms <= 0 || now.ms > thread->ms + BURST_GAP * period_ms * tick->value + 1)
			bursts++;
		if (now.bucket != thread->bucket)
			g_array_append_vals(sampling->steps,
					    &(struct step){ thread->bucket, now.bucket }, 1);
		*thread = now;
	}
	sampling->weight = sum > 0 ? squares / sum : 1;
	if (sum >= (double)selection->unfiltered)
		return bursts;
	/* Some samples have no time, or all of them, so nothing can be said for their order. */
	g_clear_pointer(&sampling->steps, g_array_unref);
	return (double)selection->unfiltered * sampling->weight;
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/*
 * The work that comes to a server in a given time is a matter of chance too. Its variance shows in
 * the differences between neighbouring slices. Their median is not misled by one start or stop.
 */
static double load_variance(const struct selection *selection)
{
	double slices[LOAD_SLICES] = {}, differences[LOAD_SLICES - 1], deviation;
	uint64_t length = selection->to_ms - selection->from_ms;

	for_each_item(const struct tick, tick, selection->profile->ticks)
		if (tick->ms >= selection->from_ms && tick->ms < selection->to_ms)
			slices[(uint64_t)(tick->ms - selection->from_ms) * LOAD_SLICES / length] +=
				tick->value;
	for (size_t i = 0; i < G_N_ELEMENTS(differences); i++)
		differences[i] = fabs(slices[i + 1] - slices[i]);
	qsort(differences, G_N_ELEMENTS(differences), sizeof(*differences), compare_doubles);
	deviation = differences[G_N_ELEMENTS(differences) / 2] / MEDIAN_DIFFERENCE;
	return LOAD_SLICES * deviation * deviation;
}

/*
 * A thread that has to share its CPU seems to run in bursts, but its samples are weighed by the
 * time that it ran. The kernel's own count of that time shows how far out the total really is.
 */
static double variance_by_books(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	double period_ms = selection_period_ms(selection), used_ms = 0, error;

	if (profile->wall || period_ms <= 0 || selection->unfiltered != profile_total(profile))
		return INFINITY;
	for_each_item(const struct gauge, gauge, profile->gauges)
		if (gauge->kind == GAUGE_CPU_MS)
			used_ms += (double)gauge->value;
	error = used_ms / period_ms - (double)(selection->unfiltered + profile->lost);
	return 1 + error * error;
}

/* Totals of bytes and calls are exact, and only their division among stacks is sampled. */
static struct sampling sampling_of_counts(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	double total = (double)profile_total(profile), hits = 0, stacks;

	for_each_item(const struct bucket, bucket, profile->buckets)
		hits += (double)(profile->unit == UNIT_CALLS ? bucket->value : bucket->objects);
	/* A call trace has every call. Other tools' bytes have at best a draw for each object. */
	if (strcmp(profile->backend, "bpf") != 0)
		return (struct sampling){ .weight = profile->unit == UNIT_CALLS ?
							    0 :
							    total / (hits ?: total) };
	if (hits <= HITS_SAMPLED)
		return (struct sampling){};
	stacks = HITS_SAMPLED + (hits - HITS_SAMPLED) / HITS_PER_SAMPLE;
	return (struct sampling){ .weight = total / stacks * (1 - stacks / hits) };
}

/*
 * A whole run does fixed work, so its waits are measured, and only which requests were read is left
 * to chance. On a server it is chance too how many long waits fall into the time.
 */
static struct sampling sampling_of_latency(const struct selection *selection, enum basis basis)
{
	double draws = selection_latency_draws(selection);

	return (struct sampling){
		.weight = draws > 0 ? (double)selection->total.value / draws : 1,
		.variance = basis == BASIS_SECOND ? load_variance(selection) : 0,
		.stays = selection_latency_variances(selection, basis != BASIS_RUN),
	};
}

struct sampling sampling_of(const struct selection *selection, enum basis basis)
{
	struct sampling sampling = {};

	if (selection->profile->unit == UNIT_EVENTS)
		return (struct sampling){ .weight = selection_thinning(selection).weight - 1 };
	if (unit_is_probed(selection->profile->unit))
		return sampling_of_counts(selection);
	if (selection->profile->latency)
		return sampling_of_latency(selection, basis);
	sampling.variance = follow_threads(&sampling, selection);
	if (basis == BASIS_SECOND)
		sampling.variance = fmax(sampling.variance, load_variance(selection));
	else
		sampling.variance = fmin(sampling.variance, variance_by_books(selection));
	return sampling;
}

/* What meter_add() does with a part. */
enum meter_task {
	ADD_VALUE,
	ADD_TO_SLICE,
	LEAVE,	/* the first bucket of a step */
	ARRIVE, /* the second */
};

/* Each listing of a bucket's parts has a serial number, with which it marks them. */
struct meter {
	list_parts_fn *list;
	const void *data;
	uint32_t count;
	struct amount *amounts;
	uint64_t *marks; /* by part */
	double *slice;	 /* by part */
	uint64_t serial;
	int exact_frames;
	enum meter_task task;
	double value, variance;
};

void meter_add(struct meter *meter, uint32_t part, int depth)
{
	struct amount *amount = &meter->amounts[part];
	uint64_t mark = meter->marks[part];

	if (mark == meter->serial)
		return;
	meter->marks[part] = meter->serial;
	if (meter->task == ADD_VALUE) {
		amount->value += meter->value;
		amount->stays += meter->variance;
		if (depth >= meter->exact_frames)
			amount->estimated += meter->value;
	} else if (meter->task == ADD_TO_SLICE) {
		meter->slice[part] += meter->value;
	} else if (meter->task == ARRIVE && mark == meter->serial - 1) {
		/* The part is in both buckets, so this was no step for it after all. */
		amount->steps--;
	} else {
		amount->steps++;
	}
}

static void visit(struct meter *meter, enum meter_task task, const struct bucket *bucket,
		  uint64_t value)
{
	meter->serial++;
	meter->task = task;
	meter->value = (double)value;
	if (bucket)
		meter->list(meter, bucket, meter->data);
}

/* Cuts the samples into equal slices, and takes successive differences of each part's amount. */
static void measure_swings(struct meter *meter, const struct selection *selection)
{
	g_autofree double *earlier = g_new0(double, meter->count);
	g_autofree double *slice = g_new0(double, meter->count);
	double sum = 0, whole = (double)selection->unfiltered;
	int done = 0;

	meter->slice = slice;
	for_each_item(const struct tick, tick, selection->profile->ticks) {
		if (!selection_has_time(selection, tick->ms))
			continue;
		visit(meter, ADD_TO_SLICE, selection_tick_bucket(selection, tick), tick->value);
		sum += tick->value;
		if (sum * LOAD_SLICES < (done + 1) * whole)
			continue;
		for (uint32_t part = 0; part < meter->count; part++) {
			if (done)
				meter->amounts[part].swings += pow(slice[part] - earlier[part], 2) /
							       2 * LOAD_SLICES / (LOAD_SLICES - 1);
			earlier[part] = slice[part];
			slice[part] = 0;
		}
		done++;
	}
}

struct amount *diff_measure(const struct diff *diff, enum side side, uint32_t count,
			    list_parts_fn *list, const void *data)
{
	const struct selection *selection = diff->sides[side];
	const GArray *steps = diff->sampling[side].steps;
	const double *stays = diff->sampling[side].stays;
	const struct bucket *first = (void *)selection->buckets->data;
	g_autofree uint64_t *marks = g_new0(uint64_t, count);
	struct meter meter = { list, data, count, g_new0(struct amount, count), marks };

	if (selection->profile->unit == UNIT_CALLS)
		meter.exact_frames = EXACT_CALL_FRAMES;
	for_each_bucket(bucket, selection) {
		meter.variance = stays ? stays[bucket - first] : 0;
		visit(&meter, ADD_VALUE, bucket, bucket->value);
	}
	if ((steps || stays) && diff->basis == BASIS_SECOND) {
		measure_swings(&meter, selection);
	} else if (steps) {
		for_each_item(const struct step, step, steps) {
			visit(&meter, LEAVE, step->from, 0);
			visit(&meter, ARRIVE, step->to, 0);
		}
	}
	return meter.amounts;
}
