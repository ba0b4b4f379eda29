// SPDX-License-Identifier: GPL-2.0-only
/*
 * The findings: up to three sentences at the end of the summary, which name what is most worth
 * mending. A finding needs a large share of enough samples, so that noise does not make one.
 */
#include "profile/runtime_info.h"
#include "view/jit/jit.h"
#include "view/latency/latency.h"
#include "view/tables.h"

#include <string.h>

#define FINDINGS_MAX 3
#define SAMPLES_MIN 50

/* The least share of the samples, in percent, that each kind of finding needs. */
#define ONE_REASON_MIN 10
#define HELD_BACK_MIN 3
#define INTERPRETED_MIN 30
#define COLLECTOR_MIN 20
#define WAITING_MIN 20
#define HOST_MIN 50
#define LINE_MIN 20

/* A server that is in its VM for less of the time than this, in percent, is slow for other reasons. */
#define SERVER_BUSY_MIN 10

struct finding {
	double share;
	char *sentence;
};

struct findings {
	const struct selection *selection;
	uint64_t whole;
	GArray *list;
};

/* Adds "N% " and the sentence, which it frees. */
static void add_finding(struct findings *findings, uint64_t value, char *sentence)
{
	struct finding finding = { percent(value, findings->whole) };
	bool of_events = findings->selection->profile->unit == UNIT_EVENTS;

	finding.sentence = g_strdup_printf("%.0f%% %s%s", finding.share,
					   of_events ? "of the events are " : "", sentence);
	g_array_append_val(findings->list, finding);
	g_free(sentence);
}

#define add(findings, value, ...) add_finding(findings, value, g_strdup_printf(__VA_ARGS__))

static bool reaches(const struct findings *findings, uint64_t value, double share)
{
	return percent(value, findings->whole) >= share;
}

/* Such as "closures (app.lua:12)". A function that lacks a name or a line gets its label. */
static char *function_text(const struct selection *selection, uint32_t id)
{
	const struct function *function = function_of(selection->profile, id);

	if (!*function->name || !function->line)
		return g_strdup(function_label(selection->labels, id));
	return g_strdup_printf("%s (%s:%u)", function->name,
			       function_short_file(selection->labels, id), function->line);
}

static void find_in_fix(struct findings *findings, const struct jit_charges *charges,
			const struct jit_fix *fix)
{
	g_autofree char *name = function_text(findings->selection, fix->origin->function);
	g_autofree char *reason = jit_reason(charges, fix->origin);
	uint64_t interpreted = fix->tally.states[VMTOP_INTERPRETED];
	bool is_interpreted = interpreted >= fix->tally.states[VMTOP_COMPILER];
	uint64_t elsewhere = fix->stake - jit_stake(&fix->origin->tally);

	add(findings, is_interpreted ? interpreted : fix->stake, "%s: %s %s.%s",
	    is_interpreted ? "interpreted" : "not compiled", name, reason,
	    reaches(findings, elsewhere, HELD_BACK_MIN) ?
		    " The share includes other code that this holds back." :
		    "");
}

static void find_uncompiled(struct findings *findings)
{
	g_autoptr(jit_charges_t) charges = jit_charges_new(findings->selection);
	guint before = findings->list->len;
	uint64_t listed = 0;

	for_each_pointer(const struct jit_fix, fix, charges->fixes) {
		uint64_t interpreted = fix->tally.states[VMTOP_INTERPRETED];

		/* compiler_alarms() reports these two causes. */
		if (is_charged_to(fix->origin, JIT_NO_MEMORY) ||
		    is_charged_to(fix->origin, JIT_FLUSHED))
			continue;
		if (jit_charge_is_listed(fix->origin, findings->whole))
			listed += interpreted;
		if (!reaches(findings, fix->stake, ONE_REASON_MIN))
			continue;
		if (is_charged_to(fix->origin, JIT_VM_OFF))
			add(findings, interpreted,
			    "interpreted: the JIT is turned off for the whole VM.");
		else if (!is_charged_to(fix->origin, JIT_UNKNOWN))
			find_in_fix(findings, charges, fix);
	}
	if (findings->list->len == before && reaches(findings, listed, INTERPRETED_MIN))
		add(findings, part_value(&findings->selection->total, VMTOP_INTERPRETED),
		    "interpreted, with no one known cause: the JIT view lists the functions.");
}

static bool is_collecting(const struct labels *labels)
{
	return labels->state == VMTOP_GC && !(labels->flags & LABEL_WAITING);
}

static bool is_blocked(const struct labels *labels)
{
	if (labels->state == VMTOP_HOST || labels->state == STATE_UNKNOWN)
		return false;
	return labels->flags & LABEL_WAITING && !(labels->flags & LABEL_RUNNABLE);
}

/* Sums the samples that pass a test, and names the function that has over half of them, if any. */
static uint64_t sum_samples(const struct selection *selection,
			    bool (*test)(const struct labels *labels), uint32_t *function)
{
	g_autofree uint64_t *values = g_new0(uint64_t, function_slots(selection->profile));
	uint64_t sum = 0, most = 0;

	for_each_bucket(bucket, selection) {
		uint32_t own = bucket_function(selection->profile, bucket);

		if (!test(&bucket->labels))
			continue;
		sum += bucket->value;
		values[function_slot(own)] += bucket->value;
		if (values[function_slot(own)] > most) {
			most = values[function_slot(own)];
			*function = own;
		}
	}
	if (most <= sum / 2 || function_of(selection->profile, *function)->kind == FUNCTION_MARKER)
		*function = NO_FUNCTION;
	return sum;
}

