// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides which remedies are worth following.
 *
 * One closure can keep a dozen functions in the interpreter, none of which is costly by itself. So
 * the charges that have one origin are summed into a fix, and it is the fix that has a stake.
 */
#include "view/jit/charges.h"

#include <string.h>

/* The least stake for which there is advice. The second keeps chance from giving any. */
#define ADVISED_PERCENT 3
#define ADVISED_SAMPLES 5

/*
 * Lines that spend over this many times as long in C and the collector are slow for that reason.
 * What the interpreter spends there goes mostly on making the calls, which a trace must also make.
 * From a large enough stake there is something to gain all the same.
 */
#define ELSEWHERE_MAX 4
#define ALWAYS_ADVISED_PERCENT 10

#define NAMES_PER_REMEDY 3

static bool is_vm_wide(const struct jit_charge *charge)
{
	return is_charged_to(charge, JIT_VM_OFF) || is_charged_to(charge, JIT_NO_MEMORY) ||
	       is_charged_to(charge, JIT_FLUSHED);
}

/* A function's FNEW and UCLO go away together. */
static uint64_t bytecode_id(uint64_t function_key, const char *bytecode)
{
	return row_id_of_text(function_key, strcmp(bytecode, "UCLO") != 0 ? bytecode : "FNEW");
}

/* Where the code to change is, according to the abort that was seen. */
static const struct jit_place *culprit_place(const struct jit_charge *origin)
{
	const struct jit_abort_seen *cause = origin->abort->first_cause;

	return jit_abort_is_local(cause->reason) ? &cause->stop : &cause->start;
}

/* Equal for origins that one change would mend, whether they were seen or inferred. */
static uint64_t fix_id(const struct profile *profile, const struct jit_charge *origin)
{
	uint64_t key = jit_function_key(profile_function_at(profile, origin->function));
	const char *bytecode = fact_text(origin->obstacle, "bytecode");

	if (is_vm_wide(origin))
		return row_id_of_text(0, origin->cause);
	if (origin->abort) {
		const struct jit_abort_seen *cause = origin->abort->first_cause;
		const struct jit_place *place = culprit_place(origin);

		if (cause->reason == JIT_ABORT_BYTECODE)
			return bytecode_id(place->key, cause->detail);
		if (cause->reason == JIT_ABORT_CALLEE_OFF)
			return row_id_of_text(place->key, JIT_OFF);
		return row_id(row_id(place->key, place->line), cause->reason);
	}
	if (is_charged_to(origin, JIT_OFF))
		return row_id_of_text(key, JIT_OFF);
	return *bytecode && !origin->is_unreached ? bytecode_id(key, bytecode) : origin->id;
}

/* The best origin is in the very function that has to change, and rests on what was seen. */
static int origin_rank(const struct jit_charge *origin)
{
	if (origin->abort && culprit_place(origin)->function != origin->function)
		return 1;
	return jit_is_inferred(origin) ? 0 : 2;
}

static bool is_better_origin(const struct jit_charge *origin, const struct jit_charge *best)
{
	if (origin_rank(origin) != origin_rank(best))
		return origin_rank(origin) > origin_rank(best);
	return origin->tally.value > best->tally.value;
}

bool jit_is_worth_saving(uint64_t stake, uint64_t whole)
{
	return stake >= ADVISED_SAMPLES && percent(stake, whole) >= ADVISED_PERCENT;
}

/* The time of the fix's lines in C and in the collector. */
static uint64_t elsewhere(const struct jit_fix *fix)
{
	return fix->tally.value - fix->stake + fix->beside;
}

static bool is_advised(const struct jit_fix *fix, uint64_t whole)
{
	if (!jit_is_worth_saving(fix->stake, whole))
		return false;
	return elsewhere(fix) <= ELSEWHERE_MAX * fix->stake ||
	       percent(fix->stake, whole) >= ALWAYS_ADVISED_PERCENT;
}

static int compare_fixes(const void *left, const void *right)
{
	const struct jit_fix *a = *(struct jit_fix *const *)left;
	const struct jit_fix *b = *(struct jit_fix *const *)right;

	return COMPARE(b->stake, a->stake) ?: COMPARE(a->id, b->id);
}

