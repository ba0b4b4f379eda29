// SPDX-License-Identifier: GPL-2.0-only
/*
 * The health of each VM's compiler. These facts cover the whole run, so only the filter's pid
 * applies.
 */
#include "view/jit/jit.h"

#include "profile/aborts/aborts.h"

#include <string.h>

/* A VM keeps flushing if it does so this many times in a minute. */
#define FLUSHING_TIMES 3
#define MINUTE_MS 60000

enum {
	PID,
	STATUS,
	TRACES_TEXT,
	CODE_TEXT,
	FLUSHES_TEXT,
	FLUSHES,
	TRACES,
	PEAK_TRACES,
	MAX_TRACES,
	CODE,
	PEAK_CODE,
	MAX_CODE,
	ON,
	FLUSHING,
	STARVED,
	AT_LEAST,
};

static const struct column columns[] = {
	[PID] = { "pid", "PID", COLUMN_ID },
	[STATUS] = { "status", "JIT", COLUMN_NAME },
	[TRACES_TEXT] = { "traces_used", "Traces", COLUMN_TEXT, FOR_PEOPLE },
	[CODE_TEXT] = { "code_used", "Machine code", COLUMN_TEXT, FOR_PEOPLE },
	[FLUSHES_TEXT] = { "flushes_seen", "Flushes", COLUMN_TEXT, FOR_PEOPLE },
	[FLUSHES] = { "flushes", "Flushes", COLUMN_COUNT, FOR_PROGRAMS },
	/* From here to STARVED the keys are also those of the facts. */
	[TRACES] = { "traces", "Traces", COLUMN_COUNT, FOR_PROGRAMS },
	[PEAK_TRACES] = { "peak_traces", "Peak", COLUMN_COUNT, FOR_PROGRAMS },
	[MAX_TRACES] = { "max_traces", "Limit", COLUMN_COUNT, FOR_PROGRAMS },
	[CODE] = { "code", "Code", COLUMN_BYTES, FOR_PROGRAMS },
	[PEAK_CODE] = { "peak_code", "Peak", COLUMN_BYTES, FOR_PROGRAMS },
	[MAX_CODE] = { "max_code", "Limit", COLUMN_BYTES, FOR_PROGRAMS },
	[ON] = { "on", "On", COLUMN_FLAG, FOR_PROGRAMS },
	[FLUSHING] = { "flushing", "Flushing", COLUMN_FLAG, FOR_PROGRAMS },
	[STARVED] = { "starved", "Starved", COLUMN_FLAG, FOR_PROGRAMS },
	[AT_LEAST] = { "at_least", "At least", COLUMN_FLAG, FOR_PROGRAMS },
	{}
};

/* The keys of "flushes" under ABORTS_TOPIC. The first two are also values of "flushed_by". */
static const struct flush_cause {
	const char *key, *phrase, *remedy;
} flush_causes[] = {
	{ "traces", "runs out of traces", "raise maxtrace with jit.opt.start" },
	{ "code", "runs out of machine code", "raise maxmcode with jit.opt.start" },
	{ "call", "calls jit.flush", "take that call out" },
};

struct compiler {
	uint32_t pid;
	const json_t *facts;
	const json_t *watch; /* its process's document of ABORTS_TOPIC, if that was watched */
	uint64_t flushes;    /* or NO_CELL */
	bool is_exact, is_flushing;
};

static uint64_t flushes_by(const json_t *watch, const struct flush_cause *cause)
{
	return fact_number(json_object_get(watch, "flushes"), cause->key);
}

/*
 * Inspections find only some of a VM's flushes. A watchpoint finds all, but they are counted by
 * process, so where that has several VMs, any number but 0 cannot be shared out.
 */
static void count_flushes(struct compiler *compiler, const struct profile *profile, bool is_alone)
{
	uint64_t seen = aborts_flushes(compiler->watch);

	compiler->flushes = fact_cell(compiler->facts, "flushes");
	compiler->is_flushing = fact_holds(compiler->facts, "flushing");
	if (!compiler->watch || (seen && !is_alone))
		return;
	compiler->is_exact = aborts_are_exact(compiler->watch);
	if (compiler->is_exact || compiler->flushes == NO_CELL || seen > compiler->flushes)
		compiler->flushes = seen;
	if (compiler->flushes < FLUSHING_TIMES)
		compiler->is_flushing = false;
	else if (seen * MINUTE_MS >= (uint64_t)FLUSHING_TIMES * profile->duration_ms)
		compiler->is_flushing = true;
}

