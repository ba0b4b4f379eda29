/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Views. A view reads a selection (a profile under a filter) and fills a report with tables and
 * sentences. It prints nothing: the screen and every format draw the report.
 *
 * To add a view, write one file in this folder; processes.c is a short example.
 *  1. List the columns in an array of struct column (table/table.h).
 *  2. Write a function that calls view_table(), goes through the samples with for_each_bucket()
 *     (profile/filter.h), adds each to the tally of the row that table_row_for() gives for its key,
 *     fills the rows' cells, and returns the table.
 *  3. Name that function as .table in a struct view, and REGISTER(views, the_view). A view with
 *     sentences or several tables has .build instead, which calls report_add() and report_say().
 *  4. Describe it in Documentation/vmtop.1.scd, and its JSON in Documentation/formats.md. Add its
 *     name to tests/unit/test_view_sums.c, which then writes it in every format for random profiles.
 * The build finds the file by itself. The view then works with --view, --sort and --limit, as text,
 * JSON, CSV and HTML, and on the screen under More. To put a table in the summary too, register a
 * struct summary_section.
 *
 * To add a format, write one file in format/; csv.c is an example. Its write() goes through the
 * report with for_each_part(). Name it in a struct report_format, REGISTER(report_formats,
 * the_format), and add it to the help for --format in cmd/report.c.
 */
#ifndef VIEW_VIEW_H
#define VIEW_VIEW_H

#include "base/error.h"
#include "base/registry.h"
#include "profile/filter.h"
#include "table/table.h"

#include <stdio.h>

struct heap;
struct mode;

/*
 * The 95% margin of a share near one half is 1.96 * 50 / sqrt(n), or 98 / sqrt(n), points. With
 * fewer samples than this, that is about 10 points or more.
 */
#define FEW_SAMPLES 100
#define SHARE_MARGIN(samples) (98 / sqrt(samples))

struct view_options {
	const char *sort;   /* a column's key, or NULL */
	int limit;	    /* rows to show people; 0 for all, -1 for the view's own choice */
	double min_percent; /* for trees; -1 for the view's own choice */
	uint64_t per;	    /* operations to divide values by, or 0 */
	bool no_collapse;   /* keep consecutive repeats in a call trace */
	bool reads_ticks;   /* the format does, whatever the view */
	const char *source_dir;
	const struct mode *mode;
	const GRegex *within; /* for stalls: the functions whose calls to list, or NULL */
};

#define VIEW_DEFAULTS ((struct view_options){ .limit = -1, .min_percent = -1 })

/* A table or a sentence: exactly one is set. */
struct report_part {
	struct table *table;
	char *sentence;
};

struct report {
	const struct selection *selection;
	const struct view *view;
	struct view_options options;
	double divisor;	  /* for --per: as many of the operations as the samples cover; or 0 */
	GArray *parts;	  /* of struct report_part, in the order that people read them */
	GPtrArray *notes; /* what to bear in mind: the profile's notes, too few samples */
	json_t *json;	  /* extra JSON members; one replaces a table of the same key */
};

struct view {
	const char *name;
	const char *summary; /* a few words for --help */
	bool reads_ticks;    /* it needs each sample's time, and not only the sums */
	/* What the view asks of the sampling of a live target. -F overrides the frequency. */
	bool needs_wall, needs_uri, needs_latency;
	unsigned int frequency;

	/* A view that is one table gives the function that makes it, in place of build(). */
	struct table *(*table)(const struct selection *selection);
	/* Adds tables and sentences, or fails if the profile lacks what the view needs. */
	bool (*build)(struct report *report, GError **error);
	/* Optional: the report as one table, for CSV, which otherwise holds its first table. */
	struct table *(*flatten)(const struct report *report);
};

/* A part of the summary view, in rising order. States, zones, functions and lines are 10 to 40. */
struct summary_section {
	int order;
	void (*build)(struct report *report);
};

struct report_format {
	const char *name;
	const char *suffix; /* of the file names that imply it */
	bool binary;
	bool stacks_only; /* it writes the stacks, and ignores the view */
	bool reads_ticks; /* as in struct view */
	bool shows_notes; /* if false, the notes go to standard error */
	/* Optional: fails for a profile that the format cannot hold. It may still be empty. */
	bool (*check)(const struct profile *profile, GError **error);
	bool (*write)(const struct report *report, FILE *out, GError **error);
};

DECLARE_REGISTRY(views, struct view);
DECLARE_REGISTRY(summary_sections, struct summary_section);
DECLARE_REGISTRY(report_formats, struct report_format);

/* NULL if there is none of that name. */
const struct view *view_find(const char *name);
const struct report_format *report_format_find(const char *name);
/* The format that the ending of @path implies, or NULL. */
const struct report_format *report_format_of_path(const char *path);

/* The selection must outlive the report. With no @view, the report has only its notes. */
struct report *report_new(const struct selection *selection, const struct view *view,
			  const struct view_options *options, GError **error);
void report_free(struct report *report);

typedef struct report report_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(report_t, report_free)

/* The lines that say what was sampled, how, and what was kept. Free with g_strfreev(). */
char **report_heading(const struct report *report);

/* Adds the summary sections whose order lies in this range. */
void report_add_sections(struct report *report, int first, int last);

