/* SPDX-License-Identifier: GPL-2.0-only */
/* How much of a program's run a profile holds. A part that is cut out by time loses this fact. */
#ifndef PROFILE_RUN_H
#define PROFILE_RUN_H

#include "profile/profile.h"

#define RUN_TOPIC "run"

/*
 * @complete says that one file has all up to the target's end, and that a command succeeded.
 * "attached" is never false, so a profile that is merged from several has it if any of them did.
 */
static inline void profile_set_run(struct profile *profile, bool launched, bool complete)
{
	json_t *run = json_pack("{sb}", "complete", complete);

	if (!launched)
		json_object_set_new(run, "attached", json_true());
	profile_set_fact(profile, RUN_TOPIC, 0, run);
}

static inline const json_t *profile_run_fact(const struct profile *profile, const char *key)
{
	return json_object_get(profile_fact(profile, RUN_TOPIC, 0), key);
}

static inline bool profile_is_complete(const struct profile *profile)
{
	return json_is_true(profile_run_fact(profile, "complete"));
}

/* Whether it is known to be of a command that vmtop launched. */
static inline bool profile_is_launched(const struct profile *profile)
{
	return profile_fact(profile, RUN_TOPIC, 0) &&
	       !json_is_true(profile_run_fact(profile, "attached"));
}

/* How many files were merged into it. If it is complete, each of them was a run. */
static inline uint32_t profile_runs(const struct profile *profile)
{
	return CLAMP(json_integer_value(profile_run_fact(profile, "runs")), 1, UINT32_MAX);
}

#endif
