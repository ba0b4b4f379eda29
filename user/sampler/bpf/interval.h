/* SPDX-License-Identifier: GPL-2.0-only */
/* How the BPF program tells a thread's own clock from a CPU's. */
#ifndef SAMPLER_BPF_INTERVAL_H
#define SAMPLER_BPF_INTERVAL_H

/* A tick carries nothing of its event but the interval, so a thread's is a nanosecond longer. */
#define THREAD_INTERVAL_NS(period_ns) ((period_ns) + 1)

#endif
