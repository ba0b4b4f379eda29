/* SPDX-License-Identifier: GPL-2.0-only */
/* Not part of sampler.h, as perf_fd.c is compiled with the kernel's headers and without GLib. */
#ifndef SAMPLER_PERF_FD_H
#define SAMPLER_PERF_FD_H

struct perf_event_header;
struct perf_evsel;
struct perf_mmap;

/* The descriptor of an open event, by its places in the CPU and thread maps; -1 past their ends. */
int perf_evsel_fd(struct perf_evsel *evsel, int cpu_index, int thread_index);

/* As perf_mmap__read_event(), but an event of any size is whole. */
const struct perf_event_header *perf_mmap_read_whole(struct perf_mmap *map);

#endif
