// SPDX-License-Identifier: GPL-2.0-only
#include "profile/stalls/tick_facts.h"

#include "profile/filter.h"
#include "profile/route/unread.h"

struct request_key request_key_of(const struct profile *profile, const struct tick *tick)
{
	uint32_t route = profile_bucket_at(profile, tick->bucket)->labels.route;
	struct request_key key = { .id = tick->request };

	if (route && !route_is_unread(profile, route))
		key.route = g_str_hash(profile_route_at(profile, route)) ?: 1;
	return key;
}

/* A handler may rewrite its path, so routes decide only where there are no ids. */
bool requests_differ(struct request_key a, struct request_key b)
{
	if (a.id && b.id)
		return a.id != b.id;
	return a.route && b.route && a.route != b.route;
}

void request_key_update(struct request_key *known, struct request_key seen)
{
	known->id = seen.id ?: known->id;
	known->route = seen.route ?: known->route;
}

/* A Lua function's name is left out, as it may be given a better one later. */
struct wait_place wait_place_of(const struct profile *profile, const struct labels *labels)
{
	struct wait_place place = {};
	const char *callee = "";

	for_each_caller(at, profile, labels->stack) {
		const struct frame *frame = stack_frame(profile, at);
		const struct function *function = profile_function_at(profile, frame->function);

		if (function->kind == FUNCTION_MARKER && !place.depth)
			return place;
		if (function->kind != FUNCTION_SOURCE) {
			callee = place.depth ? callee : function->name;
			continue;
		}
		place.path = row_id(row_id(place.path, function->fingerprint),
				    (uint64_t)function->line << 32 | frame->line);
		place.depth++;
	}
	place.callee = g_str_hash(callee);
	place.path = labels->stack ? row_id(place.path, place.callee) : 0;
	return place;
}
