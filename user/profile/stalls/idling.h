/* SPDX-License-Identifier: GPL-2.0-only */
/* Learns where a thread idles: in its host, or at a wait in a loop of its own. */
#ifndef PROFILE_STALLS_IDLING_H
#define PROFILE_STALLS_IDLING_H

#include "profile/stalls/tick_facts.h"

#define IDLING_SITES 16

/* A place at which the thread has been blocked. */
struct wait_site {
	struct wait_place place;
	int64_t waited_us, visited_us; /* in all, and when the last visit began */
	uint32_t visits;
	bool is_returned_to;		 /* the thread was seen elsewhere between two visits */
	uint32_t streak, longest_streak; /* of visits with no other site's between them */
};

/* It starts zeroed, and owns nothing. */
struct idling {
	int64_t life_us;
	int64_t host_us, late_host_us; /* in all, and since it was first seen in the VM */
	bool has_run_lua, has_requests;
	uint64_t last_path;	  /* of the last wait */
	bool has_woken, has_left; /* since then */
	unsigned int site_count;
	struct wait_site sites[IDLING_SITES];
};

/* The thread's ticks must come in order. */
void idling_learn(struct idling *idling, const struct tick_facts *tick);

bool idling_is_hosted(const struct idling *idling);

/* Whether a wait at this place is the one between two rounds of the thread's own loop. */
bool idling_is_at(const struct idling *idling, const struct wait_place *place);

#endif
