/* SPDX-License-Identifier: GPL-2.0-only */
/* Compares two profiles by what each part costs, and by its share. */
#ifndef VIEW_DIFF_DIFF_H
#define VIEW_DIFF_DIFF_H

#include "view/rule.h"
#include "view/view.h"

enum side {
	BEFORE,
	AFTER,
	SIDES
};

/* What a cost is the cost of. */
enum basis {
	BASIS_RUN,
	BASIS_SECOND,
	BASIS_OPERATION,
};

/* Two samples of a thread that follow each other. A bucket is NULL if the filter leaves it out. */
struct step {
	const struct bucket *from, *to;
};

/* What is known of how one side was sampled. Values are in the profile's unit. */
struct sampling {
	double weight;	 /* the value of one independent draw; 0 if all values are exact */
	double variance; /* of the value of all samples, whatever the filter keeps */
	GArray *steps;	 /* of struct step, between unlike buckets; NULL if the order is unknown */
	double *stays;	 /* for latency, the variance of each selected bucket; otherwise NULL */
};

struct diff {
	const struct selection *sides[SIDES];
	double draws[SIDES]; /* how many independent samples each is worth; INFINITY if exact */

	enum basis basis;
	uint64_t operations[SIDES]; /* under BASIS_OPERATION */
	bool is_time;		    /* costs are in seconds, and not in the profiles' unit */
	double prices[SIDES];	    /* the cost that a value of 1 stands for */
	struct sampling sampling[SIDES];

	/* Holds one function for each pair that is the same on both sides, even if it has moved. */
	struct profile *common;
	struct function_labels *labels;
	uint32_t *functions[SIDES]; /* by a side's function slot: the id in common */
	bool shares_files;	    /* or one side has no source files at all */
	char *moved[SIDES];	    /* the chief folder or file found under another path, or NULL */
};

/*
 * Fails if the two cannot be compared. The selections must outlive the diff. @operations is each
 * side's count for --per, or NULL.
 */
struct diff *diff_new(const struct selection *before, const struct selection *after,
		      const uint64_t operations[SIDES], GError **error);
void diff_free(struct diff *diff);

typedef struct diff diff_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(diff_t, diff_free)

/* How a share moved. */
struct change {
	double before, after; /* in percent */
	double margin;	      /* the largest difference that sampling noise explains */
	bool noise;
};

struct change diff_change(const struct diff *diff, uint64_t before, uint64_t after);

/* Whether the selection is all of a launched command's run, or of several that were merged. */
bool is_whole_run(const struct selection *selection);

/* pair.c: fills in common, functions, shares_files and moved. */
void diff_pair_functions(struct diff *diff);

/*
 * moved_files.c: maps each path that only the earlier of the @profiles has to the later one's path
 * for that file, if there is one. Fills in shares_files and moved.
 */
GHashTable *diff_find_moved_files(struct diff *diff, struct profile *const profiles[SIDES]);

/* measure.c: adds up the parts of a side, such as its functions, with all that noise depends on. */

struct amount {
	double value;
	double estimated; /* the part of a count of bytes or calls that rests on sampled stacks */
	double steps;  /* how often a sample is in the part and the next is not, or the reverse */
	double swings; /* under BASIS_SECOND, the variance that shows from one moment to the next */
	double stays;  /* for latency, the variance that the number of requests seen there gives */
	double unsure; /* the value of incomplete samples, which may belong to the part as well */
	bool is_all;   /* nothing lies outside the part, so it has all lost samples too */
};

/* The depth to give meter_add() for a part that is not told by frames, such as a zone. */
#define NO_FRAME (-1)

struct meter;

/* Calls meter_add() for each part that the samples of @bucket are in. Repeats do no harm. */
typedef void list_parts_fn(struct meter *meter, const struct bucket *bucket, const void *data);

/* @depth is that of the outermost frame that it took to tell, where the innermost is 0. */
void meter_add(struct meter *meter, uint32_t part, int depth);

/* Returns an array of the amounts of @count parts. The caller frees it. */
struct amount *diff_measure(const struct diff *diff, enum side side, uint32_t count,
			    list_parts_fn *list, const void *data);

struct sampling sampling_of(const struct selection *selection, enum basis basis);

/* cost.c: tells a change of cost from noise. */

struct cost_change {
	double before, after;
	double error;  /* the standard error of their difference, from sampling */
	double margin; /* the largest difference that noise explains */
	bool noise;
	bool is_general; /* it is noise only because the rest of the program moved with it */
};

/* The change as it was measured, with lost samples shared out. */
struct cost_change cost_measured(const struct diff *diff, const struct amount amounts[SIDES]);

/* The change if lost and incomplete samples all count towards the cost of the @dearer side. */
struct cost_change cost_at_worst(const struct diff *diff, const struct amount amounts[SIDES],
				 enum side dearer);

/* As cost_measured(), but a change that lost samples could account for is noise too. */
struct cost_change diff_cost(const struct diff *diff, const struct amount amounts[SIDES]);

/* In percent of the earlier cost; INFINITY for what is new. */
double cost_growth(const struct cost_change *change);

/* The difference in percent that two runs of one program may show, besides sampling. */
double diff_drift(const struct diff *diff);

/* gate.c: --fail-if. */

struct gate {
	bool held;
	char *remark; /* why it held, or why its passing proves little; or NULL. To be freed. */
};

/* Fails if the profiles cannot answer: a gate must not pass for want of what it is to measure. */
bool diff_judge(const struct diff *diff, const struct rule *rule, struct gate *gate,
		GError **error);

/* words.c: what a diff says besides its tables. */

/* "run", "second" or "operation". */
const char *basis_name(enum basis basis);

/* Such as "12.3 ms" and "1,200 calls". The text lasts until the enclosing block ends. */
#define DIFF_COST_TEXT(diff, cost) diff_format_cost((char[FIGURE_SIZE]){}, diff, cost)
const char *diff_format_cost(char text[FIGURE_SIZE], const struct diff *diff, double cost);

/* Such as "1.20 s before, 1.56 s after (+30.0%)". The caller frees it. */
char *diff_change_text(const struct diff *diff, const struct cost_change *change);

/* A line for each side, and one that says what the costs are. Free with g_strfreev(). */
char **diff_heading(const struct diff *diff);

/* Adds the sentences and notes. */
void diff_explain(struct report *report, const struct diff *diff, bool has_general);

/* tables.c */

/* Tables of the total, the states, and the zones and functions with what got dearer first. */
struct report *diff_report(const struct diff *diff, const struct view_options *options);

/* The first table of diff_report(), whose one row is the total. */
const struct table *diff_total(const struct report *report);

/* The other tables of diff_report() as one, for CSV. */
struct table *diff_flatten(const struct report *report);

#endif