GPtrArray *jit_find_fixes(const struct selection *selection, GPtrArray *list)
{
	g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	GPtrArray *fixes = g_ptr_array_new_with_free_func(g_free);

	for_each_pointer(struct jit_charge, charge, list) {
		const struct jit_charge *origin = jit_origin(charge);
		uint64_t id = fix_id(selection->profile, origin);
		struct jit_fix *fix = g_hash_table_lookup(by_id, &id);

		if (!fix) {
			fix = g_memdup2(&(struct jit_fix){ id, origin }, sizeof(*fix));
			g_hash_table_add(by_id, fix);
			g_ptr_array_add(fixes, fix);
		}
		if (is_better_origin(origin, fix->origin))
			fix->origin = origin;
		tally_merge(&fix->tally, &charge->tally);
		fix->beside += charge->beside;
		charge->fix = fix;
	}
	for_each_pointer(struct jit_fix, fix, fixes) {
		fix->stake = jit_stake(&fix->tally);
		fix->is_advised = is_advised(fix, jit_whole(selection));
	}
	g_ptr_array_sort(fixes, compare_fixes);
	return fixes;
}

static char *culprit_label(const struct jit_charges *charges, const struct jit_charge *origin)
{
	if (is_vm_wide(origin))
		return g_strdup("The whole VM");
	if (origin->abort)
		return jit_place_function(charges->seen, culprit_place(origin));
	return g_strdup(function_label(charges->selection->labels, origin->function));
}

/* The culprit may have no row in the table, so the reader is then told which row the advice is for. */
static char *fix_label(const struct jit_charges *charges, const struct jit_fix *fix)
{
	struct function_labels *labels = charges->selection->labels;
	g_autofree char *culprit = culprit_label(charges, fix->origin);
	const struct jit_charge *busiest = NULL;

	for_each_pointer(const struct jit_charge, charge, charges->list) {
		if (charge->fix != fix ||
		    !jit_charge_is_listed(charge, charges->selection->total.value))
			continue;
		if (!strcmp(function_label(labels, charge->function), culprit))
			return g_steal_pointer(&culprit);
		if (!busiest || charge->tally.value > busiest->tally.value)
			busiest = charge;
	}
	if (!busiest || is_vm_wide(fix->origin))
		return g_steal_pointer(&culprit);
	return g_strdup_printf("%s (which holds back %s)", culprit,
			       function_label(labels, busiest->function));
}

/* One sentence for all the advised fixes that have this remedy. */
static void say_remedy(struct report *report, const struct jit_charges *charges, const char *remedy)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *list = NULL;
	bool is_inferred = false;
	uint64_t stake = 0;

	for_each_pointer(const struct jit_fix, fix, charges->fixes) {
		g_autofree char *name = NULL;

		if (!fix->is_advised || strcmp(jit_remedy(fix->origin), remedy) != 0)
			continue;
		stake += fix->stake;
		is_inferred |= jit_is_inferred(fix->origin);
		name = fix_label(charges, fix);
		if (names->len <= NAMES_PER_REMEDY &&
		    !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
			g_ptr_array_add(names,
					g_strdup(names->len < NAMES_PER_REMEDY ? name : "..."));
	}
	g_ptr_array_add(names, NULL);
	list = g_strjoinv(", ", (char **)names->pdata);
	report_say(report, "%s: %s At stake: the %.0f%% of the time that this %skeeps uncompiled.",
		   list, remedy, percent(stake, jit_whole(charges->selection)),
		   is_inferred ? "probably " : "");
}

static void say_why_no_advice(struct report *report, const struct jit_charges *charges)
{
	const struct jit_fix *best = charges->fixes->pdata[0];
	uint64_t whole = jit_whole(charges->selection);
	g_autofree char *name = culprit_label(charges, best->origin);

	if (jit_is_worth_saving(best->stake, whole))
		report_say(
			report,
			"%s: Its lines spend %.0f%% of the time in C functions or the collector, which compiling them would not speed up.",
			name, percent(elsewhere(best), whole));
	else if (percent(best->stake, whole) >= ADVISED_PERCENT)
		report_say(report, "There are too few samples for advice.");
	else
		report_say(
			report,
			"There is no advice: no one cause keeps over %.1f%% of the time uncompiled.",
			percent(best->stake, whole));
}

void jit_say_advice(struct report *report, const struct jit_charges *charges)
{
	g_autoptr(GHashTable) said = g_hash_table_new(g_str_hash, g_str_equal);

	for_each_pointer(const struct jit_fix, fix, charges->fixes) {
		const char *remedy = fix->is_advised ? jit_remedy(fix->origin) : NULL;

		/* compiler_alarms() has said what to do about flushes. */
		if (remedy && g_hash_table_add(said, (char *)remedy) &&
		    !is_charged_to(fix->origin, JIT_FLUSHED))
			say_remedy(report, charges, remedy);
	}
	if (!g_hash_table_size(said) && charges->fixes->len)
		say_why_no_advice(report, charges);
}
