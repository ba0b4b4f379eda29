// SPDX-License-Identifier: GPL-2.0-only
/* libperf has no public way to an event's descriptors, so this file sees its internals. */
#include "sampler/perf_fd.h"

#include <internal/evsel.h>
#include <internal/xyarray.h>

int perf_evsel_fd(struct perf_evsel *evsel, int cpu_index, int thread_index)
{
	const int *fd = xyarray__entry(evsel->fd, cpu_index, thread_index);

	return fd ? *fd : -1;
}
