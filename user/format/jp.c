// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prints the view of --mode in the layout of luajit -jp (jit/p.lua), as a list or as annotated
 * source.
 */
#include "base/text.h"
#include "format/text.h"
#include "profile/source/source.h"
#include "profile/source/stamp.h"
#include "view/mode/mode.h"
#include "view/tables.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* As prof_ann, and as the "%5d" of raw counts, in jit/p.lua. */
#define SHORTER_NOTE "[The file is shorter than the one that ran]\n"
#define CONTEXT_LINES 3
#define RAW_WIDTH 5

static int rounded_share(const struct row *row)
{
	return (int)floor(row->cells[MODE_SHARE].number + 0.5);
}

static const char *inner_indent(const struct mode *mode)
{
	if (mode->inner == KEY_LEAF_LINE || mode->outer == mode->label)
		return "  -- ";
	return mode->depth < 0 ? "  -> " : "  <- ";
}

/* Ends the line of @row, which may be NULL. */
static void write_callees(const struct row *row, FILE *out)
{
	const char *callees = row ? row->cells[MODE_CALLEE + CALLEE_MIX].text : NULL;

	if (callees)
		fprintf(out, "  (in %s)", callees);
	fputc('\n', out);
}

static void write_list(const struct mode *mode, const struct table *table, FILE *out)
{
	for (guint i = 0; i < table_visible_rows(table); i++) {
		const struct row *row = table_row(table, i);
		const char *indent = row->depth ? inner_indent(mode) : "";
		const char *name = row->cells[MODE_NAME].text;

		if (mode->graph)
			fprintf(out, "%s %" PRIu64, name, row->tally.value);
		else if (mode->raw)
			fprintf(out, "%s%*" PRIu64 "  %s", indent, RAW_WIDTH, row->tally.value,
				name);
		else
			fprintf(out, "%s%2d%%  %s", indent, rounded_share(row), name);
		write_callees(row, out);
	}
}

struct annotation {
	const struct report *report;
	FILE *out;
	int raw_width;
	unsigned int files_read;
	GError *error; /* from the first file that could not be read */
};

static const struct function *function_in(const struct report *report, const struct row *row)
{
	return function_of(report->selection->profile, row->subject);
}

static bool has_source(const struct function *function)
{
	return function->kind == FUNCTION_SOURCE && *function->file &&
	       !strchr("[(", *function->file);
}

static const char *heading_of(const struct report *report, const struct row *row)
{
	if (function_in(report, row)->kind != FUNCTION_SOURCE || !*function_in(report, row)->file)
		return row->cells[MODE_NAME].text;
	return function_mapped_file(report->selection->labels, row->subject);
}

static int compare_places(const void *left, const void *right, void *report)
{
	const struct row *a = *(struct row *const *)left, *b = *(struct row *const *)right;
	uint64_t a_line = a->cells[MODE_LINE].integer, b_line = b->cells[MODE_LINE].integer;

	return strcmp(heading_of(report, a), heading_of(report, b)) ?: COMPARE(a_line, b_line);
}

static void write_line(const struct annotation *work, const struct row *row, char *text)
{
	/* The mark takes the place of a space, so that every column stays where LuaJIT has it. */
	const char *mark = row && row->cells[MODE_UNCERTAIN].integer ? UNCERTAIN_MARK : " ";

	if (work->report->options.mode->raw && row)
		fprintf(work->out, "%*" PRIu64 "%s| ", work->raw_width, row->tally.value, mark);
	else if (work->report->options.mode->raw)
		fprintf(work->out, "%*s | ", work->raw_width, "");
	else if (row)
		fprintf(work->out, " %3d%%%s| ", rounded_share(row), mark);
	else
		fputs("      | ", work->out);
	while (text) {
		g_autofree char *clean = text_clean(strsep(&text, "\t"), G_MAXSIZE);

		fprintf(work->out, "%s%s", clean, text ? "\t" : "");
	}
	write_callees(row, work->out);
}

