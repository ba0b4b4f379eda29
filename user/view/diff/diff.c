// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pairs the functions of two profiles, and tells a change from noise.
 *
 * An edit moves lines, so a function is paired by its file and name wherever that name occurs only
 * once in the file on each side. Other functions are paired by file and first line. Pairing is done
 * by interning the functions of both sides in scratch profiles, where equal ones get equal ids.
 */
#include "view/diff/diff.h"

#include <math.h>

/*
 * A change is noise up to this many standard errors. A table has many rows, and at the usual limit
 * of two, about one row in twenty would seem to move by chance.
 */
#define NOISE_LIMIT 3

/*
 * How many independent samples a selection is worth. Samples of unequal weight are worth fewer than
 * their number: this is Kish's effective sample size, sum(w)^2 / sum(w^2).
 */
static double effective_draws(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	double sum = 0, squares = 0;

	if (profile->unit == UNIT_CALLS)
		return INFINITY;
	for_each_item(const struct tick, tick, profile->ticks) {
		if (selection_tick_bucket(selection, tick)) {
			sum += tick->value;
			squares += (double)tick->value * tick->value;
		}
	}
	if (squares > 0)
		return sum * sum / squares;
	if (profile->unit == UNIT_BYTES && selection->total.objects)
		return (double)selection->total.objects;
	return (double)selection->total.value;
}

/* The pooled z-test of two proportions, with a continuity correction of half a sample a side. */
struct change diff_change(const struct diff *diff, uint64_t before, uint64_t after)
{
	struct change change = { percent(before, diff->sides[BEFORE]->total.value),
				 percent(after, diff->sides[AFTER]->total.value) };
	double a = diff->draws[BEFORE], b = diff->draws[AFTER];

	if (isfinite(a) && isfinite(b)) {
		double pooled = (a * change.before + b * change.after) / (a + b);

		change.margin =
			NOISE_LIMIT * sqrt(fmax(pooled * (100 - pooled), 0) * (1 / a + 1 / b));
		if (change.margin > 0)
			change.margin += 50 * (1 / a + 1 / b);
	}
	change.noise = fabs(change.after - change.before) <= change.margin;
	return change;
}

/* Interns functions by place and by name, with ids that both sides share. */
struct pairing {
	struct profile *by_place, *by_name;
	GHashTable *repeated; /* the ids in by_name that one side has twice */
};

static uint32_t name_id(struct pairing *pairing, struct function function)
{
	function.line = 0;
	return profile_function(pairing->by_name, &function);
}

/* Names are learnt from call sites, so one side may lack a name that the other has found. */
static struct function named_function(struct pairing *pairing, const struct selection *selection,
				      uint32_t id)
{
	struct function function = function_mapped(selection->labels, id);
	uint32_t place = profile_function(pairing->by_place, &function);

	if (!*function.name)
		function.name = profile_function_at(pairing->by_place, place)->name;
	return function;
}

static void find_repeated_names(struct pairing *pairing, const struct selection *selection)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

	for (uint32_t id = 0; id < selection->profile->functions->len; id++) {
		void *name =
			GUINT_TO_POINTER(name_id(pairing, named_function(pairing, selection, id)));

		if (!g_hash_table_add(seen, name))
			g_hash_table_add(pairing->repeated, name);
	}
}

/*
 * Gives each function of one side its id in diff->common. A unique name is interned without its
 * line.
 */
static void pair_side(struct diff *diff, struct pairing *pairing, enum side side)
{
	const struct selection *selection = diff->sides[side];
	uint32_t slots = function_slots(selection->profile);

	diff->functions[side] = g_new(uint32_t, slots);
	for (uint32_t slot = 0; slot < slots; slot++) {
		struct function function = named_function(pairing, selection, slot_function(slot));
		uint32_t line = function.line, id;

		if (*function.name &&
		    !g_hash_table_contains(pairing->repeated,
					   GUINT_TO_POINTER(name_id(pairing, function))))
			function.line = 0;
		/* Folded stacks do not say what kind a function without a file is. */
		if (!*function.file && function.kind == FUNCTION_MARKER)
			function.kind = FUNCTION_BUILTIN;
		id = profile_function(diff->common, &function);
		diff->functions[side][slot] = id;
		diff->lines[function_slot(id)] = line;
	}
}

static void pair_functions(struct diff *diff)
{
	g_autoptr(profile_t) by_place = profile_new();
	g_autoptr(profile_t) by_name = profile_new();
	g_autoptr(GHashTable) repeated = g_hash_table_new(NULL, NULL);
	struct pairing pairing = { by_place, by_name, repeated };

	for (int side = 0; side < SIDES; side++)
		for (uint32_t id = 0; id < diff->sides[side]->profile->functions->len; id++)
			named_function(&pairing, diff->sides[side], id);
	for (int side = 0; side < SIDES; side++)
		find_repeated_names(&pairing, diff->sides[side]);
	for (int side = 0; side < SIDES; side++)
		pair_side(diff, &pairing, side);
}

/* Whether the sides have a source file in common, or one of them has no source files at all. */
static bool shares_files(const struct diff *diff)
{
	g_autoptr(GHashTable) earlier = g_hash_table_new(g_str_hash, g_str_equal);
	bool any_later = false;

	for (int side = 0; side < SIDES; side++) {
		for (uint32_t id = 0; id < diff->sides[side]->profile->functions->len; id++) {
			struct function function = function_mapped(diff->sides[side]->labels, id);

			if (function.kind != FUNCTION_SOURCE || !*function.file)
				continue;
			if (side == BEFORE)
				g_hash_table_add(earlier, (char *)function.file);
			else if (g_hash_table_contains(earlier, function.file))
				return true;
			any_later = side == AFTER;
		}
	}
	return !any_later || !g_hash_table_size(earlier);
}

static bool comparable(const struct selection *before, const struct selection *after,
		       GError **error)
{
	if (!before->total.value || !after->total.value)
		return fail(error,
			    "the %s profile has no samples to compare: check it, and the filters",
			    before->total.value ? "second" : "first");
	if (before->profile->unit != after->profile->unit)
		return fail(
			error,
			"one profile counts %s and the other %s: record both with the same --event",
			unit_name(before->profile->unit), unit_name(after->profile->unit));
	return true;
}

struct diff *diff_new(const struct selection *before, const struct selection *after, GError **error)
{
	struct diff *diff;

	if (!comparable(before, after, error))
		return NULL;
	diff = g_new(struct diff, 1);
	*diff = (struct diff){
		.sides = { before, after },
		.draws = { effective_draws(before), effective_draws(after) },
		.common = profile_new(),
		.lines = g_new0(uint32_t, function_slot(function_slots(before->profile) +
							function_slots(after->profile))),
	};
	pair_functions(diff);
	diff->labels = function_labels_new(diff->common, NULL);
	diff->shares_files = shares_files(diff);
	return diff;
}

void diff_free(struct diff *diff)
{
	if (!diff)
		return;
	function_labels_free(diff->labels);
	profile_free(diff->common);
	g_free(diff->functions[BEFORE]);
	g_free(diff->functions[AFTER]);
	g_free(diff->lines);
	g_free(diff);
}