/* Takes over the table. People see @limit rows, or all for 0, unless --limit was given. */
void report_add(struct report *report, struct table *table, unsigned int limit);

/* Each formats as printf() does, and adds the cleaned text as a sentence or as a note. */
#define report_say(report, ...) report_add_sentence(report, g_strdup_printf(__VA_ARGS__))
#define report_note(report, ...) report_add_note(report, g_strdup_printf(__VA_ARGS__))
void report_add_sentence(struct report *report, char *sentence);
void report_add_note(struct report *report, char *note);

/* A census as sentences and tables, listing @limit holders, or all for 0. It has no selection. */
struct report *heap_report(const struct heap *heap, unsigned int limit);

/* How many independent samples its shares rest on; INFINITY where totals are counted exactly. */
double selection_draws(const struct selection *selection);

/* How many samples were really taken, of time or of events. */
uint64_t selection_samples(const struct selection *selection);

/* What to do about too few of them, such as "sample for longer, or raise -F". */
const char *more_draws_remedy(const struct profile *profile);

/* As table_new(), with the unit, the whole and the optional columns that suit @selection. */
struct table *view_table(const struct selection *selection, const char *key, const char *title,
			 const struct column *columns);

/* As VALUE_TEXT(), with the unit: "1,234 samples" or "1.2 KiB". */
#define AMOUNT_TEXT(unit, value) format_amount((char[FIGURE_SIZE]){}, unit, value)
const char *format_amount(char text[FIGURE_SIZE], enum unit unit, uint64_t value);

/* As AMOUNT_TEXT(), for what a profile has lost: samples, or else events. */
#define LOST_TEXT(profile) AMOUNT_TEXT(profile_item(profile), (profile)->lost)

#define for_each_part(part, report) for_each_item(const struct report_part, part, (report)->parts)

/* Runs of columns that many tables have, and the functions that fill their cells. */

/* clang-format off */
#define TALLY_COLUMNS \
	{ "rate", "Per second", COLUMN_COST, IF_EVENTS }, \
	{ "objects", "Objects", COLUMN_COUNT, IF_BYTES }, \
	{ "waiting", "Waiting", COLUMN_VALUE, IF_WALL | FOR_PROGRAMS }, \
	{ "waiting_share", "Waiting", COLUMN_PERCENT, IF_WALL }, \
	{ "in_flight", "In flight", COLUMN_MEAN, IF_LATENCY }

/* SHARE_CELLS columns: the share, then the value, which views call VALUE, then the tally's. */
#define SHARE_COLUMNS(value_key) \
	{ "share", "Share", COLUMN_PERCENT }, \
	{ value_key, NULL, COLUMN_VALUE }, \
	TALLY_COLUMNS

#define BRANCH_COLUMNS \
	{ "total_share", "Total", COLUMN_PERCENT }, \
	{ "self_share", "Self", COLUMN_PERCENT }, \
	{ "total", NULL, COLUMN_VALUE }, \
	{ "self", "Self", COLUMN_VALUE, FOR_PROGRAMS }, \
	TALLY_COLUMNS

#define FUNCTION_COLUMNS(title) \
	{ "label", title, COLUMN_NAME }, \
	{ "name", "Name", COLUMN_TEXT, FOR_PROGRAMS }, \
	{ "file", "File", COLUMN_TEXT, FOR_PROGRAMS }, \
	{ "line", "Line", COLUMN_ID, FOR_PROGRAMS }

#define MIX_COLUMN { "states", "States", COLUMN_MIX, IF_STATES }
/* clang-format on */

#define TALLY_CELLS 5
#define SHARE_CELLS (2 + TALLY_CELLS)
enum {
	FUNCTION_LABEL,
	FUNCTION_NAME,
	FUNCTION_FILE,
	FUNCTION_LINE,
	FUNCTION_CELLS
};

/* Both fill cells from @first on, from the row's tally. Shares are of the table's whole. */
void fill_tally_cells(const struct table *table, struct row *row, unsigned int first);
void fill_share_cells(const struct table *table, struct row *row, unsigned int first);

enum {
	BRANCH_TOTAL_SHARE,
	BRANCH_SELF_SHARE,
	BRANCH_TOTAL,
	BRANCH_SELF,
	BRANCH_TALLY,
	BRANCH_CELLS = BRANCH_TALLY + TALLY_CELLS
};

/* Fills BRANCH_COLUMNS, which come first in the row. The row's tally includes its children. */
void fill_branch_cells(const struct table *table, struct row *row, uint64_t self);

/* Fills FUNCTION_COLUMNS from @first on, and makes the function the row's subject. */
void fill_function_cells(struct function_labels *labels, struct row *row, unsigned int first,
			 uint32_t function);

/* Facts come from files and may hold anything, so a value of the wrong type reads as 0 or "". */
static inline uint32_t fact_number(const json_t *object, const char *key)
{
	return CLAMP(json_integer_value(json_object_get(object, key)), 0, UINT32_MAX);
}

static inline const char *fact_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static inline bool fact_holds(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

/* A count for a table's cell, which is left blank if the fact is missing or is not a count. */
static inline uint64_t fact_cell(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	if (!json_is_integer(value) || json_integer_value(value) < 0)
		return NO_CELL;
	return json_integer_value(value);
}

#endif
