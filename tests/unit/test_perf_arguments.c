// SPDX-License-Identifier: GPL-2.0-only
/* What vmtop perf record makes of perf record's arguments, in each of the forms that perf takes. */
#include "cmd/perf/arguments.h"
#include "unit.h"

#define LAUNCHED 77
#define DEFAULTS "-e cpu-clock -F 997 "
#define OURS " -T -k CLOCK_MONOTONIC -D -1"

struct reading {
	char **words;
	struct perf_arguments arguments;
	struct session_options session;
	GError *error;
};

static struct reading read_line(const char *text)
{
	g_autofree char *line = g_strconcat("record ", text, NULL);
	struct reading reading = {};
	int count;

	ck_assert(g_shell_parse_argv(line, &count, &reading.words, NULL));
	if (perf_arguments_parse(&reading.arguments, count, reading.words, &reading.error))
		perf_arguments_session(&reading.arguments, &reading.session, &reading.error);
	return reading;
}

static void reading_clear(struct reading *reading)
{
	g_strfreev(reading->words);
	g_clear_pointer(&reading->session.target.pids, g_array_unref);
	g_clear_error(&reading->error);
}

/* As "all", "12,34" or neither, and then the command, with "launch" if the session follows it. */
static char *describe_target(const struct reading *reading)
{
	const struct target_options *target = &reading->session.target;
	GString *text = g_string_new(target->all ? "all" : "");

	for (guint i = 0; target->pids && i < target->pids->len; i++)
		g_string_append_printf(text, "%s%d", i ? "," : "",
				       g_array_index(target->pids, pid_t, i));
	if (target->command)
		g_string_append(text, " launch");
	for (char **word = reading->arguments.command; word && *word; word++)
		g_string_append_printf(text, " %s", *word);
	return g_strstrip(g_string_free(text, FALSE));
}

START_TEST(the_target_is_perfs)
{
	static const char *const cases[][2] = {
		{ "", "all" },
		{ "-a", "all" },
		{ "luajit -e x", "launch luajit -e x" },
		{ "-- luajit -- -p", "launch luajit -- -p" },
		{ "-g luajit", "launch luajit" },
		{ "-z luajit", "launch luajit" },
		{ "-Iax luajit", "launch luajit" },
		{ "--user-regs luajit", "launch luajit" },
		{ "--timestamp --off-cpu --no-buildid luajit", "launch luajit" },
		{ "--call-graph dwarf -m 8 --max-size 1M luajit", "launch luajit" },
		{ "-e x --filter -a luajit", "launch luajit" },
		{ "-o -- luajit", "launch luajit" },
		{ "--of-a-later-perf=1 luajit", "launch luajit" },
		{ "-ag -- luajit", "all launch luajit" },
		{ "-C0 sleep 1", "all launch sleep 1" },
		{ "--uid www", "all" },
		{ "-e x -G web", "all" },
		{ "-gp12,34", "12,34" },
		{ "--pid=12 -- sleep 10", "12 sleep 10" },
		{ "--pi 12 sleep 10", "12 sleep 10" },
		{ "-p 1 -p 2", "2" },
		{ "-t 5", "5" },
		{ "-a -t 5 -p 12 -t 6", "12" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct reading reading = read_line(cases[i][0]);
		g_autofree char *target = describe_target(&reading);

		ck_assert_msg(!reading.error, "%s", cases[i][0]);
		ck_assert_str_eq(target, cases[i][1]);
		reading_clear(&reading);
	}
}
END_TEST

START_TEST(perf_gets_every_option_as_it_was_given)
{
	static const char *const cases[][2] = {
		{ "luajit", DEFAULTS "-p 77 -o perf.data" OURS },
		{ "-ga --out x -- sleep 1", DEFAULTS "-ga --out x -o x" OURS },
		{ "-p 5 -F max", "-e cpu-clock -p 5 -F max -o perf.data" OURS },
		{ "-ac9 -k mono", "-e cpu-clock -ac9 -k mono -o perf.data" OURS },
		{ "-e faults -a -D 50", "-e faults -a -D 50 -o perf.data" OURS },
		{ "-aD 10-20", DEFAULTS "-aD 10-20 -o perf.data -T -k CLOCK_MONOTONIC" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct reading reading = read_line(cases[i][0]);
		g_auto(GStrv) words =
			perf_arguments_line(&reading.arguments, "cpu-clock", LAUNCHED);
		g_autofree char *line = g_strjoinv(" ", &words[2]);

		ck_assert_str_eq(line, cases[i][1]);
		reading_clear(&reading);
	}
}
END_TEST

START_TEST(the_module_captures_only_beside_its_own_event)
{
	static const struct {
		const char *line;
		enum module_use use;
	} cases[] = {
		{ "-a", MODULE_ONLY_EVENT },
		{ "-e vmtop:sample", MODULE_ONLY_EVENT },
		{ "--event=vmtop:sample/period=9,call-graph=fp/u", MODULE_ONLY_EVENT },
		{ "-e vmtop:sample,faults", MODULE_AMONG_EVENTS },
		{ "-e faults -e vmtop:sample:u", MODULE_AMONG_EVENTS },
		{ "-e cpu-clock", MODULE_UNUSED },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct reading reading = read_line(cases[i].line);

		ck_assert_msg(reading.session.module_use == cases[i].use, "%s", cases[i].line);
		reading_clear(&reading);
	}
}
END_TEST

START_TEST(what_cannot_work_is_refused_by_name)
{
	static const char *const cases[][2] = {
		{ "-o -", "-o - cannot" },
		{ "-go-", "-o - cannot" },
		{ "--thr=cpu", "--threads cannot" },
		{ "--switch-output=1s", "--switch-output cannot" },
		{ "--timestamp-f", "--timestamp-filename cannot" },
		{ "--overwrite", "--overwrite cannot" },
		{ "--control fifo:x", "--control cannot" },
		{ "--no-timestamp", "--no-timestamp cannot" },
		{ "-aS", "-S cannot" },
		{ "--clockid=CLOCK_MONOTONIC_RAW", "-k cannot" },
		{ "-e latency", "perf samples only threads" },
		{ "-D -1", "-D takes" },
		{ "-a -F", "-F takes a value" },
		{ "-p nginx", "-p takes" },
		{ "-p ''", "-p takes" },
		{ "-t 1,,2", "-t takes" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct reading reading = read_line(cases[i][0]);

		ck_assert_msg(reading.error &&
				      g_str_has_prefix(reading.error->message, cases[i][1]),
			      "%s", cases[i][0]);
		reading_clear(&reading);
	}
}
END_TEST

UNIT_TESTS(the_target_is_perfs, perf_gets_every_option_as_it_was_given,
	   the_module_captures_only_beside_its_own_event, what_cannot_work_is_refused_by_name)
