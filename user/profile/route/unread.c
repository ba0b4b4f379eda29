// SPDX-License-Identifier: GPL-2.0-only
#include "profile/route/unread.h"

#include "profile/route/move.h"

void profile_mark_routes_unread(struct profile *profile)
{
	uint32_t unread = profile_route(profile, UNREAD_ROUTE);
	g_autofree uint32_t *ids = g_new(uint32_t, profile->routes->len);

	for (guint id = 0; id < profile->routes->len; id++)
		ids[id] = unread;
	profile_move_routes(profile, ids);
}
