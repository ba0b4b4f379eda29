// SPDX-License-Identifier: GPL-2.0-only
#include "reading.h"

#include "format/format.h"
#include "format/input.h"
#include "profile/route/fold.h"
#include "view/view.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct input *input_of(const void *data, size_t size)
{
	int fd = memfd_create("input", 0);

	g_assert_true(pwrite(fd, data, size, 0) == (ssize_t)size);
	return input_new(fd, "input");
}

static uint64_t checked_total(const struct profile *profile)
{
	uint64_t total = 0;

	for (guint id = 0; id < profile->buckets->len; id++) {
		const struct bucket *bucket = profile_bucket_at(profile, id);
		int depth = 0;

		for_each_caller(at, profile, bucket->labels.stack)
			depth++;
		g_assert_true(depth <= PROFILE_MAX_FRAMES);
		g_assert_true(bucket->labels.state <= STATE_UNKNOWN);
		g_assert_true(bucket->labels.detail < VMTOP_DETAILS);
		g_assert_true(bucket->value <= PROFILE_MAX_TOTAL - total);
		total += bucket->value;
	}
	return total;
}

static void build_views(const struct profile *profile)
{
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});
	g_autoptr(GRegex) any = g_regex_new(".", 0, 0, NULL);
	struct view_options calls = VIEW_DEFAULTS;

	for_each_registered(view, views)
		report_free(report_new(selection, view, &VIEW_DEFAULTS, NULL));
	calls.within = any;
	report_free(report_new(selection, view_find("stalls"), &calls, NULL));
}

/* These formats do sums with the times and the period that a file claims. */
static void write_in_time_order(const struct profile *profile)
{
	g_autoptr(selection_t) selection = selection_new(profile, &(struct filter){});
	g_autoptr(report_t) report = report_new(selection, NULL, &VIEW_DEFAULTS, NULL);
	FILE *out = fopen("/dev/null", "w");

	g_assert_true(report_format_find("trace")->write(report, out, NULL));
	g_assert_true(report_format_find("html")->write(report, out, NULL));
	fclose(out);
}

/* Clients choose paths. Folding one must end, and folding its route again must change nothing. */
static void fold_routes(struct profile *profile)
{
	for_each_pointer(const char, path, profile->routes) {
		g_autofree char *route = route_of_path(path);
		g_autofree char *again = route_of_path(route);

		g_assert_cmpstr(route, ==, again);
	}
	routes_set_folding(ROUTES_FOLDED_ALWAYS);
	routes_align(&profile, 1, NULL);
}

static void check_round_trip(const struct profile *profile)
{
	g_autoptr(profile_t) again = NULL;
	g_autoptr(input_t) input = NULL;
	g_autofree char *bytes = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&bytes, &size);

	g_assert_true(pprof_write(profile, out, NULL));
	fclose(out);
	input = input_of(bytes, size);
	again = input_read_profile(input, NULL);
	g_assert_true(again && checked_total(again) == checked_total(profile));
}

int fuzz_reader(const char *name, const uint8_t *data, size_t size)
{
	g_autoptr(GString) head = g_string_new_len((const char *)data, (gssize)size);

	for_each_registered(reader, readers) {
		g_autoptr(profile_t) profile = NULL;
		g_autoptr(input_t) input = NULL;
		g_autoptr(GError) error = NULL;

		if (strcmp(reader->name, name) != 0)
			continue;
		reader->recognises(head->str, head->len);
		profile = profile_new();
		input = input_of(data, size);
		if (reader->read(input, profile, &error)) {
			fold_routes(profile);
			check_round_trip(profile);
			build_views(profile);
			write_in_time_order(profile);
		} else {
			g_assert_true(error);
		}
		return 0;
	}
	g_error("there is no reader called %s", name);
}
