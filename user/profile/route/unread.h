/* SPDX-License-Identifier: GPL-2.0-only */
/* Samples from before a run began to read routes, of which nobody knows whether they had one. */
#ifndef PROFILE_ROUTE_UNREAD_H
#define PROFILE_ROUTE_UNREAD_H

#include "profile/profile.h"

/* No request has this path, as a path starts with a slash. */
#define UNREAD_ROUTE "(not read)"

/* Gives every sample so far that route. Let go of the profile's selections first. */
void profile_mark_routes_unread(struct profile *profile);

static inline bool route_is_unread(const struct profile *profile, uint32_t route)
{
	return g_str_equal(profile_route_at(profile, route), UNREAD_ROUTE);
}

#endif