static void find_collector(struct findings *findings)
{
	const struct selection *selection = findings->selection;
	uint32_t id = NO_FUNCTION;
	uint64_t value = sum_samples(selection, is_collecting, &id);
	const struct function *function = function_of(selection->profile, id);
	g_autofree char *name = function_text(selection, id);
	bool has_events = json_object_get(selection->profile->facts, JIT_TOPIC);
	const char *advice = has_events ? ": --event alloc shows what allocates" : "";

	if (!reaches(findings, value, COLLECTOR_MIN))
		return;
	if (function->kind == FUNCTION_BUILTIN && !strcmp(function->name, "collectgarbage"))
		add(findings, value,
		    "in the garbage collector, mostly in calls of collectgarbage.");
	else if (id != NO_FUNCTION)
		add(findings, value, "in the garbage collector, mostly under %s%s.", name, advice);
	else
		add(findings, value, "in the garbage collector%s.", advice);
}

/* A waiting host is merely idle, but a call that waits holds up all the other work of its VM. */
static void find_waiting(struct findings *findings)
{
	uint32_t id = NO_FUNCTION;
	uint64_t value = sum_samples(findings->selection, is_blocked, &id);
	g_autofree char *name = function_text(findings->selection, id);

	if (reaches(findings, value, WAITING_MIN))
		add(findings, value,
		    "waiting inside a call%s%s: the thread runs nothing else then.",
		    id == NO_FUNCTION ? "" : ", mostly in ", id == NO_FUNCTION ? "" : name);
}

static void find_starved(struct findings *findings)
{
	uint64_t value = findings->selection->total.runnable;

	if (reaches(findings, value, WAITING_MIN))
		add(findings, value,
		    "ready to run, with no CPU: other work has the CPUs, or a quota holds it back.");
}

static void find_host(struct findings *findings)
{
	const struct selection *selection = findings->selection;
	uint64_t value = part_value(&selection->total, VMTOP_HOST);
	bool has_stacks = false;

	for_each_bucket(bucket, selection)
		has_stacks |= bucket->labels.state == VMTOP_HOST && bucket->labels.stack;
	if (reaches(findings, value, HOST_MIN))
		add(findings, value, "in the host's own code, outside the VM%s.",
		    has_stacks ? "" : ": --native shows its functions");
}

/* Which line makes the events is the first question, and the screen's first page has no lines. */
static void find_lines(struct findings *findings)
{
	g_autoptr(table_t) lines = lines_table(findings->selection);
	int label = table_column(lines, "label"), line = table_column(lines, "line");

	for_each_row(row, lines) {
		const union cell *cells = row->cells;
		const char *name = function_of(findings->selection->profile, row->subject)->name;

		if (!reaches(findings, row->tally.value, LINE_MIN))
			break;
		if (cells[line].integer)
			add(findings, row->tally.value, "at %s%s%s.", cells[label].text,
			    *name ? ", in " : "", name);
	}
}

static int compare_findings(const void *left, const void *right)
{
	const struct finding *a = left, *b = right;

	return COMPARE(b->share, a->share);
}

/* Whether a server's samples are nearly all the host's, or it has left even one CPU nearly idle. */
static bool is_server_waiting(const struct selection *selection)
{
	const struct tally *total = &selection->total;
	uint64_t in_vm = total->value - total->states[VMTOP_HOST];
	double length_ms = selection->to_ms - selection->from_ms;
	double in_vm_ms = (double)in_vm * selection_period_ms(selection);

	if (selection->profile->latency || selection_period_ms(selection) <= 0)
		return false;
	if (!selection_has_server(selection) || !selection_is_whole(selection))
		return false;
	if (total->value >= SAMPLES_MIN && !selection->profile->wall &&
	    percent(in_vm, total->value) < SERVER_BUSY_MIN)
		return true;
	return 100 * in_vm_ms < SERVER_BUSY_MIN * length_ms;
}

/* What is worth mending in a profile of latency is its waits, which the summary opens with. */
static bool can_find(const struct selection *selection)
{
	const struct profile *profile = selection->profile;

	if (unit_is_probed(profile->unit) || profile->latency || !selection->has_states)
		return false;
	return selection->total.value >= SAMPLES_MIN && selection_draws(selection) >= SAMPLES_MIN;
}

static void find_all(struct findings *findings)
{
	const struct profile *profile = findings->selection->profile;

	if (profile->unit == UNIT_EVENTS)
		find_lines(findings);
	if (profile_runtime_without(profile, RUNTIME_JIT))
		return;
	/* Compiling code saves time, but it would make the same system calls and touch as much. */
	if (profile->unit == UNIT_SAMPLES)
		find_uncompiled(findings);
	find_collector(findings);
	find_waiting(findings);
	find_starved(findings);
	find_host(findings);
}

static void summarise_findings(struct report *report)
{
	const struct selection *selection = report->selection;
	guint first = report->parts->len;
	g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct finding));
	struct findings findings = { selection, jit_whole(selection), list };
	json_t *json = json_array();

	compiler_alarms(report);
	if (can_find(selection))
		find_all(&findings);
	g_array_sort(list, compare_findings);
	for_each_item(const struct finding, finding, list)
		report_add_sentence(report, finding->sentence);
	if (is_server_waiting(selection))
		report_say(
			report,
			"This server is seldom in Lua. If it is slow, its requests are waiting: -e latency shows where.");
	g_array_set_size(report->parts, MIN(report->parts->len, first + FINDINGS_MAX));
	for (guint i = first; i < report->parts->len; i++)
		json_array_append_new(
			json,
			json_string(g_array_index(report->parts, struct report_part, i).sentence));
	json_object_set_new(report->json, "findings", json);
}

static const struct summary_section findings_section = { 90, summarise_findings };
REGISTER(summary_sections, findings_section);
