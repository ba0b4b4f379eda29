// SPDX-License-Identifier: GPL-2.0-only
/* What a diff says besides its tables: what its costs are of, and what to bear in mind. */
#include "view/diff/diff.h"

#include "profile/at_least.h"
#include "profile/lost.h"
#include "profile/run.h"

#include <math.h>

/* A thread that has a CPU for this much of the time has no time to spare. */
#define FLAT_OUT 0.9

static const char *const side_names[SIDES] = { "Before", "After" };

const char *basis_name(enum basis basis)
{
	static const char *const names[] = { "run", "second", "operation" };

	return names[basis];
}

const char *diff_format_cost(char text[FIGURE_SIZE], const struct diff *diff, double cost)
{
	enum unit unit = diff->sides[AFTER]->profile->unit;

	if (diff->is_time || unit == UNIT_BYTES)
		return format_cost(text, unit, diff->is_time, cost);
	g_snprintf(text, FIGURE_SIZE, "%s %s", COST_TEXT(unit, false, cost), unit_name(unit));
	return text;
}

char *diff_change_text(const struct diff *diff, const struct cost_change *change)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s before and %s after", DIFF_COST_TEXT(diff, change->before),
			DIFF_COST_TEXT(diff, change->after));
	if (change->before > 0)
		g_string_append_printf(text, " (%+.1f%%)", cost_growth(change));
	return g_string_free(text, FALSE);
}

static char *basis_line(const struct diff *diff)
{
	const struct profile *before = diff->sides[BEFORE]->profile;
	const struct profile *after = diff->sides[AFTER]->profile;
	const char *what = profile_counts(after);

	if (diff->is_time && after->latency)
		what = "time of requests in flight";
	else if (diff->is_time)
		what = before->wall || after->wall ? "time on and off the CPU" : "CPU time";
	if (diff->basis == BASIS_OPERATION)
		return g_strdup_printf("Cost:   %s for each operation, of %s before and %s after",
				       what, COUNT_TEXT(diff->operations[BEFORE]),
				       COUNT_TEXT(diff->operations[AFTER]));
	if (diff->basis == BASIS_SECOND)
		return g_strdup_printf("Cost:   %s for each second", what);
	if (is_whole_run(diff->sides[BEFORE]) && is_whole_run(diff->sides[AFTER]) &&
	    (profile_runs(before) > 1 || profile_runs(after) > 1))
		return g_strdup_printf(
			"Cost:   %s for the whole run, as the mean of %u before and %u after", what,
			profile_runs(before), profile_runs(after));
	return g_strdup_printf("Cost:   %s for the whole run", what);
}

char **diff_heading(const struct diff *diff)
{
	static const char *const names[SIDES] = { "Before:", "After: " };
	char **lines = g_new0(char *, SIDES + 2);

	for (int side = 0; side < SIDES; side++) {
		g_auto(GStrv) own =
			report_heading(&(struct report){ .selection = diff->sides[side] });
		g_autofree char *joined = g_strjoinv("; ", own);

		lines[side] = g_strjoin(" ", names[side], joined, NULL);
	}
	lines[SIDES] = basis_line(diff);
	return lines;
}

/* A report says that its figures leave lost samples out, but costs have them. */
static void take_notes(struct report *report, const struct selection *selection, const char *side)
{
	struct profile lossless = *selection->profile;
	struct selection same = *selection;
	g_autoptr(report_t) own = NULL;

	if (!unit_is_probed(lossless.unit))
		lossless.lost = 0;
	same.profile = &lossless;
	own = report_new(&same, NULL, &report->options, NULL);
	for_each_pointer(const char, note, own->notes)
		report_note(report, "%s: %s", side, note);
}

static void note_side(struct report *report, const struct diff *diff, enum side side)
{
	const struct selection *selection = diff->sides[side];
	const struct profile *profile = selection->profile;
	const char *name = side_names[side];

	take_notes(report, selection, name);
	if (!unit_is_probed(profile->unit) && profile_lost_too_much(profile))
		report_note(report,
			    "%s: The sampler lost %s. Each cost includes its share of them.", name,
			    LOST_TEXT(profile));
	if (profile_is_at_least(profile))
		report_note(report,
			    "%s: Some calls may not be counted, so its costs may be higher.", name);
	if (profile_is_launched(profile) && !profile_is_complete(profile))
		report_note(report, "%s: The command failed, or this is only a part of its run.",
			    name);
	if (diff->basis == BASIS_RUN && selection->to_ms == selection->from_ms)
		report_note(
			report,
			"%s: The file does not say how long it took, so both are taken as whole runs of the same work. If they are not, give --per N,M.",
			name);
}

/* Whether the time that was sampled is a whole number of threads' time, as when they never rest. */
static bool is_flat_out(const struct selection *selection)
{
	double threads = (double)(selection->unfiltered + selection->profile->lost) *
			 selection_period_ms(selection) / (selection->to_ms - selection->from_ms);

	return threads > FLAT_OUT * fmax(round(threads), 1) && threads < round(threads) / FLAT_OUT;
}

static void note_basis(struct report *report, const struct diff *diff)
{
	const struct selection *before = diff->sides[BEFORE], *after = diff->sides[AFTER];

	if (before->profile->wall != after->profile->wall)
		report_note(
			report,
			"Only one profile counts waiting time, so their costs and shares are of different things.");
	if ((selection_period_ms(before) > 0) != (selection_period_ms(after) > 0))
		report_note(
			report,
			"Only one profile says how long a sample is, so costs are in samples, and compare only if the rates were the same.");
	if (diff->basis == BASIS_SECOND && after->profile->latency)
		report_note(
			report,
			"A cost of 1 s is one request in flight. That grows with the load as with latency, and a fixed number of clients holds the total still. To compare the time of each request, give how many each run served with --per N,M.");
	else if (diff->basis == BASIS_SECOND && is_flat_out(before) && is_flat_out(after))
		report_note(
			report,
			"Both profiles fill all of their time, so what one function saves in a second, the others get. To see what got slower, give the work that each did with --per N,M.");
}

static void note_files(struct report *report, const struct diff *diff)
{
	const char *how = "--path-map OLD=NAME --path-map NEW=NAME";

	if (diff->moved[BEFORE] && !diff->shares_files)
		report_note(
			report,
			"The profiles have no source file in common, so %s is taken to be what is now %s. To choose otherwise, give %s.",
			diff->moved[BEFORE], diff->moved[AFTER], how);
	else if (diff->moved[BEFORE])
		report_note(report, "Going by its code, %s is what is now %s.", diff->moved[BEFORE],
			    diff->moved[AFTER]);
	else if (!diff->shares_files)
		report_note(
			report,
			"The profiles have no source file in common. If the code has moved, pair it with %s.",
			how);
}

void diff_explain(struct report *report, const struct diff *diff, bool has_general)
{
	if (diff_drift(diff) > 0)
		report_say(
			report,
			"A change is marked noise if sampling could make it, or if it is within the %.0f%% by which such runs may differ anyway.",
			diff_drift(diff));
	if (has_general)
		report_say(
			report,
			"One marked with all moved no further than the rest of the program, as when the machine's speed or the load changes.");
	g_ptr_array_set_size(report->notes, 0);
	note_side(report, diff, BEFORE);
	note_side(report, diff, AFTER);
	note_basis(report, diff);
	note_files(report, diff);
}
