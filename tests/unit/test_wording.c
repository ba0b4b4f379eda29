// SPDX-License-Identifier: GPL-2.0-only
/* Messages for the command line, as the screen words them. */
#include "unit.h"

#include "screen/wording.h"

static void assert_worded(const char *message, const char *expected)
{
	g_autofree char *worded = screen_wording(message);

	ck_assert_str_eq(worded, expected ?: message);
}

START_TEST(a_key_takes_the_place_of_a_flag)
{
	assert_worded("cannot read a.lua: No such file; give --source-dir with a copy",
		      "cannot read a.lua: No such file; press d to name a folder with a copy");
	assert_worded("cannot open --source-dir /src: No such file",
		      "cannot open the folder /src: No such file; press d to name another");
	assert_worded("No frame's path matches --group a-b.",
		      "No frame's path matches the groups' pattern a-b.");
	assert_worded("--view flow needs a trace: for this profile use --view tree",
		      "The view flow needs a trace: for this profile press 9 and open tree");
}
END_TEST

START_TEST(a_clause_with_any_other_flag_goes)
{
	assert_worded("Too few. Sample for longer, or raise -F.", "Too few. Sample for longer.");
	assert_worded("the kernel allows 10: lower -F, or raise its limit",
		      "the kernel allows 10: raise its limit");
	assert_worded("No samples: it was idle. --wall counts waiting time too.",
		      "No samples: it was idle.");
	assert_worded("No zones. Mark code, or use --group REGEX. Zones nest.",
		      "No zones. Mark code. Zones nest.");
	assert_worded("Leave out --native; the rest holds.", "The rest holds.");
	assert_worded("request paths; implies --uri", "request paths");
	assert_worded("Record with --wall.", "");
}
END_TEST

START_TEST(other_programs_keep_their_options)
{
	assert_worded("Run it under -jv, or remove -joff.", NULL);
	assert_worded("build it with --stackTrace:on, and without -d:strip", NULL);
	assert_worded("raise the limit with ulimit -n", NULL);
	assert_worded("(in a container, --cap-add SYS_PTRACE)", NULL);
	assert_worded("report this with the output of vmtop doctor -p 12", NULL);
	assert_worded("cannot read a--b/x-y.lua: -1 - 2", NULL);
}
END_TEST

UNIT_TESTS(a_key_takes_the_place_of_a_flag, a_clause_with_any_other_flag_goes,
	   other_programs_keep_their_options)
