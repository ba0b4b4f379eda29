// SPDX-License-Identifier: GPL-2.0-only
/* Answers questions about the runtimes of a profile's processes. */
#include "profile/runtime_info.h"

static enum vmtop_runtime id_of(const char *name)
{
	for_each_registered(runtime, runtime_infos)
		if (!g_strcmp0(runtime->name, name))
			return runtime->id;
	return VMTOP_LUAJIT;
}

/* A bit for each of the profile's runtimes, by id. */
static unsigned int runtimes_of(const struct profile *profile)
{
	unsigned int set = 0;

	for_each_process(process, profile)
		set |= 1U << id_of(process->runtime);
	return set ?: 1U << VMTOP_LUAJIT;
}

const char *profile_runtime_without(const struct profile *profile, enum runtime_feature feature)
{
	unsigned int set = runtimes_of(profile);
	const struct runtime_info *first = NULL;

	for_each_registered(runtime, runtime_infos) {
		if (!(set & 1U << runtime->id))
			continue;
		if (runtime->features & feature)
			return NULL;
		if (!first || runtime->id < first->id)
			first = runtime;
	}
	return first ? first->title : NULL;
}

const char *profile_state_meaning(const struct profile *profile, enum vmtop_state state)
{
	unsigned int set = runtimes_of(profile);
	const struct runtime_info *first = NULL;

	for_each_registered(runtime, runtime_infos)
		if (set & 1U << runtime->id && runtime->states[state] &&
		    (!first || runtime->id < first->id))
			first = runtime;
	return first ? first->states[state] : NULL;
}
