/* SPDX-License-Identifier: GPL-2.0-only */
/* A profile's samples in time order: a track for each thread, or lanes of requests under latency. */
#ifndef PROFILE_ORDER_TRACKS_H
#define PROFILE_ORDER_TRACKS_H

#include "profile/filter.h"

struct track {
	uint32_t pid, tid;
	/* In a profile of latency, from 1 for each thread. It holds one request at a time. Else 0. */
	uint32_t lane;
	const guint *ticks; /* indexes, earliest first; those that the filter leaves out too */
	guint count;
};

struct tracks {
	const struct selection *selection;
	GArray *list;	   /* of struct track, by pid, tid and lane; each has a selected sample */
	guint *order;	   /* what the tracks point into */
	uint32_t *periods; /* under latency, by tick: see tracks_periods() */
};

/* Whether the samples have moments and stand for time, without which there are no tracks. */
bool profile_has_tracks(const struct profile *profile);

struct tracks *tracks_new(const struct selection *selection);
void tracks_free(struct tracks *tracks);

typedef struct tracks tracks_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(tracks_t, tracks_free)

static inline const struct tick *tracks_tick(const struct tracks *tracks, guint index)
{
	return &g_array_index(tracks->selection->profile->ticks, struct tick, index);
}

/*
 * How many periods of its track a tick covers. That is its value, unless only some requests were
 * read: it then stands for others too, and covers only the time between two rounds.
 */
static inline uint32_t tracks_periods(const struct tracks *tracks, guint index)
{
	return tracks->periods ? tracks->periods[index] : tracks_tick(tracks, index)->value;
}

/* The command of the track's process, or "unnamed" if that is not known. */
const char *track_command(const struct profile *profile, const struct track *track);

/* The name of its thread, with the number of its lane. The caller frees it. */
char *track_name(const struct profile *profile, const struct track *track);

#endif
