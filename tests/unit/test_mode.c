// SPDX-License-Identifier: GPL-2.0-only
#include "sketch.h"
#include "unit.h"
#include "view/mode/mode.h"

#define MAIN "src/a.lua::1:2;"

static void assert_mode(const struct profile *profile, const char *mode, const char *expected)
{
	g_autofree char *view = g_strconcat("=", mode, NULL);
	g_autofree char *text = sketch_report(profile, NULL, view, NULL, VIEW_DEFAULTS);

	ck_assert_msg(!g_strcmp0(text, expected), "--mode %s gave\n%s", mode, text);
}

START_TEST(modes_have_luajits_layout)
{
	static const char *const cases[][2] = {
		{ "", "99%  sum\n" },
		{ "F", "99%  b.lua:sum\n" },
		{ "pF", "99%  src/b.lua:sum\n" },
		{ "l", "74%  b.lua:6\n25%  b.lua:7\n" },
		{ "2", "74%  sum < encode\n25%  sum < a.lua:1\n" },
		{ "-3l", "74%  a.lua:2 > a.lua:11 > b.lua:6\n25%  a.lua:2 > b.lua:7\n" },
		{ "s", "99%  sum\n  <- 75%  encode\n  <- 25%  a.lua:1\n" },
		{ "3s", "99%  sum\n  <- 75%  encode < a.lua:1\n  <- 25%  a.lua:1\n" },
		{ "-s",
		  "74%  encode\n  -> 100%  sum\n26%  a.lua:1\n  -> 97%  sum\n  ->  3%  print\n" },
		{ "v", "74%  Compiled\n25%  Interpreted\n" },
		{ "zr", "  744  net\n  256  (none)\n" },
		{ "vf", "74%  Compiled\n  -- 100%  sum\n25%  Interpreted\n  -- 100%  sum\n" },
		{ "fv", "99%  sum\n  <- 75%  Compiled\n  <- 25%  Interpreted\n" },
		{ "zlm50", "74%  net\n  -- 100%  b.lua:6\n" },
		{ "fl", "99%  sum\n  -- 75%  b.lua:6\n  -- 25%  b.lua:7\n" },
		{ "G", "a.lua:1;encode;sum 744\na.lua:1;sum 248\na.lua:1;print 8\n" },
		{ "fm1i4", "99%  sum\n 1%  print\n" },
		{ "fm0.9", "99%  sum\n" },
		{ "f2m0.5", "74%  sum < encode\n25%  sum < a.lua:1\n 1%  print < a.lua:1\n" },
	};
	g_autoptr(profile_t) profile =
		SKETCH({ 744, 'N', MAIN "src/a.lua:encode:10:11;src/b.lua:sum:5:6", "frame/net" },
		       { 248, 'I', MAIN "src/b.lua:sum:5:7" }, { 8, 'C', MAIN "print" });

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_mode(profile, cases[i][0], cases[i][1]);
}

START_TEST(namesakes_stay_apart)
{
	g_autoptr(profile_t) profile = SKETCH({ 2, 'N', "a/handler.lua:access:1:2" },
					      { 1, 'N', "b/handler.lua:access:1:2" }, { 1, 'h' });

	assert_mode(profile, "f",
		    "50%  a/handler.lua:access\n25%  [host]\n25%  b/handler.lua:access\n");
	assert_mode(profile, "l", "50%  a/handler.lua:2\n25%  [host]\n25%  b/handler.lua:2\n");
}

START_TEST(an_empty_profile_says_so_unless_a_program_reads_it)
{
	g_autoptr(profile_t) profile = profile_new();

	assert_mode(profile, "a", "[No samples collected]\n");
	assert_mode(profile, "G", "");
}

START_TEST(what_luajit_would_ignore_is_refused)
{
	static const char *const modes[] = { "x",    "f0", "m",		"m1.2.3",
					     "m101", "i0", "G,out.txt", "f.5" };
	struct mode mode;

	for (size_t i = 0; i < G_N_ELEMENTS(modes); i++)
		ck_assert_msg(!mode_parse(&mode, modes[i], NULL), "%s", modes[i]);
}

UNIT_TESTS(modes_have_luajits_layout, namesakes_stay_apart,
	   an_empty_profile_says_so_unless_a_program_reads_it, what_luajit_would_ignore_is_refused)
