// SPDX-License-Identifier: GPL-2.0-only
/* The table of code that is not compiled: a row for each charge. */
#include "view/jit/jit.h"

#define NO_REMEDY "None is called for, as compiling it would save little."

enum {
	SHARE,
	VALUE,
	FUNCTION,
	REASON = FUNCTION + FUNCTION_CELLS,
	CAUSE,
	ABORT,
	FROM,
	TO,
	REMEDY,
	STATES,
	INFERRED,
	AT_STAKE,
	ADVISED,
};

static const struct column columns[] = {
	[SHARE] = { "share", "Share", COLUMN_PERCENT },
	[VALUE] = { "samples", NULL, COLUMN_VALUE },
	FUNCTION_COLUMNS("Function"),
	[REASON] = { "reason", "Reason", COLUMN_TEXT },
	[CAUSE] = { "cause", "Cause", COLUMN_TEXT, FOR_PROGRAMS },
	[ABORT] = { "abort", "Abort", COLUMN_TEXT, FOR_PROGRAMS },
	[FROM] = { "from_line", "From", COLUMN_ID, FOR_PROGRAMS },
	[TO] = { "to_line", "To", COLUMN_ID, FOR_PROGRAMS },
	[REMEDY] = { "remedy", "Remedy", COLUMN_TEXT, FOR_PROGRAMS },
	[STATES] = { "states", "States", COLUMN_MIX, FOR_PROGRAMS },
	[INFERRED] = { "inferred", "Inferred", COLUMN_FLAG, FOR_PROGRAMS },
	[AT_STAKE] = { "at_stake", "At stake", COLUMN_PERCENT, FOR_PROGRAMS },
	[ADVISED] = { "advised", "Advised", COLUMN_FLAG, FOR_PROGRAMS },
	{}
};

static void add_row(struct table *table, const struct jit_charges *charges,
		    const struct jit_charge *charge)
{
	struct row *row = table_add(table, charge->id, &charge->tally);
	g_autofree char *reason = jit_reason(charges, charge);
	g_autofree char *message = jit_charge_message(charge);
	const struct jit_fix *fix = charge->fix;

	fill_function_cells(charges->selection->labels, row, FUNCTION, charge->function);
	row->cells[SHARE].number = percent(charge->tally.value, table->whole);
	row->cells[VALUE].integer = charge->tally.value;
	row->cells[REASON].text = table_clean_text(table, reason, PROFILE_PATH_MAX);
	row->cells[CAUSE].text = table_clean_text(table, charge->cause, PROFILE_PATH_MAX);
	row->cells[ABORT].text = table_clean_text(table, message, PROFILE_PATH_MAX);
	row->cells[FROM].integer = (uint64_t)fact_number(charge->obstacle, "from") ?: NO_CELL;
	row->cells[TO].integer = (uint64_t)fact_number(charge->obstacle, "to") ?: NO_CELL;
	row->cells[REMEDY].text = fix->is_advised ? jit_remedy(fix->origin) : NO_REMEDY;
	row->cells[INFERRED].integer = jit_is_inferred(charge);
	row->cells[AT_STAKE].number = percent(fix->stake, jit_whole(charges->selection));
	row->cells[ADVISED].integer = fix->is_advised;
}

struct table *uncompiled_table(const struct jit_charges *charges)
{
	struct table *table = view_table(charges->selection, "uncompiled", "Not compiled", columns);

	table->empty = "No hot code was found in the interpreter.";
	for_each_pointer(const struct jit_charge, charge, charges->list)
		if (jit_charge_is_listed(charge, table->whole))
			add_row(table, charges, charge);
	table_sort(table, REASON, false);
	table_sort(table, FUNCTION + FUNCTION_LABEL, false);
	table_sort(table, VALUE, false);
	return table;
}
