// SPDX-License-Identifier: GPL-2.0-only
/* What must hold for any profile, under any filter. */
#include "sketch.h"
#include "unit.h"
#include "view/latency/latency.h"
#include "view/tables.h"

#define ROUNDS 60

#define PICK(random, choices) (choices)[g_rand_int_range(random, 0, G_N_ELEMENTS(choices))]

static char *random_path(GRand *random, const char *const *names, int count, const char *separator)
{
	GString *path = g_string_new(NULL);

	for (int depth = g_rand_int_range(random, 0, 7); depth; depth--)
		g_string_append_printf(path, "%s%s", path->len ? separator : "",
				       names[g_rand_int_range(random, 0, count)]);
	return g_string_free(path, FALSE);
}

static struct profile *tangled_profile(GRand *random)
{
	static const char *const frames[] = { "a/x.lua:f:1:2", "a/x.lua:f:1:3",	   "a/x.lua::9",
					      "b/x.lua:f:1:2", "=<&\",\xff:g:5:6", "pcall" };
	static const char *const zones[] = { "p", "q", "</script>" };
	struct profile *profile = sketch_profile(&(struct sketch){});
	bool stateless = !g_rand_int_range(random, 0, 5);

	profile->unit = g_rand_int_range(random, 0, UNITS);
	profile->event = profile->unit == UNIT_EVENTS ? "page-faults" : "";
	profile->wall = g_rand_boolean(random) && profile->unit != UNIT_EVENTS;
	profile->latency = profile->wall && profile->unit == UNIT_SAMPLES;
	for (int i = 0, count = g_rand_int_range(random, 0, 80); i < count; i++) {
		g_autofree char *stack = random_path(random, frames, G_N_ELEMENTS(frames), ";");
		g_autofree char *zone = random_path(random, zones, G_N_ELEMENTS(zones), "/");

		sketch_add(
			profile,
			&(struct sketch){
				g_rand_int_range(random, 1, 9), stateless ? '?' : "NICGJh"[i % 6],
				stack, zone, .ms = 37 * i, .pid = g_rand_int_range(random, 1, 4),
				.tid = 1 + i % 5, .objects = 1, .route = i % 3 ? "/" : "/a",
				.flags = profile->wall && g_rand_boolean(random) ? LABEL_WAITING :
										   0 });
	}
	return profile;
}

/* Takes over the table. */
static uint64_t sum_of(struct table *table, const char *key)
{
	uint64_t sum = 0;

	for (guint i = 0; i < table->rows->len; i++)
		sum += table_row(table, i)->cells[table_column(table, key)].integer;
	table_free(table);
	return sum;
}

static uint64_t value_under(const struct selection *selection, uint32_t function)
{
	uint64_t value = 0;

	for_each_bucket(bucket, selection) {
		bool under = bucket_function(selection->profile, bucket) == function;

		for_each_caller(at, selection->profile, bucket->labels.stack)
			under |= stack_frame(selection->profile, at)->function == function;
		value += under ? bucket->value : 0;
	}
	return value;
}

static void check_sums(const struct selection *selection)
{
	g_autoptr(table_t) functions = functions_table(selection);
	uint64_t all = selection->total.value;

	ck_assert_uint_eq(sum_of(states_table(selection, false), "value"),
			  selection->has_states ? all : 0);
	ck_assert_uint_eq(sum_of(zones_table(selection), "self"), all);
	ck_assert_uint_eq(sum_of(functions_table(selection), "self"), all);
	ck_assert_uint_eq(sum_of(functions_table(selection), "waiting"), selection->total.waiting);
	ck_assert_uint_eq(sum_of(lines_table(selection), "self"), all);
	ck_assert_uint_eq(sum_of(tree_table(selection, 0), "self"), all);
	ck_assert_uint_eq(sum_of(processes_table(selection), "samples"), all);
	ck_assert_uint_eq(sum_of(threads_table(selection), "samples"), all);
	ck_assert_uint_eq(sum_of(waits_table(selection, ALL_WAITS), "value"),
			  selection->total.waiting);
	ck_assert_uint_eq(sum_of(routes_table(selection), "value"), all);
	ck_assert_uint_eq(sum_of(timeline_table(selection, timeline_step(selection, 7)), "value"),
			  all);
	for (guint i = 0; i < functions->rows->len; i++) {
		const struct row *row = table_row(functions, i);
		uint64_t total = row->cells[table_column(functions, "total")].integer;

		ck_assert_uint_eq(total, value_under(selection, row->subject));
		ck_assert_uint_le(row->tally.value, total);
	}
}

START_TEST(every_table_adds_up)
{
	g_autoptr(GRegex) focus = g_regex_new("b/x", 0, 0, NULL);
	g_autoptr(GRegex) group = g_regex_new("^(.)/", 0, 0, NULL);
	const struct filter filters[] = {
		{},
		{ .states = 5 },
		{ .zone = "q" },
		{ .tid = 2 },
		{ .focus = focus },
		{ .group = group, .pid = 2 },
		{ .from_ms = 333, .to_ms = 1500 },
		{ .last_ms = 700 },
	};

	for (int seed = 0; seed < ROUNDS; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(profile_t) profile = tangled_profile(random);

		for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
			g_autoptr(selection_t) selection = selection_new(profile, &filters[i]);

			check_sums(selection);
		}
	}
}

static void check_output(const char *format, const char *text)
{
	json_t *document;

	ck_assert(g_utf8_validate(text, -1, NULL));
	if (!strcmp(format, "html"))
		ck_assert_ptr_null(strstr(text, "=<&"));
	if (strcmp(format, "json") != 0)
		return;
	document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	ck_assert(json_is_array(json_object_get(document, "functions")));
	json_decref(document);
}

START_TEST(every_view_is_written_in_every_format)
{
	static const char *const names[] = { "summary",	  "states",   "zones",	 "functions",
					     "lines",	  "callers",  "callees", "tree",
					     "processes", "timeline", "routes",	 "stacks",
					     "threads",	  "=Fl",      "=z-3f" };
	static const char *const formats[] = { "text", "json", "csv", "html" };

	for (int seed = 0; seed < ROUNDS * 4; seed++) {
		g_autoptr(GRand) random = g_rand_new_with_seed(seed);
		g_autoptr(profile_t) profile = tangled_profile(random);
		const char *format = PICK(random, formats);
		struct view_options options = VIEW_DEFAULTS;
		g_autofree char *text = NULL;

		options.per = seed % 3;
		text = sketch_report(profile,
				     &(struct filter){ .zone = seed % 9 ? NULL : "absent" },
				     names[seed % G_N_ELEMENTS(names)], format, options);
		ck_assert_ptr_nonnull(text);
		check_output(format, text);
	}
}

UNIT_TESTS(every_table_adds_up, every_view_is_written_in_every_format)
