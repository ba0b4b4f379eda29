/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tables of typed cells. A view computes its figures into one, and the screen and every format draw
 * from that. Nothing here knows where the figures came from.
 */
#ifndef TABLE_TABLE_H
#define TABLE_TABLE_H

#include "base/array.h"
#include "base/tally.h"

#include <glib.h>
#include <stdbool.h>

/* The order matters: code compares kinds to tell text from integers, and those from numbers. */
enum column_kind {
	COLUMN_NAME,	/* .text: what the row is about, indented by its depth */
	COLUMN_TEXT,	/* .text */
	COLUMN_ID,	/* .integer: a pid or line number, shown plain */
	COLUMN_COUNT,	/* .integer */
	COLUMN_VALUE,	/* .integer, in the profile's unit */
	COLUMN_BYTES,	/* .integer */
	COLUMN_FLAG,	/* .integer: true or false */
	COLUMN_PERCENT, /* .number */
	COLUMN_CHANGE,	/* .number: percentage points, shown with their sign */
	COLUMN_GROWTH,	/* .number: a percentage, shown with its sign */
	COLUMN_COST,	/* .number: in the profile's unit, or in seconds if costs_are_times */
	COLUMN_SHIFT,	/* .number: a difference of such costs, shown with its sign */
	COLUMN_MEAN,	/* .number: the mean of a count */
	COLUMN_SECONDS, /* .number: a moment */
	COLUMN_MS,	/* .number: a length of time */
	COLUMN_MIX,	/* no cell: the row's tally, by state */
	COLUMN_BAR,	/* no cell: the row's tally, as a part of the table's whole */
};

enum column_flag {
	FOR_PEOPLE = 1 << 0,   /* only on the screen, in text and in HTML */
	FOR_PROGRAMS = 1 << 1, /* only in JSON and CSV */
	IF_WALL = 1 << 2,      /* only where waiting time is counted */
	IF_BYTES = 1 << 3,
	IF_STATES = 1 << 4,
	UNLESS_CALLS = 1 << 5,
	IF_PROCESSES = 1 << 6, /* people see it only where there are several processes */
	IF_UNKNOWN = 1 << 7,   /* only where some samples have a state and some have none */
	IF_EVENTS = 1 << 8,    /* only where perf's events are counted */
	IF_COUNTED = 1 << 9,   /* likewise for people, but programs always get it */
	IF_LATENCY = 1 << 10,  /* only where the lives of requests are counted */
};

struct column {
	const char *key;   /* in JSON and CSV, and for --sort */
	const char *title; /* NULL for the table's value_title */
	enum column_kind kind;
	unsigned int flags;
};

/* Text that is NULL, a number that is NAN and an integer that is NO_CELL are left blank. */
union cell {
	const char *text;
	uint64_t integer;
	double number;
};

#define NO_CELL UINT64_MAX

struct row {
	uint64_t id;	    /* the same for the same thing in every selection and profile */
	uint32_t subject;   /* a state, zone, function or pid: see view/tables.h */
	uint32_t depth;	    /* one more than its parent's */
	struct row *parent; /* or NULL */
	struct row *child, *sibling; /* private to table_sort() */
	struct tally tally;
	union cell cells[]; /* one for each column */
};

/* Cells do not own their text, so free a table before the profile or selection that it shows. */
struct table {
	const char *key; /* its name in JSON; NULL leaves it out of JSON */
	const char *title;
	const char *empty; /* says why there are no rows, or is NULL */
	const struct column *columns;
	unsigned int column_count;
	GPtrArray *rows;
	bool is_tree; /* JSON and CSV give each row's depth */
	bool costs_are_times;

	uint64_t whole; /* what shares are of, and a full bar stands for */
	enum unit unit;
	const char *value_title;
	double seconds;	     /* what a rate of events is over; 0 leaves rates blank */
	double in_flight;    /* the mean number of requests that a value of 1 stands for, or NAN */
	double per;	     /* people see values divided by this, unless it is 0 */
	unsigned int limit;  /* people see this many outermost rows, unless it is 0 */
	int ms_decimals;     /* how finely people see COLUMN_MS */
	unsigned int unmet;  /* columns with any of these flags are left out */
	unsigned int hidden; /* likewise, but only for people */
	GStringChunk *texts; /* see table_text() */
	GHashTable *by_id;   /* the rows of table_row_for() */
};

/* @columns must outlive the table, and ends with an empty column. */
struct table *table_new(const char *key, const char *title, const struct column *columns);
void table_free(struct table *table);

typedef struct table table_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(table_t, table_free)

/* Appends a row whose cells are zero. @tally may be NULL. */
struct row *table_add(struct table *table, uint64_t id, const struct tally *tally);

/*
 * As table_add(), for a child of @parent, which may be NULL. In a finished table, each row's
 * descendants follow it directly: add the rows in that order, or call table_sort() afterwards.
 */
struct row *table_add_under(struct table *table, struct row *parent, uint64_t id,
			    const struct tally *tally);

/* For summing by key: adds a row at the first call with @id, and returns that row at later ones. */
struct row *table_row_for(struct table *table, struct row *parent, uint64_t id);

/* Both give text that lives as long as the table. The first takes over @text. */
const char *table_keep(struct table *table, char *text);
#define table_text(table, ...) table_keep(table, g_strdup_printf(__VA_ARGS__))

