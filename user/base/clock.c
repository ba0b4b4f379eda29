// SPDX-License-Identifier: GPL-2.0-only
#include "base/clock.h"

#include <glib.h>

static const struct clock_source *replacement;

void clock_replace(const struct clock_source *source)
{
	replacement = source;
}

uint64_t clock_ns(clockid_t clock)
{
	struct timespec now;

	if (replacement)
		return replacement->read_ns(clock);
	return clock_gettime(clock, &now) ? 0 : timespec_ns(now);
}

void sleep_ns(uint64_t ns)
{
	if (replacement)
		replacement->sleep_ns(ns);
	else
		g_usleep(ns / 1000);
}
