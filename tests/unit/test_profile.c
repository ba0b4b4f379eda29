// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"
#include "profile/label.h"
#include "unit.h"

static uint32_t function(struct profile *profile, const char *name, const char *file, uint32_t line)
{
	return profile_function(profile, &(struct function){ name, file, line });
}

START_TEST(a_function_is_its_full_path_and_first_line)
{
	g_autoptr(profile_t) profile = profile_new();
	uint32_t access = function(profile, "access", "/plugins/acl/handler.lua", 3);

	ck_assert_uint_eq(function(profile, "alias", "/plugins/acl/handler.lua", 3), access);
	ck_assert_uint_ne(function(profile, "access", "/plugins/jwt/handler.lua", 3), access);
	ck_assert_uint_ne(function(profile, "access", "/plugins/acl/handler.lua", 4), access);
	ck_assert_uint_eq(profile->functions->len, 3);
}
END_TEST

START_TEST(a_function_without_a_line_is_its_name_and_kind)
{
	g_autoptr(profile_t) profile = profile_new();
	uint32_t sort = function(profile, "sort", NULL, 0);
	struct function native = { .name = "sort", .kind = FUNCTION_NATIVE };

	ck_assert_uint_eq(function(profile, "sort", "", 0), sort);
	ck_assert_uint_ne(function(profile, "concat", "", 0), sort);
	ck_assert_uint_ne(profile_function(profile, &native), sort);
}
END_TEST

static const char *name_after(struct profile *profile, const char *name, uint8_t rank)
{
	struct function named = { name, "a.lua", 1, .name_rank = rank };
	uint32_t id = profile_function(profile, &named);

	return profile_function_at(profile, id)->name;
}

START_TEST(only_a_better_name_replaces_a_name)
{
	g_autoptr(profile_t) profile = profile_new();

	ck_assert_str_eq(name_after(profile, "", 0), "");
	ck_assert_str_eq(name_after(profile, "first", 0), "first");
	ck_assert_str_eq(name_after(profile, "callback", 1), "callback");
	ck_assert_str_eq(name_after(profile, "other", 1), "callback");
	ck_assert_str_eq(name_after(profile, "declared", 2), "declared");
	ck_assert_str_eq(name_after(profile, "", 2), "declared");
	ck_assert_str_eq(name_after(profile, "", 9), "");
	ck_assert_str_eq(name_after(profile, "callback", 1), "");
}
END_TEST

START_TEST(a_fingerprint_tells_functions_apart_whatever_their_names)
{
	g_autoptr(profile_t) profile = profile_new();
	struct function stripped = { "function#1", "a.lua", .fingerprint = 1 };
	uint32_t id = profile_function(profile, &stripped);

	stripped.name = "encode";
	stripped.name_rank = 1;
	ck_assert_uint_eq(profile_function(profile, &stripped), id);
	ck_assert_str_eq(profile_function_at(profile, id)->name, "encode");
	stripped.twin = 1;
	profile_function(profile, &stripped);
	stripped.fingerprint = 2;
	profile_function(profile, &stripped);
	ck_assert_uint_eq(profile->functions->len, 3);
}
END_TEST

static uint32_t variant(struct profile *profile, uint32_t line, uint64_t fingerprint)
{
	return profile_function(profile,
				&(struct function){ "", "a.lua", line, .fingerprint = fingerprint,
						    .is_unread = !fingerprint });
}

START_TEST(unread_code_is_the_only_function_at_its_place)
{
	g_autoptr(profile_t) profile = profile_new();

	for (uint32_t line = 0; line < 2; line++) {
		uint32_t first = variant(profile, line, 0);

		ck_assert_uint_eq(variant(profile, line, 7), first);
		ck_assert_uint_eq(profile_function_at(profile, first)->fingerprint, 7);
		ck_assert_uint_eq(variant(profile, line, 0), first);
		ck_assert_uint_eq(variant(profile, line, 8), first + 1);
		ck_assert_uint_eq(variant(profile, line, 0), first + 2);
		ck_assert_uint_eq(variant(profile, line, 9), first + 3);
		ck_assert_uint_eq(variant(profile, line, 7), first);
	}
}
END_TEST

START_TEST(labels_that_clash_end_in_their_variants)
{
	static const struct {
		struct function function;
		const char *label;
	} cases[] = {
		{ { "alone", "t", 1, .fingerprint = 0x1111110000000000 }, "t:alone" },
		{ { "run", "t", 1, .fingerprint = 0x2222220000000000 }, "t:run:1#222222" },
		{ { "run", "t", 1, .fingerprint = 0x3333330000000000 }, "t:run:1#333333" },
		{ { "run", "t", 1 }, "t:run:1" },
		{ { "run", "t", 2, .fingerprint = 0x4444440000000000 }, "t:run:2" },
		{ { "", "t", 3, .fingerprint = 0x0555550000000001 }, "t:3#0555550000000001" },
		{ { "", "t", 3, .fingerprint = 0x0555550000000002 }, "t:3#0555550000000002" },
	};
	g_autoptr(profile_t) profile = profile_new();
	size_t count = G_N_ELEMENTS(cases);
	struct function_labels *labels;

	for (size_t i = 0; i < count; i++)
		profile_function(profile, &cases[i].function);
	labels = function_labels_new(profile, NULL);
	for (size_t i = 0; i < count; i++)
		ck_assert_str_eq(
			function_label(labels, profile_function(profile, &cases[i].function)),
			cases[i].label);
	function_labels_free(labels);
}
END_TEST

