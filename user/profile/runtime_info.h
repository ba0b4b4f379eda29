/* SPDX-License-Identifier: GPL-2.0-only */
/* Lets views speak in the terms of a profile's runtimes. Other tools' files have LuaJIT's. */
#ifndef PROFILE_RUNTIME_INFO_H
#define PROFILE_RUNTIME_INFO_H

#include "runtime/runtime.h"

/* If none of the profile's runtimes has the feature, the title of the first; otherwise NULL. */
const char *profile_runtime_without(const struct profile *profile, enum runtime_feature feature);

/* What a state means in the first of them that has it, or NULL if none does. */
const char *profile_state_meaning(const struct profile *profile, enum vmtop_state state);

#endif
