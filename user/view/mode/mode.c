// SPDX-License-Identifier: GPL-2.0-only
/* Counts samples under the one or two keys that a mode asks for. */
#include "view/mode/mode.h"

#include "base/text.h"
#include "view/tables.h"

#include <stdlib.h>
#include <string.h>

static const struct column columns[] = {
	[MODE_SHARE] = { "share", "Share", COLUMN_PERCENT },
	[MODE_VALUE] = { "value", NULL, COLUMN_VALUE },
	[MODE_NAME] = { "name", "Name", COLUMN_NAME },
	[MODE_LINE] = { "line", "Line", COLUMN_ID, FOR_PROGRAMS },
	[MODE_UNCERTAIN] = { "uncertain", "Uncertain", COLUMN_FLAG, FOR_PROGRAMS },
	CALLEE_COLUMNS,
	{},
};

struct counter {
	const struct selection *selection;
	const struct mode *mode;
	struct table *table;
	const char **frame_texts;     /* by frame id, made when first needed */
	bool *ambiguous;	      /* by function id: another sampled function has its name */
	struct line_callees *callees; /* by row id */
	GString *key;
	bool key_has_leaf; /* the last key holds the innermost frame */
};

static void find_ambiguous_names(struct counter *counter)
{
	const struct profile *profile = counter->selection->profile;
	g_autoptr(GHashTable) owners = g_hash_table_new(NULL, NULL); /* names are interned */
	g_autofree uint32_t *sampled = selection_mark_stacks(counter->selection);

	for (uint32_t at = 1; at < profile->stacks->len; at++) {
		uint32_t id = stack_frame(profile, at)->function;
		char *name = (char *)function_of(profile, id)->name;
		void *owner;

		if (!sampled[at])
			continue;
		if (!g_hash_table_lookup_extended(owners, name, NULL, &owner))
			g_hash_table_insert(owners, name, GUINT_TO_POINTER(id));
		else if (GPOINTER_TO_UINT(owner) != id)
			counter->ambiguous[id] = counter->ambiguous[GPOINTER_TO_UINT(owner)] = true;
	}
}

static const char *name_frame(struct counter *counter, const struct frame *frame, char style,
			      bool full_path)
{
	struct function_labels *labels = counter->selection->labels;
	const struct function *function = function_of(counter->selection->profile, frame->function);
	const char *label = function_label(labels, frame->function);
	const char *end = function_short_file(labels, frame->function);
	const char *file = full_path ? function_mapped_file(labels, frame->function) : end;
	uint32_t line = frame->line ?: function->line;

	if (function->kind != FUNCTION_SOURCE || !*file)
		return label;
	if (style == 'l' && line)
		return table_text(counter->table, "%s:%u", file, line);
	if (style == 'f' && *function->name && !counter->ambiguous[frame->function])
		return function->name;
	return table_text(counter->table, "%s%s", file, label + strlen(end));
}

static const char *frame_text(struct counter *counter, uint32_t id)
{
	if (!counter->frame_texts[id])
		counter->frame_texts[id] =
			name_frame(counter, profile_frame_at(counter->selection->profile, id),
				   counter->mode->frames, counter->mode->full_paths);
	return counter->frame_texts[id];
}

static const char *stack_key(struct counter *counter, const struct bucket *bucket,
			     enum mode_key key)
{
	const struct profile *profile = counter->selection->profile;
	const struct mode *mode = counter->mode;
	const char *texts[PROFILE_MAX_FRAMES];
	int count = 0;

	for (uint32_t at = bucket->labels.stack; at && count < abs(mode->depth);
	     at = stack_parent(profile, at))
		texts[count++] = frame_text(counter, profile_stack_at(profile, at)->frame);
	if (!count)
		texts[count++] = function_of(profile, bucket_function(profile, bucket))->name;

	g_string_truncate(counter->key, 0);
	for (int i = key == KEY_STACK_TAIL; i < (key == KEY_STACK_HEAD ? 1 : count); i++) {
		int from_leaf = mode->depth < 0 ? count - 1 - i : i;
		const char *text = texts[from_leaf];

		if (from_leaf == 0)
			counter->key_has_leaf = true;
		if (mode->graph) {
			folded_append(counter->key, text);
			continue;
		}
		if (counter->key->len)
			g_string_append(counter->key, mode->depth < 0 ? " > " : " < ");
		g_string_append(counter->key, text);
	}
	return counter->key->len ? counter->key->str : NULL;
}

/* The text that a sample has for @key, or NULL if it has none. It lasts until the next call. */
static const char *key_text(struct counter *counter, const struct bucket *bucket, enum mode_key key)
{
	const struct profile *profile = counter->selection->profile;
	const char *text;

	counter->key_has_leaf = false;
	if (key >= KEY_STACK && key != KEY_LEAF_LINE) {
		text = stack_key(counter, bucket, key);
		if (text)
			return text;
		key = counter->mode->label;
	}
	if (key == KEY_STATE)
		return state_name(bucket->labels.state);
	if (key == KEY_ZONE)
		return selection_zone_at(counter->selection, bucket->labels.zone)->name;
	if (key == KEY_LEAF_LINE && bucket->labels.stack) {
		uint32_t line = charged_line(profile, bucket->labels.stack).stack;

		return name_frame(counter, stack_frame(profile, line), 'l', false);
	}
	return NULL;
}

/*
 * A row takes its function and line from its first sample. Until finish_rows(), MODE_UNCERTAIN
 * holds the value of the samples that have one of LABELS_UNCERTAIN.
 */