/* @rows are those of one file, in the order of their lines. */
static void write_source(const struct annotation *work, char *source, struct row **rows,
			 guint count)
{
	bool whole = work->report->options.mode->whole_files, in_excerpt = false;
	uint64_t last_hot = 0;
	guint next = 0;

	for (uint64_t line = 1; source && *source; line++) {
		char *text = strsep(&source, "\n");
		uint64_t next_hot;
		bool near;

		while (next < count && rows[next]->cells[MODE_LINE].integer < line)
			next++;
		next_hot = next < count ? rows[next]->cells[MODE_LINE].integer : NO_CELL;
		if (next_hot == line)
			last_hot = line;
		near = next_hot - line <= CONTEXT_LINES ||
		       (last_hot && line - last_hot <= CONTEXT_LINES);
		if (near && !in_excerpt && !whole)
			fprintf(work->out, "@@ %" PRIu64 " @@\n", line);
		in_excerpt = near;
		if (near || whole)
			write_line(work, next_hot == line ? rows[next] : NULL, text);
	}
	if (rows[count - 1]->cells[MODE_LINE].integer > last_hot)
		fputs(SHORTER_NOTE, work->out);
}

/* The figures hold for the lines that ran, so they are given with their numbers alone. */
static void write_changed(const struct annotation *work, const char *source, struct row **rows,
			  guint count)
{
	uint64_t lines = 0;

	for (const char *at = source; *at; at++)
		lines += *at == '\n' || !at[1];
	fprintf(work->out, "[%s]\n", source_state_note(SOURCE_CHANGED));
	if (rows[count - 1]->cells[MODE_LINE].integer > lines)
		fputs(SHORTER_NOTE, work->out);
	for (guint i = 0; i < count; i++) {
		g_autofree char *text =
			g_strdup_printf("(line %" PRIu64 ")", rows[i]->cells[MODE_LINE].integer);

		write_line(work, rows[i], text);
	}
}

static void annotate_file(struct annotation *work, struct row **rows, guint count)
{
	const struct report *report = work->report;
	const char *heading = heading_of(report, rows[0]);
	g_autoptr(GError) error = NULL;
	g_autofree char *source = NULL;
	enum source_state state;

	if (!has_source(function_in(report, rows[0]))) {
		fprintf(work->out, "\n====== %s ======\n[Cannot annotate non-file]\n", heading);
		return;
	}
	source = source_read(report->selection->profile, function_in(report, rows[0])->file,
			     report->options.source_dir, &error);
	if (!source) {
		g_autofree char *clean = text_clean(error->message, G_MAXSIZE);

		fprintf(work->out, "====== ERROR: %s: %s\n", heading, clean);
		if (!work->error)
			work->error = g_steal_pointer(&error);
		return;
	}
	work->files_read++;
	fprintf(work->out, "\n====== %s ======\n", heading);
	state = source_state_of(report->selection->profile, function_in(report, rows[0])->file,
				source, report->options.source_dir);
	if (state == SOURCE_CHANGED)
		write_changed(work, source, rows, count);
	else
		write_source(work, source, rows, count);
	if (state == SOURCE_TOUCHED || state == SOURCE_UNSURE)
		fprintf(work->out, "[%s]\n", source_state_note(state));
}

/* Fails only if it needed source and could read none. */
static bool annotate(const struct report *report, const struct table *table, FILE *out,
		     GError **error)
{
	guint count = table->rows->len;
	g_autofree struct row **rows = g_memdup2(table->rows->pdata, count * sizeof(void *));
	struct annotation work = { report, out, RAW_WIDTH };

	for (guint i = 0; i < count; i++)
		work.raw_width =
			MAX(work.raw_width, snprintf(NULL, 0, "%" PRIu64, rows[i]->tally.value));
	g_qsort_with_data(rows, (int)count, sizeof(void *), compare_places, (void *)report);
	for (guint first = 0, end = 0; first < count; first = end) {
		while (end < count &&
		       !strcmp(heading_of(report, rows[first]), heading_of(report, rows[end])))
			end++;
		annotate_file(&work, rows + first, end - first);
	}
	if (work.error && !work.files_read) {
		g_propagate_error(error, work.error);
		return false;
	}
	g_clear_error(&work.error);
	return true;
}

static bool write_mode(const struct report *report, FILE *out, GError **error)
{
	const struct mode *mode = report->options.mode;
	const struct table *table = g_array_index(report->parts, struct report_part, 0).table;

	if (!table->whole && !mode->graph)
		fputs("[No samples collected]\n", out);
	else if (mode->annotate)
		return annotate(report, table, out, error);
	else
		write_list(mode, table, out);
	return true;
}

const struct report_format mode_format = { .name = "text", .write = write_mode };
