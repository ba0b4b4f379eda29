/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a view needs to know of a runtime to describe its profiles. A profile has each process's
 * runtime by name. A file from another tool names none, and is taken to be LuaJIT's.
 */
#ifndef PROFILE_RUNTIME_INFO_H
#define PROFILE_RUNTIME_INFO_H

#include "base/registry.h"
#include "profile/profile.h"

#include <vmtop/config.h>

enum runtime_feature {
	RUNTIME_ZONES = 1 << 0, /* that the program itself marks */
	RUNTIME_JIT = 1 << 1,
};

struct runtime_info {
	const char *name;  /* as in JSON and recordings */
	const char *title; /* as people write it */
	/* Where a process or a profile has several runtimes, the lowest id is preferred. */
	enum vmtop_runtime id;
	unsigned int features;
	const char *states[VMTOP_STATES]; /* what each means here; NULL for one that it lacks */
};

DECLARE_REGISTRY(runtime_infos, struct runtime_info);

/* If none of the profile's runtimes has the feature, the title of the first; otherwise NULL. */
const char *profile_runtime_without(const struct profile *profile, enum runtime_feature feature);

/* What a state means in the first of them that has it, or NULL if none does. */
const char *profile_state_meaning(const struct profile *profile, enum vmtop_state state);

#endif
