/* SPDX-License-Identifier: GPL-2.0-only */
/* Budgets for --fail-if, such as "G>20", "zone:physics>=50" and "func:^encode$<5". */
#ifndef VIEW_RULE_H
#define VIEW_RULE_H

#include "profile/filter.h"

/* With fewer samples than this, no rule is judged. */
#define RULE_MIN_SAMPLES 10

enum rule_subject {
	RULE_STATES,
	RULE_WAITING,
	RULE_ZONE,
	RULE_FUNCTION, /* anywhere on the stack */
	RULE_SELF,
	RULE_TOTAL, /* only in a diff */
};

struct rule {
	char *text;
	char *name; /* the text before the comparison */
	enum rule_subject subject;
	unsigned int states;
	const char *zone;
	GRegex *regex;
	bool above, or_equal;
	bool on_growth; /* it limits how much a cost grows in a diff, and not a share */
	double percent;
};

struct verdict {
	double share; /* of the selection */
	bool held;
	bool unknown; /* no zone or function of the profile has such a name */
};

struct rule *rule_parse(const char *text, GError **error);
struct rule *rule_parse_growth(const char *text, GError **error);
void rule_free(struct rule *rule);

/* Fails if the selection lacks the states or the waiting time that the rule is about. */
bool rule_check(const struct rule *rule, const struct selection *selection, GError **error);

/* What a rule names in one selection. */
struct rule_scope {
	const struct rule *rule;
	const struct selection *selection;
	bool *matches; /* by zone id or by function slot, or NULL; the caller frees it */
	bool named;    /* false if it names a zone or function that the profile does not have */
};

struct rule_match {
	bool counts;	    /* going by what the samples have */
	bool in_doubt;	    /* they lack the state, zone or frames that would settle it */
	unsigned int depth; /* of the first frame that matches, from the innermost */
};

struct rule_scope rule_scope(const struct rule *rule, const struct selection *selection);
struct rule_match rule_match(const struct rule_scope *scope, const struct bucket *bucket);

/*
 * Fails if the selection cannot answer: a budget must neither pass nor fail for want of samples, be
 * they too few, lost or incomplete.
 */
bool rule_judge(const struct rule *rule, const struct selection *selection, struct verdict *verdict,
		GError **error);

#endif
