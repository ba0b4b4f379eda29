/* SPDX-License-Identifier: GPL-2.0-only */
/* Budgets for --fail-if, such as "G>20", "zone:physics>=50" and "func:^encode$<5". */
#ifndef VIEW_RULE_H
#define VIEW_RULE_H

#include "profile/filter.h"

enum rule_subject {
	RULE_STATES,
	RULE_WAITING,
	RULE_ZONE,
	RULE_FUNCTION, /* anywhere on the stack */
	RULE_SELF,
};

struct rule {
	char *text;
	char *name; /* the text before the comparison */
	enum rule_subject subject;
	unsigned int states;
	const char *zone;
	GRegex *regex;
	bool above, or_equal;
	double percent;
};

struct verdict {
	double share; /* of the selection */
	bool held;
	bool unknown; /* no zone or function of the profile has such a name */
};

struct rule *rule_parse(const char *text, GError **error);
void rule_free(struct rule *rule);

/*
 * Fails if the selection cannot answer: a budget must neither pass nor fail for want of samples, be
 * they too few, lost or incomplete.
 */
bool rule_judge(const struct rule *rule, const struct selection *selection, struct verdict *verdict,
		GError **error);

#endif
