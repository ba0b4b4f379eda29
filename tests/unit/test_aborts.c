// SPDX-License-Identifier: GPL-2.0-only
/* Adding up what watchpoints have counted, also from files that are damaged. */
#include "unit.h"

#include "profile/aborts/aborts.h"

#include <glib.h>

static json_t *abort_at(int line, const char *kind)
{
	return json_pack("{si ss si s{ss si}}", "reason", JIT_ABORT_BYTECODE, "file", "a.lua", "at",
			 line, "start", "kind", kind, "at", 1);
}

static json_int_t count_of(const json_t *document, size_t index)
{
	const json_t *entry = json_array_get(json_object_get(document, "aborts"), index);

	return json_integer_value(json_object_get(entry, "count"));
}

START_TEST(only_aborts_that_are_alike_in_all_are_joined)
{
	json_auto_t *all = aborts_new(), *news = aborts_new();

	aborts_count(news, abort_at(5, "root"));
	aborts_count(news, abort_at(5, "side"));
	aborts_count(news, abort_at(5, "root"));
	aborts_add(all, news);
	aborts_add(all, news);
	ck_assert_uint_eq(json_array_size(json_object_get(all, "aborts")), 2);
	ck_assert_int_eq(count_of(all, 0), 4);
	ck_assert_int_eq(count_of(all, 1), 2);
	ck_assert_int_eq(count_of(news, 0), 1);
}
END_TEST

START_TEST(too_many_places_make_the_counts_lower_bounds)
{
	json_auto_t *all = aborts_new(), *news = aborts_new();

	for (int line = 0; line < ABORTS_MAX; line++)
		aborts_count(news, abort_at(line, "root"));
	aborts_add(all, news);
	ck_assert_ptr_null(json_object_get(all, "at_least"));
	aborts_count(news, abort_at(ABORTS_MAX, "root"));
	aborts_add(all, news);
	ck_assert_str_eq(json_string_value(json_object_get(all, "at_least")), JIT_GAP_ROOM);
	ck_assert_uint_eq(json_array_size(json_object_get(all, "aborts")), ABORTS_MAX);
	ck_assert_int_eq(count_of(all, ABORTS_MAX - 1), 2);
}
END_TEST

START_TEST(damaged_documents_cannot_overflow_a_count)
{
	static const char *const texts[] = {
		"7",
		"{\"watched\": true, \"flushes\": 3, \"aborts\": {}}",
		"{\"watched\": true, \"at_least\": 1, \"aborts\": [1, null, {\"start\": []}]}",
		"{\"watched\": true, \"aborts\": [{\"count\": 9223372036854775807}]}",
		"{\"watched\": true, \"aborts\": [{\"count\": -9223372036854775807}]}",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(texts) * G_N_ELEMENTS(texts); i++) {
		json_auto_t *all =
			json_loads(texts[i / G_N_ELEMENTS(texts)], JSON_DECODE_ANY, NULL);
		json_auto_t *later =
			json_loads(texts[i % G_N_ELEMENTS(texts)], JSON_DECODE_ANY, NULL);
		json_int_t before = count_of(all, 0);

		aborts_add(all, later);
		ck_assert_int_ge(count_of(all, 0), before);
	}
}
END_TEST

UNIT_TESTS(only_aborts_that_are_alike_in_all_are_joined,
	   too_many_places_make_the_counts_lower_bounds, damaged_documents_cannot_overflow_a_count)
