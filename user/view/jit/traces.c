// SPDX-License-Identifier: GPL-2.0-only
/* Compiled time by trace, with each side trace under its root. */
#include "view/jit/jit.h"

/* Bounds the linear search through facts, which come from a file and may be of any length. */
#define TRACES_READ 1024

enum {
	TOTAL_SHARE,
	SELF_SHARE,
	SELF,
	LABEL,
	PID,
	ORIGIN,
	LINK_TEXT,
	SIZE,
	TOTAL,
	NUMBER,
	PATH,
	LINE,
	ROOT,
	PARENT,
	EXIT,
	LINK,
	TARGET,
};

static const struct column columns[] = {
	[TOTAL_SHARE] = { "total_share", "Total", COLUMN_PERCENT },
	[SELF_SHARE] = { "self_share", "Self", COLUMN_PERCENT },
	[SELF] = { "samples", NULL, COLUMN_VALUE, IF_COUNTED },
	[LABEL] = { "label", "Trace", COLUMN_NAME },
	[PID] = { "pid", "PID", COLUMN_ID, IF_PROCESSES },
	[ORIGIN] = { "origin", "Exit", COLUMN_TEXT, FOR_PEOPLE },
	[LINK_TEXT] = { "ending", "Link", COLUMN_TEXT, FOR_PEOPLE },
	[SIZE] = { "size", "Size", COLUMN_BYTES },
	[TOTAL] = { "total", "Total", COLUMN_VALUE, FOR_PROGRAMS },
	[NUMBER] = { "number", "Number", COLUMN_ID, FOR_PROGRAMS },
	[PATH] = { "file", "File", COLUMN_TEXT, FOR_PROGRAMS },
	[LINE] = { "line", "Line", COLUMN_ID, FOR_PROGRAMS },
	[ROOT] = { "root", "Root", COLUMN_ID, FOR_PROGRAMS },
	[PARENT] = { "parent", "Parent", COLUMN_ID, FOR_PROGRAMS },
	[EXIT] = { "exit", "Exit", COLUMN_ID, FOR_PROGRAMS },
	[LINK] = { "link", "Link", COLUMN_TEXT, FOR_PROGRAMS },
	[TARGET] = { "link_to", "To", COLUMN_ID, FOR_PROGRAMS },
	{},
};

struct trace {
	uint32_t pid, id;
	const json_t *facts; /* NULL in the one entry for all of a process's unknown traces */
	struct tally self, total;
	struct trace *first_side, *next_side;
	bool is_side;
};

struct work {
	const struct selection *selection;
	GHashTable *by_id; /* by pid and id */
	GPtrArray *traces;
	GHashTable *short_files; /* by path */
};

static const json_t *find_facts(const struct profile *profile, uint32_t pid, uint32_t id)
{
	const json_t *traces = json_object_get(profile_fact(profile, JIT_TOPIC, pid), "traces");

	for (size_t i = 0; id && i < MIN(json_array_size(traces), TRACES_READ); i++)
		if (fact_number(json_array_get(traces, i), "id") == id)
			return json_array_get(traces, i);
	return NULL;
}

static struct trace *find_trace(struct work *work, uint32_t pid, uint32_t id)
{
	struct trace *trace = g_hash_table_lookup(work->by_id, pack_pair(pid, id));
	const json_t *facts = trace ? NULL : find_facts(work->selection->profile, pid, id);

	if (trace)
		return trace;
	if (id && !facts) {
		trace = find_trace(work, pid, 0);
	} else {
		trace = g_memdup2(&(struct trace){ pid, id, facts }, sizeof(*trace));
		g_ptr_array_add(work->traces, trace);
	}
	g_hash_table_insert(work->by_id, pack_pair(pid, id), trace);
	return trace;
}

/* Links each side trace to its root. A root without samples is appended, and visited in turn. */
static void gather_sides(struct work *work)
{
	for (guint i = 0; i < work->traces->len; i++) {
		struct trace *trace = work->traces->pdata[i], *root;
		uint32_t root_id = fact_number(trace->facts, "root");
		const json_t *facts = find_facts(work->selection->profile, trace->pid, root_id);

		tally_merge(&trace->total, &trace->self);
		if (!facts || fact_number(facts, "root"))
			continue;
		root = find_trace(work, trace->pid, root_id);
		tally_merge(&root->total, &trace->self);
		trace->next_side = root->first_side;
		root->first_side = trace;
		trace->is_side = true;
	}
}

