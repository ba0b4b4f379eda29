/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Turns the path of a request into its route. One run of vmtop has one set of rules, which the
 * command line gives before any thread is started or any sample taken.
 */
#ifndef PROFILE_ROUTE_FOLD_H
#define PROFILE_ROUTE_FOLD_H

#include "profile/profile.h"

enum route_folding {
	ROUTES_FOLDED_LIVE, /* the default: a file's routes stay as they are, if they can */
	ROUTES_FOLDED_ALWAYS,
	ROUTES_RAW, /* only the rules apply */
};

void routes_set_folding(enum route_folding folding);

/* Takes REGEX=LABEL. The first rule that matches a path gives its route. */
bool routes_add_rule(const char *rule, GError **error);

/* @path may be any bytes. The route is clean text, and is its own route. The caller frees it. */
char *route_of_path(const char *path);

/* Replaces each of the @wanted paths of --route, if there are any, with its route. */
void routes_fold_wanted(GPtrArray *wanted);

/*
 * For profiles that have been read from files, and that get no more samples. If some of them or of
 * the @wanted routes are folded, or the options ask for it, this folds the rest to match.
 */
void routes_align(struct profile **profiles, size_t count, GPtrArray *wanted);

#endif
