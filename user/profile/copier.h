/* SPDX-License-Identifier: GPL-2.0-only */
/* Copying between profiles, in which one thing has different ids. */
#ifndef PROFILE_COPIER_H
#define PROFILE_COPIER_H

#include "profile/label.h"

#define NOT_COPIED UINT32_MAX

struct copier {
	const struct profile *from;
	struct profile *to;
	const GArray *from_zones;
	struct function_labels *labels;		     /* they map the functions' paths; or NULL */
	uint32_t *frames, *stacks, *zones, *buckets; /* the copy's ids, or NOT_COPIED */
};

/* The buckets that will be copied have their zones in @zones. */
struct copier copier_new(struct profile *to, const struct profile *from, const GArray *zones,
			 struct function_labels *labels);
/* Frees the copier's maps, and returns the profile that it copied into. */
struct profile *copier_finish(struct copier *copier);

/* Each returns the copy's id. A bucket's counts are added to those that the copy has. */
uint32_t copy_frame(struct copier *copier, uint32_t id);
uint32_t copy_stack(struct copier *copier, uint32_t id);
uint32_t copy_zone(struct copier *copier, uint32_t id);
uint32_t copy_bucket(struct copier *copier, const struct bucket *bucket);

#endif
