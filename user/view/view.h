/* SPDX-License-Identifier: GPL-2.0-only */
/* Views turn a selection into a report, and formats write one. Both register themselves. */
#ifndef VIEW_VIEW_H
#define VIEW_VIEW_H

#include "base/error.h"
#include "base/registry.h"
#include "table/table.h"

#include <stdio.h>

struct mode;
struct session_options;

struct view_options {
	const char *sort;   /* a column's key, or NULL */
	int limit;	    /* rows to show people; 0 for all, -1 for the view's own choice */
	double min_percent; /* for trees; -1 for the view's own choice */
	uint64_t per;	    /* operations to divide values by, or 0 */
	bool no_collapse;   /* keep consecutive repeats in a call trace */
	const char *source_dir;
	const struct mode *mode;
};

#define VIEW_DEFAULTS ((struct view_options){ .limit = -1, .min_percent = -1 })

/* One of the two is set. */
struct report_part {
	struct table *table;
	char *sentence;
};

struct report {
	const struct selection *selection;
	const struct view *view;
	struct view_options options;
	GArray *parts;	  /* of struct report_part, in the order that people read them */
	GPtrArray *notes; /* what to bear in mind: the profile's notes, too few samples */
	json_t *json;	  /* keys for the JSON object beside the tables', which they replace */
};

struct view {
	const char *name;
	const char *summary; /* a few words for --help */
	bool reads_ticks;
	/* Optional: changes how a live target is sampled for this view. */
	void (*prepare)(struct session_options *options);
	/* Adds tables and sentences. */
	bool (*build)(struct report *report, GError **error);
	/* Optional: the report as one table, for CSV, which otherwise holds the first. */
	struct table *(*flatten)(const struct report *report);
};

/* A part of the summary view. States, zones, functions and lines have the orders 10 to 40. */
struct summary_section {
	int order;
	void (*build)(struct report *report);
};

struct report_format {
	const char *name;
	const char *suffix; /* of the file names that imply it */
	bool binary;
	bool stacks_only; /* it holds the stacks, whatever the view */
	bool shows_notes; /* or else they go to standard error */
	bool (*write)(const struct report *report, FILE *out, GError **error);
};

DECLARE_REGISTRY(views, struct view);
DECLARE_REGISTRY(summary_sections, struct summary_section);
DECLARE_REGISTRY(report_formats, struct report_format);

/* NULL if there is none of that name. */
const struct view *view_find(const char *name);
const struct report_format *report_format_find(const char *name);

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

/* Takes over the table, and sorts it as asked. Unless told otherwise, people see @limit rows. */
void report_add(struct report *report, struct table *table, unsigned int limit);
void report_say(struct report *report, const char *format, ...) G_GNUC_PRINTF(2, 3);
void report_note(struct report *report, const char *format, ...) G_GNUC_PRINTF(2, 3);

#define for_each_part(part, report)                                                                \
	for (const struct report_part *part = (void *)(report)->parts->data,                       \
				      *part##_end = part ? part + (report)->parts->len : NULL;     \
	     part != part##_end; part++)

#endif
