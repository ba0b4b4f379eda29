// SPDX-License-Identifier: GPL-2.0-only
/*
 * A thread that is blocked under Lua is either idle, as a game is between frames, or held up, as a
 * handler is by a blocking read. One sample looks the same in both cases, and the name of the call
 * proves nothing, so the thread's habits decide.
 *
 * A thread that serves requests, or spends a fair part of its time in its host, idles there. Each of
 * its waits under Lua holds something up, however often it recurs.
 *
 * Any other thread runs its own loop, which idles at a place that it keeps coming back to. A frame
 * may also block, even every frame, and cutting there would hide just what makes it slow. So only
 * one place is taken for the loop's: the one that is waited at longest and most often, and is
 * nearest to the bottom of the stack. Another counts too only if it takes that one's part for a good
 * while, as the loop of a menu does.
 */
#include "profile/stalls/idling.h"

/* Waits that begin closer together are one visit, or one frame's many reads would outvote it. */
#define VISIT_US 25000

/* With no sample elsewhere, it takes this many wakings to tell a loop from one long call. */
#define BLIND_VISITS 8

#define TAKEOVER_VISITS 20

/* A loop idles for at least one part in this many. Less is chance, such as a page fault. */
#define IDLE_SHARE 50

/* A host has one part in this many of the time, once it has started up. */
#define HOST_SHARE 10

static const struct wait_site *find_site(const struct idling *idling, uint64_t path)
{
	for (unsigned int i = 0; i < idling->site_count; i++)
		if (idling->sites[i].place.path == path)
			return &idling->sites[i];
	return NULL;
}

static double site_score(const struct wait_site *site)
{
	double depth = MAX(site->place.depth, 1);

	return (double)site->waited_us * site->visits / (depth * depth);
}

/* Once the table is full, a new site replaces the least likely one. */
static struct wait_site *site_for(struct idling *idling, const struct wait_place *place)
{
	const struct wait_site *known = find_site(idling, place->path);
	struct wait_site *site = idling->sites;

	if (known)
		return &idling->sites[known - idling->sites];
	if (idling->site_count < IDLING_SITES) {
		site = &idling->sites[idling->site_count++];
	} else {
		for (unsigned int i = 1; i < IDLING_SITES; i++)
			if (site_score(&idling->sites[i]) < site_score(site))
				site = &idling->sites[i];
	}
	*site = (struct wait_site){ *place };
	return site;
}

static void learn_wait(struct idling *idling, const struct tick_facts *tick)
{
	struct wait_site *site = site_for(idling, &tick->place);
	bool is_other = idling->last_path != tick->place.path;
	bool is_new_wait = is_other || idling->has_woken;

	if (is_other)
		site->streak = 0;
	if (!site->visits || (is_new_wait && tick->end_us - site->visited_us >= VISIT_US)) {
		site->is_returned_to |= site->visits && (is_other || idling->has_left);
		site->visits++;
		site->visited_us = tick->end_us;
		site->streak++;
		site->longest_streak = MAX(site->longest_streak, site->streak);
	}
	site->waited_us += tick->end_us - tick->start_us;
	idling->last_path = tick->place.path;
	idling->has_woken = idling->has_left = false;
}

void idling_learn(struct idling *idling, const struct tick_facts *tick)
{
	int64_t length_us = tick->end_us - tick->start_us;

	idling->life_us += length_us;
	idling->has_requests |= tick->request.id || tick->request.route;
	idling->has_run_lua |= !tick->in_host;
	if (tick->in_host) {
		idling->host_us += length_us;
		idling->late_host_us += idling->has_run_lua ? length_us : 0;
	}
	if (is_blocked(tick->flags) && tick->place.path) {
		learn_wait(idling, tick);
		return;
	}
	idling->has_woken = true;
	/* The stack of a thread that has just been woken may not show that it is still there. */
	if (tick->place.path ? tick->place.path != idling->last_path :
			       !(tick->flags & LABEL_WAITING))
		idling->has_left = true;
}

/* Time before the first sample in the VM may be a game's start-up, so it must be most of all. */
bool idling_is_hosted(const struct idling *idling)
{
	return idling->has_requests || idling->late_host_us * HOST_SHARE > idling->life_us ||
	       idling->host_us * 2 > idling->life_us;
}

static bool is_habit(const struct idling *idling, const struct wait_site *site)
{
	if (site->waited_us * IDLE_SHARE < idling->life_us)
		return false;
	return site->is_returned_to || site->visits >= BLIND_VISITS;
}

bool idling_is_at(const struct idling *idling, const struct wait_place *place)
{
	const struct wait_site *site = find_site(idling, place->path), *best = site;

	if (!site || !is_habit(idling, site) || idling_is_hosted(idling))
		return false;
	for (unsigned int i = 0; i < idling->site_count; i++) {
		const struct wait_site *other = &idling->sites[i];

		if (is_habit(idling, other) && site_score(other) > site_score(best))
			best = other;
	}
	if (site == best)
		return true;
	/* A deeper wait of another kind is one long frame's, such as the reads that load a level. */
	return site->longest_streak >= TAKEOVER_VISITS &&
	       (site->place.callee == best->place.callee || site->place.depth <= best->place.depth);
}
