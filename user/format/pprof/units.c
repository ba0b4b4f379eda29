// SPDX-License-Identifier: GPL-2.0-only
/* Chooses one of a pprof file's value types, and converts it to one of our units. */
#include "base/clock.h"
#include "format/format.h"
#include "format/pprof/plain.h"

#include <string.h>

#define type_at(types, index) (&g_array_index(types, struct pprof_type, index))

static int find_type(const GArray *types, const char *name)
{
	for (guint i = 0; i < types->len; i++)
		if (!strcmp(type_at(types, i)->type, name))
			return (int)i;
	return -1;
}

/* The nanoseconds in one @unit, or 0 if that is not a unit of time. */
static uint64_t nanoseconds_in(const char *unit)
{
	static const char *const units[] = { "nanoseconds", "microseconds", "milliseconds",
					     "seconds" };
	uint64_t ns = 1;

	for (size_t i = 0; i < G_N_ELEMENTS(units); i++, ns *= 1000)
		if (!strcmp(unit, units[i]))
			return ns;
	return 0;
}

struct pprof_choice pprof_choose(const GArray *types, const char *preferred)
{
	struct pprof_choice choice = { *preferred ? find_type(types, preferred) : -1, -1 };
	const struct pprof_type *type;
	g_autofree char *taken = NULL;

	if (choice.value < 0)
		choice.value = (int)types->len - 1;
	type = type_at(types, choice.value);
	taken = g_strconcat(type->type, PPROF_TAKEN_SUFFIX, NULL);
	if (*type->type && !strcmp(type->unit, "count"))
		choice.objects = find_type(types, taken);
	choice.is_event = choice.objects >= 0;
	if (!strcmp(type->type, PPROF_LATENCY) && nanoseconds_in(type->unit)) {
		choice.objects = find_type(types, taken);
		choice.is_latency = choice.objects >= 0;
	}
	/* Go's heap profiles pair alloc_space with alloc_objects, and inuse_ likewise. */
	if (!choice.is_event && g_str_has_suffix(type->type, "space")) {
		g_autofree char *name = g_strdup_printf(
			"%.*sobjects", (int)(strlen(type->type) - strlen("space")), type->type);

		choice.objects = find_type(types, name);
	}
	return choice;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
	while (b) {
		uint64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/*
 * Divides the times by their greatest common divisor with @step, so that they become whole counts
 * of samples, and returns that divisor. It is usually the sampling period.
 */
static uint64_t count_steps(struct profile *profile, uint64_t step)
{
	for_each_item(const struct bucket, bucket, profile->buckets)
		step = common_divisor(bucket->value, step);
	for (guint id = 0; step && id < profile->buckets->len; id++)
		profile_bucket_at(profile, id)->value /= step;
	return step;
}

static void note_meaning(struct profile *profile, const struct pprof_type *type, uint64_t step)
{
	g_autofree char *note = g_strdup_printf(
		"The file measures %s in %s: one of the %s here stands for %" G_GUINT64_FORMAT
		" of those.",
		type->type, type->unit, profile->unit == UNIT_BYTES ? "bytes" : "samples", step);

	profile_note(profile, note);
}

void pprof_set_event(struct profile *profile, const struct pprof_type *type, uint64_t period)
{
	profile->unit = UNIT_EVENTS;
	profile->event = profile_text(profile, type->type);
	profile->event_period = period <= PROFILE_MAX_TOTAL ? period : 0;
}

void pprof_set_unit(struct profile *profile, const struct pprof_type *type,
		    const struct pprof_type *period_type, uint64_t period)
{
	uint64_t unit_ns = nanoseconds_in(type->unit), period_ns = 0;

	if (!g_uint64_checked_mul(&period_ns, period, nanoseconds_in(period_type->unit)))
		period_ns = 0;
	profile->wall = !strcmp(type->type, "wall");
	if (unit_ns) {
		uint64_t step = count_steps(profile, period_ns / unit_ns);

		if (!g_uint64_checked_mul(&profile->period_ns, step, unit_ns))
			profile->period_ns = 0;
		if (profile->period_ns != period_ns)
			note_meaning(profile, type, step);
	} else if (!strcmp(type->unit, "bytes")) {
		profile->unit = UNIT_BYTES;
		if (strcmp(type->type, "alloc_space") != 0)
			note_meaning(profile, type, 1);
	} else if (!strcmp(type->type, "calls")) {
		profile->unit = UNIT_CALLS;
	} else if (g_str_has_prefix(type->type, "sample")) {
		profile->period_ns = period_ns;
	} else {
		note_meaning(profile, type, 1);
	}
	if (period_ns && profile->period_ns == period_ns)
		profile->frequency = (NSEC_PER_SEC + period_ns / 2) / period_ns;
}