static const char *clean_fact(struct table *table, const json_t *facts, const char *key)
{
	const char *clean = table_clean_text(table, fact_text(facts, key), PROFILE_PATH_MAX);

	return *clean ? clean : NULL;
}

static void fill_place(struct work *work, struct table *table, const struct trace *trace,
		       union cell *cells)
{
	const struct selection *selection = work->selection;
	const char *file = clean_fact(table, trace->facts, "file"), *shown;
	uint32_t line = fact_number(trace->facts, "at");

	/* A builtin that is written in Lua has only a name. */
	if (!file) {
		shown = clean_fact(table, trace->facts, "name") ?: "?";
	} else {
		shown = g_hash_table_lookup(work->short_files, file);
		file = function_labels_map_path(selection->labels, file);
	}
	cells[PATH].text = file;
	cells[LINE].integer = file && line ? line : NO_CELL;
	cells[LABEL].text =
		file && line ? table_text(table, "#%u %s:%u", trace_number(trace->id),
					  shown ?: file, line) :
			       table_text(table, "#%u %s", trace_number(trace->id), shown ?: file);
}

static struct row *add_row(struct work *work, struct table *table, struct row *parent,
			   const struct trace *trace)
{
	struct row *row =
		table_add_under(table, parent, row_id(trace->pid, trace->id), &trace->total);
	const json_t *facts = trace->facts;
	union cell *cells = row->cells;

	cells[TOTAL_SHARE].number = percent(trace->total.value, table->whole);
	cells[SELF_SHARE].number = percent(trace->self.value, table->whole);
	cells[SELF].integer = trace->self.value;
	cells[TOTAL].integer = trace->total.value;
	cells[PID].integer = trace->pid;
	cells[NUMBER].integer = facts ? trace_number(trace->id) : NO_CELL;
	cells[SIZE].integer = fact_cell(facts, "size");
	cells[ROOT].integer =
		fact_number(facts, "root") ? trace_number(fact_number(facts, "root")) : NO_CELL;
	cells[PARENT].integer = fact_cell(facts, "parent");
	cells[EXIT].integer = fact_cell(facts, "exit");
	cells[TARGET].integer = fact_cell(facts, "target");
	cells[LINK].text = cells[LINK_TEXT].text = clean_fact(table, facts, "link");
	if (fact_number(facts, "target"))
		cells[LINK_TEXT].text = table_text(table, "to #%u", fact_number(facts, "target"));
	if (fact_number(facts, "parent"))
		cells[ORIGIN].text = table_text(table, "%u/%u", fact_number(facts, "parent"),
						fact_number(facts, "exit"));
	fill_place(work, table, trace, cells);
	if (!facts)
		cells[LABEL].text = "(not identified)";
	return row;
}

struct table *traces_table(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "traces", "Traces", columns);
	g_autoptr(GHashTable) by_id = g_hash_table_new(hash_packed_pair, NULL);
	g_autoptr(GHashTable) short_files = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func(g_free);
	struct work work = { selection, by_id, traces, short_files };

	table->is_tree = true;
	if (selection->filter.pid || profile->processes->len <= 1)
		table->hidden |= IF_PROCESSES;
	table->empty = profile->unit == UNIT_EVENTS ? "No events were in compiled code." :
						      "No time was spent in compiled code.";
	for_each_bucket(bucket, selection) {
		const struct labels *labels = &bucket->labels;

		if (labels->state != VMTOP_COMPILED ||
		    !profile_fact(profile, JIT_TOPIC, labels->pid))
			continue;
		tally_add(&find_trace(&work, labels->pid, labels->trace)->self, bucket);
		for_each_caller(at, profile, labels->stack) {
			uint32_t function = stack_frame(profile, at)->function;

			g_hash_table_insert(
				short_files, (char *)function_of(profile, function)->file,
				(char *)function_short_file(selection->labels, function));
		}
	}
	gather_sides(&work);
	for_each_pointer(const struct trace, root, traces) {
		struct row *row = root->is_side ? NULL : add_row(&work, table, NULL, root);

		for (const struct trace *side = root->first_side; side; side = side->next_side)
			add_row(&work, table, row, side);
	}
	table_sort(table, NUMBER, false);
	table_sort(table, TOTAL, false);
	return table;
}
