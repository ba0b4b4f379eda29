// SPDX-License-Identifier: GPL-2.0-only
#include "profile/route/move.h"

/* A bucket's labels are its identity, so its counts and ticks move to another, and it is left empty. */
void profile_move_routes(struct profile *profile, const uint32_t *ids)
{
	guint count = profile->buckets->len;
	g_autofree uint32_t *moved = g_new(uint32_t, count);

	for (uint32_t id = 0; id < count; id++) {
		struct bucket old = *profile_bucket_at(profile, id);

		*profile_bucket_at(profile, id) = (struct bucket){ old.labels };
		old.labels.route = ids[old.labels.route];
		moved[id] = profile_bucket(profile, &old.labels);
		profile_count(profile, moved[id], old.value, old.objects);
	}
	for_each_item(struct tick, tick, profile->ticks)
		tick->bucket = moved[tick->bucket];
}
