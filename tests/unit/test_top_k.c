// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/jit/top_k.h"
#include "unit.h"

/* Each letter is a key. */
static void feed(GHashTable *entries, const char *letters, unsigned int limit)
{
	for (; *letters; letters++)
		ck_assert_uint_eq(top_k_count(entries, *letters, limit)->key, *letters);
}

static struct top_k_entry *find(GHashTable *entries, uint64_t key)
{
	return g_hash_table_lookup(entries, &key);
}

/* @expected lists every entry in the order of the alphabet, as in "a2b1". */
static void assert_counts(GHashTable *entries, const char *expected)
{
	g_autoptr(GString) counts = g_string_new(NULL);

	for (int key = 'a'; key <= 'z'; key++)
		if (find(entries, key))
			g_string_append_printf(counts, "%c%d", key, (int)find(entries, key)->count);
	ck_assert_str_eq(counts->str, expected);
}

START_TEST(counts_are_exact_within_the_limit)
{
	g_autoptr(GHashTable) entries = top_k_new();

	feed(entries, "abacab", 3);
	assert_counts(entries, "a3b2c1");
}
END_TEST

START_TEST(a_new_key_inherits_the_lowest_count_and_nothing_else)
{
	g_autoptr(GHashTable) entries = top_k_new();
	json_auto_t *facts = json_object();

	feed(entries, "aaaaabbcccc", 3);
	find(entries, 'b')->facts = json_incref(facts);
	find(entries, 'b')->address = 4096;
	feed(entries, "d", 3);
	assert_counts(entries, "a5c4d3");
	ck_assert_ptr_null(find(entries, 'd')->facts);
	ck_assert_uint_eq(find(entries, 'd')->address, 0);
	ck_assert_uint_eq(facts->refcount, 1);
}
END_TEST

/* Both ways round, so that the order of the hash table cannot be what decides. */
START_TEST(facts_break_a_tie)
{
	for (int kept = 'a'; kept <= 'b'; kept++) {
		g_autoptr(GHashTable) entries = top_k_new();

		feed(entries, "ab", 2);
		find(entries, kept)->facts = json_object();
		feed(entries, "c", 2);
		assert_counts(entries, kept == 'a' ? "a1c2" : "b1c2");
	}
}
END_TEST

START_TEST(facts_do_not_outweigh_a_higher_count)
{
	g_autoptr(GHashTable) entries = top_k_new();

	feed(entries, "abb", 2);
	find(entries, 'a')->facts = json_object();
	feed(entries, "c", 2);
	assert_counts(entries, "b2c2");
}
END_TEST

/* If new keys started from 1, z and the rare keys would keep evicting each other. */
START_TEST(a_key_that_becomes_frequent_late_stays)
{
	g_autoptr(GHashTable) entries = top_k_new();

	feed(entries, "aaaaaaaaaaaabbbcc", 3);
	feed(entries, "zzdzzezzf", 3);
	assert_counts(entries, "a12f6z8");
}
END_TEST

UNIT_TESTS(counts_are_exact_within_the_limit, a_new_key_inherits_the_lowest_count_and_nothing_else,
	   facts_break_a_tie, facts_do_not_outweigh_a_higher_count,
	   a_key_that_becomes_frequent_late_stays)
