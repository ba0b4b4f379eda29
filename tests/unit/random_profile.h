/* SPDX-License-Identifier: GPL-2.0-only */
/* Profiles made at random, and a way to compare them that does not depend on ids. */
#ifndef TESTS_RANDOM_PROFILE_H
#define TESTS_RANDOM_PROFILE_H

#include "profile/profile.h"

/* An empty profile with random settings. */
struct profile *random_profile_new(GRand *random);

/* Adds a second of everything. The same seed adds the same, whatever the profile holds. */
void random_profile_grow(struct profile *profile, guint32 seed, int samples);

/* Everything in the profile, a line for each thing. The caller frees it. */
char *profile_description(const struct profile *profile);

/* Reads @size bytes as vmtop would a file. */
struct profile *profile_from_bytes(const void *bytes, size_t size, GError **error);

#endif