static void add_compilers(GArray *list, const struct profile *profile, uint32_t pid)
{
	json_t *compilers = json_object_get(profile_fact(profile, JIT_TOPIC, pid), "compilers");
	const json_t *watch = profile_fact(profile, ABORTS_TOPIC, pid);
	const char *name;
	json_t *facts;

	json_object_foreach(compilers, name, facts) {
		struct compiler compiler = { pid, facts,
					     fact_holds(watch, "watched") ? watch : NULL };

		count_flushes(&compiler, profile, json_object_size(compilers) == 1);
		g_array_append_val(list, compiler);
	}
}

static GArray *list_compilers(const struct selection *selection)
{
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct compiler));

	for_each_process(process, selection->profile)
		if (selection_has_pid(selection, process->pid))
			add_compilers(list, selection->profile, process->pid);
	return list;
}

bool jit_is_flushing(const struct profile *profile, uint32_t pid)
{
	g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct compiler));

	add_compilers(list, profile, pid);
	for_each_item(const struct compiler, compiler, list)
		if (compiler->is_flushing)
			return true;
	return false;
}

static const char *use_text(struct table *table, enum unit unit, uint64_t used, uint64_t limit)
{
	return table_text(table, "%s of %s", used == NO_CELL ? "unknown" : VALUE_TEXT(unit, used),
			  limit == NO_CELL ? "unknown" : VALUE_TEXT(unit, limit));
}

static const char *flushes_text(struct table *table, const struct compiler *compiler)
{
	if (compiler->flushes == NO_CELL)
		return NULL;
	if (!compiler->is_exact && !compiler->flushes)
		return "none seen";
	return table_text(table, "%s%s", compiler->is_exact ? "" : "at least ",
			  COUNT_TEXT(compiler->flushes));
}

static void add_row(struct table *table, const struct compiler *compiler)
{
	struct row *row = table_add(table, row_id(compiler->pid, table->rows->len), NULL);
	union cell *cells = row->cells;

	row->subject = cells[PID].integer = compiler->pid;
	for (int column = TRACES; column < ON; column++)
		cells[column].integer = fact_cell(compiler->facts, columns[column].key);
	for (int column = ON; column <= STARVED; column++)
		cells[column].integer = fact_holds(compiler->facts, columns[column].key);
	cells[FLUSHES].integer = compiler->flushes;
	cells[FLUSHES_TEXT].text = flushes_text(table, compiler);
	cells[FLUSHING].integer = compiler->is_flushing;
	cells[AT_LEAST].integer = !compiler->is_exact;
	if (cells[STARVED].integer)
		cells[STATUS].text = "no memory";
	else if (cells[ON].integer)
		cells[STATUS].text = cells[FLUSHING].integer ? "flushing" : "on";
	else
		cells[STATUS].text = "off";
	cells[TRACES_TEXT].text =
		use_text(table, UNIT_SAMPLES, cells[TRACES].integer, cells[MAX_TRACES].integer);
	cells[CODE_TEXT].text =
		use_text(table, UNIT_BYTES, cells[CODE].integer, cells[MAX_CODE].integer);
}

struct table *compilers_table(const struct selection *selection)
{
	struct table *table = view_table(selection, "compilers", "Compiler", columns);
	g_autoptr(GArray) compilers = list_compilers(selection);

	table->empty = "No compiler was read.";
	for_each_item(const struct compiler, compiler, compilers)
		add_row(table, compiler);
	table_sort(table, PID, false);
	table_sort(table, TRACES, false);
	table_sort(table, FLUSHES, false);
	table_sort(table, STARVED, false);
	return table;
}

static bool is_starved(const struct compiler *compiler)
{
	return fact_holds(compiler->facts, "starved");
}

