// SPDX-License-Identifier: GPL-2.0-only
/*
 * The health of each VM's compiler. These facts cover the whole run, so only the filter's pid
 * applies.
 */
#include "view/jit/jit.h"

#include <string.h>

enum {
	PID,
	STATUS,
	TRACES_TEXT,
	CODE_TEXT,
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
};

static const struct column columns[] = {
	[PID] = { "pid", "PID", COLUMN_ID },
	[STATUS] = { "status", "JIT", COLUMN_NAME },
	[TRACES_TEXT] = { "traces_used", "Traces", COLUMN_TEXT, FOR_PEOPLE },
	[CODE_TEXT] = { "code_used", "Machine code", COLUMN_TEXT, FOR_PEOPLE },
	/* From here on the keys are also those of the facts. */
	[FLUSHES] = { "flushes", "Flushes", COLUMN_COUNT },
	[TRACES] = { "traces", "Traces", COLUMN_COUNT, FOR_PROGRAMS },
	[PEAK_TRACES] = { "peak_traces", "Peak", COLUMN_COUNT, FOR_PROGRAMS },
	[MAX_TRACES] = { "max_traces", "Limit", COLUMN_COUNT, FOR_PROGRAMS },
	[CODE] = { "code", "Code", COLUMN_BYTES, FOR_PROGRAMS },
	[PEAK_CODE] = { "peak_code", "Peak", COLUMN_BYTES, FOR_PROGRAMS },
	[MAX_CODE] = { "max_code", "Limit", COLUMN_BYTES, FOR_PROGRAMS },
	[ON] = { "on", "On", COLUMN_FLAG, FOR_PROGRAMS },
	[FLUSHING] = { "flushing", "Flushing", COLUMN_FLAG, FOR_PROGRAMS },
	[STARVED] = { "starved", "Starved", COLUMN_FLAG, FOR_PROGRAMS },
	{}
};

struct compiler {
	uint32_t pid;
	const json_t *facts;
};

static GArray *list_compilers(const struct selection *selection)
{
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct compiler));

	for_each_process(process, selection->profile) {
		uint32_t pid = process->pid;
		json_t *compilers = json_object_get(
			profile_fact(selection->profile, JIT_TOPIC, pid), "compilers");
		const char *name;
		json_t *facts;

		if (!selection_has_pid(selection, pid))
			continue;
		json_object_foreach(compilers, name, facts)
			g_array_append_vals(list, &(struct compiler){ pid, facts }, 1);
	}
	return list;
}

static const char *use_text(struct table *table, enum unit unit, uint64_t used, uint64_t limit)
{
	return table_text(table, "%s of %s", used == NO_CELL ? "unknown" : VALUE_TEXT(unit, used),
			  limit == NO_CELL ? "unknown" : VALUE_TEXT(unit, limit));
}

static void add_row(struct table *table, const struct compiler *compiler)
{
	struct row *row = table_add(table, row_id(compiler->pid, table->rows->len), NULL);
	union cell *cells = row->cells;

	row->subject = cells[PID].integer = compiler->pid;
	for (int column = FLUSHES; column < ON; column++)
		cells[column].integer = fact_cell(compiler->facts, columns[column].key);
	for (int column = ON; column <= STARVED; column++)
		cells[column].integer = fact_holds(compiler->facts, columns[column].key);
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

/*
 * Of the compilers whose fact @trouble holds, returns the facts of the one with the most flushes,
 * or NULL. Sets @who to the subject of a sentence about them all.
 */
static const json_t *find_troubled(const GArray *compilers, const char *trouble, char **who)
{
	const struct compiler *worst = NULL;
	unsigned int count = 0;

	for_each_item(const struct compiler, compiler, compilers) {
		if (!fact_holds(compiler->facts, trouble))
			continue;
		count++;
		if (!worst ||
		    fact_number(compiler->facts, "flushes") > fact_number(worst->facts, "flushes"))
			worst = compiler;
	}
	if (!worst)
		return NULL;
	*who = count > 1 ? g_strdup_printf("The VM in process %u, like %u more,", worst->pid,
					   count - 1) :
			   g_strdup_printf("The VM in process %u", worst->pid);
	return worst->facts;
}

static const char *flush_remedy(const json_t *facts)
{
	if (!strcmp(fact_text(facts, "flushed_by"), "traces"))
		return "it runs out of traces, so raise maxtrace with jit.opt.start";
	if (!strcmp(fact_text(facts, "flushed_by"), "code"))
		return "it runs out of machine code, so raise maxmcode with jit.opt.start";
	return "it was not seen near a limit, so look for jit.flush, or a failure to map machine code";
}

void compiler_alarms(struct report *report)
{
	g_autoptr(GArray) compilers = list_compilers(report->selection);
	g_autofree char *starved = NULL;
	g_autofree char *flushing = NULL;
	const json_t *facts = find_troubled(compilers, "flushing", &flushing);

	if (find_troubled(compilers, "starved", &starved))
		report_say(report, "%s cannot allocate machine code, so nothing is compiled.",
			   starved);
	if (facts)
		report_say(report, "%s keeps flushing its traces, at least %u times: %s.", flushing,
			   fact_number(facts, "flushes"), flush_remedy(facts));
}
