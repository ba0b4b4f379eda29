// SPDX-License-Identifier: GPL-2.0-only
/* Check runs each test in a process of its own, so one test's rules do not reach another. */
#include "profile/route/fold.h"
#include "unit.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"

static void assert_route(const char *path, const char *expected)
{
	g_autofree char *route = route_of_path(path), *again = route_of_path(route);

	ck_assert_str_eq(route, expected);
	ck_assert_str_eq(again, expected);
}

static char *random_text(GRand *random, const char *prefix, const char *alphabet, int length)
{
	GString *text = g_string_new(prefix);

	while (length--)
		g_string_append_c(text, alphabet[g_rand_int_range(random, 0, strlen(alphabet))]);
	return g_string_free(text, FALSE);
}

START_TEST(ids_are_folded)
{
	static const char *const cases[][2] = {
		{ "/item/8471", "/item/{id}" },
		{ "/item/7/", "/item/{id}/" },
		{ "/api/v2/users/42/orders/9", "/api/v2/users/{id}/orders/{id}" },
		{ "/img/8471.jpg", "/img/{id}.jpg" },
		{ "/order-8471/label", "/order-{id}/label" },
		{ "/booking/AB1234", "/booking/{id}" },
		{ "/u/550e8400-e29b-41d4-a716-446655440000", "/u/{id}" },
		{ "/u/ABCDEFAB-CDEF-4BCD-ABCD-EFABCDEFABCD.json", "/u/{id}.json" },
		{ "/commit/a1b2c3d", "/commit/{id}" },
		{ "/blobs/sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4", "/blobs/sha256:{id}" },
		{ "/js/app.3f2a9c1b.js", "/js/app.{id}.js" },
		{ "/doc/507f1f77bcf86cd799439011", "/doc/{id}" },
		{ "/event/01ARZ3NDEKTSV4RRFFQ69G5FAV", "/event/{id}" },
		{ "/watch/dQw4w9WgXcQ", "/watch/{id}" },
		{ "/reset/V1StGXR8_Z5jdHi6B-myT", "/reset/{id}" },
		{ "/key/dXNlcjpwYXNzd29yZA==", "/key/{id}" },
		{ "/t/eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbm4ifQ.SflKxwRJSMeKKF2QT4fw-Mef36P_Ok6yJV",
		  "/t/{id}" },
		{ "/users/ann.lee+news@example.org/inbox", "/users/{id}/inbox" },
		{ "/users/li@163.com", "/users/{id}" },
		{ "/log/2026-01-31", "/log/{id}" },
		{ "/log/2026-01-31T23:59:00Z", "/log/{id}" },
		{ "/blog/2026/01/31/hello", "/blog/{id}/{id}/{id}/hello" },
		{ "/host/192.0.2.10", "/host/{id}" },
		{ "/cart;jsessionid=1A530637289A03B07199A44E8D531427", "/cart;jsessionid={id}" },
		{ "/商品/42", "/商品/{id}" },
		{ "/caf\xe9/42\x1b", "/caf\ufffd/{id}\ufffd" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_route(cases[i][0], cases[i][1]);
}
END_TEST

START_TEST(names_are_kept)
{
	static const char *const names[] = {
		"",
		"/",
		"//",
		"(not read)",
		"/v1/",
		"/api/v2.1/health",
		"/apis/apps/v1beta1",
		"/oauth2/token",
		"/s3/ec2/i18n/2fa/sha256/base64/x509",
		"/feed/facade/defaced",
		"/internationalization",
		"/geschwindigkeitsbegrenzung",
		"/how-to-reset-your-password-in-three-steps",
		"/.well-known/oauth-authorization-server",
		"/getUserAccountSettingsV2",
		"/getUserById",
		"/grpc.health.v1.Health/Check",
		"/XMLHttpRequestUpload",
		"/ACCOUNT_RECOVERY_SETTINGS",
		"/img/logo@2x.png",
		"/@scope/package",
		"/video.mp4",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		assert_route(names[i], names[i]);
}
END_TEST

/* A few ids in a hundred that got through would use up the series as surely as all of them. */
START_TEST(hardly_any_random_token_gets_through)
{
	static const struct {
		const char *alphabet;
		int length, most_missed;
	} kinds[] = {
		{ DIGITS "abcdef", 8, 0 },
		{ DIGITS "ABCDEFGHJKMNPQRSTVWXYZ", 26, 1 },
		{ DIGITS LOWER, 25, 1 },
		{ DIGITS LOWER UPPER, 20, 2 },
		{ DIGITS LOWER UPPER "-_", 22, 5 },
		{ DIGITS LOWER UPPER "-_", 43, 0 },
	};
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
		int missed = 0;

		for (int round = 0; round < 1000; round++) {
			g_autofree char *path =
				random_text(random, "/t/", kinds[i].alphabet, kinds[i].length);
			g_autofree char *route = route_of_path(path);

			missed += strcmp(route, "/t/{id}") != 0;
		}
		ck_assert_int_le(missed, kinds[i].most_missed);
	}
}
END_TEST

START_TEST(the_start_of_an_id_that_was_cut_does_not_stay)
{
	g_autofree char *word = g_strnfill(250, 'n');
	g_autofree char *path = g_strdup_printf("/%s/Zk3f", word);
	g_autofree char *route = g_strdup_printf("/%s/...", word);

	ck_assert_uint_eq(strlen(path), 256);
	assert_route(path, route);
}
END_TEST

START_TEST(any_route_is_its_own_route_and_fits)
{
	static const char *const alphabets[] = { "/1", "/aB3-_.=@{id}vZ", "/e1\xff\xc3\xa9",
						 "abcXYZ01-", "nnnnnnnnnnnnnnnnnnnnnnnnnnn.1" };
	g_autoptr(GRand) random = g_rand_new_with_seed(2);

	for (int round = 0; round < 1500; round++) {
		g_autofree char *path =
			random_text(random, "/", alphabets[round % G_N_ELEMENTS(alphabets)],
				    g_rand_int_range(random, 0, 300));
		g_autofree char *route = route_of_path(path);

		ck_assert(g_utf8_validate(route, -1, NULL) && strlen(route) <= 256);
		assert_route(path, route);
	}
}
END_TEST

START_TEST(the_first_rule_that_matches_gives_the_route)
{
	static const char *const rules[] = { "^/users/[^/]+(/.*)?=/users/{name}$1",
					     "^/api/(\\d)/=/api/\\1/*",
					     "(?i)/gone(?=/)=/errors/404",
					     "^/users/|^/errors/=never", "\\.css$=styles" };

	for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
		ck_assert(routes_add_rule(rules[i], NULL));
	assert_route("/users/ann", "/users/{name}");
	assert_route("/users/\xff/orders/42", "/users/{name}/orders/{id}");
	assert_route("/api/2/search", "/api/2/*");
	assert_route("/old/GONE/1", "/errors/404");
	assert_route("/theme/7.css", "styles");
	assert_route("/item/8471", "/item/{id}");
	routes_set_folding(ROUTES_RAW);
	assert_route("/users/ann/orders/42", "/users/{name}/orders/42");
	assert_route("/item/8471", "/item/8471");
}
END_TEST

/* With no bound, this match would take longer than the test may. */
START_TEST(a_rule_that_backtracks_is_given_up)
{
	g_autofree char *word = g_strnfill(200, 'n');
	g_autofree char *path = g_strdup_printf("/%s!/", word);

	ck_assert(routes_add_rule("(\\w+)+/$=slow", NULL));
	assert_route(path, OTHER_ZONE_NAME);
	assert_route("/nnn/", "slow");
}
END_TEST

UNIT_TESTS(ids_are_folded, names_are_kept, hardly_any_random_token_gets_through,
	   the_start_of_an_id_that_was_cut_does_not_stay, any_route_is_its_own_route_and_fits,
	   the_first_rule_that_matches_gives_the_route, a_rule_that_backtracks_is_given_up)
