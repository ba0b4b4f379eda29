/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A recording is a pprof file with two halves, interleaved in one gzip stream. The plain half
 * (plain.h) is for other tools, and is complete only once the file is closed. vmtop's own half is a
 * series of Record messages (pprof.proto) in field 1000, which other tools skip. It holds the whole
 * profile, with times, gauges and facts. It defines each thing before its first use, so a file that
 * was cut off can be read up to the cut.
 */
#ifndef FORMAT_PPROF_RECORDING_H
#define FORMAT_PPROF_RECORDING_H

#include "profile/profile.h"

#include <stdio.h>

/*
 * Raised only by a change that an older reader would misread, and a file has the lowest that can
 * hold it. Version 2 adds UNIT_EVENTS, which a reader of version 1 would call damage. Version 3 adds
 * latency, which an older reader would take for the time of threads.
 */
#define RECORDING_VERSION 3

static inline uint32_t recording_version_for(const struct profile *profile)
{
	if (profile->latency)
		return 3;
	return profile->unit == UNIT_EVENTS ? 2 : 1;
}

/* How many consecutive numbers make up one item in each of a Record's flat lists. */
enum {
	FRAME_NUMBERS = 3,
	STACK_NUMBERS = 2,
	BUCKET_NUMBERS = 9,
	COUNT_NUMBERS = 3,
	GAUGE_NUMBERS = 4,
};

struct recording;

struct recording *recording_new(FILE *out);
/* For store.c: see plain_writer_new(). */
struct recording *recording_new_for_store(FILE *out);
void recording_free(struct recording *recording);

typedef struct recording recording_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(recording_t, recording_free)

enum recording_step {
	RECORDING_GOES_ON,
	RECORDING_RESTARTS, /* the next profile is another one, which starts with no samples */
	RECORDING_ENDS,
};

/*
 * Writes what @profile has gained since the last call, and flushes. All its ticks and gauges are
 * taken to be new: empty those arrays between calls. Failure sets errno too.
 */
bool recording_append(struct recording *recording, const struct profile *profile,
		      enum recording_step step, GError **error);

/* Whether it is time for RECORDING_RESTARTS, which keeps the writer's memory flat. */
bool recording_wants_restart(const struct profile *profile);

/* rotation.c: the series vmtop.pb.gz stands for vmtop-20260131T235900Z.pb.gz and so on. */

/* The file of @series that starts at @unix_time. The caller frees it. */
char *rotation_path(const char *series, gint64 unix_time);

/* Deletes the older files of @series, but for the @keep - 1 that precede the one at @unix_time. */
bool rotation_prune(const char *series, gint64 unix_time, unsigned int keep, GError **error);

#endif
