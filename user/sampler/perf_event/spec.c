// SPDX-License-Identifier: GPL-2.0-only
/* Takes an event's name apart: NAME[:MODIFIERS], PMU/TERMS/[MODIFIERS] or SYSTEM:TRACEPOINT. */
#include "sampler/perf_event/spec.h"

#include <string.h>

#define PMU_EVENT "^([\\w-]+)/([^/]+)/:?(\\w*)$"
#define TRACEPOINT "^([\\w-]+):([\\w-]+)(?::(\\w+))?$"

bool event_is_clock(const struct event_spec *spec)
{
	return spec->attr.type == PERF_TYPE_SOFTWARE &&
	       (spec->attr.config == PERF_COUNT_SW_CPU_CLOCK ||
		spec->attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

bool event_comes_singly(const struct event_spec *spec)
{
	return spec->attr.type == PERF_TYPE_TRACEPOINT ||
	       (spec->attr.type == PERF_TYPE_SOFTWARE && !event_is_clock(spec));
}

bool event_is_of_scheduler(const struct event_spec *spec)
{
	if (spec->attr.type != PERF_TYPE_SOFTWARE)
		return g_str_has_prefix(spec->name, "sched:");
	return spec->attr.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	       spec->attr.config == PERF_COUNT_SW_CPU_MIGRATIONS ||
	       spec->attr.config == PERF_COUNT_SW_CGROUP_SWITCHES;
}

/* The groups of @pattern from index 1 on, or NULL if it does not match. */
static char **match(const char *pattern, const char *text)
{
	g_autoptr(GRegex) regex =
		g_regex_new(pattern, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0, NULL);
	g_autoptr(GMatchInfo) found = NULL;

	return g_regex_match(regex, text, 0, &found) ? g_match_info_fetch_all(found) : NULL;
}

static bool modify(struct event_spec *spec, const char *modifiers, GError **error)
{
	bool in_user = strchr(modifiers, 'u'), in_kernel = strchr(modifiers, 'k');
	g_autofree char *name = NULL;

	if (modifiers[strspn(modifiers, "uk")])
		return misuse(
			error,
			"%s takes the modifiers :u and :k, not ':%s'. vmtop perf record takes all of perf's",
			spec->name, modifiers);
	if (in_user == in_kernel)
		return true;
	name = g_strconcat(spec->name, g_str_has_suffix(spec->name, "/") ? "" : ":",
			   in_user ? "u" : "k", NULL);
	spec->name = g_intern_string(name);
	spec->attr.exclude_user = !in_user;
	spec->attr.exclude_kernel = !in_kernel;
	spec->attr.exclude_hv = 1;
	return true;
}

bool event_spec_parse(const char *text, struct event_spec *spec, GError **error)
{
	g_auto(GStrv) in_pmu = match(PMU_EVENT, text);
	g_auto(GStrv) tracepoint = match(TRACEPOINT, text);
	g_auto(GStrv) parts = g_strsplit(text, ":", 2);

	*spec = (struct event_spec){ .attr.size = sizeof(spec->attr) };
	if (in_pmu)
		return event_find_in_pmu(in_pmu[1], in_pmu[2], spec, error) &&
		       modify(spec, in_pmu[3] ?: "", error);
	if (strpbrk(text, ",{*?["))
		return misuse(
			error,
			"--event takes one event, and '%s' stands for several: choose one, or use vmtop perf record",
			text);
	if (parts[0] && event_find_generic(parts[0], spec))
		return modify(spec, parts[1] ?: "", error);
	/* No tracepoint has a name of one letter, so that is a modifier of an unknown event. */
	if (!tracepoint || !tracepoint[2][1])
		return misuse(
			error,
			"--event takes cpu, latency, alloc, calls or one of perf's events, not '%s': perf list shows those",
			text);
	if (tracepoint[3])
		return misuse(error, "a tracepoint is always in the kernel: leave ':%s' out of %s",
			      tracepoint[3], text);
	return event_find_tracepoint(tracepoint[1], tracepoint[2], spec, error);
}
