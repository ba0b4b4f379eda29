/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef PROFILE_FREED_H
#define PROFILE_FREED_H

#include "profile/filter.h"

/*
 * The bytes freed in the selection's time and processes, or false if the profile does not know.
 * Other filters do not apply: the collector frees wherever it happens to run.
 */
bool selection_freed(const struct selection *selection, uint64_t *bytes);

#endif
