// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"
#include "unit.h"

#define REPLACED "\ufffd"

static void assert_cleaned(const char *text, size_t limit, const char *expected)
{
	g_autofree char *clean = text_clean(text, limit);

	ck_assert_str_eq(clean, expected);
}

START_TEST(ordinary_text_is_unchanged)
{
	assert_cleaned("", 10, "");
	assert_cleaned("a <b> & 'c';d", 100, "a <b> & 'c';d");
	assert_cleaned("größe 処理 🔥", 100, "größe 処理 🔥");
	/* Persian needs the non-joiner. */
	assert_cleaned("می\u200cروم", 100, "می\u200cروم");
}
END_TEST

START_TEST(nothing_is_left_to_act_on_a_terminal)
{
	assert_cleaned("\033[2J\a\177", 100, REPLACED "[2J" REPLACED REPLACED);
	assert_cleaned("\302\233x", 100, REPLACED "x");
	assert_cleaned("a\tb\r\nc\u2028d", 100, "a b  c d");
	assert_cleaned("a\u202eb\u202c\u2066c\u2069", 100,
		       "a" REPLACED "b" REPLACED REPLACED "c" REPLACED);
}
END_TEST

START_TEST(invalid_bytes_are_replaced)
{
	assert_cleaned("a\377b", 100, "a" REPLACED "b");
	assert_cleaned("cut\303", 100, "cut" REPLACED);
	/* An overlong escape character. */
	assert_cleaned("\300\233", 100, REPLACED REPLACED);
}
END_TEST

START_TEST(the_limit_never_splits_a_character)
{
	assert_cleaned("abc", 0, "");
	assert_cleaned("abc", 3, "abc");
	assert_cleaned("a処理", 6, "a処");
	assert_cleaned("a処理", 7, "a処理");
	/* The limit is on the result, in which one byte has become three. */
	assert_cleaned("a\033b", 3, "a");
}
END_TEST

UNIT_TESTS(ordinary_text_is_unchanged, nothing_is_left_to_act_on_a_terminal,
	   invalid_bytes_are_replaced, the_limit_never_splits_a_character)
