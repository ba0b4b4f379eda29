// SPDX-License-Identifier: GPL-2.0-only
#include "base/clock.h"

#include <glib.h>
#include <string.h>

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

/* See time_namespaces(7). The file describes the namespace of vmtop's children. */
static int64_t read_namespace_offset(void)
{
	g_autofree char *own = g_file_read_link("/proc/self/ns/time", NULL);
	g_autofree char *inherited = g_file_read_link("/proc/self/ns/time_for_children", NULL);
	g_autofree char *offsets = NULL;
	char *at;
	int64_t seconds;

	if (g_strcmp0(own, inherited) ||
	    !g_file_get_contents("/proc/self/timens_offsets", &offsets, NULL, NULL) ||
	    !g_str_has_prefix(offsets, "monotonic"))
		return 0;
	seconds = g_ascii_strtoll(offsets + strlen("monotonic"), &at, 10);
	return seconds * (int64_t)NSEC_PER_SEC + g_ascii_strtoll(at, NULL, 10);
}

static int64_t namespace_offset_ns(void)
{
	static int64_t offset_ns;
	static gsize is_read;

	if (g_once_init_enter(&is_read)) {
		offset_ns = read_namespace_offset();
		g_once_init_leave(&is_read, TRUE);
	}
	return replacement ? 0 : offset_ns;
}

uint64_t monotonic_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC) - namespace_offset_ns();
}

int64_t main_loop_time(uint64_t time_ns)
{
	return MAX((int64_t)time_ns + namespace_offset_ns(), 0) / 1000;
}

void sleep_ns(uint64_t ns)
{
	if (replacement)
		replacement->sleep_ns(ns);
	else
		g_usleep(ns / 1000);
}