/* A copy of foreign @text, cleaned and cut to @limit bytes. NULL stays NULL. */
const char *table_clean_text(struct table *table, const char *text, size_t limit);

#define table_row(table, index) ((struct row *)g_ptr_array_index((table)->rows, index))
#define for_each_row(item, table) for_each_pointer(struct row, item, (table)->rows)

/* @audience is FOR_PEOPLE or FOR_PROGRAMS. */
bool table_shows(const struct table *table, unsigned int column, enum column_flag audience);
const char *table_title(const struct table *table, unsigned int column);

/* The column with that key, or -1. */
int table_column(const struct table *table, const char *key);
/* The first COLUMN_NAME, or -1. */
int table_name_column(const struct table *table);

/*
 * Text, ids and moments sort upward and other figures downward, unless @reverse. Children stay
 * under their parent. The sort is stable, so to break ties, sort by the lesser key first.
 */
void table_sort(struct table *table, unsigned int column, bool reverse);

/* A cell as people read it, such as "12.5%", or "" for COLUMN_BAR. The caller frees it. */
char *table_cell_text(const struct table *table, const struct row *row, unsigned int column);

/*
 * Text for one figure: "1,234", "1.2 KiB", either of those by unit, and "0.25". There is nothing to
 * free: as with systemd's FORMAT_BYTES(), the text is on the stack until the enclosing block ends.
 */
#define COUNT_TEXT(count) VALUE_TEXT(UNIT_SAMPLES, count)
#define BYTES_TEXT(bytes) VALUE_TEXT(UNIT_BYTES, bytes)
#define VALUE_TEXT(unit, value) format_value((char[FIGURE_SIZE]){}, unit, value)
#define RATIO_TEXT(value, per) format_ratio((char[FIGURE_SIZE]){}, value, per)

#define FIGURE_SIZE sizeof("18,446,744,073,709,551,615 samples")
const char *format_value(char text[FIGURE_SIZE], enum unit unit, uint64_t value);
const char *format_ratio(char text[FIGURE_SIZE], uint64_t value, double per);

/* The mean of a count: "1,234", "12.5" or "0.25". */
#define MEAN_TEXT(mean) format_mean((char[FIGURE_SIZE]){}, mean)
const char *format_mean(char text[FIGURE_SIZE], double mean);

/* So many a second: "1,234" or "0.25". */
#define RATE_TEXT(value, seconds) COST_TEXT(UNIT_EVENTS, false, (double)(value) / (seconds))

/* A cost to about three digits: "12.3 ms" if it @is_time, or else "1.2 KiB" or "0.25". */
#define COST_TEXT(unit, is_time, cost) format_cost((char[FIGURE_SIZE]){}, unit, is_time, cost)
const char *format_cost(char text[FIGURE_SIZE], enum unit unit, bool is_time, double cost);

/* The main states of @tally, largest first, such as "N 80% I 19%". The caller frees it. */
char *mix_text(const struct tally *tally);

/* Whether the column's values are divided by table->per, for --per. */
bool table_divides(const struct table *table, unsigned int column);

/* How many of the first rows lie within the table's limit. */
guint table_visible_rows(const struct table *table);

bool cell_is_blank(const struct column *column, union cell cell);

/* Whether the column holds figures, which are aligned to the right. */
bool column_is_figure(const struct column *column);

static inline bool column_is_text(const struct column *column)
{
	return column->kind <= COLUMN_TEXT;
}

/* A cost for each operation may be tiny, so programs get all of its digits. */
static inline bool column_is_cost(const struct column *column)
{
	return column->kind == COLUMN_COST || column->kind == COLUMN_SHIFT;
}

/* Whether the column draws the row's tally, and so has no cell. */
static inline bool column_is_bar(const struct column *column)
{
	return column->kind >= COLUMN_MIX;
}

#define LAYOUT_MAX_COLUMNS 32
#define LAYOUT_GAP 2	/* between columns */
#define LAYOUT_MARGIN 1 /* at each side of a fitted table */
#define LAYOUT_INDENT 2 /* for each level of a fitted tree */

/* Where a table's columns go on lines of text. */
struct layout {
	const struct table *table;
	int (*measure)(const char *text);
	int widths[LAYOUT_MAX_COLUMNS]; /* 0 for a column that is left out */
	int order[LAYOUT_MAX_COLUMNS];	/* the columns from left to right */
	int count;
	bool tree;
};

/* For printing: each column is as wide as its visible cells. @guides are from table_guides(). */
void layout_natural(struct layout *layout, const struct table *table, char **guides);

/*
 * For the screen: the columns are fitted into @width. It shows those with these @keys, or with
 * NULL all that are meant for people. @measure gives the width that text has once it is drawn.
 */
void layout_fit(struct layout *layout, const struct table *table, const char *const *keys,
		int width, int (*measure)(const char *text));

/* How far the name of @row is indented, in a fitted column of @width. */
int layout_indent(const struct layout *layout, const struct row *row, int width);

/* The column at @offset from the left edge of a fitted table, or -1. */
int layout_column_at(const struct layout *layout, int offset);

/* The guide lines to put before each row's name, such as "|  `- ". Free with g_strfreev(). */
char **table_guides(const struct table *table, bool ascii);

#endif
