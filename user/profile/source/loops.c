// SPDX-License-Identifier: GPL-2.0-only
/* The fact is { "FINGERPRINT:LINE": [first, last, is_loop, first, ...] } for each process. */
#include "profile/source/loops.h"

#include <inttypes.h>

#define FUNCTIONS_MAX 4096
#define RANGE_NUMBERS 3

static bool holds(const struct line_range *range, uint32_t line)
{
	return range->first <= line && line <= range->last;
}

void loops_add(struct loops *loops, struct line_range range)
{
	struct line_range *last = &loops->ranges[LOOPS_MAX - 1];

	if (loops->count < LOOPS_MAX) {
		loops->ranges[loops->count++] = range;
		return;
	}
	last->first = MIN(last->first, range.first);
	last->last = MAX(last->last, range.last);
	last->is_loop |= range.is_loop;
}

static char *key_of(const struct profile *profile, uint32_t id)
{
	const struct function *function = profile_function_at(profile, id);

	return g_strdup_printf("%" PRIx64 ":%u", function->fingerprint, function->line);
}

void profile_note_loops(struct profile *profile, uint32_t id, uint32_t pid,
			const struct loops *loops)
{
	json_t *functions = profile_fact(profile, LOOPS_TOPIC, pid), *numbers;
	g_autofree char *key = NULL;

	if (!loops->is_known || json_object_size(functions) >= FUNCTIONS_MAX)
		return;
	if (!functions) {
		functions = json_object();
		profile_set_fact(profile, LOOPS_TOPIC, pid, functions);
	}
	numbers = json_array();
	for (unsigned int i = 0; i < loops->count; i++) {
		json_array_append_new(numbers, json_integer(loops->ranges[i].first));
		json_array_append_new(numbers, json_integer(loops->ranges[i].last));
		json_array_append_new(numbers, json_integer(loops->ranges[i].is_loop));
	}
	key = key_of(profile, id);
	json_object_set_new(functions, key, numbers);
}

static uint32_t number_at(const json_t *numbers, size_t index)
{
	return CLAMP(json_integer_value(json_array_get(numbers, index)), 0, UINT32_MAX);
}

/* Only the first process in which a function was sampled has it. */
struct loops profile_loops(const struct profile *profile, uint32_t function)
{
	g_autofree char *key = key_of(profile, function);
	const json_t *functions, *numbers = NULL;
	struct loops loops = {};
	const char *pid;

	json_object_foreach(json_object_get(profile->facts, LOOPS_TOPIC), pid, functions)
		numbers = numbers ?: json_object_get(functions, key);
	loops.is_known = json_is_array(numbers);
	for (size_t i = 0; i + RANGE_NUMBERS <= json_array_size(numbers); i += RANGE_NUMBERS)
		loops_add(&loops,
			  (struct line_range){ number_at(numbers, i), number_at(numbers, i + 1),
					       !!number_at(numbers, i + 2) });
	return loops;
}

/* Ranges may overlap, and each then leads back into the one before. */
bool loops_allow(const struct loops *loops, uint32_t from, uint32_t to)
{
	uint32_t before = 0;

	if (!loops->is_known || !to)
		return true;
	while (from > to && from != before) {
		before = from;
		for (unsigned int i = 0; i < loops->count; i++)
			if (holds(&loops->ranges[i], from))
				from = loops->ranges[i].first;
	}
	return from <= to;
}

const struct line_range *loops_around(const struct loops *loops, uint32_t line)
{
	const struct line_range *inner = NULL;

	for (unsigned int i = 0; i < loops->count; i++) {
		const struct line_range *range = &loops->ranges[i];

		if (!range->is_loop || !holds(range, line))
			continue;
		if (!inner || range->last - range->first < inner->last - inner->first)
			inner = range;
	}
	return inner;
}
