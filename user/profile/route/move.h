/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a profile's samples other routes. */
#ifndef PROFILE_ROUTE_MOVE_H
#define PROFILE_ROUTE_MOVE_H

#include "profile/profile.h"

/*
 * Moves the samples of each route to the one that @ids has in its place, which must itself stay.
 * Let go of the profile's selections first.
 */
void profile_move_routes(struct profile *profile, const uint32_t *ids);

#endif