START_TEST(text_is_cleaned_cut_and_copied)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autofree char *text = g_strnfill(PROFILE_PATH_MAX + 1, 'x');
	uint32_t id = function(profile, text, text, 1);

	text[0] = '!';
	ck_assert_uint_eq(strspn(profile_function_at(profile, id)->name, "x"), TEXT_NAME_MAX);
	ck_assert_uint_eq(strspn(profile_function_at(profile, id)->file, "x"), PROFILE_PATH_MAX);
	ck_assert_ptr_eq(profile_text(profile, "a\nb"), profile_text(profile, "a b"));
}
END_TEST

START_TEST(zones_past_the_limit_are_other)
{
	g_autoptr(profile_t) profile = profile_new();
	uint32_t first = profile_zone(profile, 0, "first"), last = 0, other;
	char name[32];

	for (int i = 2; i <= PROFILE_MAX_ZONES; i++) {
		g_snprintf(name, sizeof(name), "request %d", i);
		last = profile_zone(profile, 0, name);
	}
	ck_assert_str_eq(profile_zone_at(profile, last)->name, "request 10000");
	other = profile_zone(profile, 0, "one too many");
	ck_assert_str_eq(profile_zone_at(profile, other)->name, "(other)");
	ck_assert_uint_eq(profile_zone(profile, first, "request 2"), other);
	ck_assert_uint_eq(profile_zone(profile, 0, "first"), first);
	ck_assert_uint_eq(profile->zones->len, PROFILE_MAX_ZONES + 2);
}
END_TEST

START_TEST(routes_past_the_limit_are_other)
{
	g_autoptr(profile_t) profile = profile_new();
	char path[32];

	for (uint32_t i = 1; i <= PROFILE_MAX_ZONES; i++) {
		g_snprintf(path, sizeof(path), "/user/%u", i);
		ck_assert_uint_eq(profile_route(profile, path), i);
	}
	ck_assert_uint_eq(profile_route(profile, "/new"), PROFILE_MAX_ZONES + 1);
	ck_assert_uint_eq(profile_route(profile, "/newer"), PROFILE_MAX_ZONES + 1);
	ck_assert_str_eq(profile_route_at(profile, PROFILE_MAX_ZONES + 1), "(other)");
	ck_assert_uint_eq(profile_route(profile, "/user/7"), 7);
	ck_assert_uint_eq(profile_route(profile, ""), 0);
}
END_TEST

START_TEST(a_bucket_counts_past_32_bits)
{
	g_autoptr(profile_t) profile = profile_new();
	uint32_t bucket = profile_bucket(profile, &(struct labels){ .pid = 1 });

	profile_tick(profile, &(struct tick){ 10, bucket, G_MAXUINT32, 1 });
	profile_count(profile, bucket, 2, 3);
	ck_assert_uint_eq(profile_bucket_at(profile, bucket)->value, 0x100000001);
	ck_assert_uint_eq(profile_bucket_at(profile, bucket)->objects, 4);
	ck_assert_uint_eq(profile->ticks->len, 1);
}
END_TEST

START_TEST(a_process_is_replaced_by_its_id)
{
	g_autoptr(profile_t) profile = profile_new();

	profile_set_process(profile, &(struct profile_process){ 7, "sh" });
	profile_set_process(profile, &(struct profile_process){ 8, "nginx" });
	profile_set_process(profile, &(struct profile_process){ 7, "lua\njit" });
	ck_assert_uint_eq(profile->processes->len, 2);
	ck_assert_str_eq(profile_find_process(profile, 7)->command, "lua jit");
	ck_assert_str_eq(profile_find_process(profile, 7)->container, "");
	ck_assert_ptr_null(profile_find_process(profile, 9));
}
END_TEST

START_TEST(facts_are_replaced_and_notes_are_kept_once)
{
	g_autoptr(profile_t) profile = profile_new();

	profile_set_fact(profile, "jit", G_MAXUINT32, json_integer(1));
	profile_set_fact(profile, "jit", G_MAXUINT32, json_integer(2));
	ck_assert_int_eq(json_integer_value(profile_fact(profile, "jit", G_MAXUINT32)), 2);
	ck_assert_ptr_null(profile_fact(profile, "jit", G_MAXUINT32 / 10));
	ck_assert_ptr_null(profile_fact(profile, "heap", G_MAXUINT32));

	profile_note(profile, "One.");
	profile_note(profile, "Not UTF-8: \377");
	profile_note(profile, "One.");
	ck_assert_uint_eq(json_array_size(profile_fact(profile, "notes", 0)), 2);
}
END_TEST

UNIT_TESTS(a_function_is_its_full_path_and_first_line,
	   a_function_without_a_line_is_its_name_and_kind, only_a_better_name_replaces_a_name,
	   a_fingerprint_tells_functions_apart_whatever_their_names,
	   labels_that_clash_end_in_their_variants, unread_code_is_the_only_function_at_its_place,
	   text_is_cleaned_cut_and_copied, zones_past_the_limit_are_other,
	   routes_past_the_limit_are_other, a_bucket_counts_past_32_bits,
	   a_process_is_replaced_by_its_id, facts_are_replaced_and_notes_are_kept_once)
