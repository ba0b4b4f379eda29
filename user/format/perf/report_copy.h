/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Call chains cannot hold all that vmtop's views show. So a file that has been given captures also
 * has its samples as a recording, in its struct perf_trailer. The recording's ticks are in the
 * file's order, and their values are the samples' periods.
 */
#ifndef FORMAT_PERF_REPORT_COPY_H
#define FORMAT_PERF_REPORT_COPY_H

#include "format/perf/perf_data.h"
#include "profile/profile.h"

struct report_copy;

/* A profile has one unit, so it is of one event. @counts has each event's samples with stacks. */
uint32_t report_copy_event(const struct perf_data *data, const size_t *counts);

/* Drops what @profile has counted. Times are measured from @first_time. */
struct report_copy *report_copy_new(struct profile *profile, const struct perf_data *data,
				    const size_t *counts, uint64_t first_time);
void report_copy_add(struct report_copy *copy, const struct perf_sample *sample,
		     const struct labels *labels);

/* Frees @copy, and returns the recording. */
GBytes *report_copy_finish(struct report_copy *copy);

/* Reads the file's recording into an empty profile, with the ticks in order and nothing counted. */
bool report_copy_read(const struct perf_data *data, const char *name, struct profile *profile,
		      GError **error);

#endif