static struct row *count_under(struct counter *counter, struct row *parent, const char *key,
			       const struct bucket *bucket, uint32_t callee)
{
	const struct profile *profile = counter->selection->profile;
	struct row *row =
		table_row_for(counter->table, parent, row_id_of_text(parent ? parent->id : 0, key));

	if (!row->cells[MODE_NAME].text) {
		row->cells[MODE_NAME].text = table_text(counter->table, "%s", key);
		row->subject = bucket_function(profile, bucket);
		if (bucket->labels.stack)
			row->cells[MODE_LINE].integer =
				stack_frame(profile, bucket->labels.stack)->line ?:
					function_of(profile, row->subject)->line;
	}
	tally_add(&row->tally, bucket);
	if (counter->key_has_leaf)
		line_callees_add(counter->callees, row->id, callee, bucket->value);
	if (bucket->labels.flags & LABELS_UNCERTAIN)
		row->cells[MODE_UNCERTAIN].integer += bucket->value;
	return row;
}

static double share_of(const struct table *table, const struct row *row)
{
	return percent(row->tally.value, row->parent ? row->parent->tally.value : table->whole);
}

/* Removes the rows under the mode's threshold. Going backward, a parent outlasts its children. */
static void finish_rows(const struct counter *counter)
{
	const struct mode *mode = counter->mode;
	struct table *table = counter->table;

	for (guint i = table->rows->len; i--;) {
		struct row *row = table_row(table, i);
		union cell *cells = row->cells;

		cells[MODE_SHARE].number = share_of(table, row);
		cells[MODE_VALUE].integer = row->tally.value;
		cells[MODE_UNCERTAIN].integer =
			cells[MODE_UNCERTAIN].integer > row->tally.value / 2;
		fill_callee_cells(table, row, MODE_CALLEE, counter->selection->labels,
				  counter->callees, row->id);
		if (!mode->annotate)
			cells[MODE_LINE].integer = cells[MODE_UNCERTAIN].integer = NO_CELL;
		if (!mode_shows(mode, share_of(table, row)) ||
		    (row->parent && !mode_shows(mode, share_of(table, row->parent))))
			g_ptr_array_remove_index_fast(table->rows, i);
	}
}

/*
 * Where frames are lines, a stack ends at its charged line. Folded stacks keep the callee as a
 * frame. An annotation also leaves out the marker of a whole trace, as LuaJIT annotates the Lua line
 * under it.
 */
static struct charged_line shown_line(const struct profile *profile, const struct mode *mode,
				      const struct bucket *bucket)
{
	struct charged_line shown = { bucket->labels.stack, NO_FUNCTION };

	if (mode->frames != 'l' || mode->graph)
		return shown;
	shown = charged_line(profile, shown.stack);
	if (mode->annotate && bucket->labels.state == VMTOP_COMPILED)
		shown.stack = source_stack(profile, shown.stack) ?: shown.stack;
	return shown;
}

static struct table *mode_table(const struct selection *selection, const struct mode *mode)
{
	const struct profile *profile = selection->profile;
	g_autofree const char **frame_texts = g_new0(const char *, profile->frames->len + 1);
	g_autofree bool *ambiguous = g_new0(bool, profile->functions->len + 1);
	g_autoptr(GString) text = g_string_new(NULL);
	struct table *table = view_table(selection, "mode", "Profile", columns);
	g_autoptr(line_callees_t) callees = line_callees_new();
	struct counter counter = { selection, mode, table, frame_texts, ambiguous, callees, text };

	table->is_tree = true;
	find_ambiguous_names(&counter);
	for_each_bucket(bucket, selection) {
		struct charged_line line = shown_line(profile, mode, bucket);
		struct bucket shown = *bucket;
		struct row *outer;
		const char *key;

		shown.labels.stack = line.stack;
		key = key_text(&counter, &shown, mode->outer);
		outer = count_under(&counter, NULL, key, &shown, line.callee);
		key = key_text(&counter, &shown, mode->inner);
		if (key)
			count_under(&counter, outer, key, &shown, line.callee);
	}
	finish_rows(&counter);
	table_sort(table, MODE_NAME, false);
	table_sort(table, MODE_VALUE, false);
	return table;
}

static void note_missing_lines(struct report *report)
{
	const struct selection *selection = report->selection;
	const struct profile *profile = selection->profile;
	uint64_t missing = 0;

	for_each_bucket(bucket, selection) {
		uint32_t stack = shown_line(profile, report->options.mode, bucket).stack;
		const struct frame *frame;

		if (!stack)
			continue;
		frame = stack_frame(profile, charged_line(profile, stack).stack);
		if (function_of(profile, frame->function)->line && !frame->line)
			missing += bucket->value;
	}
	if (percent(missing, selection->total.value) >= 1)
		report_note(report,
			    "%.0f%% of %s have no line, and are shown at their function's first.",
			    percent(missing, selection->total.value), profile_items(profile));
}

static void note_marks(struct report *report, const struct table *table)
{
	for_each_row(row, table) {
		if (row->cells[MODE_UNCERTAIN].integer) {
			report_note(report, "%s %s.", UNCERTAIN_MARK, UNCERTAIN_MEANING);
			return;
		}
	}
}

static bool build_mode(struct report *report, GError **error)
{
	const struct mode *mode = report->options.mode;
	struct table *table;

	if (mode->label == KEY_STATE && !report->selection->has_states)
		return fail(error, "this profile has no VM states: leave v out of --mode");
	if (mode->frames == 'l' || mode->inner == KEY_LEAF_LINE)
		note_missing_lines(report);
	table = mode_table(report->selection, mode);
	if (mode->annotate)
		note_marks(report, table);
	report_add(report, table, 0);
	return true;
}

const struct view mode_view = { .name = "mode", .build = build_mode };
