/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of the threads that a profile has samples of. */
#ifndef PROFILE_THREADS_NAMES_H
#define PROFILE_THREADS_NAMES_H

#include "profile/profile.h"

/* A process's fact is { "TID": name }. A later one adds to an earlier one. */
#define THREADS_TOPIC "threads"

/* A thread that has been renamed goes by its last name. An empty @name changes nothing. */
void profile_name_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name);

/* Clean text that lasts until the thread is renamed, or "" if its name is not known. */
const char *profile_thread_name(const struct profile *profile, uint32_t pid, uint32_t tid);

bool profile_has_thread(const struct profile *profile, uint32_t tid);

/* Drops the names of threads that no bucket has, so that a copy keeps no more than it needs. */
void profile_prune_thread_names(struct profile *profile);

#endif