static bool is_flushing(const struct compiler *compiler)
{
	/* Each failure to get memory flushes, and no limit would help with that. */
	return compiler->is_flushing && !is_starved(compiler);
}

/*
 * Of the compilers that are in some trouble, returns the one with the most flushes, or NULL. Sets
 * @who to the subject of a sentence about them all.
 */
static const struct compiler *find_troubled(const GArray *compilers,
					    bool (*is_troubled)(const struct compiler *compiler),
					    char **who)
{
	const struct compiler *worst = NULL;
	unsigned int count = 0;

	for_each_item(const struct compiler, compiler, compilers) {
		if (!is_troubled(compiler))
			continue;
		count++;
		if (!worst || compiler->flushes > worst->flushes)
			worst = compiler;
	}
	if (!worst)
		return NULL;
	*who = count > 1 ? g_strdup_printf("The VM in process %u, like %u more,", worst->pid,
					   count - 1) :
			   g_strdup_printf("The VM in process %u", worst->pid);
	return worst;
}

/* The commonest cause of the flushes that were seen, or else the inspections' guess; or NULL. */
static const struct flush_cause *find_flush_cause(const struct compiler *compiler)
{
	const struct flush_cause *seen = NULL, *guess = NULL;
	uint64_t most = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(flush_causes); i++) {
		const struct flush_cause *cause = &flush_causes[i];

		if (flushes_by(compiler->watch, cause) > most) {
			most = flushes_by(compiler->watch, cause);
			seen = cause;
		}
		if (!strcmp(fact_text(compiler->facts, "flushed_by"), cause->key))
			guess = cause;
	}
	return seen ?: guess;
}

/* Flushes can cost no more than all the time in the interpreter and the compiler. */
static bool can_tell_cost(const struct selection *selection)
{
	return selection->profile->unit == UNIT_SAMPLES && !selection->profile->latency &&
	       selection_is_whole(selection) && selection->total.value >= FEW_SAMPLES;
}

static void say_flushing(struct report *report, const struct compiler *compiler, const char *who)
{
	static const struct flush_cause no_limit = {
		.phrase = "calls jit.flush or fails to map machine code",
		.remedy = "look for those before raising a limit"
	};
	const struct flush_cause *cause = find_flush_cause(compiler) ?: &no_limit;
	const struct selection *selection = report->selection;
	uint64_t stake = jit_stake(&selection->total), whole = selection->total.value;
	g_autoptr(GString) text = g_string_new(NULL);

	g_string_printf(text, "%s keeps flushing its traces", who);
	if (compiler->flushes != NO_CELL)
		g_string_append_printf(text, ", %s%s times", compiler->is_exact ? "" : "at least ",
				       COUNT_TEXT(compiler->flushes));
	g_string_append_printf(text, ": it %s%s",
			       aborts_flushes(compiler->watch) ? "" : "probably ", cause->phrase);
	if (!can_tell_cost(selection))
		report_say(report, "%s, so %s.", text->str, cause->remedy);
	else if (jit_is_worth_saving(stake, whole))
		report_say(report, "%s, so %s. Up to %.0f%% of the time is at stake.", text->str,
			   cause->remedy, percent(stake, whole));
	else
		report_say(report, "%s. That costs at most %.1f%% of the time.", text->str,
			   percent(stake, whole));
}

static bool was_refused_memory(const struct compiler *compiler)
{
	const json_t *abort;
	size_t i;

	json_array_foreach(json_object_get(compiler->watch, "aborts"), i, abort)
		if (fact_number(abort, "reason") == JIT_ABORT_NO_MEMORY)
			return true;
	return false;
}

void compiler_alarms(struct report *report)
{
	g_autoptr(GArray) compilers = list_compilers(report->selection);
	g_autofree char *who_starves = NULL;
	g_autofree char *who_flushes = NULL;
	const struct compiler *starved = find_troubled(compilers, is_starved, &who_starves);
	const struct compiler *flushing = find_troubled(compilers, is_flushing, &who_flushes);

	if (starved)
		report_say(report, "%s %scannot allocate machine code, so nothing is compiled.",
			   who_starves, was_refused_memory(starved) ? "" : "probably ");
	if (flushing)
		say_flushing(report, flushing, who_flushes);
}
