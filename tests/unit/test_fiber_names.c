// SPDX-License-Identifier: GPL-2.0-only
/* The families of fibers' names, and the view and the filter that go by them. */
#include "profile/sample.h"
#include "profile/threads/families.h"
#include "sketch.h"
#include "unit.h"
#include "view/tables.h"

START_TEST(a_family_has_a_mark_for_each_number)
{
	static const char *const cases[][2] = {
		{ "worker12", "worker{id}" },
		{ "server/10.0.0.1:54321", "server/{id}.{id}.{id}.{id}:{id}" },
		{ "job-9f3ab0c1-e07d", "job-{id}-{id}" },
		{ "feed/cafe", "feed/cafe" },
		{ "b2b_orders", "{id}_orders" },
		{ "sha256sum", "sha{id}sum" },
		{ "worker-{id}", "worker-{id}" },
		{ "", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autofree char *family = fiber_family(cases[i][0]);

		ck_assert_str_eq(family, cases[i][1]);
	}
}
END_TEST

static struct table *rows_of(const struct profile *profile, const char *fiber)
{
	g_autoptr(selection_t) selection =
		selection_new(profile, &(struct filter){ .fiber = fiber });

	return fibers_table(selection);
}

START_TEST(only_a_family_that_outgrew_its_limit_is_one_row)
{
	static const char *const names[] = {
		"job-1", "job-2", "job-{id}", "pool-1", "pool-2", NULL
	};
	g_autoptr(profile_t) profile = profile_new();
	static struct sample sample;

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		sample.fiber = names[i];
		sample.value = 1 << i;
		profile_add_sample(profile, &sample, 0);
	}
	assert_rows(rows_of(profile, NULL), "name value",
		    "(none) 32|pool-2 16|pool-1 8|job-{id} 7");
	assert_rows(rows_of(profile, "job-{id}"), "name value", "job-{id} 7");
	assert_rows(rows_of(profile, "pool-1"), "name value", "pool-1 8");
	assert_rows(rows_of(profile, NO_ZONE_NAME), "name value", "(none) 32");
}
END_TEST

UNIT_TESTS(a_family_has_a_mark_for_each_number, only_a_family_that_outgrew_its_limit_is_one_row)
