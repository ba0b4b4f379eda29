// SPDX-License-Identifier: GPL-2.0-only
/* A label that is cut keeps the function's name. */
#include "unit.h"

#include "base/short_forms.h"
#include "base/text.h"

static void assert_forms(const char *label, const char *expected)
{
	g_auto(GStrv) forms = short_forms(label);
	g_autofree char *shorter = g_strjoinv(" | ", forms + 1);

	ck_assert_str_eq(forms[0], label);
	ck_assert_str_eq(shorter, expected);
}

static void assert_cut(const char *label, int width, const char *expected)
{
	g_autofree char *shown = short_form(label, width, text_width, "…");

	ck_assert_str_eq(shown, expected);
}

START_TEST(the_file_goes_before_the_name)
{
	assert_forms("a/b/init.lua:M.run:12",
		     "b/init.lua:M.run:12 | init.lua:M.run:12 | M.run:12 | M.run | run");
	assert_forms("queue.lua:Queue:push#0c41fe", "Queue:push#0c41fe | Queue:push | push");
	assert_forms("access_by_lua(conf/nginx.conf:9):check", "check");
	assert_forms("[string \"a:b/c\"]:f", "f");
	assert_forms("libx.so:json::parse", "json::parse | parse");
	assert_forms("cjson.safe.encode", "safe.encode | encode");
	assert_forms("a.lua:sha256", "sha256");
	assert_forms("util.lua:(module lsp.util)", "(module lsp.util) | lsp.util");
	assert_forms("(parsing lsp/util.lua)", "lsp/util.lua");
	assert_forms("(not read)", "");
	assert_forms("a.lua:add", "add");
}
END_TEST

START_TEST(what_has_no_name_keeps_its_file_and_line)
{
	assert_forms("json/init.lua:12", "init.lua:12");
	assert_forms("json/init.lua:12#a65b6f", "init.lua:12#a65b6f");
	assert_forms("json/init.lua", "init.lua");
	assert_forms("content_by_lua(nginx.conf:9):2", "");
	assert_forms("[incomplete: torn frame]", "");
	assert_forms("/api/users.json", "");
	assert_forms("", "");
}
END_TEST

START_TEST(the_longest_form_that_fits_is_shown)
{
	assert_cut("plugin.lua:access:12", 20, "plugin.lua:access:12");
	assert_cut("plugin.lua:access:12", 19, "access:12");
	assert_cut("plugin.lua:access:12", 8, "access");
	assert_cut("plugin.lua:access:12", 5, "acce…");
	assert_cut("plugin.lua:120", 10, "plugi…:120");
	assert_cut("plugin.lua:120", 6, "plugi…");
	assert_cut("template.lua:1#a65b6f", 14, "temp…:1#a65b6f");
	assert_cut("a.lua:日本語", 4, "日…");
	assert_cut("a.lua:name", 0, "…");
}
END_TEST

UNIT_TESTS(the_file_goes_before_the_name, what_has_no_name_keeps_its_file_and_line,
	   the_longest_form_that_fits_is_shown)
