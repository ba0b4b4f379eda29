// SPDX-License-Identifier: GPL-2.0-only
/* How the ranges of a perf map add up, and how they are kept from growing without end. */
#include "session/perf_map/ranges.h"
#include "unit.h"

#include <string.h>

#define SPACE 64 /* addresses, from 1 */

static const struct function functions[] = {
	{ "f", "a.lua", 1 },
	{ "g", "a.lua", 2 },
	{ "", "lib/b.lua", 3 },
};
static const char *const labels[] = { "a.lua:f", "a.lua:g", "b.lua:3" };

static void add(struct ranges *ranges, uint64_t start, uint64_t end, int function)
{
	ranges_add(ranges, &(struct code_piece){ start, end, &functions[function] }, 1);
}

static void assert_lines(struct ranges *ranges, const char *expected)
{
	g_autoptr(GString) text = ranges_format(ranges);

	ck_assert_str_eq(text->str, expected);
}

/* @owners has a bit for each function that an address has had. */
static void assert_name(const char *name, unsigned int owners)
{
	int count = __builtin_popcount(owners);

	if (count == 1)
		ck_assert_str_eq(name, labels[__builtin_ctz(owners)]);
	else
		ck_assert(g_str_has_prefix(name, count == 2 ? "[reused: " : INCOMPLETE_PREFIX));
	for (unsigned int i = 0; count == 2 && i < G_N_ELEMENTS(labels); i++)
		ck_assert_int_eq(!!strstr(name, labels[i]), owners >> i & 1);
}

static void assert_owners(struct ranges *ranges, const unsigned int *owners)
{
	g_autoptr(GString) text = ranges_format(ranges);
	g_auto(GStrv) lines = g_strsplit(text->str, "\n", 0);
	uint64_t address = 0;

	for (char **line = lines; *line && **line; line++) {
		char *rest;
		uint64_t start = g_ascii_strtoull(*line, &rest, 16);
		uint64_t end = start + g_ascii_strtoull(rest, &rest, 16);

		ck_assert_uint_le(address, start);
		for (; address < start; address++)
			ck_assert_uint_eq(owners[address], 0);
		for (; address < end; address++)
			assert_name(rest + 1, owners[address]);
	}
	for (; address < SPACE; address++)
		ck_assert_uint_eq(owners[address], 0);
}

START_TEST(each_address_has_the_owners_that_it_was_given)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 100; round++) {
		unsigned int owners[SPACE] = {};
		struct ranges ranges;

		ranges_init(&ranges);
		for (int step = 0; step < 12; step++) {
			int start = g_rand_int_range(random, 1, SPACE - 16);
			int middle = start + g_rand_int_range(random, 1, 8);
			int end = middle + g_rand_int_range(random, 1, 8);
			int a = g_rand_int_range(random, 0, 3), b = g_rand_int_range(random, 0, 3);
			const struct code_piece pieces[] = { { start, middle, &functions[a] },
							     { middle, end, &functions[b] } };

			ranges_add(&ranges, pieces, G_N_ELEMENTS(pieces));
			for (int address = start; address < end; address++)
				owners[address] |= 1U << (address < middle ? a : b);
			if (!g_rand_int_range(random, 0, 4))
				ranges_keep_names(&ranges);
			assert_owners(&ranges, owners);
		}
		ranges_clear(&ranges);
	}
}
END_TEST

START_TEST(code_that_is_added_again_changes_nothing)
{
	struct ranges ranges;
	uint64_t number;

	ranges_init(&ranges);
	add(&ranges, 0x10, 0x20, 0);
	add(&ranges, 0x30, 0x40, 0);
	add(&ranges, 0x20, 0x30, 0);
	number = ranges.number;
	add(&ranges, 0x18, 0x28, 0);
	assert_lines(&ranges, "10 30 a.lua:f\n");
	ck_assert(ranges.number == number && !ranges.has_reuse);
	ranges_clear(&ranges);
}
END_TEST

START_TEST(uncertain_code_says_so_in_a_later_run_too)
{
	const struct code_piece pieces[] = { { 1, 2, &functions[0], CODE_APPROXIMATE },
					     { 2, 3, &functions[0], CODE_WHOLE } };
	struct ranges ranges;

	ranges_init(&ranges);
	for (int run = 0; run < 2; run++) {
		ranges_add(&ranges, pieces, G_N_ELEMENTS(pieces));
		assert_lines(&ranges,
			     "1 1 a.lua:f [approximate]\n2 1 [a.lua:f and what it inlined]\n");
		ranges_keep_names(&ranges);
	}
	ranges_clear(&ranges);
}
END_TEST

START_TEST(flushed_code_makes_room_and_still_counts_as_an_owner)
{
	struct ranges ranges;

	ranges_init(&ranges);
	for (int i = 0; i < 100; i++)
		add(&ranges, 0x100 + 2 * i, 0x101 + 2 * i, i % 3);
	add(&ranges, 0x1000, 0x1010, 0);
	ranges_age(&ranges);
	add(&ranges, 0x1000, 0x1010, 0);
	ranges_blur_old(&ranges, 1);
	assert_lines(&ranges, "100 c7 [incomplete: flushed long ago]\n1000 10 a.lua:f\n");
	add(&ranges, 0x100, 0x110, 1);
	ranges_blur_old(&ranges, 0);
	assert_lines(&ranges, "100 10 [incomplete: address reused]\n1000 10 a.lua:f\n");
	ranges_clear(&ranges);
}
END_TEST

START_TEST(an_earlier_map_is_read_up_to_its_first_fault)
{
	static const char *const faults[] = { "18 8 overlap\n", "30 0 empty\n",
					      "30 8 \n",	"30 8 cut",
					      "-30 8 sign\n",	"30 ffffffffffffffff far\n",
					      "30\n",		"\n" };

	for (size_t i = 0; i < G_N_ELEMENTS(faults); i++) {
		g_autofree char *text = g_strconcat("10 10 good\n", faults[i], NULL);
		struct ranges ranges;

		ranges_init(&ranges);
		ranges_parse(&ranges, text);
		assert_lines(&ranges, "10 10 good\n");
		ranges_clear(&ranges);
	}
}
END_TEST

UNIT_TESTS(each_address_has_the_owners_that_it_was_given, code_that_is_added_again_changes_nothing,
	   uncertain_code_says_so_in_a_later_run_too,
	   flushed_code_makes_room_and_still_counts_as_an_owner,
	   an_earlier_map_is_read_up_to_its_first_fault)
