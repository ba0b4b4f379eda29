// SPDX-License-Identifier: GPL-2.0-only
/*
 * The events that a performance monitoring unit describes in sysfs. Its "events" folder spells each
 * as terms, such as "event=0x3c,umask=1", and its "format" folder gives each term's bits, such as
 * "config:0-7,32-35". See Documentation/ABI/testing/sysfs-bus-event_source-devices-format.
 */
#include "sampler/perf_event/spec.h"

#include <stdint.h>
#include <string.h>

#define DEVICES "/sys/bus/event_source/devices"

static char *read_entry(const char *pmu, const char *folder, const char *name)
{
	g_autofree char *path = g_build_filename(DEVICES, pmu, folder, name, NULL);
	char *text;

	return g_file_get_contents(path, &text, NULL, NULL) ? g_strchomp(text) : NULL;
}

static __u64 *config_named(struct perf_event_attr *attr, const char *name)
{
	if (!strcmp(name, "config"))
		return &attr->config;
	if (!strcmp(name, "config1"))
		return &attr->config1;
	return strcmp(name, "config2") ? NULL : &attr->config2;
}

/* Deals the bits of @value out, lowest first. Returns whether they all had a place. */
static bool place_bits(struct perf_event_attr *attr, const char *format, uint64_t value)
{
	g_auto(GStrv) parts = g_strsplit_set(format, ":,", 0);
	__u64 *config = parts[0] ? config_named(attr, parts[0]) : NULL;

	if (!config)
		return false;
	for (char **range = parts + 1; *range; range++) {
		char *end;
		uint64_t first = g_ascii_strtoull(*range, &end, 10);
		uint64_t last = *end == '-' ? g_ascii_strtoull(end + 1, NULL, 10) : first;

		for (uint64_t bit = first; bit <= last && bit < 64; bit++, value >>= 1)
			*config = (*config & ~(1ULL << bit)) | (value & 1) << bit;
	}
	return !value;
}

static bool apply_term(const char *pmu, const char *term, struct perf_event_attr *attr)
{
	g_auto(GStrv) sides = g_strsplit(term, "=", 2);
	g_autofree char *format = NULL;
	uint64_t value = 1;
	char *end;

	if (!sides[0])
		return false;
	if (sides[1]) {
		value = g_ascii_strtoull(sides[1], &end,
					 g_str_has_prefix(sides[1], "0x") ? 16 : 10);
		if (*end || !g_ascii_isdigit(*sides[1]))
			return false;
	}
	if (config_named(attr, sides[0]))
		format = g_strdup_printf("%s:0-63", sides[0]);
	else
		format = read_entry(pmu, "format", sides[0]);
	return format && place_bits(attr, format, value);
}

static bool apply_term_or_event(const char *pmu, const char *word, struct perf_event_attr *attr)
{
	g_autofree char *event = read_entry(pmu, "events", word);
	g_auto(GStrv) terms = g_strsplit(event ?: word, ",", 0);

	for (char **term = terms; *term; term++)
		if (!apply_term(pmu, *term, attr))
			return false;
	return *terms;
}

bool event_find_in_pmu(const char *pmu, const char *terms, struct event_spec *spec, GError **error)
{
	g_autofree char *whole = g_strdup_printf("%s/%s/", pmu, terms);
	g_autofree char *type = read_entry(pmu, ".", "type");
	g_auto(GStrv) words = g_strsplit(terms, ",", 0);

	if (!type)
		return misuse(error, "no event %s: this machine has no PMU %s in " DEVICES, whole,
			      pmu);
	spec->name = g_intern_string(whole);
	spec->attr.type = g_ascii_strtoull(type, NULL, 10);
	for (char **word = words; *word; word++)
		if (!apply_term_or_event(pmu, *word, &spec->attr))
			return misuse(
				error,
				"no event %s: '%s' is none of the PMU's events, nor a field with a value that fits. perf list pmu shows them",
				whole, *word);
	return true;
}
