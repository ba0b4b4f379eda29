/* SPDX-License-Identifier: GPL-2.0-only */
/* Every reading of the time and every sleep, in nanoseconds, so that a test can replace them. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NSEC_PER_MSEC 1000000ULL
#define NSEC_PER_SEC 1000000000ULL

struct clock_source {
	uint64_t (*read_ns)(clockid_t clock);
	void (*sleep_ns)(uint64_t ns);
};

/* Takes the time from @source from now on, or from the system again if that is NULL. */
void clock_replace(const struct clock_source *source);

/* Gives 0 for the CPU clock of a process that has ended. */
uint64_t clock_ns(clockid_t clock);

void sleep_ns(uint64_t ns);

/* CLOCK_MONOTONIC outside any time namespace, which is how the kernel stamps sample records. */
uint64_t monotonic_ns(void);

/* A time of monotonic_ns() as GLib's main loop has it: in microseconds, inside the namespace. */
int64_t main_loop_time(uint64_t time_ns);

static inline uint64_t timespec_ns(struct timespec time)
{
	return time.tv_sec * NSEC_PER_SEC + time.tv_nsec;
}

#endif
