/* SPDX-License-Identifier: GPL-2.0-only */
/* cpu-clock events that run a BPF program on each tick. */
#ifndef SAMPLER_BPF_CLOCK_H
#define SAMPLER_BPF_CLOCK_H

#include <stdint.h>
#include <sys/types.h>

#define ALL_THREADS (-1)

struct perf_evsel;

/* Ticks in a thread and all that it starts, or on every CPU. Fails with errno. */
struct perf_evsel *clock_open(pid_t tid, uint64_t period_ns, int program);
void clock_close(void *clock);

#endif
