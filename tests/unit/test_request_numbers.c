// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/nginx.h"
#include "unit.h"

#define MANY 100000

static uint32_t number_of(struct luajit *state, uint64_t connection, uint64_t count)
{
	const uint64_t copy[] = { connection, count };

	return nginx_request_number(&(struct lj_view){ .state = state }, 0x1000,
				    (const uint8_t *)copy);
}

START_TEST(a_request_keeps_its_number_whatever_the_order_of_its_samples)
{
	g_autoptr(GHashTable) requests = g_hash_table_new(NULL, NULL);
	g_autofree struct luajit *state = g_new0(struct luajit, 1);

	state->nginx.requests = 8;
	state->last_requests = requests;
	for (uint32_t count = 1; count <= MANY; count++) {
		uint32_t earlier = count > 1000 ? count - 1000 : 1;

		if (number_of(state, 7, count) != count || number_of(state, 7, earlier) != earlier)
			ck_abort_msg("request %u, or the one long before it, has another number",
				     count);
	}
	ck_assert_uint_eq(number_of(state, 8, MANY), MANY + 1);
	ck_assert_uint_lt(g_hash_table_size(requests), MANY / 10);
}
END_TEST

UNIT_TESTS(a_request_keeps_its_number_whatever_the_order_of_its_samples)
