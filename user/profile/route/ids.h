/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the parts of a request's path that name one thing or person, by their shape alone. */
#ifndef PROFILE_ROUTE_IDS_H
#define PROFILE_ROUTE_IDS_H

#include <glib.h>

#define ROUTE_ID "{id}"

/* Appends @path to @route, with ROUTE_ID in place of each id. */
void route_append_folded(GString *route, const char *path);

#endif
